"""Pruning against its definition, and pairs of 2-SAT formulas against enumeration."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.cnf import from_clauses, from_formula, to_clauses
from randsat_ray.instances.counting import twosat_pairs
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.instances.propagation.pruning import find_conflicts, fix_frozen_variables, remove_clauses
from small_cnfs import enumerate_solutions


def derive_key(sample):
    return np.random.SeedSequence(sample).generate_state(2, np.uint64)


def draw_cnf(n, d, sample=0):
    return from_formula(draw_formula(2, n, round(d * n / 2), derive_key(sample)))


@st.composite
def two_cnfs(draw):
    n = draw(st.integers(2, 9))
    pair = st.lists(st.integers(-n, n).filter(bool), min_size=2, max_size=2, unique_by=abs)
    return from_clauses(n, draw(st.lists(pair, max_size=24)))


def find_reference_conflicts(cnf):
    clauses, conflicts = to_clauses(cnf), set()
    for start in (sign * variable for variable in range(1, cnf.n + 1) for sign in (1, -1)):
        implied = {start}
        while (
            added := {b for clause in clauses for a, b in (clause, clause[::-1]) if -a in implied} - implied
        ):
            implied |= added
        conflicts |= {index for index, (a, b) in enumerate(clauses) if {a, -a, b, -b} <= implied}
    return sorted(conflicts)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(two_cnfs())
def test_pruning_matches_reference_and_leaves_satisfiable_formula(cnf):
    result, solutions = find_conflicts(cnf), enumerate_solutions(cnf)
    assert np.flatnonzero(result.clauses).tolist() == find_reference_conflicts(cnf)
    assert result.satisfiable == (len(solutions) > 0)
    if result.satisfiable:
        assert np.array_equal(result.is_failed[::2], ~solutions.any(axis=0))
        assert np.array_equal(result.is_failed[1::2], solutions.all(axis=0))
    pruned = remove_clauses(cnf, result.clauses)
    assert to_clauses(pruned) == list(itertools.compress(to_clauses(cnf), ~result.clauses))
    assert len(enumerate_solutions(pruned)) > 0


@pytest.mark.parametrize("d", [1.5, 2, 2.5, 4])
def test_pruning_matches_reference_near_threshold(d):
    removed_count = 0
    for sample in range(12):
        cnf = draw_cnf(60, d, sample)
        conflicts = find_conflicts(cnf).clauses
        assert np.flatnonzero(conflicts).tolist() == find_reference_conflicts(cnf)
        assert not find_conflicts(remove_clauses(cnf, conflicts)).is_failed.any()
        removed_count += conflicts.sum()
    assert removed_count > 0


@pytest.mark.parametrize("d", [1, 1.9, 2, 2.1, 3, 10])
def test_pruning_takes_logarithmic_steps_per_variable(d):
    # Separate runs would take of order n steps per variable above d = 2.
    n = 100_000
    assert find_conflicts(draw_cnf(n, d)).step_count < 2 * math.log(n) * n


def test_pruning_rejects_other_clause_lengths():
    with pytest.raises(ValueError, match="two literals"):
        find_conflicts(from_clauses(3, [[1, 2, 3], [1]]))


def test_formula_pair_has_only_first_clauses_in_common():
    first, second = (
        to_clauses(from_formula(formula))
        for formula in twosat_pairs.draw_formula_pair(10**6, 50, 20, 33, derive_key(0))
    )
    assert first == to_clauses(from_formula(draw_formula(2, 10**6, 50, derive_key(0))))
    assert len(second) == 53
    assert [clause for clause in second if clause in first] == first[:20]


def test_marginals_are_exact_when_failed_literals_break_cycles():
    cnf = from_clauses(5, [[-1, 2], [-2, 3], [-3, -1], [1, 4], [3, 5]])
    result = beliefs(fix_frozen_variables(cnf, find_conflicts(cnf)))
    assert result.marginals == pytest.approx(enumerate_solutions(cnf).mean(axis=0), abs=1e-12)


def test_overlap_matches_log_count_changes_from_added_clauses():
    # Neighbouring variables are in different components, so that they are independent. In the first
    # formula 1 and 2 are forced, and one new clause leaves no solution.
    formulas = [[[1, 3], [1, -3], [2, 4], [2, -4], [3, 5]], [[1, -3], [-2, 6], [4, 6]]]

    def count_solutions(clauses):
        return len(enumerate_solutions(from_clauses(6, clauses)))

    added_clauses = [[a * v, b * (v % 6 + 1)] for v in range(1, 7) for a in (1, -1) for b in (1, -1)]
    ratios = np.array(
        [
            [count_solutions([*clauses, added]) / count_solutions(clauses) for clauses in formulas]
            for added in added_clauses
        ]
    )
    nonzero_ratios = ratios[(ratios > 0).all(axis=1)]
    assert len(nonzero_ratios) == len(added_clauses) - 1
    marginals = np.array([enumerate_solutions(from_clauses(6, clauses)).mean(axis=0) for clauses in formulas])
    assert twosat_pairs.compute_overlap(marginals) == pytest.approx(
        np.log(nonzero_ratios).prod(axis=1).mean()
    )
