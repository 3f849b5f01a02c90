"""Charts of one or more quantities against one parameter."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from randsat_ray.declaration import Curves, Location
from randsat_ray.figures import notation, style
from randsat_ray.figures.chart import Chart, RowSubset
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import ESTIMATE_COLUMNS
from randsat_ray.figures.layout import SeriesLayout, plan_layouts
from randsat_ray.figures.series import draw_series, label_series


def plan_curve_charts(context: PlotContext, rows: pd.DataFrame, figure: Curves, x: str) -> Iterator[Chart]:
    """Yield the charts of `figure.quantities` against `x`, which overrides `figure.x`."""
    rows = rows[rows["quantity"].isin(figure.quantities)]
    available = set(rows.loc[rows["value"].notna(), "quantity"].unique())
    quantities = [name for name in figure.quantities if name in available]
    if not quantities:
        return
    rows = _convert_units(_add_published_values(context, rows, x), figure)
    y_label = figure.label or notation.get_common_label(context.experiment, quantities)
    chart_name = figure.name or "_".join(figure.quantities[:2])
    for subset, layout in plan_layouts(
        context, RowSubset(rows, {}), x, context.get_quantity_labels(quantities)
    ):
        draw = partial(_draw_curves, context=context, rows=subset.rows, layout=layout, y_label=y_label)
        yield subset.to_chart(context.experiment.name, chart_name, draw)


def _draw_curves(
    axes: Axes, context: PlotContext, rows: pd.DataFrame, layout: SeriesLayout, y_label: str
) -> None:
    legend = draw_series(axes, rows, layout)
    if "published" in rows:
        properties: style.Properties = (
            style.MARKER_PROPERTIES | style.PUBLISHED_PROPERTIES | {"color": style.BLACK}
        )
        axes.plot(rows[layout.x].to_numpy(), rows["published"].to_numpy(), **properties)
        legend["published"] = Line2D([], [], **properties)
    label_series(axes, context, rows, layout, y_label, legend)


def _add_published_values(context: PlotContext, rows: pd.DataFrame, x: str) -> pd.DataFrame:
    """Add the column `published`, if `x` is k and at least one row has a published threshold."""
    thresholds = {
        (name, k): value
        for name, quantity in context.experiment.quantities.items()
        if isinstance(quantity, Location) and quantity.published and x == "k"
        for k, (value, _) in quantity.published.get_thresholds(quantity.axis).items()
    }
    if not thresholds:
        return rows
    values = [thresholds.get(key) for key in zip(rows["quantity"], rows["k"], strict=True)]
    return rows.assign(published=pd.Series(values, rows.index, float)) if any(values) else rows


def _convert_units(rows: pd.DataFrame, figure: Curves) -> pd.DataFrame:
    """Apply `figure.times` and `figure.over`, and record the result in the column `factor`."""
    if figure.times == 1 and not figure.over:
        return rows
    factor = figure.times / rows[figure.over] if figure.over else figure.times
    scaled_columns = {name: rows[name] * factor for name in (*ESTIMATE_COLUMNS, "published") if name in rows}
    return rows.assign(**scaled_columns, factor=factor)
