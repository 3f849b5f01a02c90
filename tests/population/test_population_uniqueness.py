"""The biased boundary by population dynamics, against density evolution and a plain version."""

import math

import numpy as np
import pytest
from numpy.random import default_rng
from plain_uniqueness import compute_plain_contraction, compute_plain_influence

from randsat_ray.population.convergence import branches
from randsat_ray.population.models import sat_uniqueness as dynamics
from randsat_ray.population.models.sat_uniqueness.iteration import (
    BoundaryParameters,
    allocate_scratch,
    create_population,
    run_iteration,
)
from randsat_ray.theory.sat.uniqueness import compute_influence, find_onset


def make_key(seed):
    return np.array([seed, 2027], np.uint64)


def average_runs(estimator, k, d, sample_count=16, size=16384, iterations=128):
    measurements = [estimator(k, d, size, iterations, make_key(seed)) for seed in range(sample_count)]
    assert all(measurement.converged for measurement in measurements)
    return compute_mean_and_error([measurement.value for measurement in measurements])


def compute_mean_and_error(values):
    return np.mean(values), np.std(values, ddof=1) / math.sqrt(len(values))


@pytest.mark.parametrize(("k", "d"), [(2, 3), (3, 4), (3, 5.5), (5, 6.5)])
def test_influence_is_unbiased(k, d):
    value, error = average_runs(dynamics.estimate_influence, k, d)
    assert abs(value - compute_influence(k, d).value) < 4 * error < 3e-3


def test_influence_agrees_with_the_plain_version():
    value, error = average_runs(dynamics.estimate_influence, 4, 5.5)
    plain, plain_error = compute_mean_and_error(
        [compute_plain_influence(4, 5.5, 4000, 50, default_rng(seed))[25:].mean() for seed in range(12)]
    )
    assert abs(value - plain) < 4 * math.hypot(error, plain_error) < 5e-3


@pytest.mark.parametrize("k", [3, 4, 5, 6, 7])
def test_influence_is_zero_below_the_onset_and_converges_above(k):
    d = find_onset(k).d.value
    # Below the continuous onset of k = 3 the bias decays so slowly that noise, not the drift, ends it.
    below = dynamics.estimate_influence(k, d - 0.05, 32768, 256, make_key(0))
    assert below.value == 0
    assert below.converged or k == 3
    assert dynamics.estimate_influence(k, d - 0.2, 32768, 256, make_key(0)) == (0.0, True)
    above = dynamics.estimate_influence(k, d + 0.05, 32768, 256, make_key(0))
    assert above.converged
    assert above.value == pytest.approx(compute_influence(k, d + 0.05).value, rel=0.1)


def test_influence_that_still_drifts_is_unconverged(monkeypatch):
    monkeypatch.setattr(branches, "MAX_DOUBLINGS", 0)
    drifting = dynamics.estimate_influence(4, find_onset(4).d.value - 0.005, 131072, 128, make_key(0))
    assert drifting.value > 0.1
    assert not drifting.converged


@pytest.mark.parametrize(("k", "d"), [(2, 3), (3, 4.5), (3, 5.5)])
def test_atom_at_infinity_matches_pure_literal_elimination(k, d):
    size, core_fraction = 65536, 1.0
    old, new, fields = create_population(size, 1.0), create_population(size, 1.0), np.zeros(size, np.float32)
    for index in range(40):
        run_iteration(
            BoundaryParameters(k, float(d), False), old, new, fields, allocate_scratch(), make_key(0), index
        )
        old, new, core_fraction = new, old, -math.expm1(-d / 2 * core_fraction ** (k - 1))
    assert np.isposinf(fields).mean() == pytest.approx(
        core_fraction, abs=4 * math.sqrt(4 * core_fraction / size)
    )


@pytest.mark.parametrize("d", [0.01, 1, 2, 3])
def test_contraction_for_k_2_is_half_the_degree(d):
    value, error = average_runs(dynamics.estimate_contraction, 2, d)
    assert abs(value - d / 2) < 4 * error < 3e-3 * d


def test_contraction_for_k_3_is_one_at_the_onset():
    value, error = average_runs(dynamics.estimate_contraction, 3, find_onset(3).d.value, size=65536)
    assert abs(value - 1) < 4 * error < 1e-3


@pytest.mark.parametrize(("k", "d"), [(3, 2), (5, 6)])
def test_contraction_agrees_with_a_perturbation_per_member(k, d):
    value, error = average_runs(dynamics.estimate_contraction, k, d)
    growth = [
        compute_plain_contraction(k, float(d), 10000, 8, 12, default_rng(seed))[4:].mean()
        for seed in range(12)
    ]
    plain, plain_error = compute_mean_and_error(growth)
    assert abs(value - plain) < 4 * math.hypot(error, plain_error) < 0.03 * value


@pytest.mark.parametrize("k", [3, 4, 7, 20])
def test_contraction_is_within_its_proved_bound(k):
    for d in (0, 0.1, 1, 5):
        value, converged = dynamics.estimate_contraction(k, d, 16384, 128, make_key(0))
        assert converged
        assert value <= d * (k - 1) / 2 * (1 - math.exp(-d / 2) / 2) ** (k - 2)


def test_contraction_without_a_symmetric_fixed_point_is_unconverged():
    assert not dynamics.estimate_contraction(3, 40, 4096, 128, make_key(0)).converged
