"""Hatching of the regions of a plane that lie outside a domain."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from randsat_ray.declaration import HeatMap, PhaseDiagram, catalogue
from randsat_ray.figures import notation, style
from randsat_ray.figures.context import PlotContext
from randsat_ray.figures.domains import DomainPredicate, find_excluded_intervals
from randsat_ray.figures.scales import FloatArray

STRIP_COUNT = 120
SCAN_POINT_COUNT = 25

type Rectangle = tuple[float, float, float, float]  # left, right, bottom, top


def build_plane_predicate(
    context: PlotContext, plane: HeatMap | None, rows: pd.DataFrame
) -> DomainPredicate | None:
    """Return the predicate of `plane.domain`, or else that of the phase diagram of its `boundaries`."""
    if plane is None:
        return None
    if plane.domain is None:
        return build_boundaries_predicate(plane, rows)
    row = rows.iloc[0].to_dict()
    method = context.experiment.methods.get(row["method"])
    if method and plane.domain.applies_to(method.name):
        return DomainPredicate(plane.domain, method, row)
    return None


def build_boundaries_predicate(plane: HeatMap, rows: pd.DataFrame) -> DomainPredicate | None:
    """Return the predicate of the phase diagram of the experiment that `plane.boundaries` names."""
    if not plane.boundaries:
        return None
    row = rows.iloc[0].to_dict()
    experiment = catalogue.find_experiment(plane.boundaries)
    method = experiment.methods["theory"]
    domains = [
        figure.domain for figure in experiment.figures if isinstance(figure, PhaseDiagram) and figure.domain
    ]
    if not domains or any(
        setting.is_required and name not in row for name, setting in method.settings.items()
    ):
        return None
    return DomainPredicate(domains[0], method, row)


def draw_excluded_region(
    axes: Axes, predicate: DomainPredicate, rows: pd.DataFrame, x: str, y: str, scanned_axis: str
) -> style.Legend:
    """Hatch what `predicate` excludes. Its boundary is bisected along `scanned_axis`, which is x or y."""
    other_axis = y if scanned_axis == x else x
    limits = {x: axes.get_xlim(), y: axes.get_ylim()}
    # The outer cells extend past the data, where the predicate may be undefined.
    first, last = rows[scanned_axis].min(), rows[scanned_axis].max()
    positions = np.linspace(first, last, SCAN_POINT_COUNT).tolist()
    rectangles: list[Rectangle] = []
    for bottom, top in itertools.pairwise(np.linspace(*limits[other_axis], STRIP_COUNT + 1).tolist()):
        middle = float(np.clip((bottom + top) / 2, rows[other_axis].min(), rows[other_axis].max()))
        for start, end in find_excluded_intervals(predicate, scanned_axis, positions, {other_axis: middle}):
            low = limits[scanned_axis][0] if start == first else start
            high = limits[scanned_axis][1] if end == last else end
            rectangles.append((low, high, bottom, top) if scanned_axis == x else (bottom, top, low, high))
    label = notation.escape_text(predicate.domain.boundary)
    return hatch_rectangles(axes, rectangles, label, style.EXCLUDED_HATCH, opacity=0.6)


def find_cell_rectangles(x_edges: FloatArray, y_edges: FloatArray, mask: FloatArray) -> Iterator[Rectangle]:
    """Yield each vertical run of cells in which `mask`, indexed by (y, x), is 1."""
    for column, (left, right) in zip(mask.T == 1, itertools.pairwise(x_edges), strict=True):
        changes = np.flatnonzero(np.diff(np.r_[False, column, False]))
        for bottom, top in y_edges[changes].reshape(-1, 2):
            yield left, right, bottom, top


def hatch_rectangles(
    axes: Axes, rectangles: Sequence[Rectangle], label: str, hatch: str, opacity: float = 1
) -> style.Legend:
    """Draw `rectangles` as one hatched patch, and return its legend entry."""
    if not rectangles:
        return {}
    outlines = [
        [(left, bottom), (right, bottom), (right, top), (left, top)]
        for left, right, bottom, top in rectangles
    ]
    path = Path.make_compound_path_from_polys(np.array(outlines))
    patch = PathPatch(path, facecolor=(1, 1, 1, opacity), edgecolor=style.GRAY, hatch=hatch, linewidth=0)
    return {label: axes.add_artist(patch)}  # add_patch would change the data limits
