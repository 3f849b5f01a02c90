"""The table of `randsat thresholds`."""

import json
from decimal import Decimal
from typing import Any

from randsat_ray.axes import AXES
from randsat_ray.formats.tables import Table, format_with_error
from randsat_ray.store.reader import Reader
from randsat_ray.store.reasons import SWEEP_FILTER, ReasonCount, format_reasons

_FIT_COLUMNS = ("exponent", "fit_p", "shift")

PUBLISHED_MISMATCH = (
    "The published value lies outside the 95% interval. Check that `compare` names this transition, "
    "and add larger sizes or samples."
)


def read_threshold_rows(reader: Reader, sweep: str | None = None) -> Table:
    """Return the sorted view `thresholds` for `sweep` or all sweeps, at full precision."""
    table = reader.run_query(f"SELECT * FROM thresholds WHERE {SWEEP_FILTER}", sweep=sweep)
    return Table(
        table.columns, [tuple(row.values()) for row in sorted(table.to_records(), key=_make_sort_key)]
    )


def _make_sort_key(row: dict[str, Any]) -> list[Any]:
    """Keep the searches of one name together, and in each put the smallest size first and the limit last."""
    searched_axes = ("d", "alpha") if row["axis"] in ("d", "alpha") else (row["axis"],)
    fixed_values = [row[axis] for axis in AXES if axis not in (*searched_axes, "k", "n")]
    options = [part for option in sorted(json.loads(row["options"]).items()) for part in option]
    keys = [row["sweep"], row["experiment"], row["search_id"] and row["name"], row["method"], row["k"]]
    keys += [row["name"], *fixed_values, *options, row["search_id"], row["n"] is None, row["n"]]
    return [(key is not None, isinstance(key, str), key) for key in keys]


def build_threshold_table(reader: Reader, sweep: str | None = None) -> Table:
    """Return the informative columns of `thresholds`, with values rounded to their standard errors."""
    rows = list(map(_round_row, read_threshold_rows(reader, sweep).to_records()))
    options = dict.fromkeys(name for row in rows for name in row["options"])
    searched_axes = dict.fromkeys(row["axis"] for row in rows if row["axis"] not in AXES)
    key_columns = [
        "sweep",
        "experiment",
        "name",
        "method",
        "quantity",
        "level",
        *AXES,
        *(searched_axes | options),
    ]
    columns = [*key_columns, *_FIT_COLUMNS, "published", "source", "status"]
    for name in ("sweep", "experiment"):
        if len({row[name] for row in rows}) == 1:
            columns.remove(name)
    labels = [(row["sweep"], row["name"], row["method"]) for row in rows]
    for name in ("quantity", "level", *(options.keys() - searched_axes.keys())):
        if len({(label, row.get(name)) for label, row in zip(labels, rows, strict=True)}) == len(set(labels)):
            columns.remove(name)  # it distinguishes no rows
    return Table(columns, [[row.get(column) for column in columns] for row in rows]).drop_empty_columns()


def format_threshold_notes(reader: Reader, sweep: str | None = None) -> str:
    """Return the lines that go under the text table: reasons, and disagreements with published values."""
    query = f"SELECT status, reason, name FROM thresholds WHERE {SWEEP_FILTER} AND status <> 'done'"
    counts = [
        ReasonCount(status, reason, name, 1, "threshold")
        for status, reason, name in reader.run_query(query, sweep=sweep).rows
    ]
    return format_reasons([*counts, *count_published_mismatches(reader, sweep)])


def count_published_mismatches(reader: Reader, sweep: str | None) -> list[ReasonCount]:
    """Return one count for each threshold whose interval excludes its published value."""
    query = f"SELECT * FROM thresholds WHERE {SWEEP_FILTER} AND published IS NOT NULL"
    return [
        ReasonCount("differs from published", PUBLISHED_MISMATCH, _format_name(row), 1, "threshold")
        for row in reader.run_query(query, sweep=sweep).to_records()
        if excludes_published_value(row)
    ]


def excludes_published_value(row: dict[str, Any]) -> bool:
    """Return whether the interval of a `thresholds` row without n excludes its published value.

    The tolerance is half a unit of the published value's last digit in alpha. An integer is exact, and
    any other value has at least two decimals: a float does not keep the last zero of 20.80.
    """
    if row["n"] is not None or None in (row["published"], row["ci_low"], row["ci_high"]):
        return False
    unit = row["k"] if row["axis"] == "d" and row["k"] else 1
    exponent = int(Decimal(f"{row['published'] / unit:.9f}").normalize().as_tuple().exponent)
    tolerance = unit * 10.0 ** min(exponent, -2) / 2 if exponent < 0 else 0
    return not row["ci_low"] - tolerance <= row["published"] <= row["ci_high"] + tolerance


def _format_name(row: dict[str, Any]) -> str:
    return f"{row['name']} at k = {row['k']}" if row["k"] else str(row["name"])


def _round_row(row: dict[str, Any]) -> dict[str, Any]:
    options = json.loads(row["options"])
    row["options"] = {f"option_{name}" if name in row else name: value for name, value in options.items()}
    row |= row["options"]
    axis, error, k = row["axis"], row["stderr"], row["k"]
    if axis in ("d", "alpha") and k and error is not None:
        other_axis, factor = ("alpha", 1 / k) if axis == "d" else ("d", k)
        row[other_axis] = format_with_error(row[other_axis], error * factor)
    row[axis] = format_with_error(row["value"], error)
    row["published"] = row["published"] and f"{axis} = {row['published']}"
    if row["n"] is None and row["search_id"] and row["method"] == "instances":
        row["n"] = "limit"
    elif row["n"] is not None:
        row["published"] = row["source"] = None  # published values apply to the limit only
    return row | {name: float(f"{row[name]:.2g}") for name in _FIT_COLUMNS if row[name] is not None}
