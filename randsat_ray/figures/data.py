"""A sweep's rows as data frames with one column per axis and option, and queries on those frames."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from randsat_ray.axes import AXES
from randsat_ray.errors import InputError
from randsat_ray.formats.frames import RESULT_TYPES, build_results_frame
from randsat_ray.sweep.points import parse_options

if TYPE_CHECKING:
    from randsat_ray.store.reader import Reader

DENSITY_AXES = ("d", "alpha")
UNRELIABLE_STATUSES = ("unconverged", "outdated")  # their values can be arbitrarily wrong
ESTIMATE_COLUMNS = ["value", "stderr", "ci_low", "ci_high"]
NUMERIC_COLUMNS = {
    *ESTIMATE_COLUMNS,
    *("level", "published", "exponent", "fit_p", "shift", "width"),  # view `thresholds`
    *("bin", "low", "high", "second_low", "second_high", "share"),  # view `histograms`
    *("theory", "theory_error", "difference", "z_score"),  # view `agreement`
}
NON_PARAMETER_COLUMNS = {
    *RESULT_TYPES,
    *NUMERIC_COLUMNS,
    *("is_probe", "in_alpha", "name", "axis", "source", "search_id"),
} - {*AXES}

type Settings = Mapping[str, Any]  # parameter name -> value


class SweepData(NamedTuple):
    """One sweep's rows of the views with these names, with the options expanded into columns."""

    results: pd.DataFrame
    histograms: pd.DataFrame
    thresholds: pd.DataFrame

    @classmethod
    def from_store(cls, reader: Reader, sweep: str) -> Self:
        results = build_results_frame(reader.read_results(sweep))
        probes = reader.run_query(
            "SELECT point_id FROM listed_points WHERE sweep = :sweep AND is_probe", sweep=sweep
        )
        is_probe = results["point_id"].isin([point_id for (point_id,) in probes.rows])
        frames = (
            _expand_options(results.assign(is_probe=is_probe)),
            read_view(reader, sweep, "SELECT * FROM histograms WHERE sweep = :sweep"),
            read_view(reader, sweep, "SELECT * FROM thresholds WHERE sweep = :sweep"),
        )
        ((in_alpha,),) = reader.run_query("SELECT in_alpha FROM sweeps WHERE name = :sweep", sweep=sweep).rows
        return cls(*(rows.assign(in_alpha=bool(in_alpha)) for rows in frames))

    @classmethod
    def from_results(cls, results: pd.DataFrame) -> Self:
        """Wrap rows of the view `results`, with no histograms or thresholds.

        Raises:
            InputError: A column of the view is missing. Only `reason` is optional.
        """
        results = results.assign(reason=results.get("reason"))
        if missing := [name for name in RESULT_TYPES if name not in results]:
            raise InputError(f"the data frame is missing these columns of `results`: {', '.join(missing)}")
        rows = _expand_options(
            results[list(RESULT_TYPES)].reset_index(drop=True).assign(is_probe=False, in_alpha=False)
        )
        return cls(rows, rows[:0], rows[:0])


def read_view(reader: Reader, sweep: str, query: str) -> pd.DataFrame:
    """Run `query`, which has the parameter `:sweep`, and expand its column `options`."""
    table = reader.run_query(query, sweep=sweep)
    rows = pd.DataFrame(list(table.rows), columns=list(table.columns))
    return _expand_options(rows.rename(columns={"z": "z_score"}))  # an option may be named z


def _expand_options(rows: pd.DataFrame) -> pd.DataFrame:
    """Add one column per option. A name that collides with a view's column gets the prefix `option_`."""
    codes, texts = pd.factorize(rows["options"])
    options = pd.DataFrame(list(map(parse_options, texts)), index=range(len(texts)))
    for name in options.select_dtypes(exclude="number"):
        options[name] = options[name].map(
            lambda value: json.dumps(value) if isinstance(value, bool) else value
        )
    options = options.rename(columns=lambda name: f"option_{name}" if name in NON_PARAMETER_COLUMNS else name)
    dtypes = dict.fromkeys({*AXES, *NUMERIC_COLUMNS} - {"algorithm"}, "float64")
    # Categorical columns speed up the many comparisons on a large sweep.
    dtypes |= dict.fromkeys(["method", "quantity", "status"], "category")
    rows = rows.astype({name: dtype for name, dtype in dtypes.items() if name in rows})
    return rows.join(options.take(codes).set_axis(rows.index))


def list_parameters(rows: pd.DataFrame) -> list[str]:
    """Return the axes and options that are non-null in at least one row."""
    return [name for name in rows.columns if name not in NON_PARAMETER_COLUMNS and rows[name].notna().any()]


def list_varying_columns(rows: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """Return those of `names` that have several distinct non-null values."""
    return [name for name in names if rows[name].nunique() > 1]


def find_constant_settings(rows: pd.DataFrame, names: Iterable[str]) -> dict[str, Any]:
    """Return the value of each of `names` that has exactly one distinct non-null value."""
    distinct_values = {name: rows[name].dropna().unique() for name in names}
    return {name: values[0] for name, values in distinct_values.items() if len(values) == 1}


def select_matching_rows(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return the rows with these `settings`. A null matches any value: theory applies at every n."""
    is_match = np.ones(len(rows), bool)
    for name, value in settings.items():
        if name in rows:
            is_match &= (rows[name] == value) | rows[name].isna()
    return rows[is_match]


def select_best_thresholds(thresholds: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have a value, keeping one per search: its limit, or else its largest n."""
    rows = thresholds.dropna(subset="value").sort_values("n", na_position="last")
    return rows[rows["search_id"].isna() | ~rows.duplicated("search_id", keep="last")]


def list_equivalent_axes(name: str) -> list[str]:
    """Return both density axes if `name` is one of them, and otherwise only `name`."""
    return list(DENSITY_AXES) if name in DENSITY_AXES else [name]


def is_numeric(column: pd.Series[Any]) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def is_theory(rows: pd.DataFrame) -> pd.Series[bool]:
    return rows["method"] == "theory"


def is_unreliable(rows: pd.DataFrame) -> pd.Series[bool]:
    return rows["status"].isin(UNRELIABLE_STATUSES)
