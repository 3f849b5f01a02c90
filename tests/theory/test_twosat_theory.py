"""Density evolution for pairs of 2-SAT formulas. test_against_reference.py has the reference values."""

import itertools
import math

import numpy as np
import pytest

from randsat_ray.theory.numerics.anderson import find_fixed_point
from randsat_ray.theory.sat import entropy
from randsat_ray.theory.twosat.fluctuations import (
    build_quadrature,
    compute_overlap,
    compute_variance,
    find_pair_fixed_point,
    find_single_fixed_point,
    integrate_overlap,
)

BIN_COUNT = 41


def test_anderson_acceleration_solves_slow_linear_recursion():
    rates = np.linspace(0, 0.99, 200)
    result = find_fixed_point(lambda x: rates * x + 1, np.zeros(200), tolerance=1e-6, max_iterations=200)
    assert result.residual <= 1e-6  # unaccelerated iteration needs 1400 iterations
    assert result.point == pytest.approx(1 / (1 - rates), abs=1e-4)


@pytest.mark.parametrize("d", [0, 1e-3, 1, 1.95])
def test_quadrature_integrates_pole_outside_interval(d):
    nodes, weights = build_quadrature(d, 8)
    exact = -math.log1p(-d / 2) * 2 / d if d else 1
    assert (weights / (1 - nodes * d / 2)).sum() == pytest.approx(exact, rel=1e-12)
    assert weights.sum() == pytest.approx(1, rel=1e-12)


def test_overlap_matches_first_order_expansion_in_d():
    # To this order a new clause is adjacent to at most one other, which changes a marginal to 1/3 or 2/3.
    d, t = 1e-4, 0.3
    free_loss, adjacent_losses = math.log(3 / 4), np.log([5 / 6, 2 / 3])
    covariance = 2 * d * np.mean((adjacent_losses - free_loss) ** 2)  # at t = 1; it is linear in t
    result = compute_overlap(d, t, BIN_COUNT)
    assert result.overlap.value == pytest.approx(
        (free_loss + 2 * d * (adjacent_losses.mean() - free_loss)) ** 2 + t * covariance, abs=d**2
    )
    assert result.correlation.value == pytest.approx(t, abs=d / 2)
    assert compute_variance(d).value == pytest.approx(covariance / 2, rel=1e-3)


def test_overlap_without_clauses_is_that_of_free_variables():
    result = compute_overlap(0, 0.5, BIN_COUNT)
    assert result.overlap.value == pytest.approx(math.log(3 / 4) ** 2, abs=result.overlap.error)
    assert (result.correlation, result.marginals[BIN_COUNT // 2, BIN_COUNT // 2]) == (None, pytest.approx(1))


def test_overlap_of_independent_formulas_is_squared_entropy_slope():
    d, step = 1.2, 1e-3
    upper_entropy, lower_entropy = (
        entropy.compute_entropy(2, d + shift, BIN_COUNT).entropy.value for shift in (step, -step)
    )
    result = compute_overlap(d, 0, BIN_COUNT)
    assert result.overlap.value == pytest.approx(((upper_entropy - lower_entropy) / step) ** 2, abs=1e-6)
    assert abs(result.correlation.value) <= result.correlation.error


@pytest.mark.parametrize(("d", "t"), [(0.9, 0.5), (0.9, 1), (1.9, 0.9)])
def test_joint_histogram_has_single_formula_marginals(d, t):
    fractions = compute_overlap(d, t, BIN_COUNT).marginals
    assert fractions.min() >= 0
    for axis in (0, 1):
        assert fractions.sum(axis) == pytest.approx(
            entropy.compute_entropy(2, d, BIN_COUNT).marginals, abs=1e-3
        )
    assert (np.trace(fractions) == pytest.approx(1)) == (t == 1)


def test_joint_histogram_assigns_atoms_to_correct_bins():
    # At first order in d: one common clause, or one clause in one formula.
    d, t = 1e-3, 0.25
    fractions, half_index, third_index = (
        compute_overlap(d, t, BIN_COUNT).marginals,
        BIN_COUNT // 2,
        BIN_COUNT // 3,
    )
    assert fractions[third_index, third_index] == pytest.approx(t * d / 2, rel=0.01)
    assert fractions[third_index, half_index] == pytest.approx((1 - t) * d / 2, rel=0.01)


def test_variance_error_covers_finer_and_wider_run():
    result, refined = (
        compute_variance(1.3),
        integrate_overlap(find_single_fixed_point(1.3, step=0.3, cap=36), nodes=10),
    )
    assert abs(result.value - refined.value) <= result.error < 1e-7


def test_overlap_error_covers_wider_run_near_threshold():
    result, wide_fixed_point = (
        compute_overlap(1.95, 0.9, BIN_COUNT).overlap,
        find_single_fixed_point(1.95, step=0.8, cap=256),
    )
    assert (
        abs(
            result.value
            - wide_fixed_point.evolution.compute_overlap(find_pair_fixed_point(wide_fixed_point, 0.9).joint)
        )
        <= result.error
        < 1e-5
    )


def test_overlap_increases_continuously_with_t():
    fixed_point = find_single_fixed_point(1.7, step=1, cap=32)
    overlaps = [
        fixed_point.evolution.compute_overlap(find_pair_fixed_point(fixed_point, t).joint)
        for t in np.linspace(0, 1, 6)
    ]
    assert all(low < high for low, high in itertools.pairwise(overlaps))
    nearly_identical = fixed_point.evolution.compute_overlap(
        find_pair_fixed_point(fixed_point, 1 - 1e-9).joint
    )
    assert nearly_identical == pytest.approx(overlaps[-1], abs=1e-6)


@pytest.mark.parametrize("d", [1.995, 2, 100])
def test_results_are_none_if_tails_exceed_widest_grid(d):
    assert (compute_overlap(d, 0.5, BIN_COUNT), compute_variance(d)) == (None, None)
