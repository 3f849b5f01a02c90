"""The summary that `randsat run` prints: each experiment's results, with theory beside sampled values."""

import itertools
import json
import logging
from typing import Any

from randsat_ray.axes import AXES
from randsat_ray.formats.tables import Table, format_text, format_with_error
from randsat_ray.store.queries import has_searches, is_in_alpha, read_results_with_theory
from randsat_ray.store.reader import Reader
from randsat_ray.store.reasons import (
    count_failure_reasons,
    count_result_reasons,
    count_search_reasons,
    format_reasons,
)
from randsat_ray.store.thresholds import build_threshold_table, count_published_mismatches

logger = logging.getLogger(__name__)

MAX_FETCHED_ROWS = 20_000
MAX_ROWS_PER_EXPERIMENT = 40

type ResultRow = dict[str, Any]


def print_summary(reader: Reader, sweep_name: str) -> None:
    """Print a sweep's results and thresholds, and log the reasons for every status other than `done`."""
    rows = read_results_with_theory(reader, sweep_name, MAX_FETCHED_ROWS).to_records()
    has_omitted_rows = len(rows) == MAX_FETCHED_ROWS
    redundant_density = "d" if is_in_alpha(reader, sweep_name) else "alpha"
    axes = [axis for axis in AXES if axis != redundant_density]
    for experiment, group in itertools.groupby(
        sorted(rows, key=_get_sort_key), lambda row: row["experiment"]
    ):
        experiment_rows = list(group)
        printed_rows = experiment_rows[:MAX_ROWS_PER_EXPERIMENT]
        if printed_rows[0]["theory"] is not None:  # theory then has a column, and needs no rows of its own
            printed_rows = [row for row in printed_rows if row["method"] != "theory"]
        print(f"\n{experiment}\n{format_text(_build_result_table(printed_rows, axes))}", end="", flush=True)
        has_omitted_rows |= len(experiment_rows) > len(printed_rows)
    if has_searches(reader, sweep_name):
        print(f"\nthresholds\n{format_text(build_threshold_table(reader, sweep_name))}", end="", flush=True)
    reason_counts = [
        *count_failure_reasons(reader, sweep_name),
        *count_search_reasons(reader, sweep_name),
        *count_result_reasons(reader, sweep_name),
    ]
    mismatch_counts = count_published_mismatches(reader, sweep_name)
    if notes := format_reasons(reason_counts) + format_reasons(mismatch_counts):
        logger.info(f"\n{notes.rstrip()}")
    if has_omitted_rows:
        logger.info("\nSome rows are omitted. To list all: randsat sql 'SELECT * FROM results'")


def _get_sort_key(row: ResultRow) -> tuple[object, ...]:
    """Within an experiment, sampled rows that have a theory value come first, and theory rows last."""
    axis_values = [(row[axis] is not None, row[axis]) for axis in AXES]
    rank = row["theory"] is None, row["method"] == "theory"
    return row["experiment"], rank, row["quantity"], row["method"], axis_values, row["point_row"]


def _build_result_table(rows: list[ResultRow], axes: list[str]) -> Table:
    """Tabulate `rows`, with a column for each of `axes` and for each option whose value varies."""
    row_options = [json.loads(row["options"]) for row in rows]
    varying_options = [
        name
        for name in dict.fromkeys(itertools.chain.from_iterable(row_options))
        if len({options[name] for options in row_options if name in options}) > 1
    ]
    cells = [
        (
            row["quantity"],
            row["method"],
            *(row[axis] for axis in axes),
            *(options.get(name) for name in varying_options),
            format_with_error(row["value"], row["stderr"]),
            None if row["theory"] is None else float(f"{row['theory']:.8g}"),
            None if row["method"] == "theory" else row["samples"],
            None if row["status"] == "done" else row["status"],
        )
        for row, options in zip(rows, row_options, strict=True)
    ]
    columns = ["quantity", "method", *axes, *varying_options, "value", "theory", "samples", "status"]
    return Table(columns, cells).drop_empty_columns()
