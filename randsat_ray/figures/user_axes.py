"""Drawing for `randsat_ray.plot`: on the caller's axes, with the caller's rcParams."""

import warnings
from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from randsat_ray.errors import InputError, suggest_choice
from randsat_ray.figures.chart import Chart
from randsat_ray.figures.overlays import get_layers

# Stores the limits that a chart set on the axes, to distinguish them from those that the caller set.
LIMITS_ATTRIBUTE = "_randsat_limits"

type Limits = dict[str, tuple[float, float]]  # keys "xlim" and "ylim"


def draw_selected_chart(charts: Iterable[Chart], name: str | None, axes: Axes | None) -> Axes:
    """Draw the first chart named `name`, or the first of all if `name` is None, and return the axes.

    If `axes` is None, create a pyplot figure.

    Raises:
        InputError: `charts` is empty, or has no chart named `name`.
    """
    charts = list(charts)
    if not charts:
        raise InputError("there are no values to draw")
    matches = [chart for chart in charts if chart.name == (name or charts[0].name)]
    if not matches:
        hint = suggest_choice(name, dict.fromkeys(chart.name for chart in charts))
        raise InputError(f"there is no figure '{name}'. {hint}")
    if len(matches) > 1:
        parameters = ", ".join(matches[0].settings) or "experiment"
        warnings.warn(
            f"Drawing the first of {len(matches)} figures. Select {parameters} with `where`.", stacklevel=3
        )
    if axes is None:
        from matplotlib import pyplot as plt

        _, axes = plt.subplots(layout="constrained")
    _draw_layer(matches[0], axes)
    return axes


def _draw_layer(chart: Chart, axes: Axes) -> None:
    """Draw `chart`, with limits that also include the earlier layers unless the caller has set them."""
    layers = get_layers(axes)
    if layers and not chart.can_overlay:
        warnings.warn(f"The figure '{chart.name}' hides the earlier plots on `ax`.", stacklevel=4)
    previous_limits = _get_limits(axes)
    chart_limits = getattr(axes, LIMITS_ATTRIBUTE, {}) if layers else {}
    caller_limits = {
        name: limits for name, limits in _get_fixed_limits(axes).items() if limits != chart_limits.get(name)
    }
    chart.draw(axes)
    if layers and (fixed_limits := _get_fixed_limits(axes)):
        chart.draw(scratch_axes := Figure().add_subplot())
        required_limits = _get_limits(scratch_axes)
        for name in fixed_limits:
            bounds = (*previous_limits[name], *required_limits[name])
            axes.set(**{name: caller_limits.get(name, (min(bounds), max(bounds)))})
    chart_limits = {
        name: limits for name, limits in _get_fixed_limits(axes).items() if name not in caller_limits
    }
    setattr(axes, LIMITS_ATTRIBUTE, chart_limits)
    if layers and axes.get_xlabel() != layers[0].x_label:
        warnings.warn("The plots on `ax` have different horizontal axes. Pass the same `x`.", stacklevel=4)


def _get_limits(axes: Axes) -> Limits:
    return {"xlim": axes.get_xlim(), "ylim": axes.get_ylim()}


def _get_fixed_limits(axes: Axes) -> Limits:
    is_autoscaled = {"xlim": axes.get_autoscalex_on(), "ylim": axes.get_autoscaley_on()}
    return {name: limits for name, limits in _get_limits(axes).items() if not is_autoscaled[name]}
