"""Bounds on the uniqueness, algorithmic and satisfiability thresholds of random k-SAT (k >= 2).

Each is a mean degree d with a closed form or a scalar equation. A bound that does not apply at k is None.
"""

from collections.abc import Callable
from math import exp, expm1, log, log1p

from randsat_ray.theory import xorsat
from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation, add_rounding_error
from randsat_ray.theory.numerics.roots import find_increasing_root


def compute_d_giant(k: int) -> Approximation:
    """Return 1/(k-1), above which the formula has a giant component."""
    return add_rounding_error(1 / (k - 1))


def compute_d_ms(k: int) -> Approximation:
    """Return the root of d (k-1) (1 - e^(-d/2)/4) (1 - e^(-d/2)/2)^(k-2) = 1."""

    def evaluate_log_left_side(d: float) -> tuple[float, float]:
        (value, slope), quarter = _compute_log_contraction_bound(k, d), exp(-d / 2) / 4
        return value + log(2) + log1p(-quarter), slope + quarter / (2 - 2 * quarter)

    return _approximate_root(evaluate_log_left_side, 2 * k, term_count=k)


def compute_d_con(k: int) -> Approximation:
    """Return the root of d (k-1)/2 (1 - e^(-d/2)/2)^(k-2) = 1."""
    return _approximate_root(lambda d: _compute_log_contraction_bound(k, d), 2 * k, term_count=k)


def compute_d_unit_clause(k: int) -> Approximation:
    """Return 2^(k-1) ((k-1)/(k-2))^(k-2)."""
    return add_rounding_error(2 ** (k - 1) * xorsat.compute_d_min(k).value)


def compute_d_shortest_clause(k: int) -> Approximation | None:
    """Return 2^(k-3) ((k-1)/(k-3))^(k-3) (k-1)/(k-2)."""
    return (
        add_rounding_error(2 ** (k - 3) * (k - 1) ** (k - 2) / ((k - 3) ** (k - 3) * (k - 2)))
        if k >= 4
        else None
    )


def compute_d_second_moment(k: int) -> Approximation | None:
    """Return k (2^(k-1) ln 2 - 2)."""
    return add_rounding_error(k * (2 ** (k - 1) * log(2) - 2)) if k >= 3 else None


def compute_d_first_moment(k: int) -> Approximation:
    """Return the root of ln 2 + (d/k) ln(1 - 2^-k) = 0."""
    return add_rounding_error(k * log(2) / -log1p(-(2.0**-k)))


def compute_d_kirousis(k: int) -> Approximation:
    """Return the positive root of (d/k) ln(1 - 2^-k) + ln(2 - exp(-d/(2^k - 1))) = 0."""
    loss, rate = -log1p(-(2.0**-k)) / k, 1 / (2**k - 1)

    def evaluate_deficit(d: float) -> tuple[float, float]:
        blocked_probability = -expm1(-rate * d)
        return loss * d - log1p(blocked_probability), loss - rate * (1 - blocked_probability) / (
            1 + blocked_probability
        )

    # The deficit is convex, so Newton's method from above never reaches the other root, d = 0.
    return _approximate_root(evaluate_deficit, compute_d_first_moment(k).value, term_count=k)


def _compute_log_contraction_bound(k: int, d: float) -> tuple[float, float]:
    """Return ln(d (k-1)/2 (1 - e^(-d/2)/2)^(k-2)) and its derivative in d."""
    half = exp(-d / 2) / 2
    return log(d * (k - 1) / 2) + (k - 2) * log1p(-half), 1 / d + (k - 2) * half / (2 - 2 * half)


def _approximate_root(
    evaluate_with_slope: Callable[[float], tuple[float, float]], high: float, term_count: int
) -> Approximation:
    """Return the root in (0, high], with `term_count` times the relative rounding error."""
    root = find_increasing_root(evaluate_with_slope, 0.0, high, start=high)
    return Approximation(root, term_count * ROUNDING_ERROR * root)
