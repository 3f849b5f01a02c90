"""The limiting success probability of BP-guided decimation on random k-XORSAT (k >= 3)."""

from functools import cache
from math import asinh, exp, sqrt, ulp

import numpy as np
from numpy.typing import NDArray

from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation
from randsat_ray.theory.xorsat import compute_d_min

_COARSE_NODE_COUNT, _FINE_NODE_COUNT = 64, 96
# The exponent exceeds 0.7 / sqrt(1 - d/d_min) near d_min, so within this margin the result underflows.
_UNDERFLOW_MARGIN = 1e-7


def compute_success_probability(k: int, d: float) -> Approximation:
    """Return exp(-1/4 ∫₀¹ h² / ((1-h)(1-z)) dz) with h = d (k-1) z^(k-2) (1-z), or 0 for d >= d_min."""
    margin = 1 - d / compute_d_min(k).value
    if margin <= 0:
        return Approximation(0.0, 0.0)
    if margin < _UNDERFLOW_MARGIN:
        return Approximation(0.0, ulp(0.0))
    coarse, fine = _integrate_exponent(k, d, margin)
    # 1 - h falls to `margin`, which amplifies the rounding error of h.
    relative_error = abs(fine - coarse) + ROUNDING_ERROR * (1 + fine * (16 + k / margin))
    success = exp(-fine)
    return Approximation(success, success * relative_error + ulp(0.0))


def _integrate_exponent(k: int, d: float, margin: float) -> list[float]:
    """Return the exponent by the coarse and the fine Gauss rule."""
    # Around its peak the integrand is a Lorentzian, which z = peak + width sinh(t) flattens at any width.
    peak = (k - 2) / (k - 1)
    width = sqrt(2 * margin * peak) / (k - 1)
    t_min, t_max = asinh(-peak / width), asinh((1 - peak) / width)
    nodes, weights = _build_gauss_rules()
    t = t_min + (t_max - t_min) * nodes
    z = peak + width * np.sinh(t)
    rate = d * (k - 1) * z ** (k - 2)
    h = rate * (1 - z)
    terms = weights * np.cosh(t) * rate * h / (1 - h)
    scale = width * (t_max - t_min) / 4
    return [scale * total for total in np.add.reduceat(terms, (0, _COARSE_NODE_COUNT)).tolist()]


@cache
def _build_gauss_rules() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return nodes and weights on [0, 1] of both rules, concatenated so that one pass evaluates both."""
    rules = [
        np.polynomial.legendre.leggauss(node_count) for node_count in (_COARSE_NODE_COUNT, _FINE_NODE_COUNT)
    ]
    nodes, weights = np.concatenate(rules, axis=1)
    return (nodes + 1) / 2, weights / 2
