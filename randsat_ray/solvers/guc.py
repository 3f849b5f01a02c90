import numpy as np

from randsat_ray.instances.cnf import Cnf
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import Solver, SolverResult
from randsat_ray.solvers.core.greedy import run_greedy


class GeneralizedUnitClause(Solver):
    """Satisfy a random literal of a random shortest clause."""

    name = "guc"
    version = 1

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        return run_greedy(cnf, key, max_drawn_length=int(np.diff(cnf.starts).max(initial=0)))
