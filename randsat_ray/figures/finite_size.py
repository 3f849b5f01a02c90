"""Curves for the finite-size scaling charts. The threshold estimates themselves come from the store."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import Polynomial

from randsat_ray.figures.scales import FloatArray
from randsat_ray.statistics.scaling import EXPONENTS

EXTRAPOLATION_FACTOR = 4  # the fit is drawn up to this multiple of the largest n
COLLAPSE_HALF_RANGE = 3  # in transition widths


class Collapse(NamedTuple):
    rows: pd.DataFrame  # the probes within COLLAPSE_HALF_RANGE
    positions: pd.Series[float]  # (x - x_n) n^exponent, one per row
    exponent: float


def fit_drift(sizes: pd.DataFrame, limit: pd.Series[Any]) -> tuple[FloatArray, FloatArray] | None:
    """Fit c + a n^(-exponent) to the thresholds at finite n, by weighted least squares.

    The stored limit is the midpoint of an interval, so it can differ from c.

    Args:
        sizes: One row of `thresholds` per n.
        limit: The extrapolated threshold. If its `exponent` is null, the best of EXPONENTS is used.

    Returns:
        Values of n and the fitted thresholds, both of shape (100,), or None if there is no extrapolation.
    """
    if not pd.isna(limit["n"]) or pd.isna(limit["value"]):
        return None
    n, values, stderrs = (sizes[name].to_numpy() for name in ("n", "value", "stderr"))
    weights = 1 / stderrs if (stderrs > 0).all() else np.ones(len(n))

    def fit_line(exponent: float) -> tuple[float, float, Polynomial]:
        line = Polynomial.fit(n**-exponent, values, 1, w=weights)
        chi_squared = float(np.sum((weights * (line(n**-exponent) - values)) ** 2))
        return round(chi_squared, 9), exponent, line

    _, exponent, line = min(map(fit_line, EXPONENTS if pd.isna(limit["exponent"]) else [limit["exponent"]]))
    n_grid = np.geomspace(n.min(), EXTRAPOLATION_FACTOR * n.max(), 100)
    return n_grid, np.asarray(line(n_grid**-exponent))


def compute_collapse(probes: pd.DataFrame, sizes: pd.DataFrame, axis: str) -> Collapse | None:
    """Center the probes of each n on its threshold, and scale them by the power law fitted to the widths.

    Return None if fewer than two rows of `sizes` have a width, or if no probe is near its threshold.
    """
    measured_sizes = sizes[sizes["width"] > 0]
    if len(measured_sizes) < 2:
        return None
    slope, intercept = np.polyfit(np.log(measured_sizes["n"]), np.log(measured_sizes["width"]), 1)
    rows = probes[probes["n"].isin(sizes["n"])]
    positions = (rows[axis] - rows["n"].map(sizes.set_index("n")["value"])) * rows["n"] ** -slope
    is_near = positions.abs() <= COLLAPSE_HALF_RANGE * np.exp(intercept)
    return Collapse(rows[is_near], positions[is_near], float(-slope)) if is_near.any() else None
