"""The terms of the Bethe entropy of a k-SAT population, with control variates for most of their noise.

    entropy = E ln(A + B) - d (k - 1)/k E ln(1 - w),    w = p₁ ··· p_k
    ln(A + B) = ln 2 + ln cosh(h/2) - Σ u/2

The moments m_n = E pⁿ of the population give E qⁿ = m_n^(k-1) and E wⁿ = m_n^k without sampling. So the
leading terms of -ln(1 - w) = Σ wⁿ/n are summed exactly, and only the remainder is sampled. And since
a clause changes ln(A + B) by -Σ m_n qⁿ/n on average, that series is a control variate for it.

Soft clauses multiply q and w by their strength c = 1 - e^-β, and so the n-th term by cⁿ.
"""

import math
from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.compiler import kernel, reduction_kernel
from randsat_ray.kernels.fast_math import (
    HALF,
    MAX_EXPONENT,
    ONE,
    TWO,
    ZERO,
    Floats,
    compute_negative_log,
    evaluate_power_series,
)
from randsat_ray.population.models.sat_messages import ClauseBatch
from randsat_ray.population.poisson_sums import MIN_TILE_LENGTH
from randsat_ray.population.results import Doubles

SERIES_ORDER = 8  # the number of terms of `evaluate_power_series`
# At full strength the control leaves so little noise, for large k or small d, that single-precision
# rounding would exceed the error bar. Any strength is unbiased.
CONTROL_STRENGTH = 0.98
# The size bias converges slowly in n, so one moment represents each further octave: 9-16, 17-32, ...
HIGH_ORDERS = (12, 24, 48, 96)

_OCTAVE_WEIGHTS = [sum(1 / n for n in range(2 * order // 3 + 1, 4 * order // 3 + 1)) for order in HIGH_ORDERS]
_ORDERS = np.arange(1, SERIES_ORDER + 1)
_LOG_SERIES = (1 / _ORDERS).astype(np.float32)
# With p = (1 ± t)/2, row n - 1 gives m_n from the moments of t of order 0, 2, ..., 8.
_BINOMIAL = np.array([[math.comb(n, j) / 2**n for j in range(0, 9, 2)] for n in range(1, SERIES_ORDER + 1)])


class MessageSums(NamedTuple):
    entropy: float  # Σ (control - u/2)
    u_squared: float
    u_fourth: float


class FieldSums(NamedTuple):
    log_cosh: float
    h_squared: float
    saturated: float  # the number of fields too large for p in single precision


@reduction_kernel
def measure_moments(members: Floats, moments: Doubles) -> None:
    """Set moments[n - 1] to m_n, counting each member as both p and 1 - p."""
    for n in range(SERIES_ORDER):
        moments[n] = _BINOMIAL[n, 0]
    for start in range(0, members.size, MIN_TILE_LENGTH):  # in chunks, for accuracy in single precision
        t2 = t4 = t6 = t8 = ZERO
        for i in range(MIN_TILE_LENGTH):
            t = ONE - TWO * abs(members[np.uint64(start + i)])
            square = t * t
            fourth = square * square
            t2, t4, t6, t8 = t2 + square, t4 + fourth, t6 + fourth * square, t8 + fourth * fourth
        for n in range(SERIES_ORDER):
            row = _BINOMIAL[n]
            moments[n] += (row[1] * t2 + row[2] * t4 + row[3] * t6 + row[4] * t8) / members.size


@reduction_kernel
def measure_high_moments(members: Floats, moments: Doubles) -> None:
    """Add m_n, for the HIGH_ORDERS, to `moments`. Only the larger of p and 1 - p matters to them."""
    for start in range(0, members.size, MIN_TILE_LENGTH):
        m12 = m24 = m48 = m96 = ZERO
        for i in range(MIN_TILE_LENGTH):
            p = ONE - abs(members[np.uint64(start + i)])
            p4 = (p * p) * (p * p)
            p12 = p4 * p4 * p4
            p24 = p12 * p12
            p48 = p24 * p24
            m12, m24, m48, m96 = m12 + p12, m24 + p24, m48 + p48, m96 + p48 * p48
        for n, total in enumerate((m12, m24, m48, m96)):
            moments[n] += total / (2 * members.size)


@kernel
def set_control_coefficients(moments: Doubles, control: Floats) -> None:
    for n in range(SERIES_ORDER):
        control[n] = CONTROL_STRENGTH * moments[n] / (n + 1)


@reduction_kernel
def sum_messages(clauses: ClauseBatch, count: int, u: Floats, control: Floats) -> MessageSums:
    """Sum over the leading `count` clauses, which have k - 1 inputs and the messages `u`."""
    entropy = u_squared = u_fourth = ZERO
    for i in range(count):
        square = u[i] * u[i]
        entropy += evaluate_power_series(control, clauses.violated[i]) - HALF * u[i]
        u_squared += square
        u_fourth += square * square
    return MessageSums(np.float64(entropy), np.float64(u_squared), np.float64(u_fourth))


@reduction_kernel
def sum_remainders(clauses: ClauseBatch, count: int) -> float:
    """Sum -ln(1 - w), less its leading SERIES_ORDER terms, over clauses with k inputs."""
    total = ZERO
    for i in range(count):
        w = clauses.violated[i]
        total += compute_negative_log(clauses.satisfied[i], w) - evaluate_power_series(_LOG_SERIES, w)
    return np.float64(total)


@reduction_kernel
def sum_fields(fields: Floats, contrasts: Floats) -> FieldSums:
    log_cosh = h_squared = saturated = ZERO
    for i in range(fields.size):
        # cosh(h/2) = exp(|h|/2) (1 - contrast/2)
        h, half_contrast = abs(fields[i]), HALF * contrasts[i]
        log_cosh += HALF * h - compute_negative_log(ONE - half_contrast, half_contrast)
        h_squared += h * h
        saturated += ONE if h > MAX_EXPONENT else ZERO
    return FieldSums(np.float64(log_cosh), np.float64(h_squared), np.float64(saturated))


def compute_exact_part(k: int, d: float, moments: Doubles, strength: float = 1) -> Doubles:
    """Return the part of the entropy that is not sampled, for each row of `moments`."""
    # The series enters twice: as the clause term, and as the mean of the control.
    series = (moments**k * strength**_ORDERS / _ORDERS).sum(axis=1)
    exact: Doubles = math.log(2) + d * ((k - 1) / k - CONTROL_STRENGTH) * series
    return exact


def estimate_size_bias(
    k: int, d: float, low_moments: Doubles, high_moments: Doubles, strength: float = 1
) -> float:
    """Return the O(1/size) excess of the entropy, from the moments of consecutive populations.

    The functional is stationary, so the excess is quadratic in the population's own noise, and its
    mean follows from the squared changes of the moments. docs/methods/population.md derives it.
    The arrays have shapes (iterations, SERIES_ORDER) and (iterations, len(HIGH_ORDERS)).
    """
    moments = np.hstack([low_moments, high_moments])
    weights = np.append(1 / _ORDERS, _OCTAVE_WEIGHTS) * strength ** np.append(_ORDERS, HIGH_ORDERS)
    changes = weights * moments[1:] ** (k - 2) * np.diff(moments, axis=0) ** 2
    return d * (k - 1) / 4 * float(changes.sum(axis=1).mean())
