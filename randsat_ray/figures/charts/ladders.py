"""The `ladder` chart: all thresholds of one model on the alpha axis, with a bar for each algorithm."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from randsat_ray.figures import notation, style
from randsat_ray.figures.chart import Chart
from randsat_ray.figures.data import DENSITY_AXES, select_best_thresholds

MIN_THRESHOLDS, MAX_THRESHOLDS = 3, 30
INCHES_PER_THRESHOLD = 0.14


def plan_ladders(thresholds: pd.DataFrame) -> Iterator[Chart]:
    """Yield a chart for each model and k with enough density thresholds, at least one from a search."""
    if thresholds.empty:
        return
    rows = thresholds[thresholds["axis"].isin(DENSITY_AXES) & (thresholds["theta"].fillna(0) == 0)]
    rows = select_best_thresholds(rows)
    models = rows["experiment"].map(lambda name: name.partition(".")[0])
    for (model, k), group in rows.groupby([models, rows["k"]]):
        distinct_count = len(group.drop_duplicates(["name", "algorithm"]))
        if (
            group["search_id"].notna().any()
            and distinct_count >= MIN_THRESHOLDS
            and len(group) <= MAX_THRESHOLDS
        ):
            group = group.sort_values("alpha")
            height = max(style.HEIGHT_INCHES, 0.8 + INCHES_PER_THRESHOLD * len(group))
            draw = partial(_draw_ladder, rows=group)
            yield Chart(str(model), "ladder", {"k": k}, group, draw, height=height, can_overlay=False)


def _draw_ladder(axes: Axes, rows: pd.DataFrame) -> None:
    divisors = np.where(rows["axis"] == "d", rows["k"], 1)  # alpha = d / k
    values, lows, highs, published_values = (
        rows[name].to_numpy() / divisors for name in ("value", "ci_low", "ci_high", "published")
    )
    heights = np.arange(len(rows))
    is_algorithm = (rows["algorithm"].notna() | (rows["quantity"] == "success")).to_numpy()
    legend: style.Legend = {}
    if is_algorithm.any():
        color = style.lighten_color(style.get_colors(1)[0], 0.55)
        legend["solved"] = axes.barh(heights[is_algorithm], values[is_algorithm], 0.6, color=color)[0]
    for value in values[~is_algorithm]:
        axes.axvline(value, color=style.GRAY, linewidth=0.3, linestyle=":", zorder=0)
    axes.hlines(heights, lows, highs, color=style.BLACK, linewidth=0.7)
    is_done = (rows["status"] == "done").to_numpy()
    is_outdated = (rows["status"] == "outdated").to_numpy()
    for label, positions, overrides in (
        ("estimate", np.where(is_done, values, np.nan), {"marker": "o"}),
        (
            "unconverged",
            np.where(is_done | is_outdated, np.nan, values),
            style.STATUS_PROPERTIES["unconverged"],
        ),
        ("outdated", np.where(is_outdated, values, np.nan), style.STATUS_PROPERTIES["outdated"]),
        ("published", published_values, style.PUBLISHED_PROPERTIES),
    ):
        if not np.isnan(positions).all():
            properties = style.MARKER_PROPERTIES | overrides | {"color": style.BLACK}
            axes.plot(positions, heights, **properties)
            legend[label] = Line2D([], [], **properties)
    axes.set_yticks(heights, [_format_threshold_label(row) for _, row in rows.iterrows()], fontsize="small")
    axes.set(xlabel=notation.format_symbol("alpha"), xlim=(0, None))
    style.add_title(axes, notation.format_settings({"k": rows["k"].iloc[0]}))
    style.add_legend(axes, legend)


def _format_threshold_label(row: pd.Series[str]) -> str:
    if pd.isna(row["search_id"]):
        return notation.get_quantity_label(notation.get_declaration(row["experiment"]), row["name"])
    is_unnamed = row["name"] == row["quantity"] and pd.notna(row["algorithm"])
    name = notation.format_symbol(row["algorithm"] if is_unnamed else row["name"])
    return notation.join_labels(name, notation.format_settings({"n": row["n"]}))
