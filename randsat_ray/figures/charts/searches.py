"""Charts of threshold searches: `crossing`, `window`, `sizes`, `collapse` and `boundary`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from randsat_ray.figures import boundaries, notation, style
from randsat_ray.figures.chart import Chart, RowSubset, subsample_indices
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import (
    Settings,
    find_constant_settings,
    is_numeric,
    is_theory,
    list_equivalent_axes,
    list_parameters,
    list_varying_columns,
    select_matching_rows,
)
from randsat_ray.figures.finite_size import compute_collapse, fit_drift
from randsat_ray.figures.layout import SeriesLayout, plan_layouts
from randsat_ray.figures.series import draw_series, label_series

MAX_DETAILED_SEARCHES = 4  # per name; the probes of the others are not drawn
MIN_BOUNDARY_POINTS = 3
MAX_WINDOW_FRACTION = 0.2  # of the probed range; a narrower window gets its own chart
COLLAPSE_COLUMN = "scaled"
DOUBLED_OPTIONS = ("population_size", "iterations")  # a search doubles both when it repeats a probe


class SearchData(NamedTuple):
    """The rows of one search."""

    context: PlotContext
    thresholds: pd.DataFrame  # one row per n, and one with a null n for the limit
    probes: pd.DataFrame
    axis: str

    @property
    def best_threshold(self) -> pd.Series[Any]:
        """The row of the limit, or else that of the largest n."""
        return self.thresholds.sort_values("n", na_position="last").iloc[-1]

    @property
    def finite_size_thresholds(self) -> pd.DataFrame:
        return self.thresholds.dropna(subset=["n", "value"])


def plan_search_charts(
    experiment_name: str, searches: pd.DataFrame, results: pd.DataFrame
) -> Iterator[Chart]:
    """Yield the charts of one experiment's searches.

    Args:
        searches: Its rows of `thresholds` that have a `search_id`.
        results: Its rows of `results`, which include the probes.
    """
    for (name, axis), thresholds in searches.groupby(["name", "axis"]):
        # The searched axis is an output here, so the context holds only the other parameters.
        fixed_columns = thresholds.drop(columns=list_equivalent_axes(str(axis)), errors="ignore")
        context = PlotContext.from_rows(experiment_name, fixed_columns)
        yield from _plan_boundary_charts(context, thresholds, str(name), str(axis))
        varying_names = list_varying_columns(thresholds, ["method", *context.list_other_parameters("n")])
        groups = [rows for _, rows in thresholds.sort_values(varying_names).groupby("search_id", sort=False)]
        note = (
            f"The probes of {MAX_DETAILED_SEARCHES} of {len(groups)} searches are drawn. "
            "Select others with --where."
        )
        notes = (note,) if len(groups) > MAX_DETAILED_SEARCHES else ()
        for index in subsample_indices(len(groups), MAX_DETAILED_SEARCHES):
            settings = find_constant_settings(groups[index], varying_names)
            for kind, rows, draw in _plan_detail_charts(
                _collect_search_data(context, groups[index], results)
            ):
                yield Chart(experiment_name, f"{name}_{kind}", settings, rows, draw, notes)


def _collect_search_data(context: PlotContext, thresholds: pd.DataFrame, results: pd.DataFrame) -> SearchData:
    """Select the probes of one search from `results`, with any theory in the probed range."""
    quantity, method, axis = thresholds[["quantity", "method", "axis"]].iloc[0]
    settings = find_constant_settings(thresholds, context.list_other_parameters("n"))
    select_rows = _select_with_repeats if settings.keys() >= {*DOUBLED_OPTIONS} else select_matching_rows
    rows = select_rows(results[results["quantity"] == quantity], settings)
    probes = rows[(rows["method"] == method) & (rows["n"].isin(thresholds["n"]) | rows["n"].isna())]
    if method != "theory" and len(probes):
        is_in_range = rows[axis].between(probes[axis].min(), probes[axis].max())
        probes = pd.concat([probes, rows[is_theory(rows) & is_in_range]])
    probe_parameters = list_parameters(probes)
    context = context._replace(parameters=[name for name in context.parameters if name in probe_parameters])
    return SearchData(context, thresholds, probes.dropna(subset="value"), axis)


def _select_with_repeats(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return the rows with these `settings`, and the probes that scale DOUBLED_OPTIONS by a power of 2."""
    other_settings = {name: value for name, value in settings.items() if name not in DOUBLED_OPTIONS}
    rows = select_matching_rows(rows, other_settings)
    size_ratio, iteration_ratio = (
        rows[name].fillna(settings[name]) / settings[name] for name in DOUBLED_OPTIONS
    )
    is_repeat = rows["is_probe"] & (size_ratio > 1) & (np.log2(size_ratio) % 1 == 0)
    is_selected: pd.Series[bool] = (size_ratio == iteration_ratio) & ((size_ratio == 1) | is_repeat)
    return rows[is_selected]


def _plan_detail_charts(search: SearchData) -> Iterator[tuple[str, pd.DataFrame, Callable[[Axes], None]]]:
    """Yield the kind, the rows and the drawing function of each chart of one search."""
    if len(search.probes):
        yield (
            "crossing",
            pd.concat([search.probes, search.thresholds]),
            partial(_draw_crossing, search=search),
        )
    if (window_probes := _select_window_probes(search)) is not None:
        draw = partial(_draw_crossing, search=search._replace(probes=window_probes))
        yield "window", pd.concat([window_probes, search.thresholds]), draw
    if len(search.finite_size_thresholds) > 1:
        yield "sizes", search.thresholds, partial(_draw_sizes, search=search)
        if collapse := compute_collapse(search.probes, search.finite_size_thresholds, search.axis):
            rows = collapse.rows.assign(**{COLLAPSE_COLUMN: collapse.positions})
            draw = partial(_draw_collapse, search=search._replace(probes=rows), exponent=collapse.exponent)
            yield "collapse", rows, draw


def _select_window_probes(search: SearchData) -> pd.DataFrame | None:
    """Return the nonzero probes and the zeros that enclose them, if they span a small part of the range."""
    positions, is_zero = search.probes[search.axis], search.probes["value"] == 0
    nonzero_positions = positions[~is_zero]
    if nonzero_positions.empty or not is_zero.any():
        return None
    # A bound is NaN if there is no zero on that side, and then excludes nothing.
    low = positions[positions < nonzero_positions.min()].max()
    high = positions[positions > nonzero_positions.max()].min()
    is_in_window = ~((positions < low) | (positions > high))
    is_narrow = np.ptp(positions[is_in_window]) < MAX_WINDOW_FRACTION * np.ptp(positions)
    return search.probes[is_in_window] if is_narrow else None


def _draw_probes(axes: Axes, search: SearchData, x: str) -> tuple[SeriesLayout, style.Legend]:
    """Draw the probes against the column `x`, with a horizontal line at the search's level."""
    rows = search.probes
    if rows["n"].notna().any():
        size_names = ["n"]
    else:
        size_names = list_varying_columns(rows, [name for name in DOUBLED_OPTIONS if name in rows])
    labels = search.context.get_quantity_labels([search.best_threshold["quantity"]])
    layout = SeriesLayout(
        x, labels, variant_parameters=size_names or ["method"], joins_markers=x != COLLAPSE_COLUMN
    )
    legend = draw_series(axes, rows, layout)
    axes.axhline(search.best_threshold["level"], color=style.GRAY, linewidth=0.4, zorder=0)
    return layout, legend


def _draw_crossing(axes: Axes, search: SearchData) -> None:
    layout, legend = _draw_probes(axes, search, search.axis)
    legend |= _mark_threshold(search, axes.axvline, axes.axvspan)
    (y_label,) = layout.quantity_labels.values()
    label_series(axes, search.context, search.probes, layout, y_label, legend)


def _draw_collapse(axes: Axes, search: SearchData, exponent: float) -> None:
    layout, legend = _draw_probes(axes, search, COLLAPSE_COLUMN)
    symbol = notation.format_symbol(search.axis)
    axes.set_xlabel(rf"({symbol} $-$ {symbol}$_n$) $n^{{{exponent:.2f}}}$")
    (y_label,) = layout.quantity_labels.values()
    label_series(axes, search.context, search.probes, layout, y_label, legend)


def _draw_sizes(axes: Axes, search: SearchData) -> None:
    rows, threshold = _convert_to_results(search.finite_size_thresholds), search.best_threshold
    layout = SeriesLayout("n", {threshold["quantity"]: ""}, joins_markers=False)
    legend = draw_series(axes, rows, layout)
    if curve := fit_drift(search.finite_size_thresholds, threshold):
        exponent = threshold["exponent"]
        label = "fit, exponent undetermined" if pd.isna(exponent) else f"fit, $n^{{-{exponent:.2f}}}$"
        (legend[label],) = axes.plot(*curve, color=style.PALETTE[0], linewidth=0.8, zorder=1)
    legend |= _mark_threshold(search, axes.axhline, axes.axhspan)
    label_series(axes, search.context, rows, layout, f"{notation.format_symbol(search.axis)}$_n$", legend)


def _mark_threshold(
    search: SearchData, draw_line: Callable[..., Any], draw_band: Callable[..., Any]
) -> style.Legend:
    """Draw the best threshold, its 95% interval and the published value. Return the legend entries."""
    threshold = search.best_threshold
    status_label = "" if threshold["status"] == "done" else threshold["status"].replace("_", " ")
    legend: style.Legend = {}
    if pd.isna(threshold["value"]):
        legend[f"no location: {status_label}"] = style.make_blank_handle()
    else:
        is_limit = pd.isna(threshold["n"]) and len(search.thresholds) > 1
        symbol = notation.format_symbol(search.axis) + (r"$_\infty$" if is_limit else "$_c$")
        estimate = notation.format_estimate(threshold["value"], threshold["stderr"])
        label = notation.join_labels(f"{symbol} = {estimate}", status_label)
        legend[label] = draw_line(
            threshold["value"], color=style.BLACK, linestyle="--", linewidth=0.7, zorder=1
        )
        if not pd.isna(threshold["ci_low"]):
            draw_band(threshold["ci_low"], threshold["ci_high"], color="0.88", linewidth=0, zorder=-1)
    if not pd.isna(published_value := threshold["published"]):
        line = draw_line(published_value, color=style.BLACK, linestyle=":", linewidth=0.9, zorder=1)
        legend[f"published, {published_value:.6g}"] = line
    return legend


def _plan_boundary_charts(
    context: PlotContext, thresholds: pd.DataFrame, name: str, axis: str
) -> Iterator[Chart]:
    """Yield charts of the thresholds in `axis` against the parameter over which the search was repeated."""
    value_counts = {
        parameter: thresholds[parameter].nunique()
        for parameter in context.list_other_parameters("n")
        if is_numeric(thresholds[parameter])
    }
    x = max(value_counts, key=value_counts.__getitem__, default=None)
    if x is None or value_counts[x] < MIN_BOUNDARY_POINTS:
        return
    rows = _convert_to_results(thresholds)
    if rows["n"].notna().any():
        rows = rows.assign(n=rows["n"].fillna(np.inf).mask(is_theory(rows)))
    plane = boundaries.find_declared_plane(context._replace(parameters=[*context.parameters, axis]), x, axis)
    if plane and context.resolve_axis(plane.x) != x:  # the chart is the transpose of the declared plane
        plane = None
    labels = dict.fromkeys(rows["quantity"].unique(), "")
    for subset, layout in plan_layouts(context, RowSubset(rows, {}), x, labels):
        lines = boundaries.compute_theory_boundaries(plane, subset.rows)
        layout = layout._replace(joins_markers=lines.empty)
        draw = partial(
            _draw_boundary, context=context, rows=subset.rows, theory_lines=lines, layout=layout, axis=axis
        )
        chart = subset.to_chart(context.experiment.name, f"{name}_boundary", draw)
        yield chart._replace(rows=pd.concat([subset.rows, lines]))


def _draw_boundary(
    axes: Axes,
    context: PlotContext,
    rows: pd.DataFrame,
    theory_lines: pd.DataFrame,
    layout: SeriesLayout,
    axis: str,
) -> None:
    legend = boundaries.draw_theory_boundaries(axes, theory_lines, layout.x, axis)
    legend |= draw_series(axes, rows, layout)
    label_series(axes, context, rows, layout, notation.format_symbol(axis), legend)


def _convert_to_results(thresholds: pd.DataFrame) -> pd.DataFrame:
    """Map the status `poor_fit` to `unconverged`, since both are drawn as unreliable."""
    return thresholds.assign(status=thresholds["status"].astype(str).replace("poor_fit", "unconverged"))
