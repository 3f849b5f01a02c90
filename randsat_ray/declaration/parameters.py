"""The arguments of a method's function: its axes and options as a pydantic model, and its random keys."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from randsat_ray.declaration.settings import Scalar
from randsat_ray.ensembles import Ensemble, draw_checked_formula
from randsat_ray.ensembles.uniform import UNIFORM

if TYPE_CHECKING:
    from randsat_ray.instances.formulas import Formula

MAX_VARIABLES = 10**8
MAX_LITERALS = 10**9


class Keys(NamedTuple):
    """Keys of random streams: shape (2,) for one sample, and (samples, 2) for a batched method."""

    formula: NDArray[np.uint64]  # the same for every method, at equal `formula_parameters`
    other: NDArray[np.uint64]  # for all other randomness, such as a solver's choices or a population

    def generator(self) -> np.random.Generator:
        """Return numpy's generator on one sample's `other` stream."""
        return np.random.Generator(np.random.Philox(key=self.other))


class Parameters(BaseModel):
    """One point of a method. Subclasses add a field for each axis and option."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    # The parameters that seed `keys.formula`. Points that agree in all of them see the same formulas.
    formula_parameters: ClassVar[tuple[str, ...]] = ("k", "d", "t", "n", "clauses")

    @classmethod
    def resolved(cls, named: dict[str, Scalar | None]) -> dict[str, Scalar | None]:
        """Fill in the defaults that depend on other values, and put None for options that are not used.

        Such an option is declared as `float | None` with the default None.
        """
        return named

    @classmethod
    def apply_option_defaults(
        cls, named: dict[str, Scalar | None], defaults: Mapping[str, Scalar]
    ) -> dict[str, Scalar | None]:
        """Implement `resolved`: of the options whose field defaults to None, use only those in `defaults`."""
        unused = {name: None for name, field in cls.model_fields.items() if field.default is None}
        chosen = {name: value if named[name] is None else named[name] for name, value in defaults.items()}
        return named | unused | chosen

    def memory(self) -> float:
        """Return the bytes that one sample needs."""
        return 0

    def work(self) -> float:
        """Return a number roughly proportional to the time of one sample, for forecasts."""
        return 1

    def scale_down(self) -> Self | None:
        """Return a point with about a tenth of the work, for the trial runs of a forecast."""
        return None


class Formulas(Parameters):
    """Random formulas on n variables, each of which is in d clauses of length k on average.

    They are uniform, unless a subclass declares the field `ensemble: Ensemble = UNIFORM`. That is sound if
    the method takes its formulas only from `formula`, and assumes nothing about their distribution.
    """

    is_xor: ClassVar[bool] = False

    k: int = Field(ge=2, le=64, description="clause length")
    d: float = Field(ge=0, le=1e4, description="mean degree")
    n: int = Field(ge=2, le=MAX_VARIABLES, description="number of variables")
    clauses: Literal["fixed", "poisson"] = Field("fixed", description="distribution of the number of clauses")

    def get_ensemble(self) -> Ensemble:
        ensemble = vars(self).get("ensemble")  # a user's subclass may have an ordinary option of that name
        return ensemble if isinstance(ensemble, Ensemble) else UNIFORM

    @property
    def m(self) -> int:
        """The mean number of clauses, rounded half up in exact arithmetic."""
        return self.get_ensemble().count_clauses(self.k, self.d, self.n)

    @property
    def max_clause_count(self) -> float:
        """A number of clauses that is exceeded with negligible probability, for memory estimates."""
        return self.get_ensemble().estimate_max_clause_count(self.m)

    def draw_clause_counts(self, keys: Keys) -> NDArray[np.int64]:
        """Return the number of clauses of each sample's formula, with shape (samples,)."""
        formula_keys = keys.formula.reshape(-1, 2)
        return self.get_ensemble().draw_clause_counts(self.k, self.d, self.n, self.clauses, formula_keys)

    def formula(self, keys: Keys) -> Formula:
        """Return the formula of one sample."""
        ensemble, m = self.get_ensemble(), self.draw_clause_counts(keys).item()
        if ensemble is UNIFORM:
            return ensemble.draw_formula(self.k, self.n, m, keys.formula)
        return draw_checked_formula(ensemble, self.k, self.n, m, keys.formula)

    def draw_all_formulas(self, keys: Keys) -> list[Formula]:
        """Return every formula of one sample, for `randsat replay` to write."""
        return [self.formula(keys)]

    def work(self) -> float:
        return self.n * (1 + self.d)

    def scale_down(self) -> Self | None:
        return self.model_copy(update={"n": self.n // 10}) if self.n >= 20_000 else None

    @model_validator(mode="after")
    def _check_formula_size(self) -> Self:
        if self.n < self.k:
            raise ValueError(f"n must be at least k = {self.k}, since a clause has k distinct variables")
        if self.d * self.n > MAX_LITERALS:
            raise ValueError(f"d times n is over the limit of {MAX_LITERALS:.0e} literals")
        if (ensemble := self.get_ensemble()) is not UNIFORM:
            if self.is_xor and not ensemble.supports_xor:
                raise ValueError(f"ensemble '{ensemble.name}' is not defined for XORSAT")
            ensemble.check_parameters(self.k, self.d, self.n, self.clauses)
        return self


class Population(Parameters):
    """The options of population dynamics. Each method sets its own defaults."""

    population_size: int
    iterations: int

    @staticmethod
    def make_size_field(default: int, minimum: int) -> int:
        return Field(default, ge=minimum, le=10**9, description="minimum number of members")

    @staticmethod
    def make_iterations_field(default: int, minimum: int) -> int:
        return Field(
            default, ge=minimum, le=10**5, description="iterations of the population, including burn-in"
        )

    def double_run_size(self) -> Self:
        """Return this point with twice the `population_size` and twice the `iterations`."""
        doubled = {"population_size": 2 * self.population_size, "iterations": 2 * self.iterations}
        return self.model_copy(update=doubled)

    def scale_down(self) -> Self | None:
        for name in ("iterations", "population_size"):
            if getattr(self, name) >= 10 * type(self).model_fields[name].default:
                return self.model_copy(update={name: getattr(self, name) // 10})
        return None
