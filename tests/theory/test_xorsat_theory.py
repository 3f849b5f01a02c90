"""The XORSAT limits against their definitions, evaluated by bisection and quadrature at 50 digits."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from randsat_ray.theory import xorsat
from randsat_ray.theory.xorsat.bpgd import compute_success_probability
from randsat_ray.theory.xorsat.limits import compute_decimation_limits

mp = mpmath.mp.clone()
mp.dps = 50
CLAUSE_LENGTHS = [3, 4, 7, 20, 64]


def find_root_by_bisection(increasing_function, low, high, iteration_count=130):
    low, high = mp.mpf(low), mp.mpf(high)
    for _ in range(iteration_count):
        middle = (low + high) / 2
        low, high = (middle, high) if increasing_function(middle) < 0 else (low, middle)
    return low


def compute_exact_potential(k, d, lam, z):
    d = mp.mpf(d)
    return mp.exp(-lam - d * z ** (k - 1)) - d * (k - 1) / k * z**k + d * z ** (k - 1) - d / k


@cache
def find_exact_turning_points(k, d):
    def compute_residual(z):
        return mp.mpf(d) * (k - 1) * z ** (k - 2) * (1 - z) - 1

    peak = mp.mpf(k - 2) / (k - 1)
    if compute_residual(peak) <= 0:
        return peak, peak
    return find_root_by_bisection(compute_residual, 0, peak), find_root_by_bisection(
        lambda z: -compute_residual(z), peak, 1
    )


def compute_exact_level(k, d, z):
    return -mp.log(1 - z) - d * z ** (k - 1)


def find_exact_fixed_points(k, d, lam, iteration_count=130):
    def compute_residual(z):
        return z - 1 + mp.exp(-lam - d * z ** (k - 1))

    z1, z2 = find_exact_turning_points(k, d)
    brackets = [(0, z1)] * (compute_residual(z1) >= 0) + [(z2, 1)] * (compute_residual(z2) <= 0)
    roots = [find_root_by_bisection(compute_residual, *bracket, iteration_count) for bracket in brackets]
    return roots[0], roots[-1]


def compute_exact_potential_gap(k, d, theta):
    lam = -mp.log(1 - mp.mpf(theta))
    a, b = find_exact_fixed_points(k, d, lam, iteration_count=90)
    return compute_exact_potential(k, d, lam, b) - compute_exact_potential(k, d, lam, a)


def assert_covers(approximation, exact, max_error):
    assert approximation.converged
    assert abs(approximation.value - exact) <= approximation.error <= max_error


def list_degrees_near_thresholds(k):
    d_min, d_core, d_sat = (
        threshold(k).value
        for threshold in (xorsat.compute_d_min, xorsat.compute_d_core, xorsat.compute_d_sat)
    )
    nearby_values = [d + shift for d in (d_core, d_sat) for shift in (-1e-6, -1e-11, 1e-11, 1e-6)]
    return [d_min + 1e-13, d_min + 1e-9, d_min + 1e-6, d_min + 1e-3, (d_min + d_sat) / 2, *nearby_values, 1e4]


@pytest.mark.parametrize("k", CLAUSE_LENGTHS)
def test_thresholds_match_high_precision_values(k):
    assert_covers(xorsat.compute_d_min(k), (mp.mpf(k - 1) / (k - 2)) ** (k - 2), 1e-14)
    # The 2-core appears when the local minimum of L falls to zero.
    core = xorsat.compute_d_core(k)
    below, above = core.value - core.error, core.value + core.error
    assert compute_exact_level(k, below, find_exact_turning_points(k, below)[1]) > 0
    assert compute_exact_level(k, above, find_exact_turning_points(k, above)[1]) < 0
    sat = xorsat.compute_d_sat(k)
    assert (
        compute_exact_potential_gap(k, sat.value - sat.error, 0)
        < 0
        < compute_exact_potential_gap(k, sat.value + sat.error, 0)
    )
    assert max(core.error, sat.error) < 1e-12


@pytest.mark.parametrize("k", CLAUSE_LENGTHS)
def test_boundaries_are_accurate_near_thresholds(k):
    for d in list_degrees_near_thresholds(k):
        actual = xorsat.compute_boundaries(k, d)
        z1, z2 = find_exact_turning_points(k, d)
        min_theta, max_theta = (1 - mp.exp(-max(0, compute_exact_level(k, d, z))) for z in (z2, z1))
        assert_covers(actual.reconstruction, min_theta, 1e-13)
        assert_covers(actual.propagation, max_theta, 1e-13)
        assert 0 <= actual.reconstruction.value <= actual.condensation.value <= actual.propagation.value
        value, error, _ = actual.condensation
        assert error < 1e-9
        assert value - error <= min_theta or compute_exact_potential_gap(k, d, value - error) < 0
        assert value + error >= max_theta or compute_exact_potential_gap(k, d, value + error) > 0


@pytest.mark.parametrize("k", CLAUSE_LENGTHS)
def test_boundaries_begin_just_above_d_min(k):
    d_min = xorsat.compute_d_min(k).value
    assert xorsat.compute_boundaries(k, 0) is None
    assert xorsat.compute_boundaries(k, d_min) is None
    cusp = 1 - math.exp((k - 2) / (k - 1)) / (k - 1)
    for boundary in xorsat.compute_boundaries(k, math.nextafter(d_min, math.inf)):
        assert boundary.value == pytest.approx(cusp, abs=1e-13)


@pytest.mark.parametrize("k", [3, 4, 10])
def test_condensation_boundary_solves_differential_equation(k):
    def compute_slope(d, lam):
        a, b = xorsat.find_outer_fixed_points(k, d, -math.expm1(-max(lam[0], 0)))
        return [-(b**k - a**k) / (k * (b - a))]

    degrees = np.linspace(xorsat.compute_d_sat(k).value, xorsat.compute_d_min(k).value + 0.1, 8)
    solution = solve_ivp(
        compute_slope, degrees[[0, -1]], [0.0], t_eval=degrees, rtol=1e-11, atol=1e-12, max_step=0.02
    )
    actual = [xorsat.compute_boundaries(k, d).condensation.value for d in degrees]
    assert actual == pytest.approx(-np.expm1(-solution.y[0]), abs=1e-9)


@pytest.mark.parametrize("k", CLAUSE_LENGTHS)
def test_fixed_points_and_potential_are_accurate_near_boundaries(k):
    d_min, d_core = xorsat.compute_d_min(k).value, xorsat.compute_d_core(k).value
    for d in (0, 1, d_min + 1e-2, (d_min + d_core) / 2, d_core + 1e-9, 2 * k, 1e4):
        boundaries = [boundary.value for boundary in xorsat.compute_boundaries(k, d) or ()]
        nearby_values = [
            boundary + shift for boundary in boundaries for shift in (-1e-10, 1e-10) if boundary > 0
        ]
        for theta in (0, 1e-12, 0.3, 1 - 1e-12, *nearby_values):
            lam = -mp.log(1 - mp.mpf(theta))
            exact = find_exact_fixed_points(k, d, lam, iteration_count=60)
            for z, exact_z in zip(xorsat.find_outer_fixed_points(k, d, theta), exact, strict=True):
                assert abs(z - exact_z) < 1e-9
                assert xorsat.apply_fixed_point_map(k, d, theta, z) == pytest.approx(z, abs=1e-13)
                assert (
                    abs(
                        xorsat.compute_potential(k, d, theta, z)
                        - compute_exact_potential(k, d, lam, mp.mpf(z))
                    )
                    < 1e-12
                )


def test_fixed_points_are_1_at_theta_1():
    assert xorsat.find_outer_fixed_points(3, 2.4, 1) == (1, 1)
    assert xorsat.compute_potential(3, 2.4, 1, 1) == 0


def test_potential_has_no_cancellation_near_z_1():
    _, b = xorsat.find_outer_fixed_points(3, 30, 0)
    assert xorsat.compute_potential(3, 30, 0, b) == pytest.approx(math.exp(-30), rel=1e-9, abs=0)


@pytest.mark.parametrize("k", CLAUSE_LENGTHS)
@pytest.mark.parametrize("margin", [1, 0.999, 0.5, 1e-2, 1e-4, 3e-6, 2e-7, 9e-8])
def test_bpgd_success_matches_high_precision_quadrature(k, margin):
    d = xorsat.compute_d_min(k).value * (1 - margin)

    def evaluate_integrand(z):
        return z ** (2 * k - 4) * (1 - z) / (1 - mp.mpf(d) * (k - 1) * z ** (k - 2) * (1 - z))

    with mp.workdps(25):
        peak = mp.mpf(k - 2) / (k - 1)
        scales = [mp.mpf(10) ** -j for j in range(6)]
        breakpoints = sorted(
            [peak * (1 - scale) for scale in scales] + [peak + (1 - peak) * scale for scale in scales]
        )
        exact = mp.exp(
            -((mp.mpf(d) * (k - 1)) ** 2)
            / 4
            * mp.quad(evaluate_integrand, breakpoints, method="gauss-legendre")
        )
    assert_covers(compute_success_probability(k, d), exact, min(1e-12, 1e-4 * exact + math.ulp(0.0)))


def test_bpgd_success_is_zero_at_and_above_d_min():
    assert (
        compute_success_probability(3, 2)
        == compute_success_probability(4, 2.25)
        == compute_success_probability(64, 1e4)
        == (0, 0, True)
    )


@pytest.mark.parametrize("k", [3, 4, 7, 20])
@pytest.mark.parametrize("offset", [-1e-6, -1e-12, 0, 1e-12, 1e-6])
def test_decimation_limits_are_accurate_near_boundaries(k, offset):
    d = (xorsat.compute_d_min(k).value + xorsat.compute_d_core(k).value) / 2
    for boundary in xorsat.compute_boundaries(k, d):
        theta = boundary.value + offset
        lam = -mp.log(1 - mp.mpf(theta))
        a, b = find_exact_fixed_points(k, d, lam)
        nullity, c = max((compute_exact_potential(k, d, lam, z), z) for z in (a, b))
        for actual, exact in zip(
            compute_decimation_limits(k, d, theta), (a, b, c, nullity, c - a, b - c), strict=True
        ):
            assert abs(actual.value - exact) <= actual.error
            assert actual.error < 1e-9 or abs(offset) < 1e-6
