"""The start of a curve that is zero up to some point and then rises as A (x - start)^power.

Power 0 is a jump. The power is unknown, so the interval contains every start that fits with some power.
Real curves depart from a power law as they rise, and the errors of the probes include that.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.statistics.curves import Curve, Floats

POWERS = np.concatenate([np.linspace(0, 2, 41), np.linspace(2.2, 3, 5), np.geomspace(3.3, 8, 8)])
IS_TAIL_POWER = POWERS > 2.7  # a rise as flat as this may be the tail of a rounded step
IS_COMMON_POWER = POWERS < 3.05
CORRECTION_PRIOR = 0.5  # the standard deviation of c, in a correction c y^2 / height common to all probes
MODEL_ERROR = 0.02  # the relative error of the power law, independent at each probe
# The interval's threshold. It exceeds 3.84 because the fit is nonlinear and is evaluated in every round.
INTERVAL_DELTA_CHI2 = 5.0
DECISIVE_DELTA_CHI2 = 7.0  # the difference that decides between two ranges of powers
GRID_SIZE = 24  # trial starts per refinement


class PowerLawFit(NamedTuple):
    """The interval of the start, and the quality of the fit for each power."""

    low: float
    high: float
    chi2: Floats  # the minimum over starts, for each of POWERS

    def compute_tail_evidence(self, max_power: float) -> float:
        """Return the chi-square by which a tail fits better than every power up to `max_power`."""
        return float(self.chi2[max_power + 0.01 > POWERS].min() - self.chi2[IS_TAIL_POWER].min())


def fit_power_law(curve: Curve, first_nonzero_x: float, height: float, chi2_inflation: float) -> PowerLawFit:
    """Fit the start of a rising curve.

    Args:
        curve: The lower part of the rise, with at least one probe below `first_nonzero_x`.
        first_nonzero_x: The axis value of the first probe that is significantly positive.
        height: The value near which the curve saturates.
        chi2_inflation: The factor by which correlation between probes inflates chi-square.
    """
    gap = first_nonzero_x - curve.x[curve.x < first_nonzero_x][-1]
    # Include starts below the first probe, or the end of the range would be taken for the start of a tail.
    span = 2 * (curve.x[-1] - curve.x[0])
    starts = np.append(first_nonzero_x - np.geomspace(span, gap / 16, GRID_SIZE), first_nonzero_x)
    chi2 = _compute_chi2(curve, first_nonzero_x, height, starts)
    # Refine the grid first at the best start, which sets the scale of chi-square, then over all that fit.
    for tolerance in (0.0, 2.0):
        scale = tolerance * _compute_chi2_scale(curve, chi2, chi2_inflation)
        new_starts = np.linspace(*_find_start_interval(starts, chi2, scale), GRID_SIZE)
        starts, order = np.unique(np.concatenate([starts, new_starts]), return_index=True)
        chi2 = np.concatenate([chi2, _compute_chi2(curve, first_nonzero_x, height, new_starts)])[order]
    scale = _compute_chi2_scale(curve, chi2, chi2_inflation)
    return PowerLawFit(*_find_start_interval(starts, chi2, scale), chi2.min(axis=0) / scale)


def _compute_chi2_scale(curve: Curve, chi2: Floats, chi2_inflation: float) -> float:
    """Return the unit of chi-square, which keeps a poor fit from giving a narrow interval."""
    return max(float(chi2.min()) / max(len(curve.x) - 3, 1), chi2_inflation, 1.0)


def _find_start_interval(starts: Floats, chi2: Floats, scale: float) -> tuple[float, float]:
    """Return the nearest rejected starts on both sides of all accepted ones."""
    needs_high_power = chi2[:, IS_COMMON_POWER].min() - chi2.min() > DECISIVE_DELTA_CHI2 * scale
    profile = (chi2 if needs_high_power else chi2[:, IS_COMMON_POWER]).min(axis=1)
    accepted = np.flatnonzero(profile <= profile.min() + INTERVAL_DELTA_CHI2 * scale)
    return float(starts[max(accepted[0] - 1, 0)]), float(starts[min(accepted[-1] + 1, len(starts) - 1)])


def _compute_chi2(curve: Curve, first_nonzero_x: float, height: float, starts: Floats) -> Floats:
    """Return chi-square at the best amplitude, shape (starts, powers)."""
    y, variance, powers = curve.mean, curve.variance / curve.sample_counts, POWERS
    relative_y = np.maximum(y, 0) / height
    if curve.is_binary:
        # The square root of a fraction has a nearly constant variance, and is still a power law. A probe
        # without successes gets half the weight of its deviance, since the search oversamples random zeros.
        variance = np.where(y > 0, (1 - y + 1 / curve.sample_counts) / 4, 1) / curve.sample_counts
        y, powers = np.sqrt(y), POWERS / 2
    sensitivity = np.abs(y) * (0.5 if curve.is_binary else 1)
    # The amplitude absorbs the correction at the first nonzero probe.
    relative_rise = relative_y - relative_y[curve.x == first_nonzero_x]
    correction = CORRECTION_PRIOR * relative_rise * sensitivity * (curve.x > first_nonzero_x)
    model_errors = (MODEL_ERROR + CORRECTION_PRIOR / 6 * relative_y) * sensitivity
    weights = 1 / (variance + model_errors**2 + (1e-13 * height) ** 2)
    distances = (curve.x - starts[:, None]) / (curve.x[-1] - starts[0])
    log_distances = np.log(np.where(distances > 0, distances, 1.0))
    shapes = np.exp(powers[:, None] * log_distances[:, None, :]) * (distances > 0)[:, None, :]
    weighted_correction = weights * correction

    def compute_inner_product(a: Floats, b: Floats) -> Floats:
        """Return a^T C^-1 b for the covariance C, by the Sherman-Morrison formula."""
        rank_one = np.einsum("...i,i", a, weighted_correction) * np.einsum("...i,i", b, weighted_correction)
        diagonal = np.einsum("...i,...i,i->...", a, b, weights)
        return np.asarray(diagonal - rank_one / (1 + (weights * correction**2).sum()))

    norms = np.maximum(compute_inner_product(shapes, shapes), 1e-300)
    explained = np.maximum(compute_inner_product(shapes, y), 0) ** 2 / norms
    return np.asarray(compute_inner_product(y, y) - explained)
