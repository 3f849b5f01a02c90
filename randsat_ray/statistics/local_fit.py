"""The root of a smooth curve, from the probes near it.

With u = (x - root) / length_scale, the curve (the logit of a probability) is fitted by

    level + slope * length_scale * (u + c1 |u| + c2 u^2 + ... + c5 u^5).

The c are not free: they have Gaussian priors whose widths are those of common sigmoids and tails. So a
distant probe has the weight that the unknown shape allows, and the error includes the shape's uncertainty.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from randsat_ray.statistics.curves import Curve, Floats, LocationEstimate, Mask
from randsat_ray.statistics.estimators import Z95, add_independent_error

SHAPE_PRIORS = np.array([0.5, 0.35, 0.3, 0.15, 0.1])  # standard deviations of c1 to c5
MAX_KINK = 0.8  # of |c1|: slopes that differ ninefold
FIT_RADIUS = 1.6  # in u
LOGIT_RISE = 2.0  # the length scale of a probability is the distance over which its logit changes this much
MAX_PROBES = 48  # small enough that LAPACK uses one thread
ITERATIONS = 4
MIN_SLOPE_Z_SCORE = 3.0
MIN_RELATIVE_SLOPE = 0.6  # relative to the chord; below it, the curve may be flat at its root
MIN_FIT_P = 1e-3
MAX_JUMP_P = 0.02  # the curve counts as smooth only if the p-value of a jump is at most this
CORRELATION_WEIGHT = 0.8  # shrinks measured correlations, so that the weights do not fit their noise
MIN_DECISIVE_WEIGHT = 0.05  # the fraction of the total weight from which unreliable probes affect the root


class Root(NamedTuple):
    """A fitted crossing."""

    location: LocationEstimate
    length_scale: float  # the distance over which the curve may depart from a line
    sampling_error: float  # the part of the error that more samples at the same probes would remove
    sample_count: float  # in the fit
    shared_error: float  # the part of the error that is common to all samples


class _LineFit(NamedTuple):
    coefficients: Floats  # intercept and slope at the trial root, in u
    covariance: Floats
    sampling_variance: float  # of the intercept
    weights: Floats  # of each probe in the intercept
    fitted: Floats
    kink: float  # the coefficient of |u|
    fit_p: float


def fit_root(
    curve: Curve,
    level: float,
    bracket: tuple[int, int],
    axis_spacing: float,
    compute_correlations: Callable[[Floats], Floats],
) -> Root | None:
    """Fit the crossing of `level`. Return None if the probes do not determine a smooth curve there.

    Args:
        curve: The probes, of which the fit selects those near the root.
        level: The value that the mean crosses.
        bracket: The indices of two probes on opposite sides of `level`, in ascending order.
        axis_spacing: The distance between valid axis values. The curve has no kink between two of them.
        compute_correlations: Maps axis values, shape (P,), to the correlations of their means, shape (P, P).
    """
    left_index, right_index = bracket
    heights = _compute_heights(curve, level)
    # The tangent is not valid beyond the point where it exceeds the largest height on either side.
    rise: float = min(abs(heights[: left_index + 1]).max(), abs(heights[right_index:]).max())
    rise = min(rise, LOGIT_RISE) if curve.is_binary else rise
    left, right = curve.x[left_index], curve.x[right_index]
    slope = (heights[right_index] - heights[left_index]) / (right - left)
    root = left - heights[left_index] / slope
    if not (rise > 0 and left <= root <= right):
        return None
    # A curve that is flat at its root reaches that height before its tangent does.
    has_risen = (np.abs(heights) >= rise) & ((curve.x <= left) | (curve.x >= right))
    max_length_scale = max(float(np.abs(curve.x - root)[has_risen].min()), (right - left) / 2)
    radius = FIT_RADIUS * min(rise / abs(slope), max_length_scale)
    is_nearby = _select_nearby_probes(curve.x, root, radius, left, right)
    nearby, correlations = curve.select_probes(is_nearby), compute_correlations(curve.x[is_nearby])

    fitted = slope * (nearby.x - root)
    for _ in range(ITERATIONS):
        length_scale = min(rise / abs(slope), max_length_scale)
        responses, errors = _linearize_responses(nearby, level, fitted)
        u = (nearby.x - root) / length_scale
        try:
            line = _fit_line(u, axis_spacing / length_scale, responses / rise, errors / rise, correlations)
        except np.linalg.LinAlgError:  # only one probe is near enough to have weight
            return None
        intercept, relative_slope = line.coefficients
        if relative_slope * slope <= 0:
            return None
        root = min(max(root - length_scale * intercept / relative_slope, left), right)
        slope, fitted = relative_slope * rise / length_scale, line.fitted * rise
    if (
        relative_slope**2 < MIN_SLOPE_Z_SCORE**2 * line.covariance[1, 1]
        or line.fit_p < MIN_FIT_P
        or root in (left, right)
        or abs(relative_slope) < MIN_RELATIVE_SLOPE
        or _is_compatible_with_jump(responses, errors)
    ):
        return None
    return _estimate_root_errors(root, slope, length_scale, line, nearby, level)


def _estimate_root_errors(
    root: float, slope: float, length_scale: float, line: _LineFit, curve: Curve, level: float
) -> Root:
    """Return the root of an accepted fit with its interval. For a probability, `slope` is the logit's."""
    relative_slope = line.coefficients[1]
    low, high = (
        float(root + length_scale * u) for u in _compute_fieller_interval(relative_slope, line.covariance)
    )
    # At a kink, the same error in height is a larger error along the axis on the flatter side.
    kink = float(np.clip(line.kink / relative_slope, -MAX_KINK, MAX_KINK))
    low, high = root - (root - low) / min(1 - kink, 1), root + (high - root) / min(1 + kink, 1)
    if curve.is_binary:
        variance = level * (1 - level)
        slope *= variance
    else:
        variance = np.average(curve.variance, weights=curve.sample_counts)
    location = LocationEstimate(
        float(root),
        (high - low) / (2 * Z95),
        low,
        high,
        width=float(length_scale / abs(relative_slope)),
        window=math.sqrt(variance) / abs(slope),
    )
    location = _account_for_unreliable_probes(location, curve, line.weights, slope)
    shared_error = abs(float(line.weights @ curve.shared_error) / slope)
    return Root(
        add_independent_error(location, shared_error),
        float(length_scale),
        sampling_error=float(length_scale * math.sqrt(line.sampling_variance) / abs(relative_slope)),
        sample_count=float(curve.sample_counts.sum()),
        shared_error=shared_error,
    )


def _compute_heights(curve: Curve, level: float) -> Floats:
    """Return the means minus `level`, as logits for a probability."""
    if not curve.is_binary:
        return curve.mean - level
    # One pseudo-sample at the level keeps the logit finite and on the same side.
    probability = (curve.mean * curve.sample_counts + level) / (curve.sample_counts + 1)
    return np.asarray(scipy.special.logit(probability) - scipy.special.logit(level))


def _select_nearby_probes(x: Floats, root: float, radius: float, left: float, right: float) -> Mask:
    distances = np.abs(x - root)
    radius = min(max(radius, root - left, right - root), np.sort(distances)[:MAX_PROBES][-1])
    return np.asarray(distances <= radius)


def _linearize_responses(curve: Curve, level: float, fitted: Floats) -> tuple[Floats, Floats]:
    """Return heights above `level` and their errors. For logits, this is one step of Fisher scoring."""
    if not curve.is_binary:
        return curve.mean - level, np.sqrt(curve.variance / curve.sample_counts)
    fitted = np.clip(fitted, -2 * LOGIT_RISE, 2 * LOGIT_RISE)
    probability = scipy.special.expit(fitted + scipy.special.logit(level))
    variance = probability * (1 - probability)
    return fitted + (curve.mean - probability) / variance, 1 / np.sqrt(curve.sample_counts * variance)


def _fit_line(u: Floats, spacing: float, heights: Floats, errors: Floats, correlations: Floats) -> _LineFit:
    """Fit a line by generalized least squares, with the unknown nonlinear terms as a correlated error."""
    shape_terms = SHAPE_PRIORS * np.column_stack([np.maximum(np.abs(u) - spacing, 0), u**2, u**3, u**4, u**5])
    shape_covariance = np.einsum("ip,jp->ij", shape_terms, shape_terms)
    # The lower bound keeps the covariance of noiseless data invertible.
    errors = np.maximum(errors, 1e-6 * np.abs(shape_terms).sum(axis=1) + 1e-12)
    sampling_covariance = correlations * np.outer(errors, errors)
    shrunk_covariance = CORRELATION_WEIGHT * sampling_covariance + (1 - CORRELATION_WEIGHT) * np.diag(
        errors**2
    )
    design = np.stack([np.ones_like(u), u], axis=1)
    solved = np.linalg.solve(shrunk_covariance + shape_covariance, np.column_stack([design, heights]))
    weights = np.linalg.solve(np.einsum("ia,ib->ab", design, solved[:, :2]), solved[:, :2].T)
    coefficients = np.einsum("ai,i->a", weights, heights)
    weighted_residuals = solved[:, 2] - np.einsum("ia,a->i", solved[:, :2], coefficients)
    line = coefficients[0] + coefficients[1] * u
    chi2 = max(float(np.einsum("i,i", heights - line, weighted_residuals)), 0.0)
    return _LineFit(
        coefficients,
        covariance=np.einsum("ai,ij,bj->ab", weights, sampling_covariance + shape_covariance, weights),
        sampling_variance=max(float(np.einsum("i,ij,j", weights[0], sampling_covariance, weights[0])), 0.0),
        weights=weights[0],
        fitted=line + np.einsum("ij,j->i", shape_covariance, weighted_residuals),
        kink=float(SHAPE_PRIORS[0] * shape_terms[:, 0] @ weighted_residuals),
        fit_p=float(scipy.special.chdtrc(max(len(u) - 2, 1), chi2)),
    )


def _is_compatible_with_jump(heights: Floats, errors: Floats) -> bool:
    """Return whether a step function fits. A line through a jump would underestimate the root's error."""
    weights = np.maximum(errors, 1e-9 * np.ptp(heights)) ** -2
    prefix_means = np.cumsum(weights * heights) / np.cumsum(weights)
    suffix_means = np.cumsum((weights * heights)[::-1])[::-1] / np.cumsum(weights[::-1])[::-1]
    is_before_jump = np.arange(len(heights)) <= np.arange(len(heights) - 1)[:, None]  # [jump index, probe]
    steps = np.where(is_before_jump, prefix_means[:-1, None], suffix_means[1:, None])
    chi2 = (weights * (heights - steps) ** 2).sum(axis=1).min()
    return bool(scipy.special.chdtrc(max(len(heights) - 2, 1), chi2) > MAX_JUMP_P)


def _compute_fieller_interval(slope: float, covariance: Floats) -> tuple[float, float]:
    """Return the range of u in which a line through the origin, with `covariance`, is compatible with 0."""
    scaled = Z95**2 * covariance
    denominator = slope**2 - scaled[1, 1]
    radical = math.sqrt(max(scaled[0, 1] ** 2 + denominator * scaled[0, 0], 0))
    return (scaled[0, 1] - radical) / denominator, (scaled[0, 1] + radical) / denominator


def _account_for_unreliable_probes(
    location: LocationEstimate, curve: Curve, weights: Floats, slope: float
) -> LocationEstimate:
    """Widen the interval for undecided trials, and flag a location that depends on unreliable probes."""
    fractions = np.abs(weights) / np.abs(weights).sum()
    if not curve.is_binary:
        return location._replace(is_unreliable=curve.has_unreliable_probe(fractions > MIN_DECISIVE_WEIGHT))
    # In the worst case, all undecided trials have the same outcome.
    max_biases = fractions * curve.undecided_fraction * np.maximum(curve.mean, 1 - curve.mean)
    margin = float(max_biases.sum() / abs(slope))
    unconverged_weight = fractions[~curve.converged].sum()
    return location._replace(
        ci_low=location.ci_low - margin,
        ci_high=location.ci_high + margin,
        is_unreliable=bool(margin > location.stderr / 2 or unconverged_weight > MIN_DECISIVE_WEIGHT),
    )
