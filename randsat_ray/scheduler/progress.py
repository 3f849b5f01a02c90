"""Reporting the progress of a run."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from randsat_ray.formats.units import format_count, format_duration
from randsat_ray.scheduler.recorder import RunReport
from randsat_ray.store.writer import RunStatus

logger = logging.getLogger(__name__)

MIN_LOG_INTERVAL_SECONDS = 5
MAX_LOG_INTERVAL_SECONDS = 300

type ProgressListener = Callable[[RunStatus], None]  # called several times a second
type ProgressFactory = Callable[[RunReport], contextlib.AbstractContextManager[ProgressListener]]


def format_progress(report: RunReport, status: RunStatus) -> str:
    eta = "unknown" if status.seconds_left is None else format_duration(max(status.seconds_left, 0))
    if status.seconds_left is not None and report.open_search_count:
        eta += " for the current probes"
    parts = [
        f"{report.point_count - report.remaining_count:,}/{report.point_count:,} points",
        *([f"{report.open_search_count:,} searching"] if report.open_search_count else []),
        format_count(status.samples, "sample"),
        format_count(status.workers, "worker") if status.workers else "waiting for workers",
        f"ETA {eta}",
    ]
    return ", ".join(parts)


@contextlib.contextmanager
def log_progress(report: RunReport) -> Iterator[ProgressListener]:
    """Log a line at intervals that grow with the elapsed time."""
    started_at, next_line_seconds = time.monotonic(), float(MIN_LOG_INTERVAL_SECONDS)

    def log_if_due(status: RunStatus) -> None:
        nonlocal next_line_seconds
        if (elapsed := time.monotonic() - started_at) >= next_line_seconds:
            logger.info(f"{report.sweep}: {format_progress(report, status)}")
            next_line_seconds = elapsed + min(
                max(MIN_LOG_INTERVAL_SECONDS, elapsed / 5), MAX_LOG_INTERVAL_SECONDS
            )

    yield log_if_due
