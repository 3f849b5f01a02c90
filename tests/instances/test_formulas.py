import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from randsat_ray.instances.formulas import (
    CLAUSE_BLOCK_SIZE,
    MAX_VARIABLES,
    Formula,
    check_formula,
    draw_formula,
    draw_poisson_clause_counts,
)

SIGNIFICANCE_LEVEL = 1e-4  # the probability that correct code fails one statistical check
KEY = np.array([1, 2], np.uint64)


def draw_keys(sample_count):
    return np.random.default_rng(0).integers(2**64, size=(sample_count, 2), dtype=np.uint64)


def assert_uniform(cells, cell_count):
    counts = np.bincount(np.ravel(cells), minlength=cell_count)
    assert len(counts) == cell_count
    assert stats.chisquare(counts).pvalue > SIGNIFICANCE_LEVEL


@settings(derandomize=True, deadline=None, database=None)
@given(
    k=st.integers(2, 64),
    extra_variables=st.sampled_from([0, 1, 2, 50, 10**8, MAX_VARIABLES - 64]),
    m=st.integers(0, 3 * CLAUSE_BLOCK_SIZE),
)
def test_clauses_have_distinct_variables_and_do_not_depend_on_m(k, extra_variables, m):
    formula = draw_formula(k, k + extra_variables, m, KEY)
    assert (formula.k, formula.n, formula.m) == (k, k + extra_variables, m)
    check_formula(formula)
    longer_formula = draw_formula(k, k + extra_variables, m + 700, KEY)
    assert np.array_equal(longer_formula.variables[:m], formula.variables)
    assert np.array_equal(longer_formula.negated[:m], formula.negated)


def test_formula_of_key_is_pinned():
    # Stored results depend on these. A change needs a new version of every method that draws formulas.
    formula = draw_formula(3, 1000, 2, KEY)
    assert formula.variables.tolist() == [[288, 435, 867], [559, 83, 820]]
    assert formula.negated.tolist() == [[False, False, True], [True, True, False]]
    assert draw_poisson_clause_counts(500, KEY[np.newaxis]).tolist() == [519]


@pytest.mark.parametrize(("k", "n"), [(2, 2), (2, 9), (3, 3), (3, 6), (4, 5)])
def test_ordered_signed_clauses_are_uniform(k, n):
    formula = draw_formula(k, n, 4_000_000, KEY)
    codes = (2 * formula.variables + formula.negated) @ (2 * n) ** np.arange(k)
    ranks = np.cumsum(np.bincount(codes) > 0) - 1
    assert_uniform(ranks[codes], math.perm(n, k) * 2**k)


@pytest.mark.parametrize("position", [0, 31, 63])
def test_long_clauses_are_uniform(position):
    formula = draw_formula(64, 65, 30_000, KEY)
    assert_uniform(2 * formula.variables[:, position] + formula.negated[:, position], 130)
    assert_uniform(formula.right_hand_sides, 2)


def test_large_n_has_no_rounding_bias():
    # Scaling 32 random bits to this n would give every third literal two thirds of the others' weight.
    n = 3 * 2**28
    formula = draw_formula(2, n, 300_000, KEY)
    literals = 2 * formula.variables.astype(np.int64) + formula.negated
    assert_uniform(literals[:, 1] % 48, 48)
    assert_uniform(literals * 50 // n, 100)


@pytest.mark.parametrize("lag", [1, CLAUSE_BLOCK_SIZE])
def test_clauses_are_independent(lag):
    variables = draw_formula(3, 10, 200 * CLAUSE_BLOCK_SIZE, KEY).variables.reshape(-1, 2, lag, 3)
    assert_uniform(10 * variables[:, 0, :, 2] + variables[:, 1, :, 2], 100)
    assert_uniform(10 * variables[:, 0, :, 2] + variables[:, 1, :, 1], 100)


@pytest.mark.parametrize("word", [0, 1])
def test_keys_that_differ_in_one_bit_give_independent_formulas(word):
    other_key = KEY.copy()
    other_key[word] ^= np.uint64(1)
    first, second = (draw_formula(3, 10, 50_000, key).variables[:, 2] for key in (KEY, other_key))
    assert_uniform(10 * first + second, 100)


@pytest.mark.parametrize("mean", [0.05, 3.5, 170, 5000.5, 1e9])
def test_clause_counts_are_poisson(mean):
    counts = draw_poisson_clause_counts(mean, draw_keys(200_000))
    distribution = stats.poisson(mean)
    edges = np.unique(distribution.ppf([0.001, *np.linspace(0.02, 0.98, 49), 0.998]))
    observed = np.bincount(np.searchsorted(edges, counts), minlength=len(edges) + 1)
    expected = len(counts) * np.diff([0, *distribution.cdf(edges), 1])
    assert stats.chisquare(observed, expected).pvalue > SIGNIFICANCE_LEVEL


def test_clause_count_depends_only_on_its_key():
    keys = draw_keys(20)
    assert np.array_equal(
        draw_poisson_clause_counts(40, keys)[::-3], draw_poisson_clause_counts(40, keys[::-3])
    )
    assert not draw_poisson_clause_counts(0, keys).any()
    assert draw_poisson_clause_counts(40, keys[:0]).shape == (0,)


def test_clause_counts_are_independent_of_the_clauses():
    keys = draw_keys(3000)
    first_clauses = np.array([draw_formula(2, 1000, 1, key).variables[0] for key in keys])
    for variables in first_clauses.T:
        assert stats.pearsonr(draw_poisson_clause_counts(100, keys), variables).pvalue > SIGNIFICANCE_LEVEL


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, 5, 1, KEY), "k must"),
        ((65, 100, 1, KEY), "k must"),
        ((3, 2, 1, KEY), "n must"),
        ((3, MAX_VARIABLES + 1, 1, KEY), "n must"),
        ((3, 5, -1, KEY), "m must"),
        ((3, 5, 2**30, KEY), "m must"),
        ((3, 5.5, 1, KEY), "integers"),
        ((3, 5, 1, KEY[:1]), "two words"),
        ((3, 5, 1, KEY.astype(float)), "uint64"),
    ],
)
def test_draw_formula_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        draw_formula(*arguments)


@pytest.mark.parametrize("mean", [-1, math.nan, math.inf])
def test_poisson_clause_counts_reject_invalid_mean(mean):
    with pytest.raises(ValueError, match="mean"):
        draw_poisson_clause_counts(mean, draw_keys(1))


@pytest.mark.parametrize(
    ("variables", "negated", "message"),
    [
        ([[0, 1, 5]], [[0, 0, 0]], "from 0 to n - 1"),
        ([[0, 1, -1]], [[0, 0, 0]], "from 0 to n - 1"),
        ([[0, 1, 2.5]], [[0, 0, 0]], "integers"),
        ([[0, 1, 2], [3, 1, 3]], [[0, 0, 0]] * 2, "clause 1 repeats"),
        ([[0, 1, 2]], [[0, 0]], "shape"),
        ([[0, 1, 2]], [[1, -1, 1]], "true and false"),
    ],
)
def test_check_formula_rejects_malformed_formula(variables, negated, message):
    with pytest.raises(ValueError, match=message):
        check_formula(Formula(5, np.array(variables), np.array(negated)))
