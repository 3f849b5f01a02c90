"""Sizes, colors, markers, titles and legends of a figure that fits one column of a journal."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

type Color = tuple[float, float, float]  # RGB in [0, 1]
type Legend = dict[str, Artist]  # label -> handle
type Properties = dict[str, Any]  # keyword arguments of a matplotlib artist
type LineStyle = Literal["-", "--", ":", "-."]

WIDTH_INCHES, HEIGHT_INCHES = 3.4, 2.5  # without the legend
LEGEND_WIDTH_CHARACTERS = 62
HANDLE_WIDTH_CHARACTERS = 8
# The Okabe-Ito palette, which is safe for color blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLACK, GRAY = to_rgb("black"), to_rgb("0.35")
MARKERS = "osD^vP"
LINE_STYLES: tuple[LineStyle, ...] = ("-", "--", ":", "-.")
EXCLUDED_HATCH, OUT_OF_DOMAIN_HATCH = "xxxx", "...."

MARKER_PROPERTIES: Properties = {"linestyle": "none", "markersize": 3, "markeredgewidth": 0.7}
# These override MARKER_PROPERTIES.
PUBLISHED_PROPERTIES: Properties = {"marker": "o", "markerfacecolor": "none", "markersize": 6}
STATUS_PROPERTIES: dict[str, Properties] = {
    "partial": {"markerfacecolor": "white"},
    "unconverged": {"marker": "x", "markersize": 4},
    "outdated": {"marker": "+", "markersize": 5},
}

OUT_OF_DOMAIN_LABEL, UNDECIDED_LABEL, OFF_SCALE_LABEL = "out of domain", "undecided samples", "off the scale"
# Legend labels that have the same meaning for every series.
STATUS_LABELS = (*STATUS_PROPERTIES, OUT_OF_DOMAIN_LABEL, UNDECIDED_LABEL, OFF_SCALE_LABEL)

# Only for the files that randsat writes. A caller's axes keep the caller's rcParams.
JOURNAL_RC_PARAMS: dict[str, Any] = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "mathtext.fontset": "stix",
    "axes.linewidth": 0.6,
    "axes.formatter.use_mathtext": True,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "hatch.linewidth": 0.4,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # embedded TrueType, since publishers reject Type 3
    "svg.hashsalt": "randsat",
}


def get_colors(count: int) -> list[Color]:
    """Return `count` colors: from PALETTE if it has enough, and otherwise from viridis."""
    if count <= len(PALETTE):
        return [to_rgb(color) for color in PALETTE[:count]]
    return [to_rgb(color) for color in colormaps["viridis"](np.linspace(0, 0.9, count))]


def get_marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def get_line_style(index: int) -> LineStyle:
    return LINE_STYLES[index % len(LINE_STYLES)]


def select_unused_colors(count: int, used_colors: Collection[Color]) -> list[Color]:
    """Return the unused colors of PALETTE, extended to `count` by farthest-point sampling in RGB."""
    selected = [color for color in map(to_rgb, PALETTE) if color not in used_colors][:count]
    candidates = np.array(list(itertools.product(np.linspace(0.1, 0.8, 6), repeat=3)))
    while len(selected) < count:
        unavailable = np.array([*used_colors, *selected, BLACK, to_rgb("white")])
        distances = np.linalg.norm(candidates[:, None] - unavailable, axis=2).min(axis=1)
        selected.append(to_rgb(tuple(candidates[distances.argmax()].tolist())))
    return selected


def lighten_color(color: Color, white_fraction: float) -> Color:
    red, green, blue = (channel + (1 - channel) * white_fraction for channel in color)
    return red, green, blue


def make_blank_handle() -> Artist:
    """Return an invisible handle, for a legend entry that is only text."""
    return Line2D([], [], linestyle="none")


def add_title(axes: Axes, title: str) -> None:
    """Set the title, wrapping it at commas."""
    lines = [""]
    for part in title.split(", "):
        if lines[-1] and _count_glyphs(lines[-1] + part) > LEGEND_WIDTH_CHARACTERS - HANDLE_WIDTH_CHARACTERS:
            lines.append("")
        lines[-1] += f"{part}, "
    axes.set_title("\n".join(line.rstrip() for line in lines).removesuffix(","), fontsize="medium")


def add_legend(axes: Axes, entries: Mapping[str, Artist], column_count: int | None = None) -> None:
    """Add a legend below the axes, where it covers no data. An entry with an empty label is omitted."""
    entries = {label: handle for label, handle in entries.items() if label}
    if not entries:
        return
    font_size = float(axes.xaxis.label.get_fontsize())
    transform = offset_copy(axes.transAxes, axes.figure, y=-3.4 * font_size, units="points")  # type: ignore[arg-type]
    axes.legend(
        list(entries.values()),
        list(entries),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=transform,
        ncols=column_count or _compute_column_count(list(entries)),
        fontsize="small",
        frameon=False,
        borderpad=0,
        columnspacing=1.2,
        handletextpad=0.5,
        labelspacing=0.3,
    )


def _compute_column_count(labels: list[str]) -> int:
    """Return the largest number of legend columns that fits the figure's width."""
    lengths = [_count_glyphs(label) for label in labels]
    for row_count in range(1, len(labels)):
        column_count = math.ceil(len(labels) / row_count)
        widths = [column.max() for column in np.array_split(lengths, column_count)]
        if sum(widths) + column_count * HANDLE_WIDTH_CHARACTERS <= LEGEND_WIDTH_CHARACTERS:
            return column_count
    return 1


def _count_glyphs(label: str) -> int:
    """Estimate the rendered length of `label`, without its mathtext markup."""
    return len(re.sub(r"[${}^_]|\\mathrm|(?<=\\)[a-z]+", "", label))
