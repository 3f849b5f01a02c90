"""Decimated k-SAT against a literal implementation of its equations."""

import itertools
import tracemalloc

import numpy as np
import plain_decimation as plain
import pytest
from scipy import stats

from randsat_ray.population.models import sat_decimation as dynamics
from randsat_ray.population.models.sat_decimation.clauses import (
    IF_SATISFIED,
    IF_VIOLATED,
    LANE_COUNT,
    PRIOR,
    Lattice,
    Run,
    add_input,
)
from randsat_ray.population.models.sat_decimation.iteration import (
    allocate_scratch,
    create_parameters,
    run_iteration,
)
from randsat_ray.population.models.sat_decimation.model import create_tree
from randsat_ray.population.models.sat_decimation.observables import (
    allocate_whole_clauses,
    compute_cavities,
    measure_marginal_entropy,
)
from randsat_ray.theory.sat import entropy as sat_entropy

SIZE, ITERATIONS = dynamics.MIN_SIZE, dynamics.MIN_ITERATIONS


def make_key(seed):
    return np.array([seed, 77], np.uint64)


def assert_same_mean(actual, reference):
    error = np.hypot(stats.sem(actual), stats.sem(reference))
    assert abs(np.mean(actual) - np.mean(reference)) < 4 * error


def get_converged_values(runs, name):
    measurements = [getattr(run, name) for run in runs]
    assert all(measurement.converged for measurement in measurements)
    return np.array([measurement.value for measurement in measurements])


def test_clause_marks_have_their_exact_distribution():
    # Every clause has the same three inputs, so its message identifies which of the eight markings it drew.
    prior, if_v, if_s = np.array([[0.1, 0.45, 0.3], [0.02, 0.11, 0.23], [0.5, 0.7, 0.87]])
    rng, members, batches = np.random.default_rng(0), create_tree(4, 1, 0, LANE_COUNT).create_members(), []
    for _ in range(100):
        batches.append(np.zeros((3, LANE_COUNT), np.float32))
        for j in range(3):
            members[PRIOR], members[IF_VIOLATED], members[IF_SATISFIED] = prior[j], if_v[j], if_s[j]
            marks = Lattice(*rng.integers(2**32, size=2, dtype=np.uint32))
            add_input(batches[-1], LANE_COUNT, members, Run(np.uint64(0), np.uint64(0)), marks)
    clauses = np.array(batches)
    assert clauses[:, PRIOR] == pytest.approx(1 - np.prod(1 - prior))
    for is_s in itertools.product([False, True], repeat=3):
        message, probability = (
            1 - np.prod(1 - np.where(is_s, if_s, if_v)),
            np.where(is_s, prior, 1 - prior).prod(),
        )
        given_not_all_v = any(is_s) * probability / (1 - np.prod(1 - prior))
        for row, expected in ((IF_SATISFIED, probability), (IF_VIOLATED, given_not_all_v)):
            fractions = np.isclose(clauses[:, row], message, rtol=0, atol=1e-6).mean(axis=1)
            assert abs(fractions.mean() - expected) <= 4 * stats.sem(fractions)


def test_cavities_omit_each_input_even_with_zero_factors():
    clauses, rng = allocate_whole_clauses(4), np.random.default_rng(0)
    clauses.inputs[:] = rng.choice([0, 1, 1e-20, 0.3, 0.8], clauses.inputs.shape)
    compute_cavities(clauses)
    with np.errstate(divide="ignore"):
        logs = np.log1p(-clauses.inputs.astype(float))
    assert clauses.accumulator == pytest.approx(-np.expm1(logs.sum(axis=0)), rel=1e-6, abs=0)
    for j in range(4):
        assert clauses.cavities[j] == pytest.approx(-np.expm1(np.delete(logs, j, 0).sum(axis=0)), 1e-6, 0)


@pytest.mark.parametrize("d", [0.3, 5, 24])
def test_degrees_of_both_signs_are_independent_and_poisson(d):
    # With every p at 1/2 and k = 2, a member's odds are 2 to the difference of its two degrees.
    differences = []
    for index in range(40):
        members = create_tree(2, d, 0, SIZE).create_members()
        run_iteration(
            create_parameters(2, d), 0.0, False, members, allocate_scratch(SIZE), make_key(0), index
        )
        differences.append(np.rint(np.log2(members[PRIOR, 0, :SIZE] / members[PRIOR, 1, :SIZE])))
    for value in (-1, 0, 1, round(2 * d**0.5) + 1):
        fractions = (np.array(differences) == value).mean(axis=1)
        assert abs(fractions.mean() - stats.skellam.pmf(value, d / 2, d / 2)) < 4 * stats.sem(fractions)


@pytest.mark.parametrize(("k", "d", "theta"), [(2, 1.5, 0.2), (3, 9, 0.15), (4, 28, 0.6)])
def test_decimation_agrees_with_the_plain_equations(k, d, theta):
    actual = [
        dynamics.estimate_decimation(k, d, theta, SIZE, ITERATIONS, make_key(seed)) for seed in range(12)
    ]
    reference = np.array(
        [plain.run_population(k, d, theta, int(800 + 6000 / d), 40, seed) for seed in range(12)]
    )
    assert_same_mean(get_converged_values(actual, "entropy"), reference[:, plain.ENTROPY])
    assert_same_mean(get_converged_values(actual, "correlation"), reference[:, plain.CORRELATION])
    assert_same_mean(get_converged_values(actual, "implied"), reference[:, plain.FORCED])


def test_clustering_agrees_with_the_plain_equations():
    k, d = 4, 44  # past the density at which variables freeze
    actual = [dynamics.estimate_clustering(k, d, SIZE, ITERATIONS, make_key(seed)) for seed in range(12)]
    reference = np.array([plain.run_population(k, d, 0, 1000, 40, seed, x=1) for seed in range(12)])
    complexities = sat_entropy.compute_entropy(k, d, 1).entropy.value - reference[:, plain.ENTROPY]
    assert_same_mean(get_converged_values(actual, "complexity"), complexities)
    assert_same_mean(get_converged_values(actual, "correlation"), reference[:, plain.CORRELATION])
    assert_same_mean(get_converged_values(actual, "rigid"), reference[:, plain.FORCED])


def test_entropy_derivative_is_minus_the_entropy_of_an_unfixed_marginal():
    k, d, low, high = 4, 28, 0.1, 0.5

    def estimate_entropy(theta, seed):
        return dynamics.estimate_decimation(k, d, theta, SIZE, ITERATIONS, make_key(seed)).entropy.value

    def measure_unfixed_entropy(theta, seed):
        tree = dynamics.EquilibratedTree(k, d, theta, SIZE, ITERATIONS, make_key(seed)).tree
        members, scratch, values = tree.create_members(), allocate_scratch(SIZE), []
        for index in range(tree.depth, tree.depth + 60):
            run_iteration(tree.parameters, tree.theta, False, members, scratch, make_key(seed), index)
            values.append(measure_marginal_entropy(members) / (1 - theta))
        return np.mean(values[30:])

    nodes, weights = np.polynomial.legendre.leggauss(5)
    thetas = low + (high - low) * (nodes + 1) / 2
    integrals = [
        (high - low) / 2 * weights @ [measure_unfixed_entropy(theta, 100 + seed) for theta in thetas]
        for seed in range(16)
    ]
    assert_same_mean(
        [estimate_entropy(low, seed) - estimate_entropy(high, 50 + seed) for seed in range(16)], integrals
    )


def test_decimation_is_deterministic_and_within_its_memory_estimate():
    arguments = (4, 37.2, 0.02, 2**15, ITERATIONS, make_key(0))
    first = dynamics.estimate_decimation(*arguments)
    tracemalloc.start()
    second = dynamics.estimate_decimation(*arguments)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert first == second
    assert peak < dynamics.estimate_memory(2**15) < 2 * peak
