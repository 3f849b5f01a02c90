"""Heights and PULP, against their definitions and against enumeration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_pure_literals import compute_reference_closure, compute_reference_height

from randsat_ray.instances.cnf import from_formula, to_clauses
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.instances.propagation.literal_heights import compute_height, create_workspace
from randsat_ray.instances.propagation.pulp import compute_closure
from randsat_ray.instances.propagation.pure_literals import eliminate_pure_literals
from small_cnfs import cnfs, enumerate_solutions


def decode_literal(literal):
    return int((literal // 2 + 1) * (1 - 2 * (literal % 2)))


def draw_cnf(k, d, n, seed):
    return from_formula(draw_formula(k, n, round(d * n / k), np.array([seed, 7], np.uint64)))


def assert_heights_match_reference(cnf):
    elimination, workspace, clauses = eliminate_pure_literals(cnf), create_workspace(cnf), to_clauses(cnf)
    heights = [compute_height(cnf, elimination, workspace, literal) for literal in range(2 * cnf.n)]
    assert heights == [
        compute_reference_height(clauses, decode_literal(literal)) for literal in range(2 * cnf.n)
    ]
    original = eliminate_pure_literals(cnf)
    assert np.array_equal(elimination.clause_rounds, original.clause_rounds)
    assert np.array_equal(elimination.literal_rounds, original.literal_rounds)


def compute_closure_numbers(cnf, initial_literals):
    is_true, has_contradiction = compute_closure(
        cnf, eliminate_pure_literals(cnf), np.array(initial_literals, np.int64)
    )
    return None if has_contradiction else set(map(decode_literal, np.flatnonzero(is_true)))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(cnfs(lengths=(0, 4), max_clauses=15))
def test_heights_match_reference_on_small_formulas(cnf):
    assert_heights_match_reference(cnf)


@pytest.mark.parametrize(("k", "d"), [(2, 1.8), (2, 2.6), (3, 4.2), (3, 5), (4, 6)])
def test_heights_match_reference_near_threshold(k, d):
    # Here one literal changes many rounds.
    for seed in range(4):
        assert_heights_match_reference(draw_cnf(k, d, 40, seed))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(cnfs(max_clauses=15), st.data())
def test_closure_satisfies_definition_and_bounds_solution_count(cnf, data):
    initial_literals = data.draw(st.lists(st.integers(0, 2 * cnf.n - 1), max_size=3))
    closure, clauses = compute_closure_numbers(cnf, initial_literals), to_clauses(cnf)
    assert closure == compute_reference_closure(clauses, list(map(decode_literal, initial_literals)))
    if closure is None:
        return
    false_literals = {-literal for literal in closure}
    assert closure >= set(map(decode_literal, initial_literals))
    assert not closure & false_literals
    assert all(closure & set(clause) for clause in clauses if false_literals & set(clause))
    solutions = enumerate_solutions(cnf)
    agreeing_count = sum(
        all(solution[literal // 2] != literal % 2 for literal in initial_literals) for solution in solutions
    )
    assert len(solutions) <= 2 ** len(closure) * agreeing_count


@pytest.mark.parametrize(("k", "d"), [(2, 2.2), (3, 4.5), (3, 7), (4, 9)])
def test_large_closures_match_reference(k, d):
    for seed in range(12):
        cnf, initial_literals = draw_cnf(k, d, 40, seed), [0, 3, 4]
        assert compute_closure_numbers(cnf, initial_literals) == compute_reference_closure(
            to_clauses(cnf), list(map(decode_literal, initial_literals))
        )
