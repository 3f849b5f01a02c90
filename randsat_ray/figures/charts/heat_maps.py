"""Heat maps of one quantity over two parameters, with boundaries from theory and from searches."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from randsat_ray.figures import boundaries, excluded_regions, gaps, notation, overlays, scales, style
from randsat_ray.figures.chart import Chart, RowSubset, subsample_indices, subsample_rows
from randsat_ray.figures.context import LIMIT_AXES, PlotContext
from randsat_ray.figures.data import find_constant_settings, list_varying_columns
from randsat_ray.figures.domains import find_quantity_domain
from randsat_ray.figures.scales import FloatArray

MAX_EDGES = 1200  # exceeds the figure's size in pixels
MAX_STATUS_MARKERS = 1500
STATUS_MARKERS = {"partial": "o", "unconverged": "X", "outdated": "P", style.UNDECIDED_LABEL: "d"}
NO_VALUE_COLOR = "0.88"
# (has values below the range, has values above it) -> the colorbar's `extend`
COLORBAR_EXTENSIONS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}


def plan_heat_maps(
    context: PlotContext, rows: pd.DataFrame, searches: pd.DataFrame, quantity: str, x: str, y: str
) -> Iterator[Chart]:
    """Yield one heat map of `quantity` per combination of the other parameters.

    Args:
        rows: Results of a single method.
        searches: The experiment's thresholds from searches. Those in the plane (x, y) are drawn.
    """
    rows = rows[rows["quantity"] == quantity]
    all_rows = RowSubset(rows, {"method": rows["method"].iloc[0]} if len(rows) else {})
    for subset in all_rows.split_by(list_varying_columns(rows, context.list_other_parameters(x, y))):
        if subset.rows["value"].isna().all():
            continue
        plane = boundaries.find_declared_plane(context, x, y)
        theory_lines = boundaries.compute_theory_boundaries(plane, subset.rows)
        settings = find_constant_settings(subset.rows, set(LIMIT_AXES) - {x, y})
        search_lines = boundaries.select_search_boundaries(searches, settings, x, y)
        draw = partial(
            _draw_heat_map,
            context=context,
            rows=subset.rows,
            theory_lines=theory_lines,
            search_lines=search_lines,
            x=x,
            y=y,
        )
        chart_rows = pd.concat([frame for frame in (subset.rows, theory_lines, search_lines) if len(frame)])
        chart = subset.to_chart(context.experiment.name, f"{quantity}_map", draw, can_overlay=False)
        yield chart._replace(rows=chart_rows)


def build_mesh(x: FloatArray, y: FloatArray, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Convert points to a mesh for `pcolormesh`, in which each cell has the value of the nearest point.

    The points form strips along one axis, and each strip may have its own grid.

    Args:
        x, y, values: float64 arrays of shape (point_count,).

    Returns:
        The x edges, the y edges, and the cell values, of shape (len(y_edges) - 1, len(x_edges) - 1). A cell
        outside its strip is NaN.
    """
    if len(np.unique(x)) > len(np.unique(y)):
        y_edges, x_edges, mesh = build_mesh(y, x, values)
        return x_edges, y_edges, mesh.T
    order = np.lexsort((y, x))
    x_centers, strip_starts = np.unique(x[order], return_index=True)
    strips = np.split(order, strip_starts[1:])
    global_edges = _compute_edges(np.unique(y))
    strip_edges = [
        _compute_edges(y[strip]) if len(strip) > 1 else _find_enclosing_edges(y[strip[0]], global_edges)
        for strip in strips
    ]
    y_edges = np.unique(np.concatenate(strip_edges))
    y_edges = y_edges[subsample_indices(len(y_edges), MAX_EDGES)]
    y_centers = (y_edges[1:] + y_edges[:-1]) / 2
    columns = [
        np.r_[np.nan, values[strip], np.nan][np.searchsorted(edges, y_centers)]
        for strip, edges in zip(strips, strip_edges, strict=True)
    ]
    return _compute_edges(x_centers), y_edges, np.column_stack(columns)


def _draw_heat_map(
    axes: Axes,
    context: PlotContext,
    rows: pd.DataFrame,
    theory_lines: pd.DataFrame,
    search_lines: pd.DataFrame,
    x: str,
    y: str,
) -> None:
    low, high = scales.compute_reliable_range(rows, ["value"])
    axes.set(xscale=_select_scale(rows[x]), yscale=_select_scale(rows[y]), facecolor=NO_VALUE_COLOR)
    x_edges, y_edges, values = build_mesh(*(rows[name].to_numpy(float) for name in (x, y, "value")))
    mesh = axes.pcolormesh(x_edges, y_edges, values, cmap="viridis", vmin=low, vmax=high, rasterized=True)
    extend = COLORBAR_EXTENSIONS[bool(rows["value"].min() < low), bool(rows["value"].max() > high)]
    label = notation.get_quantity_label(context.experiment, rows["quantity"].iloc[0])
    axes.figure.colorbar(mesh, ax=axes, label=label, extend=extend, pad=0.03)
    for name, axis, set_limits in ((x, axes.xaxis, axes.set_xlim), (y, axes.yaxis, axes.set_ylim)):
        axis.set_label_text(notation.format_symbol(name))
        scales.configure_ticks(axis, rows[name])
        set_limits(*axis.get_data_interval())  # the boundaries must not extend the limits
    legend = boundaries.draw_theory_boundaries(axes, theory_lines, x, y)
    legend |= boundaries.draw_search_boundaries(axes, search_lines, x, y)
    legend |= _mark_empty_cells(axes, rows, x, y, values)
    plane = boundaries.find_declared_plane(context, x, y)
    if plane and (predicate := excluded_regions.build_plane_predicate(context, plane, rows)):
        legend |= excluded_regions.draw_excluded_region(
            axes, predicate, rows, x, y, context.resolve_axis(plane.x)
        )
    layer = overlays.Layer(
        experiment=context.experiment.name,
        quantity_label="",
        settings=context.get_common_settings(rows, x, y),
        title_names=["method", *context.get_title_settings(rows, x, y)],
        legend=legend | _draw_status_markers(axes, rows, x, y),
        x_label=notation.format_symbol(x),
        y_label=notation.format_symbol(y),
    )
    overlays.add_layer(axes, layer)


def _mark_empty_cells(axes: Axes, rows: pd.DataFrame, x: str, y: str, values: FloatArray) -> style.Legend:
    """Hatch the cells that are out of domain. Other cells without a value show the background."""
    is_outside = np.asarray(rows["status"] == "out_of_domain", np.float64)
    x_edges, y_edges, mask = build_mesh(rows[x].to_numpy(float), rows[y].to_numpy(float), is_outside)
    label = style.OUT_OF_DOMAIN_LABEL
    if declaration := find_quantity_domain(rows.iloc[0].to_dict()):
        domain, _ = declaration
        label += f" ({notation.escape_text(domain.boundary)})"
    rectangles = list(excluded_regions.find_cell_rectangles(x_edges, y_edges, mask))
    legend = excluded_regions.hatch_rectangles(axes, rectangles, label, style.OUT_OF_DOMAIN_HATCH)
    if (np.isnan(values) & (mask != 1)).any():
        legend["no value"] = Patch(facecolor=NO_VALUE_COLOR)
    return legend


def _draw_status_markers(axes: Axes, rows: pd.DataFrame, x: str, y: str) -> style.Legend:
    legend: style.Legend = {}
    labels = rows["status"].astype(str).where(rows["value"].notna())
    labels = labels.mask(gaps.is_undecided(rows), style.UNDECIDED_LABEL)
    properties: style.Properties = style.MARKER_PROPERTIES | {
        "color": style.BLACK,
        "markerfacecolor": "white",
        "markeredgewidth": 0.3,
    }
    for label, marker in STATUS_MARKERS.items():
        marked_rows = subsample_rows(rows[labels == label], MAX_STATUS_MARKERS)
        if len(marked_rows):
            axes.plot(marked_rows[x].to_numpy(), marked_rows[y].to_numpy(), marker=marker, **properties)
            legend[label] = Line2D([], [], marker=marker, **properties)
    return legend


def _select_scale(column: pd.Series[float]) -> str:
    return "log" if scales.is_logarithmic(column) else "linear"


def _compute_edges(centers: FloatArray) -> FloatArray:
    """Return the len(centers) + 1 cell edges around the sorted `centers`."""
    if len(centers) == 1:
        center = float(centers[0])
        half_width = 0.05 * (abs(center) or 1)
        return np.array([center - half_width, center + half_width])
    if scales.is_logarithmic(centers):
        return np.exp(_compute_midpoints(np.log(centers)))
    return _compute_midpoints(centers)


def _compute_midpoints(centers: FloatArray) -> FloatArray:
    extended = np.r_[2 * centers[0] - centers[1], centers, 2 * centers[-1] - centers[-2]]
    midpoints: FloatArray = (extended[1:] + extended[:-1]) / 2
    return midpoints


def _find_enclosing_edges(center: float, edges: FloatArray) -> FloatArray:
    upper_index = int(np.searchsorted(edges, center))
    return edges[upper_index - 1 : upper_index + 1]
