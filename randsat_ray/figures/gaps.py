"""Markers for missing values in a series: outside its domain, and where samples are undecided."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from randsat_ray.declaration import Probability
from randsat_ray.figures import notation, style
from randsat_ray.figures.data import ESTIMATE_COLUMNS
from randsat_ray.figures.domains import Transition, find_transitions, is_same_transition

TRANSITION_PROPERTIES: style.Properties = {"linestyle": (0, (6, 2)), "linewidth": 0.5, "zorder": 1}
FRAME_MARKER_PROPERTIES: style.Properties = {
    "linestyle": "none",
    "markersize": 4,
    "markerfacecolor": "white",
    "markeredgewidth": 0.7,
    "zorder": 3,
}
MAX_FRAME_MARKERS = 200

type ColoredSeries = tuple[pd.DataFrame, style.Color]


def mask_biased_means(experiment_name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Set to NaN each mean that omits undecided samples: those have the largest cost, so it is biased.

    A probability keeps its estimate, whose interval accounts for them.
    """
    has_undecided = rows["undecided"] > 0
    if not has_undecided.any():
        return rows
    quantities = notation.get_declaration(experiment_name).quantities
    probabilities = [name for name, quantity in quantities.items() if isinstance(quantity, Probability)]
    is_kept = rows["quantity"].isin(probabilities)
    is_kept |= ~rows["quantity"].isin(list(quantities)) & (rows["status"] == "done")
    return rows.assign(**{name: rows[name].mask(has_undecided & ~is_kept) for name in ESTIMATE_COLUMNS})


def is_undecided(rows: pd.DataFrame) -> pd.Series[bool]:
    """Return which rows have no value because of undecided samples."""
    if "undecided" not in rows:
        return pd.Series(False, rows.index)
    return (rows["undecided"] > 0) & rows["value"].isna()


def mark_gaps(axes: Axes, all_series: Iterable[ColoredSeries], x: str, has_numeric_x: bool) -> style.Legend:
    """Mark transitions and undecided points of series sorted by `x`. Return the legend entries."""
    legend: style.Legend = {}
    transition_colors: dict[Transition, style.Color] = {}
    for series, color in all_series:
        is_outside = series["status"] == "out_of_domain"
        transitions = list(find_transitions(series, x)) if has_numeric_x else []
        for transition in filter(None, transitions):
            if not any(is_same_transition(transition, other) for other in transition_colors):
                transition_colors[transition] = color
                axes.axvline(transition.position, color=color, **TRANSITION_PROPERTIES)
        if None in transitions or (not transitions and series["value"].notna().any()):
            legend |= _mark_frame(axes, series.loc[is_outside, x], 0, "|", color, style.OUT_OF_DOMAIN_LABEL)
        legend |= _mark_frame(axes, series.loc[is_undecided(series), x], 1, "d", color, style.UNDECIDED_LABEL)
    for label in dict.fromkeys(transition.label for transition in transition_colors):
        color, *other_colors = {
            color for transition, color in transition_colors.items() if transition.label == label
        }
        legend[label] = Line2D([], [], color=style.GRAY if other_colors else color, **TRANSITION_PROPERTIES)
    return legend


def _mark_frame(
    axes: Axes, positions: pd.Series[float], edge: int, marker: str, color: style.Color, label: str
) -> style.Legend:
    """Mark `positions` on the lower (0) or upper (1) `edge`, where they imply no value."""
    if positions.empty:
        return {}
    x_values = positions.to_numpy(float)[:: 1 + len(positions) // MAX_FRAME_MARKERS]
    properties: style.Properties = FRAME_MARKER_PROPERTIES | {"marker": marker}
    heights = np.full(len(x_values), edge)
    axes.plot(
        x_values, heights, color=color, transform=axes.get_xaxis_transform(), clip_on=False, **properties
    )
    return {label: Line2D([], [], color=style.GRAY, **properties)}
