"""Pure literal elimination, against the reference implementation."""

import numpy as np
from hypothesis import given, settings
from reference_pure_literals import compute_reference_rounds

from randsat_ray.instances.cnf import to_clauses
from randsat_ray.instances.propagation.pure_literals import eliminate_pure_literals
from small_cnfs import cnfs


@settings(derandomize=True, deadline=None, max_examples=200)
@given(cnfs(lengths=(0, 4), max_clauses=15))
def test_elimination_matches_reference_and_satisfies_only_removed_clauses(cnf):
    elimination = eliminate_pure_literals(cnf)
    assert elimination.clause_rounds.tolist() == compute_reference_rounds(to_clauses(cnf))
    assert not (elimination.is_true[::2] & elimination.is_true[1::2]).any()
    for clause, in_core in zip(np.split(cnf.literals, cnf.starts[1:])[:-1], elimination.core, strict=True):
        assert elimination.is_true[clause].any() != in_core
        assert not (in_core and elimination.is_true[clause ^ 1].any())
