"""Density evolution of surveys against a reference population, finer grids and known thresholds."""

import math

import numpy as np
import pytest
from plain_populations import compute_complexities

from randsat_ray.theory.numerics.grid import Grid, compute_mean, compute_poisson_sum, restrict_to_half_line
from randsat_ray.theory.sat.survey import MAX_K, compute_complexity, compute_d_sat
from randsat_ray.theory.sat.survey_evolution import SurveyEvolution


def compute_fine_grid_complexity(k, d):
    evolution = SurveyEvolution(k, d, Grid(step=0.2, size=480, order=20))
    eta, distance = evolution.grid.create_point_mass(), math.inf
    while distance > 1e-8:
        eta, previous = evolution.advance_distribution(eta)[0], eta
        distance = evolution.compute_distance(eta, previous)
    return evolution.compute_complexity(eta)


def test_poisson_sum_preserves_laplace_transform_on_half_line():
    grid, terms, masses = Grid(1 / 16, 1024, 8), np.array([0.01, 0.3, 1.234]), np.array([0.5, 0.2, 0.1])
    mass = restrict_to_half_line(compute_poisson_sum(grid.build_projection(terms) @ masses, 2.5), 8)
    expected = math.exp(2.5 * masses @ np.expm1(-terms))
    assert compute_mean(mass, np.exp(-grid.nodes[grid.size // 2 :])) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize(("k", "d"), [(3, 12.2), (4, 35)])
def test_complexity_agrees_with_reference_population(k, d):
    measured = compute_complexities(k, d, 20_000, 60, seed=k)[20:]
    complexity, stderr = compute_complexity(k, d).value, measured.std() / math.sqrt(measured.size)
    assert abs(complexity - measured.mean()) < 4 * stderr < complexity / 2


@pytest.mark.parametrize(("k", "alpha"), [(3, 4.26678), (4, 9.93239), (5, 21.11726)])
def test_d_sat_matches_independent_values(k, alpha):
    assert abs(compute_d_sat(k).value / k - alpha) <= 5e-6
    assert compute_d_sat(k).error / k < 1e-6


@pytest.mark.parametrize("k", [3, 4, 5, 7, 10, 14, MAX_K])
def test_d_sat_error_covers_finer_grid(k):
    d, error, converged = compute_d_sat(k)
    value, slope = compute_fine_grid_complexity(k, d)
    assert converged
    assert abs(value / slope) <= error < 1e-7 * d


@pytest.mark.parametrize("k", range(8, MAX_K + 1))
def test_d_sat_approaches_proved_asymptote_at_large_k(k):
    d, error, _ = compute_d_sat(k)
    assert abs(d / k - (2**k * math.log(2) - (1 + math.log(2)) / 2)) < k**2 * 2.0**-k + error / k


def test_complexity_slope_matches_secant():
    secant = (compute_complexity(4, 38.01).value - compute_complexity(4, 37.99).value) / 0.02
    assert compute_fine_grid_complexity(4, 38).slope == pytest.approx(secant, rel=1e-5)


@pytest.mark.parametrize(
    ("k", "d"), [(2, 0), (2, 2), (3, 0), (3, 9), (3, 11.75), (4, 33.1), (7, 384), (10, 3746), (MAX_K, 4e6)]
)
def test_complexity_is_exactly_zero_for_trivial_surveys(k, d):
    assert compute_complexity(k, d) == (0.0, 0.0, True)


def test_plateau_is_not_reported_as_fixed_point():
    trivial_d, nontrivial_d = 33.13, 33.14
    while (complexity := compute_complexity(4, middle := (trivial_d + nontrivial_d) / 2)).converged:
        trivial_d, nontrivial_d = (middle, nontrivial_d) if complexity.value == 0 else (trivial_d, middle)
        assert (
            nontrivial_d - trivial_d > 1e-7
        )  # closer than this, neither fixed point is reached in the iteration limit
    assert complexity.error >= complexity.value > 0


@pytest.mark.parametrize(("k", "d"), [(2, 2.001), (2, 5), (3, 15), (3, 1e5), (4, 60), (MAX_K, 1e9)])
def test_complexity_is_unconverged_without_fixed_point(k, d):
    value, error, converged = compute_complexity(k, d)
    assert not converged
    assert abs(value) <= error < d


def test_d_sat_of_twosat_is_exactly_2():
    assert compute_d_sat(2) == (2, 0, True)
