"""Axis scales, ticks and ranges, derived from the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from randsat_ray.figures.data import is_unreliable
from randsat_ray.figures.notation import format_number

type FloatArray = NDArray[np.float64]

# Both are ratios of the largest value to the smallest.
MIN_LOGARITHMIC_RATIO = 8
MIN_RATIO_FOR_DECADE_TICKS = 50


def is_logarithmic(column: pd.Series[Any] | FloatArray) -> bool:
    """Return whether the distinct values are spaced much more evenly on a logarithmic scale."""
    values = np.sort(pd.Series(column).dropna().unique())
    if len(values) < 3 or values[0] <= 0 or values[-1] < MIN_LOGARITHMIC_RATIO * values[0]:
        return False
    return _compute_step_variation(np.log(values)) < _compute_step_variation(values) / 2


def configure_ticks(axis: Axis, column: pd.Series[Any]) -> None:
    """Use integer ticks for k and n, and non-overlapping labels on a short logarithmic axis."""
    if axis.get_scale() == "log":
        axis.set_minor_formatter(NullFormatter())
        if column.max() < MIN_RATIO_FOR_DECADE_TICKS * column.min():
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
    elif column.name in ("k", "n"):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def compute_reliable_range(rows: pd.DataFrame, columns: list[str]) -> tuple[float, float]:
    """Return the minimum and maximum of `columns`, ignoring outliers in unconverged or outdated rows."""
    values = rows[columns].to_numpy(float)
    is_reliable = ~is_unreliable(rows).to_numpy() & np.isfinite(values).any(axis=1)
    if is_reliable.any():
        low, high = np.nanmin(values[is_reliable]), np.nanmax(values[is_reliable])
        margin = (high - low) or abs(high) or 1
    else:
        # With no reliable row, use the median and the median absolute deviation.
        low = high = rows["value"].quantile(0.5, interpolation="lower")
        margin = 10 * (rows["value"] - low).abs().quantile(0.5, interpolation="lower") or abs(low) or 1
    inliers = values[(values >= low - margin) & (values <= high + margin)]
    return float(inliers.min()), float(inliers.max())


def _compute_step_variation(values: FloatArray) -> float:
    """Return the coefficient of variation of the differences between consecutive `values`."""
    steps = np.diff(values)
    return float(steps.std() / steps.mean())
