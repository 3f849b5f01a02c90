"""Population dynamics of surveys, against the equations and density evolution."""

import math
import tracemalloc

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.population.models.bethe_functional import HIGH_ORDERS, SERIES_ORDER, sum_fields
from randsat_ray.population.models.sat_survey import (
    DEFAULT_ITERATIONS,
    MIN_ITERATIONS,
    MIN_SIZE,
    estimate_complexity,
    estimate_memory,
)
from randsat_ray.population.models.sat_survey.iteration import (
    compute_variable_surveys,
    measure_survey_moments,
)
from randsat_ray.population.poisson_sums import MIN_TILE_LENGTH
from randsat_ray.theory.sat.survey import compute_complexity


def run_samples(k, d, count, size=MIN_SIZE, iterations=DEFAULT_ITERATIONS):
    keys = (np.random.SeedSequence(sample).generate_state(2, np.uint64) for sample in range(count))
    return [estimate_complexity(k, d, size, iterations, key) for key in keys]


def test_survey_update_and_moments_match_the_equations():
    rng = np.random.default_rng(0)
    x, y = rng.exponential(3, (2, MIN_TILE_LENGTH)) * (rng.random((2, MIN_TILE_LENGTH)) < 0.9)
    fields, members, contrasts = (
        np.float32(x - y),
        np.zeros(2 * MIN_TILE_LENGTH, "f4"),
        np.zeros(MIN_TILE_LENGTH, "f4"),
    )
    compute_variable_surveys(fields, np.float32(x + y), members, contrasts)
    p, q = np.exp(-x), np.exp(-y)
    total = p + q - p * q
    expected = np.append(q * (1 - p) / total, p * (1 - q) / total)
    assert np.where(members > 0, members, 1 + members) == pytest.approx(expected, abs=3e-6)
    assert -members[members < 0] == pytest.approx((1 - expected)[members < 0], rel=1e-4)
    logarithms = sum_fields(fields, contrasts).log_cosh + np.sum(math.log(2) - (x + y) / 2)
    assert logarithms == pytest.approx(np.log(total).sum(), rel=1e-5)

    low, high = np.zeros(SERIES_ORDER), np.zeros(len(HIGH_ORDERS))
    measure_survey_moments(members, low, high)
    orders = [*range(1, SERIES_ORDER + 1), *HIGH_ORDERS]
    assert [*low, *high] == pytest.approx([np.mean(expected**order) for order in orders], abs=3e-6)


@pytest.mark.parametrize(
    ("k", "d", "max_stderr"), [(3, 12.6, 4e-5), (3, 13.3, 7e-5), (4, 39.2, 2e-5), (6, 230, 1e-5)]
)
def test_complexity_matches_density_evolution(k, d, max_stderr):
    values, converged = np.transpose(run_samples(k, d, 40))
    stderr = values.std(ddof=1) / math.sqrt(values.size)
    assert converged.all()
    assert stderr < max_stderr  # or a broken control variate would only make the test easier
    assert abs(values.mean() - compute_complexity(k, d).value) < 4 * stderr


@pytest.mark.parametrize(("k", "d"), [(2, 0), (2, 2), (3, 1), (3, 11), (4, 31), (7, 380), (20, 1e5)])
def test_complexity_is_exactly_zero_for_trivial_surveys(k, d):
    table = compute("sat.survey", method=["theory", "population"], k=k, d=d, samples=4)
    assert table[["value", "stderr", "status"]].to_numpy().tolist() == [[0, 0, "done"]] * 2


@pytest.mark.parametrize("iterations", [MIN_ITERATIONS, DEFAULT_ITERATIONS])
@pytest.mark.parametrize(("k", "d"), [(3, 11.7), (3, 11.75), (3, 11.77), (3, 11.8), (4, 33.1), (4, 33.16)])
def test_complexity_near_the_onset_is_correct_or_unconverged(k, d, iterations):
    expected = compute_complexity(k, d).value
    assert not any(
        converged and abs(value - expected) > 1e-3
        for value, converged in run_samples(k, d, 20, iterations=iterations)
    )


@pytest.mark.parametrize(("k", "d"), [(2, 2.001), (2, 5), (3, 14.3), (4, 60), (3, 2000)])
def test_complexity_without_a_fixed_point_is_finite_and_unconverged(k, d):
    ((value, converged),) = run_samples(k, d, 1)
    assert math.isfinite(value)
    assert not converged


def test_complexity_depends_on_the_key_alone():
    first, second = run_samples(3, 12.6, 2, size=10_007, iterations=101)
    assert run_samples(3, 12.6, 1, size=10_007, iterations=101) == [first] != [second]


def test_memory_estimate_bounds_the_peak_allocation():
    size = 1_000_001
    run_samples(3, 11, 1)  # compile first
    tracemalloc.start()
    run_samples(3, 11, 1, size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= estimate_memory(11, size, DEFAULT_ITERATIONS) <= 1.5 * peak
