"""The algorithms of `sat.solve`. Each module here holds the `Solver` whose name it has.

Code that several solvers share is in `core`.
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from pydantic import Field

from randsat_ray.components import Component, ComponentRegistry
from randsat_ray.rounding import round_half_up

if TYPE_CHECKING:
    from randsat_ray.instances.cnf import Assignment, Cnf, Occurrences
    from randsat_ray.kernels.random import Key

MIN_SCALED_WORK = 1e7  # a forecast's trial run with less work is short enough as it is

Status = Literal[
    "solved",
    "refuted",  # proved unsatisfiable
    "failed",  # found no solution, and more steps would not change that
    "censored",  # found no solution within its limits: a failure whose steps to a solution are unknown
    "undecided",  # a complete solver exhausted its budget: neither a success nor a failure
]


class SolverResult(NamedTuple):
    status: Status
    steps: int = 0
    assignment: Assignment | None = None  # shape (n,); required if the status is "solved"
    violated_count: int | None = None  # clauses that the final assignment violates
    branching: float | None = None  # the peak number of 2-clauses per free variable
    occurrences: Occurrences | None = None  # if the solver built them, which saves whitening that work


class FormulaSize(NamedTuple):
    k: int
    d: float
    n: int
    m: float  # an upper bound on the number of clauses


class Solver(Component):
    """An algorithm that searches for a solution of a CNF."""

    @abstractmethod
    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        """Run on one formula. All randomness must come from `key`, two uint64 words."""

    def check_requirements(self, k: int, n: int) -> None:
        """Raise ValueError if the solver cannot run at this k and n, so that a sweep is refused at once."""

    def estimate_memory(self, size: FormulaSize) -> float:
        """Return the peak bytes of one sample, including the formula and the check of its solution."""
        return 60 * (size.n + size.m) + 20 * size.k * size.m + 1e6

    def estimate_work(self, size: FormulaSize) -> float:
        """Return a number roughly proportional to the time of one sample, for forecasts."""
        return size.n * (1 + size.d)

    def scale_down(self, size: FormulaSize) -> Self | None:
        """Return a solver with about a tenth of the work, for the trial runs of a forecast."""
        return None


def make_budget_field(default: float, description: str = "steps per variable") -> float:
    return Field(default, gt=0, le=1e9, description=description)


class BudgetedSolver(Solver):
    """A solver that stops after `budget` steps per variable."""

    budget: float = make_budget_field(1e4)

    def get_step_limit(self, n: int) -> int:
        return max(round_half_up(self.budget, n), 1)

    def estimate_step_work(self, size: FormulaSize) -> float:
        return 1 + size.d / 10

    def estimate_work(self, size: FormulaSize) -> float:
        """Count the whole budget, although an easy formula uses little of it."""
        return super().estimate_work(size) + self.estimate_step_work(size) * self.get_step_limit(size.n)

    def scale_down(self, size: FormulaSize) -> Self | None:
        if self.budget >= 10 and self.estimate_work(size) > MIN_SCALED_WORK:
            return self.model_copy(update={"budget": self.budget / 10})
        return None


SOLVERS = ComponentRegistry(Solver, key="algorithm")  # type: ignore[type-abstract]
