"""Selection of a sweep's charts from its varying parameters, the declared figures and the user's request."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from randsat_ray.declaration import Curves, HeatMap, PhaseDiagram
from randsat_ray.errors import InputError, suggest_choice
from randsat_ray.figures.boundaries import find_declared_plane
from randsat_ray.figures.chart import Chart
from randsat_ray.figures.charts.curves import plan_curve_charts
from randsat_ray.figures.charts.heat_maps import plan_heat_maps
from randsat_ray.figures.charts.histograms import plan_histograms
from randsat_ray.figures.charts.joint_histograms import plan_joint_histograms
from randsat_ray.figures.charts.ladders import plan_ladders
from randsat_ray.figures.charts.phase_diagrams import plan_phase_diagrams
from randsat_ray.figures.charts.searches import plan_search_charts
from randsat_ray.figures.conditions import apply_conditions
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import (
    DENSITY_AXES,
    SweepData,
    is_numeric,
    is_theory,
    list_parameters,
    list_varying_columns,
)
from randsat_ray.figures.gaps import mask_biased_means
from randsat_ray.figures.layout import MAX_COLORS

MIN_AXIS_VALUES = 5  # a declared axis with fewer values is replaced by a much finer one


class PlotRequest(NamedTuple):
    """The options `--x`, `--y` and `--where`, before validation."""

    x: str | None = None
    y: str | None = None  # comma-separated quantities, or the second axis of a heat map
    where: Sequence[str] = ()


class PlotSelection(NamedTuple):
    """The validated axes and quantities of a request."""

    x: str | None
    y: str | None  # the second axis of a heat map
    quantities: list[str]

    @property
    def axis_names(self) -> list[str]:
        return [name for name in (self.x, self.y) if name]

    @property
    def is_empty(self) -> bool:
        return not (self.axis_names or self.quantities)


class HeatMapAxes(NamedTuple):
    x: str
    y: str
    replaces_curves: bool


def plan_charts(data: SweepData, request: PlotRequest) -> Iterator[Chart]:
    """Validate `request` immediately, and return a lazy iterator over the charts.

    Raises:
        InputError: `request` has an unknown name or an invalid condition, or selects no row.
    """
    data = apply_conditions(data, request.where)
    return _iterate_charts(data, _validate_request(request, data))


def _validate_request(request: PlotRequest, data: SweepData) -> PlotSelection:
    x, y = request.x, request.y
    parameters = list_parameters(data.results)
    quantities = [*data.results["quantity"].unique(), *data.histograms["quantity"].unique()]
    if x is not None and x not in parameters:
        raise InputError(f"--x: the sweep has no axis or option '{x}'. {suggest_choice(x, parameters)}")
    if y in parameters and y not in quantities:
        if x == y or {x, y} == {*DENSITY_AXES}:
            raise InputError(f"--y: '{y}' is already the horizontal axis")
        for name in filter(None, (x, y)):
            if not is_numeric(data.results[name]):
                raise InputError(f"the axes of a heat map must be numeric, and '{name}' is text")
        return PlotSelection(x, y, [])
    names = [] if y is None else [name.strip() for name in y.split(",")]
    for name in names:
        if name not in quantities:
            hint = suggest_choice(name, [*quantities, *parameters])
            raise InputError(f"--y: the sweep has no quantity or axis '{name}'. {hint}")
    return PlotSelection(x, None, names)


def _iterate_charts(data: SweepData, selection: PlotSelection) -> Iterator[Chart]:
    for name in sorted({*data.results["experiment"].unique(), *data.histograms["experiment"].unique()}):
        experiment_data = SweepData(*(rows[rows["experiment"] == name].infer_objects() for rows in data))
        yield from _plan_experiment_charts(name, experiment_data, selection)
    if selection.is_empty:
        yield from plan_ladders(data.thresholds)


def _plan_experiment_charts(
    experiment_name: str, data: SweepData, selection: PlotSelection
) -> Iterator[Chart]:
    rows = mask_biased_means(experiment_name, data.results)
    bins = data.histograms[data.histograms["status"] != "out_of_domain"]
    searches = data.thresholds.dropna(subset="search_id") if len(data.thresholds) else data.thresholds
    if len(searches) and selection.is_empty:
        yield from plan_search_charts(experiment_name, searches, rows)
        bins = bins[~bins["point_id"].isin(rows.loc[rows["is_probe"], "point_id"])]
        rows = rows[~rows["is_probe"]]
    if selection.quantities:
        rows, bins = (frame[frame["quantity"].isin(selection.quantities)] for frame in (rows, bins))
    context = PlotContext.from_rows(experiment_name, rows, selection.axis_names)
    if len(rows) and all(name in context.parameters for name in selection.axis_names):
        yield from _plan_result_charts(context, rows, searches, selection)
    if len(bins) and not selection.axis_names:
        context, is_joint = PlotContext.from_rows(experiment_name, bins), bins["second_low"].notna()
        yield from plan_histograms(context, bins[~is_joint])
        yield from plan_joint_histograms(context, bins[is_joint])


def _plan_result_charts(
    context: PlotContext, rows: pd.DataFrame, searches: pd.DataFrame, selection: PlotSelection
) -> Iterator[Chart]:
    """Yield the heat maps of each method, and then curves of the rows that no heat map replaces."""
    if not context.parameters:
        context, rows = context._replace(parameters=["point"]), rows.assign(point="")
    available = set(rows["quantity"].unique())
    ordered_names = dict.fromkeys([*context.experiment.quantities, *sorted(available)])
    quantities = [name for name in ordered_names if name in available]
    heat_map_methods = []
    groups = sorted(rows.groupby("method", observed=True), key=lambda group: group[0] != "theory")
    for method, method_rows in groups:
        first_quantity_rows = method_rows[method_rows["quantity"] == method_rows["quantity"].iloc[0]]
        if plane := _select_heat_map_axes(context, first_quantity_rows, selection):
            for quantity in quantities:
                yield from plan_heat_maps(context, method_rows, searches, quantity, plane.x, plane.y)
            if plane.replaces_curves:
                heat_map_methods.append(method)
    curve_rows = _select_curve_rows(context, rows, heat_map_methods)
    if len(curve_rows) and not selection.y:
        for figure in _list_curve_figures(context, quantities, selection):
            x = selection.x or _select_x_axis(context, curve_rows, figure.x)
            yield from _plan_declared_figure(context, curve_rows, figure, x)


def _select_heat_map_axes(
    context: PlotContext, rows: pd.DataFrame, selection: PlotSelection
) -> HeatMapAxes | None:
    """Return the axes of a heat map, if one is requested or declared, or if curves would be too many."""
    numeric_names = [
        name for name in list_parameters(rows) if name in context.parameters and is_numeric(rows[name])
    ]
    finest_first = sorted(numeric_names, key=lambda name: -rows[name].nunique())
    names = list(dict.fromkeys([*selection.axis_names, *finest_first]))[:2]
    if len(names) < 2 or not {*names} <= {*numeric_names} or (selection.x and not selection.y):
        return None
    if selection.y:
        return HeatMapAxes(
            next(name for name in names if name != selection.y), selection.y, replaces_curves=True
        )
    if other_names := list_varying_columns(rows, context.list_other_parameters(*names)):
        value_counts = rows.groupby(other_names, dropna=False)[names].nunique()
    else:
        value_counts = rows[names].nunique().to_frame().T
    # The number of values on the coarser axis, in the plane where that number is largest.
    resolution = value_counts.min(axis=1).max()
    plane = find_declared_plane(context, *names)
    if resolution <= MAX_COLORS and not (plane and resolution >= MIN_AXIS_VALUES):
        return None
    x, y = map(context.resolve_axis, (plane.x, plane.y)) if plane else sorted(names, key=numeric_names.index)
    return HeatMapAxes(x, y, replaces_curves=resolution > MAX_COLORS)


def _select_curve_rows(
    context: PlotContext, rows: pd.DataFrame, heat_map_methods: Sequence[object]
) -> pd.DataFrame:
    """Return the rows of the other methods, with the matching cross-sections of a theory heat map."""
    curve_rows = rows[~rows["method"].isin(heat_map_methods)]
    if "theory" not in heat_map_methods or curve_rows.empty:
        return curve_rows
    theory = rows[is_theory(rows)]
    x = _select_x_axis(context, curve_rows, "")
    for name in list_varying_columns(theory, context.list_other_parameters(x)):
        theory = theory[theory[name].isin(curve_rows[name])]
    return pd.concat([curve_rows, theory])


def _list_curve_figures(
    context: PlotContext, quantities: list[str], selection: PlotSelection
) -> list[Curves | PhaseDiagram]:
    """Return the requested figure, or else the declared ones and one per quantity that they omit."""
    figures = [figure for figure in context.experiment.figures if not isinstance(figure, HeatMap)]
    default_x = figures[0].x if figures else "d"
    if selection.quantities:
        return [Curves(default_x, selection.quantities)]
    declared_quantities = {name for figure in figures for name in figure.quantities}
    return figures + [Curves(default_x, name) for name in quantities if name not in declared_quantities]


def _plan_declared_figure(
    context: PlotContext, rows: pd.DataFrame, figure: Curves | PhaseDiagram, x: str
) -> Iterator[Chart]:
    if isinstance(figure, Curves):
        return plan_curve_charts(context, rows, figure, x)
    has_all_lines = {*figure.lines} <= {*rows["quantity"].unique()}
    if x == context.resolve_axis(figure.x) and rows[x].nunique() > 1 and has_all_lines:
        return plan_phase_diagrams(context, rows, figure, x)
    return plan_curve_charts(context, rows, Curves(x, figure.lines, name="boundaries"), x)


def _select_x_axis(context: PlotContext, rows: pd.DataFrame, declared_x: str) -> str:
    """Return `declared_x` if it has enough values, and otherwise the parameter with the most values."""
    value_counts = {name: rows[name].nunique() for name in context.parameters}
    finest_name = max(value_counts, key=value_counts.__getitem__)
    x = context.resolve_axis(declared_x)
    count = value_counts.get(x, 0)
    return x if count >= MIN_AXIS_VALUES or 2 * count > value_counts[finest_name] else finest_name
