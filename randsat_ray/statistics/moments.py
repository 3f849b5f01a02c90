"""The variance, skewness and excess kurtosis of independent samples, with errors and 95% intervals.

Each statistic has influence values: one number per sample, whose mean is the statistic to first order. They
are NaN if the samples do not determine the statistic. All arrays have shape (N,).
"""

import math

import numpy as np
import scipy
from numpy.typing import NDArray

from randsat_ray.statistics.estimators import (
    TAIL_PROBABILITY,
    Interval,
    compute_deviations,
    compute_student_interval,
)

Floats = NDArray[np.float64]


def compute_variance_influences(values: Floats) -> Floats:
    if len(values) < 2:
        return np.full(len(values), np.nan)
    return compute_deviations(values) ** 2 * (len(values) / (len(values) - 1))


def compute_skewness_influences(values: Floats) -> Floats:
    z = _compute_z_scores(values, min_count=3)
    skewness = _compute_mean(z**3)
    return z**3 - 3 * z - 1.5 * skewness * (z**2 - 1)


def compute_kurtosis_influences(values: Floats) -> Floats:
    z = _compute_z_scores(values, min_count=4)
    return z**4 - 4 * _compute_mean(z**3) * z - 2 * _compute_mean(z**4) * (z**2 - 1) - 3


def estimate_variance(values: Floats) -> Interval:
    """Return the unbiased variance, with a chi-square interval that is widened for heavy tails."""
    count = len(values)
    if count < 2:
        return Interval()
    squares = compute_variance_influences(values)
    variance = float(squares.mean())
    # A small sample underestimates its kurtosis, so the Gaussian value is a lower bound.
    stderr = max(float(squares.std(ddof=1)) / math.sqrt(count), variance * math.sqrt(2 / (count - 1)))
    degrees_of_freedom = 2 * (variance / stderr) ** 2 if stderr else count - 1
    low, high = (
        variance * degrees_of_freedom / float(scipy.special.chdtri(degrees_of_freedom, tail))
        for tail in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    )
    return Interval(variance, stderr, low, high)


def estimate_skewness(values: Floats) -> Interval:
    """Return the bias-corrected skewness."""
    n, influences = len(values), compute_skewness_influences(values)
    if math.isnan(_compute_mean(influences)):
        return Interval()
    skewness = _compute_mean(influences) * math.sqrt(n * (n - 1)) / (n - 2)
    gaussian_variance = 6 * n * (n - 1) / ((n - 2) * (n + 1) * (n + 3))
    return _compute_interval(skewness, influences, gaussian_variance)


def estimate_kurtosis(values: Floats) -> Interval:
    """Return the bias-corrected excess kurtosis."""
    n, influences = len(values), compute_kurtosis_influences(values)
    if math.isnan(_compute_mean(influences)):
        return Interval()
    kurtosis = ((n + 1) * _compute_mean(influences) + 6) * (n - 1) / ((n - 2) * (n - 3))
    gaussian_variance = 24 * n * (n - 1) ** 2 / ((n - 3) * (n - 2) * (n + 3) * (n + 5))
    return _compute_interval(kurtosis, influences, gaussian_variance)


def _compute_interval(value: float, influences: Floats, gaussian_variance: float) -> Interval:
    """Return the interval of a statistic whose variance is at least that for Gaussian samples."""
    stderr = math.sqrt(max(float(influences.var(ddof=1)) / len(influences), gaussian_variance))
    skewness = _compute_mean(_compute_z_scores(influences, min_count=2) ** 3)
    return compute_student_interval(value, stderr, len(influences), skewness)


def _compute_z_scores(values: Floats, min_count: int) -> Floats:
    """Return the standardized samples, or NaN if they are all equal or fewer than `min_count`."""
    deviations = compute_deviations(values)
    std = math.sqrt(_compute_mean(deviations**2))
    return deviations / std if len(values) >= min_count and std > 0 else np.full(len(values), np.nan)


def _compute_mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else math.nan
