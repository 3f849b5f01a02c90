"""Distributions of random formulas. Each module here holds the `Ensemble` whose name it has.

Modules import numba only when they draw, because reading a sweep imports them.
"""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from randsat_ray.components import Component, ComponentRegistry
from randsat_ray.rounding import round_half_up

if TYPE_CHECKING:
    from randsat_ray.instances.formulas import Formula
    from randsat_ray.kernels.random import Key


class Ensemble(Component):
    """A distribution of formulas with n variables, clauses of up to k literals, and mean degree d."""

    # The options that seed the formula key; None for all. Points that differ only in others share the key.
    formula_parameters: ClassVar[tuple[str, ...] | None] = None
    supports_xor: ClassVar[bool] = False  # whether its clauses may be read as XOR constraints

    @abstractmethod
    def draw_formula(self, k: int, n: int, m: int, key: Key) -> Formula:
        """Return the formula of m clauses for `key`. Pad a short clause by repeating a literal."""

    def check_parameters(self, k: int, d: float, n: int, clauses: str) -> None:
        """Raise ValueError if the ensemble has no formulas at these parameters."""

    def get_mean_clause_length(self, k: int) -> float:
        """Return the ratio of the mean degree d to the clause density alpha."""
        return k

    def count_clauses(self, k: int, d: float, n: int) -> int:
        """Return the mean number of clauses, rounded half up in exact arithmetic."""
        return round_half_up(d, n, self.get_mean_clause_length(k))

    def estimate_max_clause_count(self, m: int) -> float:
        """Return a bound on the rows of a formula with m clauses on average, for memory estimates."""
        return m + 6 * math.sqrt(m)

    def draw_clause_counts(self, k: int, d: float, n: int, clauses: str, keys: Key) -> NDArray[np.int64]:
        """Return m for each of the formula keys, of shape (samples, 2). `clauses` is "fixed" or "poisson"."""
        if clauses == "poisson":
            from randsat_ray.instances.formulas import draw_poisson_clause_counts

            return draw_poisson_clause_counts(d * n / self.get_mean_clause_length(k), keys)
        return np.full(len(keys), self.count_clauses(k, d, n))


ENSEMBLES = ComponentRegistry(Ensemble, key="ensemble", default_name="uniform")  # type: ignore[type-abstract]


def draw_checked_formula(ensemble: Ensemble, k: int, n: int, m: int, key: Key) -> Formula:
    """Draw a formula with the dtypes that kernels take. Raise ValueError if it is malformed."""
    from randsat_ray.instances.formulas import Formula, check_literals

    formula: object = ensemble.draw_formula(k, n, m, key)
    if not isinstance(formula, Formula):
        raise ValueError(f"ensemble '{ensemble.name}' must return a Formula, not {type(formula).__name__}")
    variables, negated = np.asarray(formula.variables), np.asarray(formula.negated)
    check_literals(Formula(n, variables, negated))
    if (formula.n, variables.shape[1]) != (n, k):
        raise ValueError(
            f"ensemble '{ensemble.name}' must return a formula with n = {n} and k = {k}, "
            f"not n = {formula.n} and k = {variables.shape[1]}"
        )
    return Formula(n, np.ascontiguousarray(variables, np.int32), np.ascontiguousarray(negated, np.bool_))
