"""Finite-size scaling: the limit of locations x(n), with corrections to scaling in its interval.

With s = n / (smallest n), the model is

    x(n) = limit + a s^(-e) + sum over w of b_w s^(-e - w) + c window(n).

The b are corrections to the leading power. The last term is the drift of every level of a transition but the
symmetric one: it can be far slower than the drift that dominates at small n. The b and c have Gaussian priors
on the scale of a and of the window, so the data constrain them as far as they can, and the rest is in the
error. An unknown e is integrated over.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from randsat_ray.statistics.curves import Floats
from randsat_ray.statistics.estimators import TAIL_PROBABILITY, Z95

EXPONENTS = np.geomspace(0.1, 3.0, 96)
# The slowest drift known in these models is n^(-1/4). Slower ones get less prior weight, as e^4.
SLOWEST_KNOWN_EXPONENT = 0.25
CORRECTION_EXPONENTS = np.array([1 / 3, 1])
CORRECTION_PRIOR = 0.3  # the standard deviation of each b over a, and of c


class Limit(NamedTuple):
    """An extrapolation. Its 95% interval is value ± 1.96 stderr."""

    value: float
    stderr: float
    exponent: float | None  # None if the locations do not determine it
    fit_p: float | None  # None for two sizes, which fit exactly
    fitted: Floats  # the location at each size
    influence: Floats  # the derivative of the limit with respect to each location
    is_bounded: bool  # False if the drift may be slower than every known power


class _Fit(NamedTuple):
    """The generalized least-squares fit at each of some exponents."""

    limits: Floats
    variances: Floats
    log_evidence: Floats
    chi2: Floats
    fitted: Floats  # [exponent, size]
    influence: Floats  # [exponent, size]


def extrapolate_limit(
    sizes: Floats, locations: Floats, errors: Floats, windows: Floats, exponent: float | None
) -> Limit:
    """Fit the limit to the locations at two or more sizes.

    Args:
        sizes: Values of n in ascending order, shape (S,).
        locations: The location at each size, shape (S,).
        errors: Their standard errors, all positive, shape (S,).
        windows: The width of the transition at each size, or 0 where it is unknown, shape (S,).
        exponent: The leading exponent e, or None if it is unknown.
    """
    data = sizes / sizes[0], locations - locations[-1], errors
    degrees_of_freedom = len(sizes) - 2
    effective_exponent = _fit_effective_exponent(*data) if degrees_of_freedom else None
    if exponent is not None and not (effective_exponent and effective_exponent.rejects_exponent(exponent)):
        fit, weights = _fit_exponents(*data, np.array([exponent]), np.zeros(len(sizes))), np.ones(1)
        is_bounded = True
    else:
        fit = _fit_exponents(*data, EXPONENTS, _smooth_windows(data[0], windows))
        priors = np.minimum(EXPONENTS / SLOWEST_KNOWN_EXPONENT, 1) ** 4
        weights = priors * np.exp(fit.log_evidence - fit.log_evidence.max())
        weights /= weights.sum()
        exponent = (
            effective_exponent.value if effective_exponent and effective_exponent.is_determined else None
        )
        is_bounded = (
            effective_exponent is not None and effective_exponent.high >= 0.8 * SLOWEST_KNOWN_EXPONENT
        )
    low, high = (
        _find_quantile(fit.limits, np.sqrt(fit.variances), weights, level)
        for level in (TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    )
    return Limit(
        float(locations[-1] + (low + high) / 2),
        (high - low) / (2 * Z95),
        exponent,
        float(scipy.special.chdtrc(degrees_of_freedom, fit.chi2.min())) if degrees_of_freedom else None,
        locations[-1] + weights @ fit.fitted,
        np.sqrt(weights @ fit.influence**2),
        bool(is_bounded),
    )


class _EffectiveExponent(NamedTuple):
    """The exponent of a single power without corrections, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def is_determined(self) -> bool:
        return bool(EXPONENTS[0] < self.low and self.high < EXPONENTS[-1])

    def rejects_exponent(self, exponent: float) -> bool:
        """Return whether a slower power or a correction dominates `exponent` at these sizes."""
        is_near = exponent / 1.5 < self.value < exponent + CORRECTION_EXPONENTS[0]
        return not is_near and not self.low <= min(exponent, EXPONENTS[-1]) <= self.high


def _fit_effective_exponent(scaled_sizes: Floats, locations: Floats, errors: Floats) -> _EffectiveExponent:
    chi2 = _fit_exponents(scaled_sizes, locations, errors, EXPONENTS, np.zeros(1), correction_prior=0).chi2
    low, high = EXPONENTS[chi2 <= chi2.min() + Z95**2][[0, -1]]
    return _EffectiveExponent(float(EXPONENTS[chi2.argmin()]), low, high)


def _smooth_windows(scaled_sizes: Floats, windows: Floats) -> Floats:
    """Return the power law through the measured windows, so that their noise is not fitted."""
    is_known = windows > 0
    if is_known.sum() < 2:
        return np.zeros(len(windows))
    slope, intercept = np.polyfit(np.log(scaled_sizes[is_known]), np.log(windows[is_known]), 1)
    return np.asarray(math.exp(intercept) * scaled_sizes ** min(slope, -SLOWEST_KNOWN_EXPONENT))


def _fit_exponents(
    scaled_sizes: Floats,
    locations: Floats,
    errors: Floats,
    exponents: Floats,
    window: Floats,
    correction_prior: float = CORRECTION_PRIOR,
) -> _Fit:
    leading = scaled_sizes ** -exponents[:, None]
    # The magnitude that a must have to explain the drift, or could have within the errors.
    amplitudes = math.hypot(np.ptp(locations), errors.mean()) / (1 - leading[:, -1])
    terms = [
        correction_prior * amplitudes[:, None] * leading * scaled_sizes**-w for w in CORRECTION_EXPONENTS
    ]
    terms.append(np.broadcast_to(correction_prior * window, leading.shape))
    terms.append(3 * amplitudes[:, None] * leading)  # a itself, with a prior that is nearly flat
    basis = np.stack(terms, axis=2)
    # Rounding must not make the covariance singular when the errors are tiny.
    noise = np.maximum(errors, 1e-5 * np.abs(basis).max()) ** 2
    covariance = basis @ basis.transpose(0, 2, 1) + np.diag(noise)
    precision = np.linalg.inv(covariance)
    variances = 1 / precision.sum(axis=(1, 2))
    influence = precision.sum(axis=2) * variances[:, None]
    limits = influence @ locations
    residuals = locations - limits[:, None]
    weighted_residuals = np.einsum("est,et->es", precision, residuals)
    chi2 = (weighted_residuals * residuals).sum(axis=1)
    log_evidence = (np.log(variances) - chi2 - np.linalg.slogdet(covariance).logabsdet) / 2
    return _Fit(limits, variances, log_evidence, chi2, locations - noise * weighted_residuals, influence)


def _find_quantile(means: Floats, deviations: Floats, weights: Floats, level: float) -> float:
    """Return a quantile of a mixture of Gaussians."""

    def compute_excess(x: float) -> float:
        return float(weights @ scipy.special.ndtr((x - means) / deviations)) - level

    low, high = (means - 3 * deviations).min(), (means + 3 * deviations).max()
    return float(scipy.optimize.brentq(compute_excess, low, high, xtol=1e-6 * deviations.min()))
