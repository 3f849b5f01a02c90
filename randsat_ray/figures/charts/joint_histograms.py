"""Two-dimensional histograms: the joint distribution of two values, shown by color."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from randsat_ray.figures import notation, style
from randsat_ray.figures.chart import Chart, RowSubset
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.data import list_varying_columns

COLOR_SCALE_DECADES = 5  # point masses would dominate a linear scale
MAX_CHARTS_PER_METHOD = 12


def plan_joint_histograms(context: PlotContext, bins: pd.DataFrame) -> Iterator[Chart]:
    """Yield one chart per point and quantity of `bins`, the two-dimensional rows of `histograms`."""
    for (quantity, method), rows in bins.groupby(["quantity", "method"], observed=True):
        names = list_varying_columns(rows, context.parameters)
        for subset in RowSubset(rows, {"method": method}).split_by(names, MAX_CHARTS_PER_METHOD):
            if (subset.rows["share"] > 0).any():
                draw = partial(_draw_joint_histogram, context=context, rows=subset.rows)
                yield subset.to_chart(context.experiment.name, str(quantity), draw, can_overlay=False)


def _draw_joint_histogram(axes: Axes, context: PlotContext, rows: pd.DataFrame) -> None:
    fractions = rows.pivot(index="second_low", columns="low", values="share")
    edges, max_fraction = np.r_[fractions.columns, rows["high"].max()], rows["share"].max()
    colormap = colormaps["viridis"]
    mesh = axes.pcolormesh(
        edges,
        edges,
        fractions.to_numpy(),
        cmap=colormap.with_extremes(bad=colormap(0)),
        norm=LogNorm(max_fraction / 10**COLOR_SCALE_DECADES, max_fraction),
        rasterized=True,
    )
    axes.figure.colorbar(mesh, ax=axes, label="fraction per bin", extend="min", pad=0.03)
    label = notation.get_quantity_label(context.experiment, rows["quantity"].iloc[0])
    axes.set(xlabel=f"first {label}", ylabel=f"second {label}")
    settings = notation.format_settings(
        {"method": rows["method"].iloc[0], **context.get_title_settings(rows)}
    )
    status = rows["status"].iloc[0]
    style.add_title(axes, notation.join_labels(settings, "" if status == "done" else status))
