"""The output of `randsat status`."""

import sys
import time
from datetime import UTC, datetime
from typing import Any

from randsat_ray.axes import AXES
from randsat_ray.formats.tables import Table, format_text
from randsat_ray.formats.units import format_count, format_duration
from randsat_ray.store.reader import Reader
from randsat_ray.store.reasons import (
    count_partial_reasons,
    count_result_reasons,
    count_search_reasons,
    format_reasons,
)

HEARTBEAT_TIMEOUT_SECONDS = 60  # a running driver updates its row every few seconds
MAX_LISTED_FAILURES = 20
REFRESH_INTERVAL_SECONDS = 2
CLEAR_SCREEN = "\x1b[H\x1b[J"

# The column of the view `progress` under each heading.
_COUNT_COLUMNS = {
    "points": "points",
    "done": "points_done",
    "left": "points_left",
    "failed": "points_failed",
    "samples": "samples_done",
    "to draw": "samples_left",
}
_SWEEP_FILTER = "sweep = COALESCE(:sweep_name, sweep)"
_PROGRESS_QUERY = f"SELECT * FROM progress WHERE {_SWEEP_FILTER} ORDER BY sweep"
_FAILURES_QUERY = (
    f"SELECT sweep, experiment, method, {', '.join(AXES)}, cause FROM failures "
    f"WHERE {_SWEEP_FILTER} LIMIT {MAX_LISTED_FAILURES}"
)

type ProgressRow = dict[str, Any]


def print_status(reader: Reader, sweep_name: str | None, watch: bool) -> None:
    """Print the status of one sweep, or of all if `sweep_name` is None.

    With `watch`, repeat until the store has a sweep and no work remains.
    """
    prefix = CLEAR_SCREEN if watch and sys.stdout.isatty() else ""
    while True:
        progress = reader.run_query(_PROGRESS_QUERY, sweep_name=sweep_name).to_records()
        print(prefix + _format_status(reader, sweep_name, progress), end="", flush=True)
        has_remaining_work = any(row["points_left"] or row["searches_left"] for row in progress)
        if not watch or (progress and not has_remaining_work):
            return
        time.sleep(REFRESH_INTERVAL_SECONDS)


def _format_status(reader: Reader, sweep_name: str | None, progress: list[ProgressRow]) -> str:
    rows = [
        (row["sweep"], *(row[column] for column in _COUNT_COLUMNS.values()), _format_last_run(row))
        for row in progress
    ]
    text = format_text(Table(["sweep", *_COUNT_COLUMNS, "last run"], rows))
    if open_search_count := sum(row["searches_left"] for row in progress):
        text += f"Unfinished threshold searches, which will add points: {open_search_count:,}\n"
    reason_counts = [
        *count_partial_reasons(reader, sweep_name, sum(row["points_left"] for row in progress)),
        *count_search_reasons(reader, sweep_name),
        *count_result_reasons(reader, sweep_name),
    ]
    if reason_counts:
        text += f"\n{format_reasons(reason_counts)}"
    if failed_count := sum(row["points_failed"] for row in progress):
        failures = reader.run_query(_FAILURES_QUERY, sweep_name=sweep_name).drop_empty_columns()
        text += f"\nFailed points, which the next run retries:\n{format_text(failures)}"
        if failed_count > MAX_LISTED_FAILURES:
            text += "The view `failures` lists them all.\n"
    return text


def _format_last_run(row: ProgressRow) -> str:
    if row["last_run"] is None:
        return ""
    updated_at = datetime.fromisoformat(str(row["updated_at"])).replace(tzinfo=UTC)
    age_seconds = max((datetime.now(UTC) - updated_at).total_seconds(), 0)
    if row["last_run"] != "running":
        return f"{row['last_run']}, {format_duration(age_seconds)} ago"
    if age_seconds > HEARTBEAT_TIMEOUT_SECONDS:
        return f"no heartbeat for {format_duration(age_seconds)}: killed, or disconnected from the store"
    eta = "" if row["seconds_left"] is None else f", ETA {format_duration(max(row['seconds_left'], 0))}"
    return f"running on {format_count(row['workers'], 'worker')}{eta}"
