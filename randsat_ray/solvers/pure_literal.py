from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.propagation.pure_literals import eliminate_pure_literals
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import Solver, SolverResult


class PureLiteral(Solver):
    """Set pure literals true, and fail if clauses remain when there is none."""

    name = "pure_literal"
    version = 1

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        elimination = eliminate_pure_literals(cnf)
        if elimination.core.any():
            return SolverResult("failed")
        is_true = elimination.is_true
        return SolverResult("solved", int(is_true.sum()), is_true[0::2], occurrences=elimination.occurrences)
