"""Running a solver without trusting its result."""

import typing

import numpy as np

from randsat_ray.instances.cnf import Cnf, build_occurrences
from randsat_ray.instances.propagation.whitening import find_frozen_variables
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import SOLVERS, Solver, SolverResult, Status

_STATUSES = typing.get_args(Status)


def solve_and_verify(solver: Solver, cnf: Cnf, key: Key) -> tuple[SolverResult, int | None]:
    """Return the result of a run, and the number of frozen variables of its solution if it has one.

    Raises:
        ValueError: If the result is malformed, or its claimed solution violates a clause.
    """
    # A user's solver gets a copy, so that it cannot modify the formula against which it is checked.
    is_loaded = solver.name in SOLVERS.loaded
    result: object = solver.solve(
        Cnf(cnf.n, cnf.starts.copy(), cnf.literals.copy()) if is_loaded else cnf, key
    )
    if not isinstance(result, SolverResult):
        raise ValueError(f"solver '{solver.name}' must return a SolverResult, not {type(result).__name__}")
    if result.status not in _STATUSES:
        raise ValueError(f"solver '{solver.name}' returned status {result.status!r}, not one of {_STATUSES}")
    if result.status != "solved":
        return result, None
    assignment = np.ascontiguousarray(result.assignment)
    if assignment.shape != (cnf.n,) or assignment.dtype != np.bool_:
        raise ValueError(
            f"solver '{solver.name}' must return an assignment of dtype bool and shape ({cnf.n},), "
            f"not of dtype {assignment.dtype} and shape {assignment.shape}"
        )
    occurrences = build_occurrences(cnf) if is_loaded or result.occurrences is None else result.occurrences
    return result, int(np.count_nonzero(find_frozen_variables(cnf, occurrences, assignment)))
