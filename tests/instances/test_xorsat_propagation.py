"""Unit clause propagation on k-XORSAT against a reference implementation and asymptotic theory."""

import csv
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from randsat_ray.instances.formulas import Formula, draw_formula, draw_poisson_clause_counts
from randsat_ray.instances.xorsat_propagation import (
    FREE,
    SUCCESS,
    draw_coins,
    halting_turns,
    memory,
    propagate,
)

with (Path(__file__).parents[1] / "reference.csv").open() as file:
    SUCCESS_PROBABILITIES = [
        (int(row["k"]), float(row["d"]), float(row["value"]))
        for row in csv.DictReader(file)
        if (row["experiment"], row["quantity"]) == ("xorsat.bpgd", "success")
    ]


def draw_keys(sample_count, seed=0):
    """Return formula keys and coin keys, each of shape (sample_count, 2)."""
    return np.random.default_rng(seed).integers(2**64, size=(2, sample_count, 2), dtype=np.uint64)


def run_reference_propagation(formula, coins):
    equations = list(zip(formula.variables.tolist(), formula.right_hand_sides.tolist(), strict=True))
    values = [FREE] * formula.n
    for step in range(formula.n):
        if values[step] != FREE:
            continue
        previous_values = values.copy()
        values[step] = int(coins[step])
        has_changed = True
        while has_changed:
            has_changed = False
            for variables, right_hand_side in equations:
                free_variables = [v for v in variables if values[v] == FREE]
                required_parity = (right_hand_side + sum(values[v] == 1 for v in variables)) % 2
                if not free_variables and required_parity:
                    return previous_values, step
                if len(free_variables) == 1:
                    values[free_variables[0]], has_changed = required_parity, True
    return values, SUCCESS


def assert_is_solution(formula, assignment):
    assert np.isin(assignment, [0, 1]).all()
    true_literals = assignment[formula.variables] != formula.negated
    assert (true_literals.sum(axis=1) % 2 == 1).all()


def assert_matches_reference(formula, coins):
    assignment, step = propagate(formula, coins)
    assert (assignment.tolist(), step) == run_reference_propagation(formula, coins)
    if step == SUCCESS:
        assert_is_solution(formula, assignment)


@st.composite
def formulas_and_coins(draw):
    k = draw(st.integers(3, 5))
    n = draw(st.integers(k, 14))
    clause = st.lists(st.integers(0, n - 1), min_size=k, max_size=k, unique=True)
    variables = np.array(draw(st.lists(clause, max_size=12)), np.int32).reshape(-1, k)
    size = n + variables.size
    bits = np.array(draw(st.lists(st.booleans(), min_size=size, max_size=size)))
    return Formula(n, variables, bits[n:].reshape(-1, k)), bits[:n]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(formulas_and_coins())
def test_propagate_matches_reference_on_small_formulas(case):
    assert_matches_reference(*case)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    k=st.sampled_from([3, 3, 4, 5, 9, 64]),
    extra_variables=st.integers(0, 150),
    d=st.floats(0, 3.5),
    seed=st.integers(0, 2**32),
)
def test_propagate_matches_reference_on_random_formulas(k, extra_variables, d, seed):
    n = k + extra_variables
    formula_key, coin_key = draw_keys(1, seed)[:, 0]
    assert_matches_reference(draw_formula(k, n, round(d * n / k), formula_key), draw_coins(n, coin_key))


def test_propagate_matches_reference_on_conflict_free_cascade():
    # Every edge passes through the queue in one step, and most variables are implied by many clauses.
    formula_key, coin_key = draw_keys(1)[:, 0]
    formula, solution = draw_formula(3, 100, 2000, formula_key), draw_coins(100, coin_key)
    negated = solution[formula.variables]
    negated[:, 0] ^= True
    planted = formula._replace(negated=negated)
    assert_matches_reference(planted, solution)
    assert np.array_equal(propagate(planted, solution).assignment, solution)


@pytest.mark.parametrize(
    ("k", "n", "d"), [(3, 3, 1), (3, 40, 0), (3, 3000, 1.5), (3, 3000, 2.4), (5, 50_000, 2), (64, 64, 100)]
)
def test_halting_turns_match_propagate_for_each_key(k, n, d):
    formula_keys, coin_keys = draw_keys(20)
    clause_counts = draw_poisson_clause_counts(d * n / k, formula_keys)
    halting_steps = halting_turns(k, n, clause_counts, formula_keys, coin_keys)
    for m, formula_key, coin_key, step in zip(
        clause_counts, formula_keys, coin_keys, halting_steps, strict=True
    ):
        formula = draw_formula(k, n, m, formula_key)
        outcome = propagate(formula, draw_coins(n, coin_key))
        assert outcome.halting_turn == step
        if step == SUCCESS:
            assert_is_solution(formula, outcome.assignment)


def test_halting_turns_are_independent_of_batch():
    formula_keys, coin_keys = draw_keys(60)
    clause_counts = np.arange(60) * 37 % 300
    halting_steps = halting_turns(3, 300, clause_counts, formula_keys, coin_keys)
    for subset in (slice(None, None, -1), slice(5, None, 7), slice(3, 4), slice(0)):
        subset_steps = halting_turns(3, 300, clause_counts[subset], formula_keys[subset], coin_keys[subset])
        assert np.array_equal(subset_steps, halting_steps[subset])


@pytest.mark.parametrize(("k", "d", "expected"), SUCCESS_PROBABILITIES)
def test_success_rate_matches_asymptotic_probability(k, d, expected):
    n, sample_count = 20_000, 4000
    halting_steps = halting_turns(k, n, np.full(sample_count, round(d * n / k)), *draw_keys(sample_count))
    assert abs(np.mean(halting_steps == SUCCESS) - expected) < 4 * math.sqrt(
        expected * (1 - expected) / sample_count
    )


def test_runs_above_d_min_halt_at_theta_propagation():
    n, d = 300_000, 2.4
    z = (1 - math.sqrt(1 - 2 / d)) / 2
    theta = 1 - (1 - z) * math.exp(d * z**2)
    halting_steps = halting_turns(3, n, np.full(41, round(d * n / 3)), *draw_keys(41))
    assert (halting_steps != SUCCESS).all()
    # Conflicts concentrate in a window of width n^(-2/3), whose position fluctuates by n^(-1/2).
    assert np.median(halting_steps) / n == pytest.approx(theta, abs=4 / math.sqrt(n))


def test_coins_are_uniform_and_independent_of_n():
    key = np.array([1, 2], np.uint64)
    coins = draw_coins(800_000, key)
    assert stats.chisquare(np.bincount(np.packbits(coins), minlength=256)).pvalue > 1e-4
    assert np.array_equal(draw_coins(1001, key), coins[:1001])


def test_memory_matches_peak_allocation():
    arguments = 4, 100_000, np.array([100, 40_000]), *draw_keys(2)
    halting_turns(*arguments)  # compile first
    tracemalloc.start()
    halting_turns(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == pytest.approx(memory(4, 100_000, 40_000), rel=0.01)


@pytest.mark.parametrize(
    ("k", "n", "clause_counts", "message"),
    [
        (2, 10, [1, 1], "k must be from 3"),
        (4, 3, [1, 1], "n must"),
        (3, 10, [1, -1], "0 or more"),
        (3, 10, [1, 1.5], "integers"),
        (3, 10, [1, 2**29], "m must be at most"),
        (3, 10, [1, 1, 1], "each sample needs"),
    ],
)
def test_halting_turns_rejects_invalid_sizes(k, n, clause_counts, message):
    with pytest.raises(ValueError, match=message):
        halting_turns(k, n, np.array(clause_counts), *draw_keys(2))


def test_missing_keys_invalid_coins_and_invalid_formulas_are_rejected():
    formula_keys, coin_keys = draw_keys(2)
    with pytest.raises(ValueError, match="each sample needs"):
        halting_turns(3, 10, np.array([1, 1]), formula_keys, coin_keys[:1])
    formula = draw_formula(3, 10, 20, formula_keys[0])
    for coins in (np.zeros(9), np.full(10, 2)):
        with pytest.raises(ValueError, match="coins must"):
            propagate(formula, coins)
    with pytest.raises(ValueError, match="variables must"):
        propagate(formula._replace(n=5), np.zeros(5))
