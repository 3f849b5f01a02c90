"""Phase boundaries in a plane: declared theory lines, and lines from threshold searches."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patheffects import Normal, Stroke

from randsat_ray.declaration import HeatMap, Location, Method, catalogue
from randsat_ray.declaration.readings import pack_records
from randsat_ray.figures import notation, style
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import (
    Settings,
    find_constant_settings,
    list_equivalent_axes,
    select_best_thresholds,
    select_matching_rows,
)
from randsat_ray.figures.excluded_regions import build_boundaries_predicate

LINE_POINT_COUNT = 241
# A solid white outline keeps a dashed line visible on any background.
OUTLINE_EFFECTS = [
    Stroke(linewidth=2, foreground="white", dashes={"dash_offset": 0, "dash_list": None}),
    Normal(),
]
LINE_PROPERTIES: style.Properties = {"color": style.BLACK, "linewidth": 0.9, "path_effects": OUTLINE_EFFECTS}


def find_declared_plane(context: PlotContext, *axis_names: str) -> HeatMap | None:
    """Return the experiment's `HeatMap` over `axis_names`, in either order."""
    for figure in context.experiment.figures:
        if isinstance(figure, HeatMap) and {*map(context.resolve_axis, (figure.x, figure.y))} >= {
            *axis_names
        }:
            return figure
    return None


def compute_theory_boundaries(plane: HeatMap | None, rows: pd.DataFrame) -> pd.DataFrame:
    """Evaluate `plane.boundaries` over the range of `plane.x` in `rows`.

    Returns:
        Rows in the format of `results`. There are none if no boundaries are declared, or if `rows` do not
        fix all of their required parameters.
    """
    if plane is None or not plane.boundaries:
        return pd.DataFrame()
    method = catalogue.find_experiment(plane.boundaries).methods["theory"]
    settings = find_constant_settings(
        rows, [name for name in method.settings if name in rows and name != plane.x]
    )
    if any(
        setting.is_required and name not in (*settings, plane.x) for name, setting in method.settings.items()
    ):
        return pd.DataFrame()
    positions = np.linspace(rows[plane.x].min(), rows[plane.x].max(), LINE_POINT_COUNT)
    if predicate := build_boundaries_predicate(plane, rows):
        positions = positions[[predicate.contains_point({plane.x: x}) for x in positions]]
    if len(positions) == 0:
        return pd.DataFrame()
    lines = pd.DataFrame(
        [row for x in positions for row in _compute_locations(method, {**settings, plane.x: x})]
    )
    if "d" in lines and "k" in lines:
        lines["alpha"] = lines["d"] / lines["k"]
    return lines.assign(experiment=plane.boundaries, method="theory", status="done").dropna(subset="value")


def draw_theory_boundaries(axes: Axes, lines: pd.DataFrame, x: str, y: str) -> style.Legend:
    """Draw the result of `compute_theory_boundaries`, and return the legend entries."""
    legend: style.Legend = {}
    if lines.empty:
        return legend
    experiment = notation.get_declaration(lines["experiment"].iloc[0])
    for index, (name, line) in enumerate(lines.groupby("quantity", sort=False)):
        properties: style.Properties = LINE_PROPERTIES | {"linestyle": style.get_line_style(index)}
        (handle,) = axes.plot(line[x].to_numpy(), line[y].to_numpy(), **properties)
        legend[notation.get_quantity_label(experiment, str(name))] = handle
    return legend


def select_search_boundaries(searches: pd.DataFrame, settings: Settings, x: str, y: str) -> pd.DataFrame:
    """Return the thresholds in the plane (x, y) at `settings`, sorted along the unsearched axis."""
    if searches.empty or not {x, y} <= {*searches.columns}:
        return searches[:0]
    rows = select_matching_rows(select_best_thresholds(searches), settings).dropna(subset=[x, y])
    sort_keys = rows[y].where(rows["axis"].isin(list_equivalent_axes(x)), rows[x])
    return rows.iloc[np.argsort(sort_keys, kind="stable")]


def draw_search_boundaries(axes: Axes, lines: pd.DataFrame, x: str, y: str) -> style.Legend:
    """Draw the result of `select_search_boundaries`, and return the legend entries."""
    legend: style.Legend = {}
    if lines.empty:
        return legend
    for index, (name, line) in enumerate(lines.groupby("name")):
        properties: style.Properties = (
            style.MARKER_PROPERTIES | LINE_PROPERTIES | {"markerfacecolor": "white"}
        )
        properties |= {"marker": style.get_marker(index), "linestyle": style.get_line_style(index)}
        (handle,) = axes.plot(line[x].to_numpy(), line[y].to_numpy(), **properties)
        legend[notation.format_symbol(str(name))] = handle
        unreliable_rows = line[line["status"] != "done"]
        statuses = np.where(unreliable_rows["status"] == "outdated", "outdated", "unconverged")
        for status, rows in unreliable_rows.groupby(statuses):
            properties = style.MARKER_PROPERTIES | style.STATUS_PROPERTIES[str(status)]
            (handle,) = axes.plot(
                rows[x].to_numpy(), rows[y].to_numpy(), color=style.PALETTE[1], **properties
            )
            legend[f"{status} search"] = handle
    return legend


def _compute_locations(method: Method, point: dict[str, object]) -> list[dict[str, object]]:
    """Evaluate `method` at `point`, and return one row per `Location` quantity."""
    values = method.function(method.parameters(**point))
    record = np.frombuffer(pack_records(values, method.record_dtype, ()), method.record_dtype)
    rows = []
    for name, quantity in method.scalar_quantities.items():
        if isinstance(quantity, Location):
            value = quantity.estimate_column(record[name]).value
            rows.append({**point, quantity.axis: value, "quantity": name, "value": value})
    return rows
