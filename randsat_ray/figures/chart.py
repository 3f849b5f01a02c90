"""The description of a planned chart, and the partition of rows among charts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from randsat_ray.figures import style
from randsat_ray.figures.data import Settings, select_matching_rows

MAX_SUBSETS = 8  # files per chart name


class Chart(NamedTuple):
    """A figure that is drawn when `draw` is called."""

    experiment: str
    name: str
    settings: Settings  # distinguish it from other charts with this name
    rows: pd.DataFrame  # all data that it shows
    draw: Callable[[Axes], None]
    notes: tuple[str, ...] = ()  # messages about omitted data
    height: float = style.HEIGHT_INCHES
    can_overlay: bool = True  # whether it can be drawn over another chart


class RowSubset(NamedTuple):
    """The rows of one chart, the settings that selected them, and messages about omitted rows."""

    rows: pd.DataFrame
    settings: Settings
    notes: tuple[str, ...] = ()

    def split_by(self, names: Sequence[str], max_count: int = MAX_SUBSETS) -> Iterator[RowSubset]:
        """Yield one subset per combination of the parameters `names`, subsampled to `max_count` subsets."""
        if not names:
            yield self
            return
        name, *remaining_names = names
        values, notes = self._select_values(name, max_count)
        if len(values) == 0:
            yield from self.split_by(remaining_names, max_count)
        for value in values:
            rows = select_matching_rows(self.rows, {name: value})
            subset = RowSubset(rows, {**self.settings, name: value}, notes)
            yield from subset.split_by(remaining_names, max(max_count // len(values), 1))

    def limit_values(self, name: str, max_count: int) -> RowSubset:
        """Keep at most `max_count` evenly spaced values of the parameter `name`, and rows without it."""
        values, notes = self._select_values(name, max_count)
        column = self.rows[name]
        return RowSubset(self.rows[column.isin(values) | column.isna()], self.settings, notes)

    def to_chart(
        self, experiment: str, name: str, draw: Callable[[Axes], None], *, can_overlay: bool = True
    ) -> Chart:
        return Chart(experiment, name, self.settings, self.rows, draw, self.notes, can_overlay=can_overlay)

    def _select_values(self, name: str, max_count: int) -> tuple[list[Any], tuple[str, ...]]:
        values = sorted(self.rows[name].dropna().unique().tolist())
        if len(values) <= max_count:
            return values, self.notes
        note = f"{max_count} of the {len(values):,} values of {name} are drawn. Select others with --where."
        return [values[index] for index in subsample_indices(len(values), max_count)], (*self.notes, note)


def subsample_indices(length: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices in `range(length)`, including both ends."""
    indices: list[int] = np.linspace(0, length - 1, min(length, max_count)).round().astype(int).tolist()
    return indices


def subsample_rows(rows: pd.DataFrame, max_count: int) -> pd.DataFrame:
    """Return at most `max_count` evenly spaced rows, including the first and the last."""
    return rows.iloc[subsample_indices(len(rows), max_count)]
