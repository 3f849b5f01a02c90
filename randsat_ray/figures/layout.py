"""The assignment of series to figures, colors and markers, which limits how much one figure shows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from randsat_ray.figures import style
from randsat_ray.figures.chart import RowSubset
from randsat_ray.figures.context import PlotContext, is_limit_parameter
from randsat_ray.figures.data import is_theory, list_varying_columns

MAX_COLORS = 10
MAX_SAMPLED_SERIES = 12


class SeriesLayout(NamedTuple):
    """The parameters that distinguish the series of one figure.

    A family is the series of one quantity with the same values of `family_parameters`, and has one color.
    A variant is one combination of `variant_parameters`, and has one marker.
    """

    x: str
    quantity_labels: Mapping[str, str]
    family_parameters: Sequence[str] = ()  # these change the limit, as k does
    variant_parameters: Sequence[str] = ()  # these change only the sampling, as n does
    is_histogram: bool = False  # theory is drawn as steps
    joins_markers: bool = True  # a thin line connects the markers of a family without theory


def plan_layouts(
    context: PlotContext,
    subset: RowSubset,
    x: str,
    quantity_labels: Mapping[str, str],
    max_colors: int = MAX_COLORS,
) -> Iterator[tuple[RowSubset, SeriesLayout]]:
    """Split `subset` into figures with at most `max_colors` families each. Skip those without values."""
    rows = subset.rows
    names = list_varying_columns(rows, context.list_other_parameters(x))
    names.sort(key=lambda name: rows[name].nunique())
    family_names = [name for name in names if is_limit_parameter(name, rows)]
    variant_names = [
        name for name in names if name not in family_names and not _is_determined_by_algorithm(rows, name)
    ]
    sampled_rows = rows[~is_theory(rows)]
    split_names = []
    while len(variant_names) > 1 and _count_combinations(sampled_rows, variant_names) > len(style.MARKERS):
        split_names.append(variant_names.pop(0))
    variant_count = _count_combinations(sampled_rows, ["method", *variant_names])
    while family_names and _has_too_many_series(rows, family_names, variant_count, len(quantity_labels)):
        split_names.append(family_names.pop(0))
    max_variants = len(style.MARKERS) if family_names or len(quantity_labels) > 1 else max_colors
    for part in subset.split_by(_sort_parameters(context, split_names)):
        for name in family_names:
            part = part.limit_values(name, max_colors)
        for name in variant_names:
            part = part.limit_values(name, max_variants)
        if part.rows["value"].notna().any():
            family_parameters = list_varying_columns(part.rows, _sort_parameters(context, family_names))
            variant_parameters = _select_variant_parameters(context, part.rows, x, variant_names)
            yield part, SeriesLayout(x, quantity_labels, family_parameters, variant_parameters)


def _select_variant_parameters(
    context: PlotContext, rows: pd.DataFrame, x: str, names: list[str]
) -> list[str]:
    names = list_varying_columns(rows, _sort_parameters(context, names))
    if names and rows.loc[~is_theory(rows), "method"].nunique() <= 1:
        return names
    # n applies only to `instances`, so it goes in that legend entry and not in the title.
    return ["method", *(["n"] if "n" in context.list_other_parameters(x, *names) else []), *names]


def _is_determined_by_algorithm(rows: pd.DataFrame, name: str) -> bool:
    """Return whether the option `name` has one value per algorithm, and so distinguishes no series."""
    return name != "n" and bool(rows.groupby("algorithm")[name].nunique().max() == 1)


def _has_too_many_series(
    rows: pd.DataFrame, family_names: list[str], variant_count: int, quantity_count: int
) -> bool:
    family_count = _count_combinations(rows, family_names)
    return (
        quantity_count > 1
        or (len(family_names) > 1 and family_count > len(style.PALETTE))
        or (variant_count > 1 and family_count * variant_count > MAX_SAMPLED_SERIES)
    )


def _count_combinations(rows: pd.DataFrame, names: Sequence[str]) -> int:
    return len(rows[list(names)].drop_duplicates())


def _sort_parameters(context: PlotContext, names: list[str]) -> list[str]:
    return sorted(names, key=context.parameters.index)
