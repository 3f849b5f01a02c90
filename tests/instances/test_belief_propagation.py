"""The general BP on OR clauses, soft clauses and XOR constraints, against enumeration and a reference BP."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.cnf import from_clauses
from randsat_ray.instances.message_passing.belief_propagation import compute_beliefs
from randsat_ray.instances.message_passing.factor_graph import build_factor_graph
from randsat_ray.instances.xor_systems import FREE, from_rows
from randsat_ray.instances.xorsat_beliefs import belief_propagation, bp_guided_decimation

EXAMPLE_SETTINGS = settings(max_examples=200, deadline=None, derandomize=True)
BETAS = [0.0, 0.7, 3.0, 500.0, math.inf]

# In these tests a factor is a pair (is_xor, DIMACS numbers). An XOR needs an odd number of true literals.


def build_system(n, factors):
    rows = [numbers for is_xor, numbers in factors if is_xor]
    parities = [sum(number < 0 for number in row) % 2 == 0 for row in rows]
    return from_rows(n, [[abs(number) - 1 for number in row] for row in rows], parities)


def build_graph(n, factors, beta=math.inf):
    ors = from_clauses(n, [numbers for is_xor, numbers in factors if not is_xor])
    return build_factor_graph(ors, build_system(n, factors), beta)


def list_assignments(n):
    return np.array(list(itertools.product((0, 1), repeat=n)), int)


def compute_log_weights(is_xor, numbers, values, beta):
    """Return the log weight of one factor for each row of `values`, which has a column for each literal."""
    true_counts = (values == (np.array(numbers) > 0)).sum(axis=1)
    return np.where(true_counts % 2, 0, -math.inf) if is_xor else np.where(true_counts, 0, -beta)


def compute_reference_marginals(n, factors, beta):
    """Run sum-product over the truth table of each factor. Return None if a variable has no value left."""
    edges = [(a, abs(number) - 1) for a, (_, numbers) in enumerate(factors) for number in numbers]
    messages = {edge: np.ones(2) for edge in edges}

    def multiply_messages(variable, excluded=None):
        incoming = (messages[a, v] for a, v in edges if v == variable and a != excluded)
        return math.prod(incoming, start=np.ones(2))

    for a, (is_xor, numbers) in list(enumerate(factors)) * 40:
        variables, values = [abs(number) - 1 for number in numbers], list_assignments(len(numbers))
        weights = np.exp(compute_log_weights(is_xor, numbers, values, beta))
        inputs = np.array([multiply_messages(v, a)[values[:, j]] for j, v in enumerate(variables)])
        for j, variable in enumerate(variables):
            message = np.bincount(values[:, j], weights * np.delete(inputs, j, axis=0).prod(axis=0))
            messages[a, variable] = message / (message.max() or 1)
    products = np.array([multiply_messages(variable) for variable in range(n)])
    return products[:, 1] / products.sum(axis=1) if products.any(axis=1).all() else None


def draw_factors(generator, n, is_xor, lengths):
    return [
        (is_xor, ((generator.permutation(n)[:length] + 1) * generator.choice([-1, 1], length)).tolist())
        for length in lengths
    ]


@st.composite
def mixed_forests(draw):
    n = draw(st.integers(1, 10))
    tree_labels, factors = list(range(n + 1)), []
    number_lists = st.lists(st.integers(-n, n).filter(bool), min_size=1, max_size=5)
    for is_xor, numbers in draw(st.lists(st.tuples(st.booleans(), number_lists), max_size=10)):
        by_tree = {tree_labels[abs(number)]: number for number in numbers}
        tree_labels = [min(by_tree) if label in by_tree else label for label in tree_labels]
        factors.append((is_xor, list(by_tree.values())))
    return n, factors


@pytest.mark.parametrize("beta", BETAS)
@EXAMPLE_SETTINGS
@given(mixed_forests())
def test_mixed_forests_are_exact(beta, forest):
    n, factors = forest
    assignments, log_weights = list_assignments(n), np.zeros(2**n)
    for is_xor, numbers in factors:
        log_weights += compute_log_weights(is_xor, numbers, assignments[:, np.abs(numbers) - 1], beta)
    result = compute_beliefs(build_graph(n, factors, beta), max_iterations=0)
    assert result.converged
    assert result.refuted == np.isinf(log_weights).all()
    if not result.refuted:
        log_count = logsumexp(log_weights)
        assert result.log_count == pytest.approx(log_count, abs=1e-10)
        assert result.marginals == pytest.approx(np.exp(log_weights - log_count) @ assignments, abs=1e-10)


@pytest.mark.parametrize("beta", [1.5, math.inf])
@pytest.mark.parametrize("seed", range(3))
def test_fixed_point_of_mixed_formula_with_cycles_matches_reference(seed, beta):
    generator = np.random.default_rng(seed)
    factors = draw_factors(generator, 20, False, [3] * 18) + draw_factors(
        generator, 20, True, [1, 2, 3, 3, 4]
    )
    result = compute_beliefs(build_graph(20, factors, beta))
    assert result.converged
    assert result.marginals == pytest.approx(compute_reference_marginals(20, factors, beta), abs=1e-6)


def test_xorsat_marginals_and_contradictions_equal_reference():
    generator, contradiction_count = np.random.default_rng(1), 0
    for _ in range(30):
        xors = draw_factors(generator, 10, True, generator.integers(2, 5, 6))
        assignment = generator.choice([0, 1, FREE], 10, p=[0.15, 0.15, 0.7])
        units = [(False, [v if value else -v]) for v, value in enumerate(assignment, 1) if value != FREE]
        expected = compute_reference_marginals(10, xors + units, math.inf)
        if expected is None:
            contradiction_count += 1
            with pytest.raises(ValueError, match="contradiction"):
                belief_propagation(build_system(10, xors), assignment)
        else:
            assert belief_propagation(build_system(10, xors), assignment).tolist() == expected.tolist()
    assert 0 < contradiction_count < 20


def test_empty_xor_constraint_is_contradiction_only_with_odd_parity():
    rows = [[], [0, 1], []]
    assert belief_propagation(from_rows(2, rows, [0, 0, 0]), [1, FREE]).tolist() == [1, 1]
    with pytest.raises(ValueError, match="contradiction"):
        bp_guided_decimation(from_rows(2, rows, [0, 0, 1]), [0, 0])


def test_empty_soft_clause_costs_beta():
    assert beliefs(from_clauses(2, [[], [1]]), beta=2).log_count == pytest.approx(
        -2 + math.log(2 + 2 * math.exp(-2))
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_opposing_xor_messages_that_diverge_are_unconverged(sign):
    # Triple equalities freeze variables 1 and 3 by feedback, at values that their XOR excludes.
    # The messages of the last XOR stay finite.
    factors = [(True, [1, -2])] * 3 + [(True, [3, -4])] * 3 + [(True, [sign, 3]), (True, [7, 8])]
    factors += [(False, [sign, 5]), (False, [3, 6])] * 20
    result = compute_beliefs(build_graph(8, factors), tolerance=0)
    assert not result.refuted
    assert not result.converged


@pytest.mark.parametrize(("extra_factors", "expected"), [([], False), ([(True, [4, 5])], True)])
def test_frozen_xor_constraints_are_unconverged_only_if_all_are_frozen(extra_factors, expected):
    factors = [(True, [1, -2])] * 3 + [(False, [1, 3]), *extra_factors]
    assert compute_beliefs(build_graph(5, factors), tolerance=0).converged == expected


@pytest.mark.parametrize("beta", [-1, math.nan])
def test_invalid_beta_is_rejected(beta):
    with pytest.raises(ValueError, match="beta must be at least 0"):
        beliefs(from_clauses(1, []), beta=beta)
