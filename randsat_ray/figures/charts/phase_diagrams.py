"""Phase diagrams: computed boundaries, with the regions between them shaded and labeled."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from randsat_ray.declaration import PhaseDiagram
from randsat_ray.figures import notation, overlays, scales, style
from randsat_ray.figures.chart import Chart, RowSubset
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import list_varying_columns
from randsat_ray.figures.domains import DomainPredicate, Interval, find_excluded_intervals
from randsat_ray.figures.layout import SeriesLayout
from randsat_ray.figures.series import draw_series, label_series

Y_RANGE_FACTOR = 1.15  # keeps the top region visible above the highest line


def plan_phase_diagrams(
    context: PlotContext, rows: pd.DataFrame, figure: PhaseDiagram, x: str
) -> Iterator[Chart]:
    """Yield one diagram per method and combination of the parameters other than `x`."""
    rows = rows[rows["quantity"].isin(figure.lines)]
    names = list_varying_columns(rows, ["method", *context.list_other_parameters(x)])
    for subset in RowSubset(rows, {}).split_by(names):
        if subset.rows["value"].notna().any():
            draw = partial(_draw_phase_diagram, context=context, rows=subset.rows, figure=figure, x=x)
            yield subset.to_chart(context.experiment.name, "phases", draw)


def _draw_phase_diagram(
    axes: Axes, context: PlotContext, rows: pd.DataFrame, figure: PhaseDiagram, x: str
) -> None:
    method = context.experiment.methods.get(rows["method"].iloc[0])
    excluded_intervals: list[Interval] = []
    clipped_rows = rows
    if figure.domain and method and figure.domain.applies_to(method.name):
        predicate = DomainPredicate(figure.domain, method, rows.iloc[0].to_dict())
        if excluded_intervals := find_excluded_intervals(predicate, x, sorted(rows[x].unique().tolist()), {}):
            clipped_rows = _clip_lines(rows, x, excluded_intervals, predicate)
    has_values = clipped_rows["value"].notna().any()
    low, high = scales.compute_reliable_range(clipped_rows if has_values else rows, ["value"])
    bottom = min(low, 0)
    top = bottom + Y_RANGE_FACTOR * (high - bottom or 1)
    # Over another chart only the lines are drawn, since the regions would hide it.
    is_overlay = bool(overlays.get_layers(axes))
    region_legend = (
        _shade_regions(axes, clipped_rows, figure, x, bottom, top) if has_values and not is_overlay else {}
    )
    layout = SeriesLayout(x, context.get_quantity_labels(figure.lines))
    color = overlays.select_colors(axes, 1)[0] if is_overlay else style.BLACK
    line_legend = draw_series(axes, clipped_rows, layout, color)
    # The legend has the same top-down order as the diagram.
    legend = dict(reversed(line_legend.items())) | dict(reversed(region_legend.items()))
    if figure.domain and not is_overlay:
        properties: style.Properties = {"facecolor": "white", "edgecolor": style.GRAY, "linewidth": 0.5}
        for start, end in excluded_intervals:
            span = axes.axvspan(start, end, hatch=style.EXCLUDED_HATCH, **properties)
            legend[notation.escape_text(figure.domain.boundary)] = span
    axes.set_ylim(bottom, top)
    axes.set_xmargin(0)
    y_label = notation.get_common_label(context.experiment, list(figure.lines))
    label_series(axes, context, rows, layout, y_label, legend, column_count=2)


def _clip_lines(
    rows: pd.DataFrame, x: str, excluded_intervals: list[Interval], predicate: DomainPredicate
) -> pd.DataFrame:
    """Set the values outside the domain to NaN, and interpolate each line up to the domain's boundary."""
    is_inside = {position: predicate.contains_point({x: position}) for position in rows[x].unique().tolist()}
    edges = [edge for interval in excluded_intervals for edge in interval if edge not in is_inside]
    rows = rows.astype({"status": str}).sort_values(x)
    endpoints = []
    for (_, line), edge in itertools.product(rows.groupby("quantity", observed=True), edges):
        neighbors = pd.concat([line[line[x] < edge].tail(1), line[line[x] > edge].head(1)])
        if len(neighbors) == 2 and (neighbors["status"] == "done").all():
            value = np.interp(edge, neighbors[x], neighbors["value"])
            endpoints.append(neighbors.head(1).assign(**{x: edge, "value": value}))
    is_kept = rows[x].map(is_inside).astype(bool)
    rows = rows.assign(value=rows["value"].where(is_kept), status=rows["status"].where(is_kept, "excluded"))
    return pd.concat([rows, *endpoints], ignore_index=True)


def _shade_regions(
    axes: Axes, rows: pd.DataFrame, figure: PhaseDiagram, x: str, bottom: float, top: float
) -> style.Legend:
    """Fill the regions between consecutive lines. Where no line exists, the last region fills the height."""

    def pivot_column(column: str) -> pd.DataFrame:
        return rows.pivot(index=x, columns="quantity", values=column)[list(figure.lines)]

    heights = pivot_column("value")
    positions = heights.index.to_numpy()
    # Shade only where every line was computed.
    is_done = (pivot_column("status") == "done").all(axis=1).to_numpy()
    has_no_lines = heights.isna().all(axis=1).to_numpy()
    levels = [np.full(len(positions), bottom), *heights.to_numpy().T, np.full(len(positions), top)]
    bands = [(lower, upper, is_done & ~has_no_lines) for lower, upper in itertools.pairwise(levels)]
    is_full_height = has_no_lines | np.r_[has_no_lines[1:], False] | np.r_[False, has_no_lines[:-1]]
    bands.append((levels[0], levels[-1], is_done & is_full_height))
    legend: style.Legend = {}
    for region, (lower, upper, mask) in zip([*figure.regions, figure.regions[-1]], bands, strict=True):
        color = to_rgb(style.PALETTE[region.tint % len(style.PALETTE)])
        legend[region.name] = axes.fill_between(
            positions,
            lower,
            upper,
            where=mask.tolist(),
            facecolor=style.lighten_color(color, 0.7),
            edgecolor=style.lighten_color(color, 0.2),
            hatch="////" if region.hatched else None,
            linewidth=0,
        )
    return legend
