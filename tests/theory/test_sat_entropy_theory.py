"""Density evolution against finer grids, a reference population and exactly known limits."""

import math
import os
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from scipy.special import expit, ndtr

from randsat_ray.theory.numerics.grid import Grid
from randsat_ray.theory.sat.entropy import (
    compute_entropy,
    compute_first_moment_bound,
    compute_second_moment_bound,
)
from randsat_ray.theory.sat.evolution import BeliefEvolution

BIN_COUNT = 41


def run_reference_population(k, d, size, iteration_count):
    """Yield the entropy and the histogram after each iteration, directly from the definitions."""
    rng = np.random.default_rng(k)

    def draw_clause_products(p):
        count = rng.poisson(size * d / 2)
        q = rng.choice(p, (k - 1, count)).prod(axis=0)
        return np.exp(np.bincount(rng.integers(size, size=count), np.log1p(-q), size))

    p = np.full(size, 0.5)
    for _ in range(iteration_count):
        a, b = draw_clause_products(p), draw_clause_products(p)
        clause_term = np.log1p(-rng.choice(p, (k, size)).prod(axis=0)).mean()
        p = a / (a + b)
        yield (
            np.log(a + b).mean() - d * (k - 1) / k * clause_term,
            np.histogram(p, BIN_COUNT, (0, 1))[0] / size,
        )


@pytest.mark.parametrize(("k", "d"), [(2, 0.5), (2, 1.4), (3, 1), (3, 7), (4, 3), (5, 12)])
def test_entropy_agrees_with_reference_population(k, d):
    size, burn_in, iteration_count = 30_000, 12, 30
    entropies, histograms = zip(
        *list(run_reference_population(k, d, size, burn_in + iteration_count))[burn_in:], strict=True
    )
    result = compute_entropy(k, d, BIN_COUNT)
    assert abs(result.entropy.value - np.mean(entropies)) < 4.5 * np.std(entropies) / math.sqrt(
        iteration_count
    )
    # Successive iterations are correlated, so count them as half as many.
    noise = np.sqrt((result.marginals + 1 / size) / (size * iteration_count / 2))
    assert np.all(np.abs(result.marginals - np.mean(histograms, axis=0)) < 4.5 * noise)


@pytest.mark.parametrize(
    ("k", "d", "half_width"),
    [
        (2, 1e-6, 40),
        (2, 0.7, 80),
        (2, 1.95, 1600),
        (3, 0.01, 56),
        (3, 2.5, 56),
        (3, 12.8, 56),
        (4, 39.7, 56),
        (5, 105.6, 56),
        (6, 260, 56),
        (7, 615, 56),
        (10, 7000, 56),
        (20, 1.4e7, 56),
    ],
)
def test_entropy_error_covers_finer_wider_and_longer_run(k, d, half_width):
    grid = Grid(step=0.2, size=10 * half_width, order=20)
    evolution = BeliefEvolution(k, d, grid)
    eta, distance = grid.create_point_mass(), math.inf
    while distance > 1e-8:
        eta, previous = evolution.apply_recursion(eta), eta
        distance = grid.compute_distance(eta, previous)
    result = compute_entropy(k, d, BIN_COUNT).entropy
    assert result.converged
    assert abs(result.value - evolution.compute_bethe_entropy(eta)) <= result.error <= 2e-7
    assert (
        compute_second_moment_bound(k, d).value - result.error
        <= result.value
        <= compute_first_moment_bound(k, d).value + result.error
    )


@pytest.mark.parametrize("k", [2, 3, 20])
def test_entropy_without_clauses_is_ln_2(k):
    result = compute_entropy(k, 0, BIN_COUNT)
    assert result.entropy.value == pytest.approx(math.log(2), abs=1e-12)
    assert result.marginals[BIN_COUNT // 2] == pytest.approx(1)
    assert compute_entropy(k, 0, 2).marginals == pytest.approx([0.5, 0.5])
    assert compute_entropy(k, 0, 1).marginals == pytest.approx([1])


@pytest.mark.parametrize("k", [2, 3, 4])
def test_histogram_assigns_isolated_clause_atom_to_one_bin(k):
    d = 1e-3
    marginal = expit(math.log1p(-(2.0 ** (1 - k))))
    assert compute_entropy(k, d, BIN_COUNT).marginals[int(marginal * BIN_COUNT)] == pytest.approx(
        d / 2, rel=5 * k * d
    )


@pytest.mark.parametrize(("k", "d"), [(16, 7e5), (20, 1.45e7)])
def test_histogram_is_gaussian_in_log_odds_at_large_k(k, d):
    edge_indices = np.arange(1, BIN_COUNT)
    cumulative = ndtr(np.log(edge_indices / (BIN_COUNT - edge_indices)) / math.sqrt(d * 4.0 ** (1 - k)))
    assert compute_entropy(k, d, BIN_COUNT).marginals == pytest.approx(
        np.diff(cumulative, prepend=0, append=1), abs=1e-3
    )


@pytest.mark.parametrize(("k", "d"), [(2, 2), (2, 2.001), (2, 1e4), (3, 14.5), (4, 1e3), (7, 1e9)])
def test_entropy_is_unconverged_without_fixed_point(k, d):
    (value, error, converged), marginals = compute_entropy(k, d, BIN_COUNT)
    assert not converged
    assert math.isfinite(value)
    assert math.log(2) / 2 <= error < math.inf
    assert marginals.min() >= 0
    assert marginals.sum() == pytest.approx(1)


def test_entropy_bits_are_independent_of_thread_count_and_earlier_calls():
    script = (
        "from randsat_ray.theory.sat.entropy import compute_entropy\n"
        "result = compute_entropy(4, 30.0, 41)\n"
        "print(result.entropy, result.marginals.tobytes().hex())"
    )
    result = compute_entropy(4, 30.0, 41)
    for threads in ("1", "4"):
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": threads, "OMP_NUM_THREADS": threads}
        output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
        assert output == f"{result.entropy} {result.marginals.tobytes().hex()}\n"


@pytest.mark.parametrize("k", [2, 3, 4, 7, 20, 64])
@pytest.mark.parametrize("relative_density", [0, 0.3, 1])
def test_moment_bounds_match_high_precision_values(k, relative_density):
    d = relative_density * k * 2**k * math.log(2)
    with mpmath.workdps(80):
        alpha, ln2 = mpmath.mpf(d) / k, mpmath.log(2)
        first_moment = ln2 + alpha * mpmath.log(1 - mpmath.mpf(2) ** -k)
        y = mpmath.mpf(1) if k > 2 else mpmath.mpf(10) ** -35
        for _ in range(1000 if k > 2 else 0):
            y = 1 - (1 + y) ** (1 - k)
        weight = (mpmath.sqrt(y) + 1 / mpmath.sqrt(y)) ** k - mpmath.sqrt(y) ** -k
        second_moment = (1 - mpmath.mpf(d)) * ln2 + alpha * mpmath.log(weight)
        for result, exact in (
            (compute_first_moment_bound(k, d), first_moment),
            (compute_second_moment_bound(k, d), second_moment),
        ):
            assert abs(result.value - exact) <= result.error < 1e-12
