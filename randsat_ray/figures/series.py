"""Drawing of quantities against one axis: lines for theory, and markers with 95% intervals for samples."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from randsat_ray.figures import gaps, notation, overlays, scales, style
from randsat_ray.figures.chart import subsample_rows
from randsat_ray.figures.context import PlotContext, is_limit_parameter
from randsat_ray.figures.data import UNRELIABLE_STATUSES, is_numeric, is_theory, is_unreliable
from randsat_ray.figures.layout import SeriesLayout
from randsat_ray.figures.style import (
    BLACK,
    GRAY,
    MARKER_PROPERTIES,
    STATUS_PROPERTIES,
    Color,
    Legend,
    Properties,
)

MAX_MARKERS = 120  # per series; more would overlap, and are drawn as a line with an error band
MAX_INTERVALS = 2000  # per error band, and per series of status markers
MIN_POINTS_WITHOUT_MARKERS = 4  # on a theory line
Y_MARGIN_FRACTION = 0.05
COVERED_LINE_WIDTH = 3
MAX_UNROTATED_TICK_CHARACTERS = 30


class Family(NamedTuple):
    label: str
    quantity_index: int
    rows: pd.DataFrame


def draw_series(axes: Axes, rows: pd.DataFrame, layout: SeriesLayout, color: Color | None = None) -> Legend:
    """Draw every series of `rows`, and return the legend entries.

    If `color` is given, all families use it, and only the line style distinguishes quantities.
    """
    has_numeric_x = is_numeric(rows[layout.x])
    joins_markers = layout.joins_markers and has_numeric_x
    rows = _configure_x_axis(axes, rows, layout.x)
    sampled_rows = rows[~is_theory(rows)]
    variant_labels = [label for label, _ in _group_rows(sampled_rows, layout.variant_parameters)]
    families = list(_iterate_families(rows, layout))
    family_colors = [color] * len(families) if color else overlays.select_colors(axes, len(families))
    variant_colors = overlays.select_colors(axes, len(variant_labels))
    is_single_family = len(families) == 1
    is_theory_black = is_single_family and len(sampled_rows) > 0 and not overlays.get_layers(axes)
    covered_indices = _find_covered_families([family.rows for family in families], layout)
    legend: Legend = {}
    all_series: list[gaps.ColoredSeries] = []
    for index, (family, family_color) in enumerate(zip(families, family_colors, strict=True)):
        line: Properties = {
            "color": BLACK if is_theory_black else family_color,
            "linestyle": "-",
            "linewidth": 1,
        }
        theory = family.rows[is_theory(family.rows)].sort_values(layout.x)
        has_theory = bool(theory["value"].notna().any())
        if has_theory:
            line["linestyle"] = style.get_line_style(family.quantity_index)
            if index in covered_indices:
                light_color = style.lighten_color(family_color, 0.55)
                line |= {"color": light_color, "linewidth": COVERED_LINE_WIDTH, "zorder": 1.5}
            _draw_theory(axes, theory, layout, line)
        all_series.append((theory, family_color))
        if is_single_family and has_theory:
            legend["theory" if len(sampled_rows) else ""] = Line2D([], [], **line)
        elif not is_single_family and (family.rows["value"].notna() | gaps.is_undecided(family.rows)).any():
            legend[family.label] = Line2D([], [], **line)
        for label, group in _group_rows(family.rows[~is_theory(family.rows)], layout.variant_parameters):
            series = group.sort_values(layout.x)
            properties = _build_variant_properties(
                variant_labels.index(label), variant_colors, None if is_single_family else family_color
            )
            properties["markersize"] = _compute_marker_size(series["quantity"].iloc[0], sampled_rows, layout)
            _draw_samples(axes, series, layout.x, properties, joins_markers and not has_theory)
            all_series.append((series, properties["color"] if is_single_family else family_color))
    if len(sampled_rows):
        legend |= _build_variant_legend(rows, variant_labels, variant_colors, is_single_family)
    legend |= gaps.mark_gaps(axes, all_series, layout.x, has_numeric_x)
    return legend | _build_status_legend(rows) | _clip_unreliable_values(axes, rows, layout.x)


def label_series(
    axes: Axes,
    context: PlotContext,
    rows: pd.DataFrame,
    layout: SeriesLayout,
    y_label: str,
    legend: Legend,
    column_count: int | None = None,
) -> None:
    """Set the title, `y_label` and `legend` after `draw_series`. The x label must already be set."""
    labels = list(layout.quantity_labels.values())
    layer = overlays.Layer(
        experiment=context.experiment.name,
        quantity_label=(labels[0] or y_label) if len(labels) == 1 else "",
        settings=context.get_common_settings(rows, layout.x),
        title_names=context.get_title_settings(rows, layout.x, *layout.variant_parameters).keys(),
        legend=legend,
        x_label=axes.get_xlabel(),
        y_label=y_label,
        sampling_names=[name for name in context.parameters if not is_limit_parameter(name, rows)],
    )
    overlays.add_layer(axes, layer, column_count)


def _find_covered_families(families: Sequence[pd.DataFrame], layout: SeriesLayout) -> set[int]:
    """Return the indices of the families whose entire theory line lies under that of another quantity."""
    if len(layout.quantity_labels) == 1:
        return set()
    lines = [
        rows[is_theory(rows) & (rows["status"] == "done")].groupby(layout.x)["value"].first().dropna()
        for rows in families
    ]
    covered_indices = set()
    for (index, line), (other_index, other_line) in itertools.permutations(enumerate(lines), 2):
        can_be_covered = len(line) > 0 and (len(line), index) < (len(other_line), other_index)
        if can_be_covered and np.allclose(line, other_line.reindex(line.index), rtol=1e-6, atol=0):
            covered_indices.add(index)
    return covered_indices


def _configure_x_axis(axes: Axes, rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """Set the horizontal label, scale and ticks. Return `rows` with a numeric position in the column `x`."""
    axes.set_xlabel(notation.format_symbol(x))
    is_missing = rows[x].isna()
    if is_missing.any():  # theory applies at every n
        positions = rows.loc[~is_missing, [x]].drop_duplicates()
        rows = pd.concat([rows[~is_missing], rows[is_missing].drop(columns=x).merge(positions, how="cross")])
    if not is_numeric(rows[x]):
        return _configure_categorical_axis(axes, rows, x)
    if x == "n" or scales.is_logarithmic(rows[x]):
        axes.set_xscale("log")
    scales.configure_ticks(axes.xaxis, rows[x])
    return rows


def _configure_categorical_axis(axes: Axes, rows: pd.DataFrame, x: str) -> pd.DataFrame:
    # The categories of earlier layers keep their positions.
    old_labels = [tick.get_text() for tick in axes.get_xticklabels()] if overlays.get_layers(axes) else []
    codes, values = pd.factorize(rows[x].astype(str), sort=True)
    labels = list(map(notation.escape_text, values))
    tick_labels = [*old_labels, *(label for label in labels if label not in old_labels)]
    positions = np.array([tick_labels.index(label) for label in labels])[codes] if old_labels else codes
    is_rotated = sum(map(len, tick_labels)) > MAX_UNROTATED_TICK_CHARACTERS
    properties: Properties = {"rotation": 30, "ha": "right"} if is_rotated else {}
    axes.set_xticks(range(len(tick_labels)), tick_labels, **properties)
    axes.set_xlim(-0.5, len(tick_labels) - 0.5)
    return rows.assign(**{x: positions})


def _iterate_families(rows: pd.DataFrame, layout: SeriesLayout) -> Iterator[Family]:
    has_several_quantities = len(layout.quantity_labels) > 1
    for quantity_index, (name, quantity_label) in enumerate(layout.quantity_labels.items()):
        for settings_label, group in _group_rows(rows[rows["quantity"] == name], layout.family_parameters):
            label = notation.join_labels(quantity_label if has_several_quantities else "", settings_label)
            yield Family(label, quantity_index, group)


def _group_rows(rows: pd.DataFrame, names: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the label and the rows of each combination of the parameters `names`."""
    if names:
        for values, group in rows.groupby(list(names), dropna=False, observed=True):
            yield notation.format_settings(dict(zip(names, values, strict=True))), group
    elif len(rows):
        yield "", rows


def _build_variant_properties(
    index: int, variant_colors: Sequence[Color], family_color: Color | None
) -> Properties:
    """Use a shade of `family_color` that darkens with `index`, or the variant's own color if it is None."""
    white_fraction = 0.5 * (1 - (index + 1) / len(variant_colors))
    color = style.lighten_color(family_color, white_fraction) if family_color else variant_colors[index]
    return {**MARKER_PROPERTIES, "color": color, "marker": style.get_marker(index)}


def _compute_marker_size(quantity: str, sampled_rows: pd.DataFrame, layout: SeriesLayout) -> float:
    """Return a size that decreases in drawing order, so that coinciding quantities all stay visible."""
    sampled_quantities = set(sampled_rows["quantity"].unique())
    names = [name for name in layout.quantity_labels if name in sampled_quantities]
    if len(names) == 1:
        return 1.8 if layout.is_histogram else 3.0
    return float(np.interp(names.index(quantity), [0, len(names) - 1], [4.4, 1.8]))


def _draw_theory(axes: Axes, rows: pd.DataFrame, layout: SeriesLayout, line: Properties) -> None:
    done_values = rows["value"].where(rows["status"] == "done")
    is_sparse = layout.x == "k" or done_values.count() < MIN_POINTS_WITHOUT_MARKERS
    axes.plot(
        rows[layout.x].to_numpy(),
        done_values.to_numpy(),
        marker="." if is_sparse else "",
        markersize=3 + 2 * line["linewidth"],
        drawstyle="steps-mid" if layout.is_histogram else "default",
        **line,
    )
    _draw_status_markers(axes, rows, layout.x, {**MARKER_PROPERTIES, "color": line["color"], "marker": "o"})


def _draw_samples(
    axes: Axes, rows: pd.DataFrame, x: str, properties: Properties, joins_markers: bool
) -> None:
    is_done = (rows["status"] == "done") & rows["value"].notna()
    color = properties["color"]
    # No line or band crosses a point that is out of domain or undecided.
    segment_ids = ((rows["status"] == "out_of_domain") | gaps.is_undecided(rows)).cumsum()
    for _, segment in rows[is_done].groupby(segment_ids[is_done].to_numpy()):
        if is_done.sum() > MAX_MARKERS and len(segment) > 1:
            band = subsample_rows(segment, MAX_INTERVALS)
            axes.fill_between(band[x], band["ci_low"], band["ci_high"], color=color, alpha=0.25, lw=0)
            axes.plot(segment[x].to_numpy(), segment["value"].to_numpy(), color=color, linewidth=0.6)
        else:
            line = {"linestyle": "-", "linewidth": 0.4} if joins_markers else {}
            _draw_error_bars(axes, segment, x, properties | line)
    _draw_status_markers(axes, rows, x, properties)


def _draw_status_markers(axes: Axes, rows: pd.DataFrame, x: str, properties: Properties) -> None:
    for status, overrides in STATUS_PROPERTIES.items():
        status_rows = rows[(rows["status"] == status) & rows["value"].notna()]
        if status in UNRELIABLE_STATUSES:  # the interval is meaningless, and can span the whole figure
            status_rows = status_rows.assign(ci_low=np.nan, ci_high=np.nan)
        if len(status_rows):
            _draw_error_bars(axes, subsample_rows(status_rows, MAX_INTERVALS), x, properties | overrides)


def _draw_error_bars(axes: Axes, rows: pd.DataFrame, x: str, properties: Properties) -> None:
    values, lows, highs = (rows[name].to_numpy() for name in ("value", "ci_low", "ci_high"))
    errors = np.nan_to_num(np.abs([values - lows, highs - values]))
    axes.errorbar(rows[x].to_numpy(), values, errors, elinewidth=0.7, **properties)


def _build_variant_legend(
    rows: pd.DataFrame, variant_labels: list[str], variant_colors: Sequence[Color], is_single_family: bool
) -> Legend:
    legend: Legend = {}
    if not is_single_family and rows.loc[is_theory(rows), "value"].notna().any():
        legend["theory"] = Line2D([], [], color=GRAY, linewidth=1)
    for index, label in enumerate(variant_labels):
        if label or is_single_family:
            properties = _build_variant_properties(index, variant_colors, None if is_single_family else GRAY)
            legend[label] = Line2D([], [], **properties)
    return legend


def _build_status_legend(rows: pd.DataFrame) -> Legend:
    statuses = set(rows.loc[rows["value"].notna(), "status"].unique())
    properties = {**MARKER_PROPERTIES, "color": GRAY, "marker": "o"}
    return {
        status: Line2D([], [], **(properties | overrides))
        for status, overrides in STATUS_PROPERTIES.items()
        if status in statuses
    }


def _clip_unreliable_values(axes: Axes, rows: pd.DataFrame, x: str) -> Legend:
    """Exclude unconverged or outdated outliers from the vertical range, and mark them on the frame."""
    unreliable_rows = rows[is_unreliable(rows) & rows["value"].notna()]
    if unreliable_rows.empty:
        return {}
    values = unreliable_rows["value"]
    low, high = scales.compute_reliable_range(rows, ["value", "ci_low", "ci_high"])
    if values.between(low, high).all():
        return {}
    margin = Y_MARGIN_FRACTION * ((high - low) or abs(high) or 1)
    axes.set_ylim(low - margin, high + margin)
    properties: Properties = MARKER_PROPERTIES | {
        "color": GRAY,
        "markerfacecolor": "white",
        "markersize": 4,
        "clip_on": False,
    }
    for edge, marker, is_off_scale in ((0, "v", values < low), (1, "^", values > high)):
        positions = unreliable_rows.loc[is_off_scale, x].unique()
        heights = np.full(len(positions), edge)
        axes.plot(positions, heights, marker=marker, transform=axes.get_xaxis_transform(), **properties)
    return {style.OFF_SCALE_LABEL: Line2D([], [], marker="^", **properties)}
