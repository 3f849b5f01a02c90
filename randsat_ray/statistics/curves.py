"""The input and the output of the fits along one axis: a sampled curve, and a location on it."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from randsat_ray.statistics.estimators import Z95

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# One-sided probability of assigning a probe to the wrong side of a level. A search makes dozens of tests.
SIGNIFICANCE_LEVEL = 5e-4
POOLED_DEGREES_OF_FREEDOM = 4  # the weight of the neighbours in the variance of a probe


class Curve(NamedTuple):
    """Sufficient statistics of the samples at P probes. All arrays have shape (P,), in ascending `x`."""

    x: Floats
    sample_counts: Floats
    mean: Floats
    variance: Floats  # of one sample; from `pool_variances`
    undecided_fraction: Floats
    converged: Mask
    shared_error: Floats  # a standard error common to all samples of the probe
    is_binary: bool  # every sample is 0 or 1

    def select_probes(self, mask: Mask) -> Curve:
        return Curve._make([*(column[mask] for column in self[:-1]), self.is_binary])

    def classify_sides(self, level: float) -> Floats:
        """Return 1 where the mean is significantly above `level`, -1 where it is below, and 0 elsewhere."""
        counts = self.sample_counts
        if self.is_binary:
            successes = np.rint(self.mean * counts)
            failures = counts - successes
            p_above = scipy.special.betainc(successes, failures + 1, level)
            p_below = scipy.special.betainc(failures, successes + 1, 1 - level)
            is_above = (successes > 0) & (p_above < SIGNIFICANCE_LEVEL)
            is_below = (failures > 0) & (p_below < SIGNIFICANCE_LEVEL)
        else:
            t = scipy.special.stdtrit(counts - 1 + POOLED_DEGREES_OF_FREEDOM, 1 - SIGNIFICANCE_LEVEL)
            margin = np.where(counts > 1, t * np.sqrt(self.variance / counts), np.inf)
            margin += Z95 * self.shared_error
            is_above, is_below = self.mean - margin > level, self.mean + margin < level
        return np.asarray(is_above, dtype=np.float64) - is_below

    def has_unreliable_probe(self, mask: Mask) -> bool:
        """Return whether a probe in `mask` is unconverged or has undecided samples."""
        return bool(np.any(mask & (~self.converged | (self.undecided_fraction > 0))))


class LocationEstimate(NamedTuple):
    """The estimated axis value of a transition at one size, with its 95% interval."""

    value: float
    stderr: float
    ci_low: float
    ci_high: float
    width: float | None = None  # of the transition; only a fit determines it
    is_unreliable: bool = False  # it depends on unconverged probes or undecided samples
    window: float = 0.0  # the distance along the axis that equals one sample's standard deviation


def estimate_from_bracket(low: float, high: float, is_unreliable: bool = False) -> LocationEstimate:
    """Return the midpoint of [`low`, `high`], with the standard deviation of a uniform distribution."""
    return LocationEstimate((low + high) / 2, (high - low) / 12**0.5, low, high, None, is_unreliable)


def pool_variances(sample_counts: Floats, squared_deviations: Floats) -> Floats:
    """Return each probe's variance, shrunk toward that of its neighbours.

    A few samples can be nearly equal at random, so their own variance is not sufficient.

    Args:
        sample_counts: The number of samples of each probe, in axis order, shape (P,).
        squared_deviations: The sum of squared deviations from each probe's mean, shape (P,).
    """

    def add_neighbours(column: Floats) -> Floats:
        padded = np.concatenate(([0.0], column, [0.0]))
        return np.asarray(padded[:-2] + padded[1:-1] + padded[2:])

    pooled = add_neighbours(squared_deviations) / np.maximum(add_neighbours(sample_counts - 1), 1)
    weight = POOLED_DEGREES_OF_FREEDOM
    return np.asarray((squared_deviations + weight * pooled) / (sample_counts - 1 + weight))
