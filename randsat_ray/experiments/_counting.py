"""Parameters of the methods that count solutions: the counter, its budget and its cost."""

from typing import Literal

from pydantic import Field

from randsat_ray.declaration import Formulas, Reading
from randsat_ray.declaration.settings import Scalar
from randsat_ray.instances import beliefs, counting
from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.propagation import pruning

UNDECIDED = Reading(0.0, decided=False)


def estimate_counting_memory(point: Formulas) -> float:
    """Return the peak bytes that an exact count needs."""
    return counting.estimate_memory(point.k, point.n, point.max_clause_count)


def estimate_counting_work(point: Formulas, budget: int) -> float:
    """Return the approximate steps of an exact count. The exponential term is a fit, used for forecasts."""
    k, d, n = point.k, point.d, point.n
    if k == 2:
        # The expected number of clauses in excess of a forest. For d >= 2, few formulas are satisfiable.
        cycle_count = n * (d - 1) ** 3 / (1.5 * d**2) if 1 < d < 2.2 else 0.0
        search_work = 5e5 * (2 ** min(cycle_count / 20, 60) - 1)
    else:
        search_work = 1e3 * 2 ** min(n / 4, 60) if d * (k - 1) > 1 else 0.0
    return 1e5 + 100 * n * (1 + d) + min(search_work, budget)


class CountedFormulas(Formulas):
    counter: Literal["exact", "bethe"] = Field(
        "exact", description="an exact count, or the Bethe estimate from Belief Propagation"
    )
    budget: int | None = Field(
        None,
        ge=0,
        le=10**15,
        description="step limit of an exact count, after which it is undecided; by default 1e10",
    )

    @classmethod
    def resolved(cls, values: dict[str, Scalar | None]) -> dict[str, Scalar | None]:
        return cls.apply_option_defaults(
            values, {"budget": counting.DEFAULT_BUDGET} if values["counter"] == "exact" else {}
        )

    def compute_log_count(self, cnf: Cnf) -> Reading:
        """Return ln Z by the selected counter, or UNDECIDED if an exact count exceeds `budget`."""
        if self.budget is None:
            result = beliefs.beliefs(cnf)
            return Reading(result.log_count, converged=result.converged)
        log_count = counting.log_count(cnf, self.budget)
        return UNDECIDED if log_count is None else Reading(log_count)

    def memory(self) -> float:
        edge_count = self.k * self.max_clause_count
        bp_memory = beliefs.estimate_memory(self.n, edge_count)
        if self.k == 2:
            bp_memory += pruning.estimate_memory(self.n, edge_count / 2)
        counting_memory = 0 if self.budget is None else estimate_counting_memory(self)
        return 20 * edge_count + max(bp_memory, counting_memory)

    def work(self) -> float:
        bp_work = 1e5 + 500 * self.n * (1 + self.d)
        if self.budget is None:
            return bp_work
        return estimate_counting_work(self, self.budget) + bp_work / 4
