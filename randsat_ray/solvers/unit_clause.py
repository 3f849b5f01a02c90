from randsat_ray.instances.cnf import Cnf
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import Solver, SolverResult
from randsat_ray.solvers.core.greedy import run_greedy


class UnitClause(Solver):
    """Satisfy a random unit clause; if there is none, give a random variable a random value."""

    name = "unit_clause"
    version = 1

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        return run_greedy(cnf, key, max_drawn_length=1)
