import importlib.util

from randsat_ray.instances import cdcl
from randsat_ray.instances.cnf import Cnf
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import BudgetedSolver, FormulaSize, SolverResult, make_budget_field


class Complete(BudgetedSolver):
    """Conflict-driven clause learning, by MiniSat 2.2. A step is a conflict."""

    name = "complete"
    version = 1

    budget: float = make_budget_field(1e3, "conflicts per variable")

    def check_requirements(self, k: int, n: int) -> None:
        if importlib.util.find_spec("pysat") is None:
            raise ValueError(
                "for the complete solver, install randsat-ray[solvers], or just run `pip install python-sat`"
            )

    def estimate_memory(self, size: FormulaSize) -> float:
        k, _, n, m = size
        conflict_limit = self.get_step_limit(n)
        # MiniSat keeps m / 3 learnt clauses at first, and a tenth more whenever the conflicts grow by half.
        learnt_count = min(conflict_limit, (m + n) * conflict_limit**0.235 / 4)
        return super().estimate_memory(size) + 130 * k * m + 200 * n + learnt_count * (50 + 8 * min(n, 200))

    def estimate_step_work(self, size: FormulaSize) -> float:
        return 20 * (1 + size.d)

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        is_decided, solution, conflict_count = cdcl.decide(cnf, self.get_step_limit(cnf.n))
        if solution is None:
            return SolverResult("refuted" if is_decided else "undecided", conflict_count)
        return SolverResult("solved", conflict_count, solution)
