"""Means and probabilities with their standard errors and 95% intervals.

The functions that adjust an `estimate` accept any named tuple with the fields of `Interval`, and return
a copy of the same type.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
Z95 = 1.959964
ROUNDING_TOLERANCE = 1e-12  # relative to the magnitude of the samples; smaller differences are zero
UNBOUNDED = (-math.inf, math.inf)


class Interval(NamedTuple):
    """An estimate with its 95% interval. A field that the samples do not determine is None."""

    value: float | None = None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


def estimate_mean(values: NDArray[np.float64], between: tuple[float, float] = UNBOUNDED) -> Interval:
    """Return the mean of independent samples, shape (N,), that lie in the range `between`.

    The interval is Student's, extended on the side of the long tail. A small sample underestimates its
    skewness, so the interval is also extended for the skewness of the beta or gamma distribution with the
    same mean, variance and range.
    """
    count = len(values)
    if count < 2:
        return Interval(float(values[0]) if count else None)
    deviations = compute_deviations(values)
    squares = deviations**2
    mean, std = float(values[0] - deviations[0]), math.sqrt(squares.mean())
    if not std:
        return Interval(mean, 0.0, mean, mean)
    skewness = float((squares * (deviations / std)).mean()) / std**2
    low, high = (0.0, math.inf) if between == UNBOUNDED and values.min() >= 0 else between
    # Reciprocal distances to the two bounds, in standard deviations. An infinite bound gives 0.
    below, above = (std / distance if distance > 0 else 0.0 for distance in (mean - low, high - mean))
    range_skewness = 2 * (below - above) / (1 + below * above)
    return compute_student_interval(mean, std / math.sqrt(count - 1), count, skewness, range_skewness)


def estimate_probability(successes: int, failures: int, undecided: int = 0) -> Interval:
    """Return the fraction of decided trials that are successes, with the Clopper-Pearson interval.

    The interval is valid for every outcome of the `undecided` trials.
    """
    max_successes, max_failures = successes + undecided, failures + undecided
    if successes + max_failures == 0:
        return Interval()
    low, high = 0.0, 1.0
    if successes:
        low = float(scipy.special.betaincinv(successes, max_failures + 1, TAIL_PROBABILITY))
    if failures:
        high = float(scipy.special.betaincinv(max_successes + 1, failures, 1 - TAIL_PROBABILITY))
    decided = successes + failures
    if decided == 0:
        return Interval(None, None, low, high)
    fraction = successes / decided
    return Interval(fraction, math.sqrt(fraction * (1 - fraction) / decided), low, high)


def compute_deviations(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the samples minus their mean: exactly 0 if they are equal up to rounding."""
    offsets = values - values[:1]
    if len(values) == 0 or np.abs(offsets).max() <= ROUNDING_TOLERANCE * abs(values[0]):
        return np.zeros(len(values))
    deviations: NDArray[np.float64] = offsets - offsets.mean()
    return deviations


def compute_student_interval(value: float, stderr: float, sample_count: int, *skewnesses: float) -> Interval:
    """Return Student's interval, extended by Hall's transformation for each of the `skewnesses`."""
    t = float(scipy.special.stdtrit(sample_count - 1, 1 - TAIL_PROBABILITY))
    bounds = [-t, t]
    for skewness in skewnesses:
        if abs(skew := skewness / math.sqrt(sample_count)) > 1e-6:  # the skewness of the mean
            bounds += [-3 / skew * (math.cbrt(1 + skew * (bound - skew / 6)) - 1) for bound in (-t, t)]
    return Interval(value, stderr, value + min(bounds) * stderr, value + max(bounds) * stderr)


def add_independent_error[T: Any](estimate: T, error: float) -> T:
    """Add `error` to `stderr` in quadrature, and widen the interval to match."""
    stderr = math.hypot(estimate.stderr, error)
    margin = Z95 * (stderr - estimate.stderr)
    widened: T = estimate._replace(
        stderr=stderr, ci_low=estimate.ci_low - margin, ci_high=estimate.ci_high + margin
    )
    return widened


def widen_for_equal_samples[T: Any](estimate: T, step: float, shared_error: float) -> T:
    """Give an interval to an estimate whose samples are all equal.

    `stderr` stays 0, by which stopping rules detect that no variance was observed.

    Args:
        estimate: It also needs the field `samples`, the sample count.
        step: The difference that a rare, unobserved sample would have.
        shared_error: A standard error common to all samples.
    """
    margin = step * (estimate_probability(0, estimate.samples).ci_high or 0) + Z95 * shared_error
    widened: T = estimate._replace(ci_low=estimate.value - margin, ci_high=estimate.value + margin)
    return widened


def widen_for_rare_values[T: Any](estimate: T, values: NDArray[np.float64], low: float, high: float) -> T:
    """Extend the interval of the mean of `values` for unobserved values as extreme as `low` and `high`.

    Each bound is a quantile of the mean with Dirichlet weights on the samples and one extreme value
    (Gaffke's bound), approximated by a beta distribution. For 0s and 1s it is the Clopper-Pearson bound.
    """
    ci_low = -_compute_upper_bound(-values, -low)
    ci_high = _compute_upper_bound(values, high)
    extreme_sample_effect = max(high - estimate.value, estimate.value - low) / (len(values) + 1)
    widened: T = estimate._replace(
        stderr=max(estimate.stderr, extreme_sample_effect),
        ci_low=min(estimate.ci_low, ci_low),
        ci_high=max(estimate.ci_high, ci_high),
    )
    return widened


def _compute_upper_bound(values: NDArray[np.float64], extreme: float) -> float:
    minimum, maximum = float(values.min()), max(extreme, float(values.max()))
    if maximum - minimum <= ROUNDING_TOLERANCE * abs(maximum):
        return maximum
    scaled = np.append((values - minimum) / (maximum - minimum), 1.0)
    mean, variance = scaled.mean(), scaled.var() / (len(scaled) + 1)
    concentration = mean * (1 - mean) / variance - 1
    alpha, beta = mean * concentration, (1 - mean) * concentration
    return minimum + (maximum - minimum) * float(scipy.special.betaincinv(alpha, beta, 1 - TAIL_PROBABILITY))


def clip_interval[T: Any](estimate: T, low: float, high: float) -> T:
    """Clip the interval to [`low`, `high`], without excluding the value."""
    if estimate.value is None or estimate.ci_low is None:
        return estimate
    if low <= estimate.ci_low <= estimate.ci_high <= high:
        return estimate
    clipped: T = estimate._replace(
        ci_low=min(max(estimate.ci_low, low), estimate.value),
        ci_high=max(min(estimate.ci_high, high), estimate.value),
    )
    return clipped
