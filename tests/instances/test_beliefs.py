"""`beliefs` on CNF formulas, against enumeration, closed forms and a reference iteration."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.cnf import from_clauses, from_formula, to_clauses
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.theory.sat.entropy import compute_entropy
from small_cnfs import cnfs, enumerate_solutions

EXAMPLE_SETTINGS = settings(max_examples=150, deadline=None, derandomize=True)


def summarize_result(result):
    return result.refuted, result.converged, result.log_count


def draw_cnf(k, d, n, seed):
    return from_formula(draw_formula(k, n, round(d * n / k), np.array([seed, 77], np.uint64)))


@st.composite
def cnf_forests(draw):
    n = draw(st.integers(1, 11))
    tree_labels, clauses = list(range(n + 1)), []
    for numbers in draw(st.lists(st.lists(st.integers(-n, n).filter(bool), min_size=1, max_size=4))):
        clause = {tree_labels[abs(number)]: number for number in numbers}
        tree_labels = [min(clause) if tree in clause else tree for tree in tree_labels]
        clauses.append(list(clause.values()))
    return from_clauses(n, clauses)


@EXAMPLE_SETTINGS
@given(cnf_forests())
def test_forests_are_exact(cnf):
    result, solutions = beliefs(cnf, sweeps=0), enumerate_solutions(cnf)
    assert result.refuted == (len(solutions) == 0)
    if len(solutions):
        assert result.converged
        assert result.log_count == pytest.approx(math.log(len(solutions)), abs=1e-12)
        assert result.marginals == pytest.approx(solutions.mean(axis=0), abs=1e-13)


@EXAMPLE_SETTINGS
@given(cnfs())
def test_results_are_finite_and_refutations_are_sound(cnf):
    result = beliefs(cnf)
    assert np.all((result.marginals >= 0) & (result.marginals <= 1))
    assert len(enumerate_solutions(cnf)) == 0 if result.refuted else math.isfinite(result.log_count)


def test_empty_formulas_and_empty_clauses_are_exact():
    assert summarize_result(beliefs(from_clauses(0, []))) == (False, True, 0)
    assert beliefs(from_clauses(3, [])).log_count == pytest.approx(math.log(8))
    for n in (0, 2):
        assert summarize_result(beliefs(from_clauses(n, [[]]))) == (True, True, -math.inf)


def test_shuffled_long_chain_is_exact():
    n = 20000
    result = beliefs(from_clauses(n, [[-i, i + 1] for i in np.random.default_rng(1).permutation(n - 1) + 1]))
    assert result.log_count == pytest.approx(math.log(n + 1), abs=1e-8)
    assert result.marginals == pytest.approx(np.arange(1, n + 1) / (n + 1), rel=1e-9)


def test_high_degree_variables_do_not_overflow():
    # Each of three hubs implies its own leaves, and one of the hubs must be true.
    sizes, leaves = (5000, 5001, 5002), itertools.count(4)
    clauses = [[-hub, next(leaves)] for hub, size in enumerate(sizes, 1) for _ in range(size)]
    result = beliefs(from_clauses(3 + sum(sizes), [*clauses, [1, 2, 3]]))
    assert result.converged
    assert result.log_count == pytest.approx(10001 * math.log(2) + math.log(7), abs=1e-7)
    assert result.marginals[:3] == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=1e-8)


def compute_reference_marginals(cnf):
    clauses = to_clauses(cnf)
    messages = [dict.fromkeys(clause, 1.0) for clause in clauses]

    def compute_weight(number, excluded=None):
        return math.prod(other.get(number, 1) for other in messages if other is not excluded)

    for clause_messages in messages * 60:
        false_probabilities = {
            x: compute_weight(x, clause_messages)
            / (compute_weight(x, clause_messages) + compute_weight(-x, clause_messages))
            for x in clause_messages
        }
        clause_messages.update(
            {
                x: 1 - math.prod(false_probabilities[y] for y in clause_messages if y != x)
                for x in clause_messages
            }
        )
    return [compute_weight(-x) / (compute_weight(x) + compute_weight(-x)) for x in range(1, cnf.n + 1)]


def test_fixed_point_with_cycles_matches_reference():
    cnf = from_clauses(30, to_clauses(draw_cnf(3, 3, 30, 1)) + to_clauses(draw_cnf(2, 0.6, 30, 2)))
    assert beliefs(cnf).marginals == pytest.approx(compute_reference_marginals(cnf), abs=1e-6)
    assert not beliefs(cnf, sweeps=2).converged


def test_single_cycle_yields_largest_eigenvalue_of_transfer_matrix():
    forcing = beliefs(from_clauses(2, [[-1, 2], [-1, -2]]))
    assert forcing.log_count == pytest.approx(math.log(1 + math.sqrt(2)), abs=1e-12)
    equivalence = beliefs(from_clauses(2, [[-1, 2], [1, -2]]))  # a double eigenvalue: the slowest case
    assert equivalence.converged
    assert equivalence.log_count == pytest.approx(0, abs=2e-3)


def test_contradictory_messages_are_unconverged_and_refute_nothing():
    assert summarize_result(beliefs(draw_cnf(2, 4, 300, 1)))[:2] == (False, False)


def test_diverging_messages_are_unconverged_before_they_reach_the_floor():
    # Opposing messages that diverge make the estimate fall without bound, while the marginals are saturated.
    keys = (np.array([seed, 1], np.uint64) for seed in range(1500))
    results = [beliefs(from_formula(draw_formula(3, 10, 60, key))) for key in keys]
    assert min(result.log_count for result in results if result.converged) > -10


@pytest.mark.parametrize(("k", "d"), [(2, 1.9), (3, 9)])
def test_entropy_of_large_formulas_matches_density_evolution(k, d):
    results = [beliefs(draw_cnf(k, d, 10000, seed)) for seed in range(12)]
    assert all(result.converged for result in results)
    values = np.array([result.log_count / 10000 for result in results])
    assert abs(values.mean() - compute_entropy(k, d, 41).entropy.value) < 4 * values.std(ddof=1) / math.sqrt(
        12
    )
