"""The report's warnings, each with a table of examples."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from randsat_ray.axes import AXES
from randsat_ray.figures.data import SweepData
from randsat_ray.figures.report.tables import TableExcerpt
from randsat_ray.formats.tables import Table
from randsat_ray.formats.units import format_count
from randsat_ray.store.reader import Reader
from randsat_ray.store.reasons import format_names
from randsat_ray.store.thresholds import (
    PUBLISHED_MISMATCH,
    build_threshold_table,
    excludes_published_value,
    read_threshold_rows,
)

MAX_EXAMPLES = 10
MAX_REASONS_PER_STATUS = 10
MAX_Z_SCORE = 4
MIN_SAMPLES_FOR_Z_TEST = 8  # with fewer, the tails of Student's t distribution make a large z common


class Alert(NamedTuple):
    kind: str
    message: str
    examples: TableExcerpt


def find_alerts(reader: Reader, sweep: str, data: SweepData, agreement: pd.DataFrame) -> Iterator[Alert]:
    """Yield the warnings in display order. `agreement` is the result of `read_agreement`."""
    results = data.results
    is_failed = results["status"] == "failed"
    if failed_point_count := results.loc[is_failed, "point_id"].nunique():
        yield _build_failure_alert(reader, sweep, failed_point_count)
    for status, reason, rows in _group_by_reason(results[~is_failed]):
        yield _build_alert(status, reason, rows, ["samples"])
    # A histogram of a partial or outdated point has the status of that point's results, reported above.
    bins = data.histograms[data.histograms["status"].isin(["unconverged", "out_of_domain"])]
    histograms = bins.drop_duplicates(["point_id", "quantity"]).assign(value=None, stderr=None)
    for status, reason, rows in _group_by_reason(histograms):
        yield _build_alert(status, reason, rows, ["samples"], noun="histogram")
    if len(rows := results[results["undecided"] > 0]):
        yield _build_alert(
            "undecided", "some samples exhausted their budget.", rows, ["samples", "undecided"]
        )
    if len(rows := _select_large_z_scores(agreement)):
        reason = f"more than {MAX_Z_SCORE} standard errors from the theory of the same limit."
        yield _build_alert("large z", reason, rows, ["theory", "z_score"])
    yield from _find_threshold_alerts(reader, sweep)


def _select_large_z_scores(agreement: pd.DataFrame) -> pd.DataFrame:
    # At finite n a difference from the limit is expected, so only rows without n are tested.
    is_tested = agreement["n"].isna() & (agreement["status"] == "done")
    rows = agreement[is_tested & (agreement["samples"] >= MIN_SAMPLES_FOR_Z_TEST)]
    rows = rows[rows["z_score"].abs() > MAX_Z_SCORE]
    return rows.assign(z_score=rows["z_score"].round(1))


def _group_by_reason(rows: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield (status, reason, rows) for each status but `done`. Rare reasons beyond the limit are merged."""
    for status, status_rows in rows[rows["status"] != "done"].groupby("status", observed=True):
        reasons = status_rows["reason"].fillna("")
        is_frequent = reasons.isin(reasons.value_counts().index[:MAX_REASONS_PER_STATUS])
        reasons = reasons.where(is_frequent, "Other reasons; see the column `reason`.")
        for reason, group in status_rows.groupby(reasons):
            yield str(status), str(reason), group


def _find_threshold_alerts(reader: Reader, sweep: str) -> Iterator[Alert]:
    records, table = read_threshold_rows(reader, sweep).to_records(), build_threshold_table(reader, sweep)
    rows = pd.DataFrame(records, columns=["name", "status", "reason", "search_id"])
    # A threshold that is not from a search is a row of `results`, and is reported with those.
    groups = list(_group_by_reason(rows[rows["search_id"].notna()]))
    if mismatch_indices := [
        index for index, record in enumerate(records) if excludes_published_value(record)
    ]:
        groups.append(("differs from published", PUBLISHED_MISMATCH, rows.iloc[mismatch_indices]))
    for kind, reason, group in groups:
        examples = Table(table.columns, [table.rows[index] for index in group.index]).drop_empty_columns()
        message = f"{format_count(len(group), 'threshold')}{format_names(group['name'])}: {reason}"
        yield Alert(kind, message, TableExcerpt.from_table(examples, MAX_EXAMPLES))


def _build_failure_alert(reader: Reader, sweep: str, point_count: int) -> Alert:
    columns = ", ".join(["experiment", "method", *AXES, "options", "cause"])
    query = f"SELECT {columns} FROM failures WHERE sweep = :sweep LIMIT :max_rows"
    examples = reader.run_query(query, sweep=sweep, max_rows=MAX_EXAMPLES).drop_empty_columns()
    message = f"{format_count(point_count, 'point')}: the next run retries failed points."
    return Alert("failed", message, TableExcerpt(examples, point_count))


def _build_alert(
    kind: str, reason: str, rows: pd.DataFrame, extra_columns: Sequence[str], noun: str = "result"
) -> Alert:
    examples = TableExcerpt.from_estimates(
        rows, MAX_EXAMPLES, leading_columns=["experiment"], trailing_columns=extra_columns
    )
    message = f"{format_count(len(rows), noun)}{format_names(rows['quantity'].unique())}: {reason}"
    return Alert(kind, message, examples)
