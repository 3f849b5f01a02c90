import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from randsat_ray.instances.cnf import decode_literals, to_clauses
from randsat_ray.instances.propagation.unit_propagation import (
    assign_literal,
    assign_units,
    backtrack_to,
    create_empty_assignment,
)
from small_cnfs import cnfs


def compute_reference_closure(clauses, true_numbers):
    """Return the literals that unit propagation implies, or None on a conflict."""
    while not any(-number in true_numbers for number in true_numbers):
        residual = [
            [number for number in clause if -number not in true_numbers]
            for clause in clauses
            if not true_numbers & {*clause}
        ]
        if [] in residual:
            break
        if not (units := {clause[0] for clause in residual if len(clause) == 1}):
            return true_numbers
        true_numbers = true_numbers | units
    return None


@settings(derandomize=True, deadline=None, max_examples=300)
@given(cnfs(lengths=(1, 3), max_clauses=12), st.data())
def test_assignment_yields_closure_and_backtracking_restores_state(cnf, data):
    literal = data.draw(st.integers(0, 2 * cnf.n - 1))
    partial = create_empty_assignment(cnf)
    is_consistent = assign_units(partial) and assign_literal(partial, literal)
    actual = set(decode_literals(np.flatnonzero(partial.is_true)).tolist()) if is_consistent else None
    assert actual == compute_reference_closure(to_clauses(cnf), {int(decode_literals(np.array(literal)))})
    backtrack_to(partial, 0)
    assert not partial.is_true.any()
    assert not partial.true_counts.any()
    assert partial.unfalsified_counts.tolist() == np.diff(cnf.starts).tolist()
