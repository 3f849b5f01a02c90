"""Histograms as probability densities: steps for theory, and markers with 95% intervals for samples."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from scipy.special import stdtrit

from randsat_ray.figures.chart import Chart, RowSubset
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import is_theory, list_varying_columns
from randsat_ray.figures.layout import SeriesLayout, plan_layouts
from randsat_ray.figures.series import draw_series, label_series

MAX_FAMILIES = 4
MIN_RELATIVE_DENSITY = 1e-5  # tails below this fraction of the maximum lie outside the x limits


def plan_histograms(context: PlotContext, bins: pd.DataFrame) -> Iterator[Chart]:
    """Yield the charts of `bins`, the one-dimensional rows of the view `histograms`."""
    for quantity, rows in _convert_to_densities(bins).groupby("quantity", observed=True):
        all_rows = RowSubset(_select_sampled_points(context, rows), {})
        labels = context.get_quantity_labels([str(quantity)])
        for subset, layout in plan_layouts(context, all_rows, "centre", labels, MAX_FAMILIES):
            layout = layout._replace(is_histogram=True)
            draw = partial(_draw_histogram, context=context, rows=subset.rows, layout=layout)
            yield subset.to_chart(context.experiment.name, str(quantity), draw)


def _draw_histogram(axes: Axes, context: PlotContext, rows: pd.DataFrame, layout: SeriesLayout) -> None:
    legend = draw_series(axes, rows, layout)
    (x_label,) = layout.quantity_labels.values()
    axes.set_xlabel(x_label)
    label_series(axes, context, rows, layout, "probability density", legend)
    visible_bins = rows[rows["value"] >= MIN_RELATIVE_DENSITY * rows["value"].max()]
    axes.set(xlim=(visible_bins["low"].min(), visible_bins["high"].max()), ylim=(0, None))


def _convert_to_densities(bins: pd.DataFrame) -> pd.DataFrame:
    """Add each bin's `centre`, and its density in the estimate columns of `results`."""
    width = bins["high"] - bins["low"]
    density, stderr = bins["share"] / width, bins["stderr"] / width
    half_interval = stdtrit(bins["samples"] - 1.0, 0.975) * stderr
    return bins.assign(
        centre=bins["low"] + width / 2,
        value=density,
        stderr=stderr,
        ci_low=(density - half_interval).clip(lower=0),
        ci_high=density + half_interval,
    )


def _select_sampled_points(context: PlotContext, rows: pd.DataFrame) -> pd.DataFrame:
    """If there are samples, keep only the parameter values that they have. Theory often has a finer grid."""
    sampled_rows = rows[~is_theory(rows)]
    if len(sampled_rows):
        for name in list_varying_columns(rows[is_theory(rows)], context.parameters):
            rows = rows[rows[name].isin(sampled_rows[name])]
    return rows
