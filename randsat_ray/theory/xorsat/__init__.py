"""Random k-XORSAT (k >= 3) with a fraction theta of its variables fixed: fixed points and phase boundaries.

With λ = -ln(1 - theta), a fraction z of known variables is a fixed point of the map φ where

    L(z) = -ln(1 - z) - d z^(k-1) = λ.

Roots are computed in u = -ln(1 - z), which keeps its precision when z rounds to 1. In u, L is concave
below ln(k-1) and convex above, so Newton's method converges from either end without overshooting.
"""

from functools import cache
from math import exp, expm1, log, log1p
from typing import NamedTuple

from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation, add_rounding_error
from randsat_ray.theory.numerics.roots import find_increasing_root


class PhaseBoundaries(NamedTuple):
    """The values of theta, in increasing order, at which the decimated formula changes phase."""

    reconstruction: Approximation
    condensation: Approximation
    propagation: Approximation


def apply_fixed_point_map(k: int, d: float, theta: float, z: float) -> float:
    """Return φ(z) = 1 - (1 - theta) exp(-d z^(k-1))."""
    return theta - (1 - theta) * expm1(-d * z ** (k - 1))


def compute_potential(k: int, d: float, theta: float, z: float) -> float:
    """Return Φ(z) = (1 - theta) exp(-d z^(k-1)) - d (k-1)/k z^k + d z^(k-1) - d/k."""
    return (1 - theta) * exp(-d * z ** (k - 1)) - d / k * _compute_multiple_unknown_probability(k, 1.0 - z)


def find_outer_fixed_points(k: int, d: float, theta: float) -> tuple[float, float]:
    """Return the smallest and largest z in [0, 1] with φ(z) = z. They are equal if there is only one."""
    if theta == 1:
        return 1.0, 1.0
    lam = abs(log1p(-theta))
    # Iteration stalls near a spinodal, so bracket each root by a turning point of L.
    u1, u2 = _find_turning_points(k, d)
    roots = []
    if lam <= _compute_level(k, d, u1):
        roots.append(_find_lower_root(k, d, lam, u1))
    if not roots or (u1 < u2 and lam >= _compute_level(k, d, u2)):
        roots.append(_find_upper_root(k, d, lam, u2))
    return -expm1(-roots[0]), -expm1(-roots[-1])


@cache
def compute_d_min(k: int) -> Approximation:
    """Return ((k-1)/(k-2))^(k-2), above which some theta gives φ several fixed points."""
    # A quotient of Python integers is rounded only once.
    return add_rounding_error((int(k) - 1) ** (int(k) - 2) / (int(k) - 2) ** (int(k) - 2))


@cache
def compute_d_core(k: int) -> Approximation:
    """Return the minimum over u > 0 of u / (1 - e^-u)^(k-1), above which there is a 2-core."""

    def evaluate_stationarity(u: float) -> tuple[float, float]:
        return expm1(u) - (k - 1) * u, exp(u) - (k - 1)

    return _compute_degree_at_fixed_point(
        k, find_increasing_root(evaluate_stationarity, log(k - 1), k, start=2 * log(k))
    )


@cache
def compute_d_sat(k: int) -> Approximation:
    """Return the d at which the largest fixed point b has Φ(b) = Φ(0), at theta = 0."""

    def evaluate_balance(u: float) -> tuple[float, float]:
        # k (Φ(b) - Φ(0)) and its slope, with d eliminated by d b^(k-1) = u.
        unknown_fraction = exp(-u)
        return u * (1 + (k - 1) * unknown_fraction) - k * (1 - unknown_fraction), 1 - unknown_fraction * (
            1 + (k - 1) * u
        )

    return _compute_degree_at_fixed_point(k, find_increasing_root(evaluate_balance, log(k - 1), k, start=k))


def compute_boundaries(k: int, d: float) -> PhaseBoundaries | None:
    """Return the three phase boundaries in theta, or None for d <= d_min, where there are none."""
    if d <= compute_d_min(k).value:
        return None
    u1, u2 = _find_turning_points(k, d)
    # L is stationary at the turning points, so their own errors do not matter.
    propagation = Approximation(_compute_level(k, d, u1), ROUNDING_ERROR * u1)
    reconstruction = Approximation(
        min(max(0.0, _compute_level(k, d, u2)), propagation.value), ROUNDING_ERROR * u2
    )
    condensation = _find_condensation(k, d, u1, u2, reconstruction.value, propagation.value)
    return PhaseBoundaries(
        _convert_to_theta(reconstruction), _convert_to_theta(condensation), _convert_to_theta(propagation)
    )


def _find_condensation(k: int, d: float, u1: float, u2: float, low: float, high: float) -> Approximation:
    """Return the λ in [low, high] at which the outer fixed points a and b have equal potential."""
    rounding_error = ROUNDING_ERROR * (1 + d / k)
    if d >= compute_d_sat(k).value:
        return Approximation(0.0, rounding_error)

    def evaluate_potential_gap(lam: float) -> tuple[float, float]:
        theta = -expm1(-lam)
        a, b = -expm1(-_find_lower_root(k, d, lam, u1)), -expm1(-_find_upper_root(k, d, lam, u2))
        return compute_potential(k, d, theta, b) - compute_potential(k, d, theta, a), b - a

    lam = find_increasing_root(evaluate_potential_gap, low, high, start=0.5 * (low + high))
    # Toward d_min the slope b - a vanishes and amplifies rounding errors, but the bracket shrinks faster.
    min_slope = exp(-u1) - exp(-u2)
    root_error = high - low if (high - low) * min_slope <= rounding_error else rounding_error / min_slope
    return Approximation(lam, root_error + ROUNDING_ERROR * u2)


def _compute_level(k: int, d: float, u: float) -> float:
    """Return L, the λ that makes z = 1 - e^-u a fixed point."""
    return u - d * exp((k - 1) * _compute_log_z(u))


def _find_turning_points(k: int, d: float) -> tuple[float, float]:
    """Return u at the two roots of d (k-1) z^(k-2) (1-z) = 1; up to d_min, L's inflection point twice."""
    inflection = log(k - 1)
    if d <= compute_d_min(k).value:
        return inflection, inflection
    scale = log(d * (k - 1))

    def evaluate_log_condition(u: float) -> tuple[float, float]:
        return scale + (k - 2) * _compute_log_z(u) - u, (k - 2) / expm1(u) - 1

    def evaluate_negated_condition(u: float) -> tuple[float, float]:
        value, slope = evaluate_log_condition(u)
        return -value, -slope

    lower_bound = -log1p(-exp(-scale / (k - 2)))
    return (
        find_increasing_root(evaluate_log_condition, lower_bound, inflection, start=lower_bound),
        find_increasing_root(evaluate_negated_condition, inflection, scale, start=scale),
    )


def _find_lower_root(k: int, d: float, lam: float, u1: float) -> float:
    return _solve_level(k, d, lam, lam, u1, start=lam)


def _find_upper_root(k: int, d: float, lam: float, u2: float) -> float:
    return _solve_level(k, d, lam, u2, lam + d, start=lam + d)


def _solve_level(k: int, d: float, lam: float, low: float, high: float, start: float) -> float:
    def evaluate_residual(u: float) -> tuple[float, float]:
        z = -expm1(-u)
        rate = d * z ** (k - 2)
        return u - rate * z - lam, 1 - (k - 1) * rate * (1 - z)

    return find_increasing_root(evaluate_residual, low, high, start)


def _compute_degree_at_fixed_point(k: int, u: float) -> Approximation:
    """Return the d that makes z = 1 - e^-u a fixed point at theta = 0."""
    return add_rounding_error(u * exp(-(k - 1) * _compute_log_z(u)))


def _compute_log_z(u: float) -> float:
    """Return ln z. Powers taken through it do not multiply the rounding error of z by k."""
    return log1p(-exp(-u)) if u > 0.5 else log(-expm1(-u))


def _compute_multiple_unknown_probability(k: int, unknown_fraction: float) -> float:
    """Return 1 - z^k - k z^(k-1) (1-z) for z = 1 - unknown_fraction, without cancellation near z = 1."""
    if unknown_fraction == 1:
        return 1.0
    return -expm1((k - 1) * log1p(-unknown_fraction) + log1p((k - 1) * unknown_fraction))


def _convert_to_theta(lam: Approximation) -> Approximation:
    return Approximation(-expm1(-lam.value), lam.error)
