"""A complete solver: MiniSat 2.2, from the optional package python-sat."""

from typing import NamedTuple

import numpy as np

from randsat_ray.instances.cnf import Assignment, Cnf, to_clauses


class Decision(NamedTuple):
    decided: bool
    solution: Assignment | None  # shape (n,); None if refuted or undecided
    conflicts: int


def decide(cnf: Cnf, budget: int) -> Decision:
    """Solve or refute a formula, or stop undecided at the first decision after `budget` >= 1 conflicts."""
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=to_clauses(cnf)) as solver:
        solver.conf_budget(budget)
        # Otherwise python-sat holds the GIL, and takes over the handling of Ctrl-C.
        is_satisfiable = solver.solve_limited(expect_interrupt=True)
        conflict_count = solver.accum_stats()["conflicts"]
        if not is_satisfiable:
            return Decision(is_satisfiable is not None, None, conflict_count)
        model, solution = np.array(solver.get_model(), np.int64), np.zeros(cnf.n, np.bool_)
    solution[model[model > 0] - 1] = True
    return Decision(True, solution, conflict_count)
