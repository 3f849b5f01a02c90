"""Pairs of 2-SAT formulas by population dynamics, against the plain algorithm and density evolution."""

import math
import tracemalloc

import numpy as np
import pytest
from plain_twosat import compute_plain_overlap

from randsat_ray.population.models.twosat_pairs import (
    DEFAULT_ITERATIONS,
    DEFAULT_SIZE,
    MIN_SIZE,
    estimate_memory,
    estimate_overlap,
    estimate_variance,
)
from randsat_ray.theory.twosat.fluctuations import (
    build_quadrature,
    find_pair_fixed_point,
    find_single_fixed_point,
    integrate_overlap,
)


def make_key(seed):
    return np.random.SeedSequence(seed).generate_state(2, np.uint64)


def compute_stderr(values):
    return np.std(values, ddof=1) / math.sqrt(len(values))


def assert_agrees(values, expected, max_stderr):
    assert compute_stderr(values) < max_stderr
    assert abs(np.mean(values) - expected) < 4 * compute_stderr(values)


def test_overlap_matches_the_plain_algorithm():
    plain = [compute_plain_overlap(1.2, 0.7, MIN_SIZE, 100, seed)[0] for seed in range(10)]
    fast = [estimate_overlap(1.2, 0.7, MIN_SIZE, 100, make_key(seed)).overlap for seed in range(40)]
    assert (
        abs(np.mean(plain) - np.mean(fast))
        < 4 * math.hypot(compute_stderr(plain), compute_stderr(fast))
        < 1e-3
    )


@pytest.mark.parametrize(
    ("d", "t", "max_stderr"), [(0.3, 1, 2e-5), (1.5, 0, 4e-5), (1.5, 0.5, 8e-5), (1.9, 0.9, 1e-3)]
)
def test_overlap_matches_density_evolution(d, t, max_stderr):
    resolution = find_single_fixed_point(d, step=2 / 3, cap=80 if d > 1.5 else 24)
    evolution, joint = resolution.evolution, find_pair_fixed_point(resolution, t).joint
    runs = [
        estimate_overlap(d, t, DEFAULT_SIZE, 100 if d < 1.9 else 150, make_key(seed)) for seed in range(12)
    ]
    assert all(run.converged for run in runs)
    assert_agrees([run.overlap for run in runs], evolution.compute_overlap(joint), max_stderr)
    if t < 1:
        assert_agrees([run.correlation for run in runs], evolution.compute_correlation(joint), 1e-3)
    else:
        assert np.array_equal(*runs[0].marginals)


@pytest.mark.parametrize(
    ("d", "size", "max_stderr"), [(0.05, MIN_SIZE, 2e-6), (1, 10_007, 3e-5), (1.7, 30_000, 1e-4)]
)
def test_variance_matches_density_evolution(d, size, max_stderr):
    # The bound on the error holds only if the two terms have common random numbers.
    runs = [
        estimate_variance(d, *build_quadrature(d, 4), size, DEFAULT_ITERATIONS, make_key(seed))
        for seed in range(24)
    ]
    assert all(run.converged for run in runs)
    expected = integrate_overlap(find_single_fixed_point(d, step=2 / 3, cap=32), nodes=6).value
    assert_agrees([run.variance for run in runs], expected, max_stderr)


@pytest.mark.parametrize(
    ("d", "size", "iterations"), [(1.7, DEFAULT_SIZE, 20), (1.9, MIN_SIZE, 250), (1.9999, MIN_SIZE, 250)]
)
def test_overlap_of_a_short_or_small_run_is_finite_and_unconverged(d, size, iterations):
    run = estimate_overlap(d, 0.5, size, iterations, make_key(0))
    assert (run.converged, math.isfinite(run.overlap)) == (False, True)


def test_overlap_and_variance_are_trivial_without_clauses():
    run = estimate_overlap(0, 0.5, MIN_SIZE, 20, make_key(0))
    assert (run.overlap, run.correlation, run.converged) == (pytest.approx(math.log(3 / 4) ** 2), None, True)
    assert estimate_variance(0, *build_quadrature(0, 4), MIN_SIZE, 20, make_key(0)).variance == pytest.approx(
        0, abs=1e-15
    )


def test_overlap_depends_on_the_key_alone():
    first, repeated, other = (
        estimate_overlap(1.5, 0.5, MIN_SIZE, 20, make_key(seed))[:2] for seed in (0, 0, 1)
    )
    assert first == repeated != other


def test_memory_estimate_bounds_the_peak_allocation():
    size = 500_001
    estimate_overlap(1, 0.5, MIN_SIZE, 20, make_key(0))  # compile first
    tracemalloc.start()
    estimate_overlap(1, 0.5, size, 20, make_key(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= estimate_memory(size) <= 1.5 * peak
