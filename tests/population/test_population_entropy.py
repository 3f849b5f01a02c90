"""The k-SAT entropy by population dynamics, against independent values."""

import csv
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from randsat_ray.population.models import bethe_iteration, bethe_model, sat_messages
from randsat_ray.population.models.bethe_functional import estimate_size_bias
from randsat_ray.population.models.sat_entropy import (
    DEFAULT_ITERATIONS,
    DEFAULT_SIZE,
    MAX_D,
    MAX_K,
    MIN_ITERATIONS,
    MIN_SIZE,
    estimate_entropy,
    estimate_memory,
)
from randsat_ray.theory.sat.entropy import compute_entropy

BIN_COUNT = 41

with (Path(__file__).parents[1] / "reference.csv").open() as file:
    REFERENCE = [
        (int(row["k"]), float(row["d"]), float(row["value"]))
        for row in csv.DictReader(file)
        if (row["experiment"], row["quantity"]) == ("sat.entropy", "entropy")
    ]


def make_key(seed):
    return np.random.SeedSequence(seed).generate_state(2, np.uint64)


def run_samples(k, d, count, size=MIN_SIZE, iterations=DEFAULT_ITERATIONS):
    return [estimate_entropy(k, d, size, iterations, BIN_COUNT, make_key(seed)) for seed in range(count)]


def assert_agrees(samples, expected, max_stderr):
    values = np.array([sample.entropy for sample in samples])
    stderr = values.std(ddof=1) / math.sqrt(values.size)
    assert all(sample.converged for sample in samples)
    assert stderr < max_stderr  # or a broken control variate would only make the test easier
    assert abs(values.mean() - expected) < 4 * stderr


@pytest.mark.parametrize(("k", "d", "expected"), REFERENCE)
def test_entropy_matches_the_reference(k, d, expected):
    assert_agrees(run_samples(k, d, 16, DEFAULT_SIZE), expected, max_stderr=2e-5)


@pytest.mark.parametrize(
    ("k", "d", "max_stderr"), [(2, 1.8, 1e-4), (3, 0.01, 1e-7), (3, 12, 1e-4), (5, 100, 3e-5), (7, 615, 3e-5)]
)
def test_entropy_matches_density_evolution(k, d, max_stderr):
    assert_agrees(run_samples(k, d, 24), compute_entropy(k, d, BIN_COUNT).entropy.value, max_stderr)


@pytest.mark.parametrize(("k", "d"), [(10, 1), (MAX_K, 100)])
def test_rounding_stays_below_the_error_bar_for_long_clauses(k, d):
    # Such clauses barely interact, so the first moment is exact to about d² 8^-k.
    first_moment = math.log(2) + d / k * math.log1p(-(2.0**-k))
    assert_agrees(run_samples(k, d, 24, iterations=50), first_moment, max_stderr=1e-7)


def test_size_bias_is_the_mean_excess_of_a_linear_model():
    # One noisy moment that relaxes at a known rate, for which the excess has a closed form.
    k, d, n, level, rate, deviation = 3, 9, 2, 0.3, 0.6, 1e-3
    moments = np.zeros((20_000, 8))
    noise = 0
    for row, innovation in zip(moments, np.random.default_rng(0).normal(size=len(moments)), strict=True):
        noise = rate * noise + deviation * math.sqrt(1 - rate**2) * innovation
        row[n - 1] = level + noise
    excess = d * (k - 1) / 2 * level ** (k - 2) / n * (1 - rate) * deviation**2
    assert estimate_size_bias(k, d, moments, np.zeros((len(moments), 4))) == pytest.approx(excess, rel=0.05)


def compute_plain_marginals(k, d, size, iterations):
    """A literal implementation of population dynamics."""
    rng = np.random.default_rng(0)
    p = np.full(size, 0.5)

    def multiply_clauses():
        recipients = np.repeat(np.arange(size), rng.poisson(d / 2, size))
        q = rng.choice(p, (k - 1, recipients.size)).prod(axis=0)
        return np.exp(np.bincount(recipients, np.log1p(-q), size))

    for _ in range(iterations):
        a, b = multiply_clauses(), multiply_clauses()
        p = a / (a + b)
    return p


@pytest.mark.parametrize(("k", "d"), [(2, 1.2), (3, 9), (4, 14)])
def test_marginals_match_the_plain_algorithm(k, d):
    size = 100_000
    expected = np.histogram(compute_plain_marginals(k, d, size, 20), BIN_COUNT, (0, 1))[0] / size
    actual = np.mean([sample.marginals for sample in run_samples(k, d, 16, size, 40)], axis=0)
    assert actual.sum() == pytest.approx(1)
    assert np.all(abs(actual - expected) <= 5 * np.sqrt((actual + 1 / size) / size))


def test_entropy_without_clauses_is_ln_2():
    entropy, marginals, converged = estimate_entropy(3, 0, MIN_SIZE, MIN_ITERATIONS, BIN_COUNT, make_key(0))
    assert (entropy, marginals[BIN_COUNT // 2], converged) == (pytest.approx(math.log(2), abs=1e-15), 1, True)


def test_entropy_depends_on_the_key_and_not_on_alignment(monkeypatch):
    first, other = run_samples(3, 9, 2)
    assert first.entropy != other.entropy
    for shift in (0, 1, 7):

        def allocate_misaligned(*shape, shift=shift):
            return np.zeros(math.prod(shape) + shift, np.float32)[shift:].reshape(shape)

        for module in (bethe_iteration, bethe_model, sat_messages):
            monkeypatch.setattr(module, "allocate_aligned", allocate_misaligned)
        (repeated,) = run_samples(3, 9, 1)
        assert repeated.entropy == first.entropy
        assert np.array_equal(repeated.marginals, first.marginals)


@pytest.mark.parametrize(
    ("size", "iterations"), [(MIN_SIZE + 1, 101), (10_007, 47), (33_333, MIN_ITERATIONS)]
)
def test_entropy_is_unbiased_at_odd_sizes_and_iterations(size, iterations):
    assert_agrees(run_samples(4, 28, 24, size, iterations), 0.2355779, max_stderr=5e-5)


@pytest.mark.parametrize(("k", "d"), [(2, 1.5), (3, 1e-6), (3, 1e-4), (3, 1), (3, 9), (4, 28)])
def test_entropy_converges_at_ordinary_points(k, d):
    assert all(sample.converged for sample in run_samples(k, d, 200, iterations=60))


@pytest.mark.parametrize(
    ("k", "d", "iterations"),
    [
        (2, 1.9, MIN_ITERATIONS),
        (2, 1.99, DEFAULT_ITERATIONS),
        (2, 2, DEFAULT_ITERATIONS),
        (2, 5, DEFAULT_ITERATIONS),
        (3, 15, DEFAULT_ITERATIONS),
        (3, MAX_D, MIN_ITERATIONS),
    ],
)
def test_entropy_without_a_reachable_fixed_point_is_finite_and_unconverged(k, d, iterations):
    (sample,) = run_samples(k, d, 1, DEFAULT_SIZE, iterations)
    assert not sample.converged
    assert math.isfinite(sample.entropy)
    assert sample.marginals.sum() == pytest.approx(1)


def test_entropy_at_a_slow_point_converges_with_more_iterations():
    assert all(sample.converged for sample in run_samples(2, 1.9, 4, DEFAULT_SIZE))


def test_memory_estimate_bounds_the_peak_allocation():
    size = 2_000_001
    run_samples(3, 9, 1)  # compile first
    tracemalloc.start()
    run_samples(3, 9, 1, size, MIN_ITERATIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= estimate_memory(9, size) <= 1.5 * peak
