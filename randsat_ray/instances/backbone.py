"""Whether a CNF has a solution, and its backbone: the literals that are true in all of them."""

import importlib.util
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, add_unit_clauses, decode_literals, to_clauses
from randsat_ray.instances.counting import count
from randsat_ray.instances.propagation.pruning import find_conflicts
from randsat_ray.instances.propagation.unit_propagation import (
    assign_units,
    create_empty_assignment,
    simplify_cnf,
)

_STEPS_PER_CONFLICT = 10**4  # so that a budget gives the solver and the counter about the same time


class Backbone(NamedTuple):
    """A result that exceeded the budget is None, as is `is_frozen` of an unsatisfiable formula."""

    satisfiable: bool | None
    is_frozen: NDArray[np.bool_] | None = None  # by literal


def find_backbone(cnf: Cnf, budget: int) -> Backbone:
    """Find the backbone. `budget` limits the steps, unless unit propagation reduces `cnf` to 2-SAT."""
    partial = create_empty_assignment(cnf)
    if not assign_units(partial):
        return Backbone(False)
    residual = simplify_cnf(cnf, partial.is_true)
    if np.all(np.diff(residual.starts) == 2):
        conflicts = find_conflicts(residual)
        is_frozen = partial.is_true | conflicts.is_failed[np.arange(2 * cnf.n) ^ 1]
        return Backbone(True, is_frozen) if conflicts.satisfiable else Backbone(False)
    has_solver = importlib.util.find_spec("pysat") is not None
    return _find_by_solving(cnf, budget) if has_solver else _find_by_counting(cnf, budget)


def _find_by_solving(cnf: Cnf, budget: int) -> Backbone:
    from pysat.solvers import Minisat22

    with Minisat22(bootstrap_with=to_clauses(cnf)) as solver:

        def solve_within_budget(*assumptions: int) -> bool | None:
            remaining_conflicts = budget // _STEPS_PER_CONFLICT - solver.accum_stats()["conflicts"]
            solver.conf_budget(max(remaining_conflicts, 1))
            return solver.solve_limited(assumptions, expect_interrupt=True)  # type: ignore[no-any-return]

        if not (satisfiable := solve_within_budget()):
            return Backbone(satisfiable)
        candidates, frozen_numbers = set(solver.get_model()), []
        while candidates:
            number = candidates.pop()
            if (is_refuted := solve_within_budget(-number)) is None:
                return Backbone(True)
            if is_refuted:
                candidates.intersection_update(solver.get_model())
                # Opposite phases make the next solution refute many candidates.
                solver.set_phases([-candidate for candidate in candidates])
            else:
                frozen_numbers.append(number)
                solver.add_clause([number])
    return Backbone(True, np.isin(decode_literals(np.arange(2 * cnf.n)), frozen_numbers))


def _find_by_counting(cnf: Cnf, budget: int) -> Backbone:
    """Find the backbone without python-sat, for a formula that can also be counted without it."""
    if not (total_count := count(cnf, budget)):
        return Backbone(None if total_count is None else False)
    is_frozen = np.zeros(2 * cnf.n, np.bool_)
    for literal in np.unique(cnf.literals & ~np.uint32(1)):
        if (true_count := count(add_unit_clauses(cnf, np.array([literal])), budget)) is None:
            return Backbone(True)
        is_frozen[literal : literal + 2] = true_count == total_count, true_count == 0
    return Backbone(True, is_frozen)
