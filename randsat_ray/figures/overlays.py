"""One title and one legend for several charts that are drawn on the same axes."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D

from randsat_ray.figures import notation, style
from randsat_ray.figures.data import Settings

# The layers refer to their axes, so a WeakKeyDictionary would never release them.
LAYERS_ATTRIBUTE = "_randsat_layers"


class Layer(NamedTuple):
    """The labels of one chart."""

    experiment: str
    quantity_label: str  # empty if the legend names the quantities
    settings: Settings  # those that are constant in its rows
    title_names: Collection[str]  # the settings that its title shows when it is the only layer
    legend: style.Legend  # the key "" holds a series that is unlabeled in a single layer
    x_label: str
    y_label: str
    sampling_names: Collection[str] = ()  # the settings that do not apply to theory
    artists: Sequence[Artist] = ()


def get_layers(axes: Axes) -> list[Layer]:
    """Return the layers that are still on `axes`, which the caller may have cleared."""
    artists = {*axes.lines, *axes.collections}
    return [layer for layer in getattr(axes, LAYERS_ATTRIBUTE, ()) if not artists.isdisjoint(layer.artists)]


def select_colors(axes: Axes, count: int) -> list[style.Color]:
    """Return `count` colors, none of which an earlier layer uses."""
    lines = [
        artist
        for layer in get_layers(axes)
        for artist in (*layer.artists, *layer.legend.values())
        if isinstance(artist, Line2D)
    ]
    used_colors = {to_rgb(line.get_color()) for line in lines}
    return style.select_unused_colors(count, used_colors) if used_colors else style.get_colors(count)


def add_layer(axes: Axes, layer: Layer, column_count: int | None = None) -> None:
    """Record the chart just drawn, and rewrite the title, axis labels and legend for all charts."""
    layers = get_layers(axes)
    old_artists = {artist for other in layers for artist in other.artists}
    artists = [artist for artist in (*axes.lines, *axes.collections) if artist not in old_artists]
    layers.append(layer._replace(artists=artists))
    setattr(axes, LAYERS_ATTRIBUTE, layers)

    differing_names = _find_differing_names(layers)
    title_names = {name for other in layers for name in other.title_names} - differing_names
    title = {name: value for name, value in layer.settings.items() if name in title_names}
    style.add_title(axes, notation.format_settings(title))
    axes.set_xlabel(" or ".join(dict.fromkeys(other.x_label for other in layers)))
    axes.set_ylabel(layer.y_label if len({other.y_label for other in layers}) == 1 else "value")
    if len(layers) == 1:
        style.add_legend(axes, layer.legend, column_count)
    else:
        style.add_legend(axes, _merge_legends(layers, differing_names))


def _find_differing_names(layers: Sequence[Layer]) -> set[str]:
    """Return the settings that differ between layers. An absent option equals one at its default."""
    differing_names = set()
    for name in {name for layer in layers for name in layer.settings}:
        values = [layer.settings[name] for layer in layers if name in layer.settings]
        is_shown = name in ("method", "n") or any(name in layer.title_names for layer in layers)
        if len(set(values)) > 1 or (is_shown and len(values) < len(layers)):
            differing_names.add(name)
    return differing_names


def _merge_legends(layers: Sequence[Layer], differing_names: Collection[str]) -> style.Legend:
    """List each layer's own entries with qualified labels, and then the entries that all layers have."""
    styles = [{(label, _get_style(handle)) for label, handle in layer.legend.items()} for layer in layers]
    common_styles = set.intersection(*styles)
    layer_entries: style.Legend = {}
    common_entries: style.Legend = {}
    for layer_number, layer in enumerate(layers, 1):
        for label, handle in layer.legend.items():
            if label in style.STATUS_LABELS or (label, _get_style(handle)) in common_styles:
                common_entries[label] = handle
                continue
            text = _qualify_label(label, layer, layers, differing_names)
            if not text or text in layer_entries:
                text = f"{text} ({layer_number})".strip()
            layer_entries[text] = handle
    return layer_entries | common_entries


def _qualify_label(
    label: str, layer: Layer, layers: Sequence[Layer], differing_names: Collection[str]
) -> str:
    """Prefix `label` with the experiment, quantity and settings that distinguish `layer`."""
    parts = []
    if len({other.experiment for other in layers}) > 1:
        parts.append(notation.escape_text(layer.experiment))
    if len({(other.quantity_label, other.y_label) for other in layers}) > 1:
        parts.append(layer.quantity_label)
    for name, value in layer.settings.items():
        if name in differing_names and not (label == "theory" and name in layer.sampling_names):
            parts.append(notation.format_settings({name: value}))
    return notation.join_labels(*(part for part in parts if part not in label.split(", ")), label)


def _get_style(handle: Artist) -> tuple[Any, ...]:
    if isinstance(handle, Line2D):
        return to_rgb(handle.get_color()), handle.get_marker(), handle.get_linestyle()
    return (id(handle),)
