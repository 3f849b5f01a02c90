"""The progress bar of `randsat run` on a terminal."""

import contextlib
import time
from collections.abc import Iterator

from rich.progress import BarColumn, Progress, TextColumn

from randsat_ray.cli.console import console
from randsat_ray.scheduler.progress import ProgressListener, format_progress, log_progress
from randsat_ray.scheduler.recorder import RunReport
from randsat_ray.store.writer import RunStatus


def open_progress(report: RunReport) -> contextlib.AbstractContextManager[ProgressListener]:
    """Draw a bar on a terminal, and log lines elsewhere."""
    return _draw_bar(report) if console.is_interactive else log_progress(report)


@contextlib.contextmanager
def _draw_bar(report: RunReport) -> Iterator[ProgressListener]:
    bar = Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, started_at = bar.add_task("starting", total=1), time.monotonic()

    def update_bar(status: RunStatus) -> None:
        elapsed, seconds_left = time.monotonic() - started_at, status.seconds_left
        finished_fraction = 1 - report.remaining_count / max(report.point_count, 1)
        fraction = elapsed / (elapsed + seconds_left) if seconds_left else finished_fraction
        bar.update(task, description=format_progress(report, status), completed=fraction, refresh=True)

    with bar:
        yield update_bar
