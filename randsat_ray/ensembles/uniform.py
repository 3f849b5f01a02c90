"""The default ensemble, which all theory and population methods describe."""

from typing import TYPE_CHECKING

from randsat_ray.ensembles import Ensemble

if TYPE_CHECKING:
    from randsat_ray.instances.formulas import Formula
    from randsat_ray.kernels.random import Key


class Uniform(Ensemble):
    """Independent clauses, each of k distinct variables with unbiased signs."""

    name = "uniform"
    version = 1  # it enters no identifier: if its formulas change, raise the version of every method
    supports_xor = True

    def draw_formula(self, k: int, n: int, m: int, key: Key) -> Formula:
        from randsat_ray.instances.formulas import draw_formula

        return draw_formula(k, n, m, key)


UNIFORM = Uniform.model_construct()  # without validation, which would build the schema at import
