"""Grid operations on distributions with exactly known moments."""

import numpy as np
import pytest

from randsat_ray.theory.numerics import grid
from randsat_ray.theory.numerics.grid import Grid, PairOperation

GRID = Grid(step=0.25, size=256, order=8)
POINTS = np.array([-1.3, 0.0, 0.1, 0.75, 2.01])
MASSES = np.array([0.1, 0.2, 0.3, 0.15, 0.25])
DISTRIBUTION = GRID.build_projection(POINTS) @ MASSES


def compute_moment(mass, power):
    return grid.compute_mean(mass, GRID.nodes**power)


def compute_exact_moment(power):
    return (MASSES * POINTS**power).sum()


@pytest.mark.parametrize("power", range(GRID.order))
def test_projection_and_negation_preserve_moments(power):
    assert compute_moment(DISTRIBUTION, power) == pytest.approx(compute_exact_moment(power), rel=1e-12)
    assert compute_moment(grid.negate_variable(DISTRIBUTION), power) == pytest.approx(
        (-1) ** power * compute_exact_moment(power), rel=1e-12
    )


def test_projection_clips_points_outside_grid():
    mass = GRID.build_projection(np.array([-np.inf, 1e9])) @ np.array([0.25, 0.75])
    assert mass[GRID.nodes < -30].sum() == pytest.approx(0.25)
    assert mass[GRID.nodes > 30].sum() == pytest.approx(0.75)


def test_signed_poisson_sum_has_exact_cumulants():
    mass = grid.compute_signed_poisson_sum(DISTRIBUTION, 3.0)
    variance = 3 * compute_exact_moment(2)
    expected = [1, 0, variance, 0, 3 * compute_exact_moment(4) + 3 * variance**2]
    assert [compute_moment(mass, power) for power in range(5)] == pytest.approx(expected, abs=1e-7)


def test_signed_poisson_sum_is_accurate_for_many_mostly_zero_terms():
    sparse_mass = (1 - 1e-15) * GRID.create_point_mass() + 1e-15 * DISTRIBUTION
    assert grid.compute_signed_poisson_sum(sparse_mass, 3e15) == pytest.approx(
        grid.compute_signed_poisson_sum(DISTRIBUTION, 3), abs=1e-13
    )


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7])
def test_pair_operation_agrees_with_convolution(count):
    pairwise_sum = PairOperation(GRID, np.add).combine_copies(DISTRIBUTION, count)
    assert pairwise_sum == pytest.approx(grid.compute_convolution_power(DISTRIBUTION, count), abs=1e-14)
    assert grid.convolve_distributions(pairwise_sum, DISTRIBUTION) == pytest.approx(
        grid.compute_convolution_power(DISTRIBUTION, count + 1), abs=1e-14
    )


def test_remove_negative_mass_preserves_total_and_nonnegative_input():
    mass = np.array([0.1, 0.0, -0.05, 0.9, -0.05, 0.0, 0.0, 0.1])
    nonnegative_mass = grid.remove_negative_mass(mass)
    assert nonnegative_mass.min() >= 0
    assert nonnegative_mass.sum() == pytest.approx(1)
    assert grid.remove_negative_mass(MASSES) == pytest.approx(MASSES)


def test_distance_equals_shift_of_point_mass():
    mass = GRID.create_point_mass()
    assert GRID.compute_distance(mass, np.roll(mass, 3)) == pytest.approx(0.75)
