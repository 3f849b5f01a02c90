"""Passing results to the store's writer, and keeping the totals of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field

from randsat_ray.scheduler.work_queue import PendingUpdates
from randsat_ray.store.writer import RequestUpdate, Writer
from randsat_ray.sweep.accumulator import SampleAccumulator
from randsat_ray.sweep.requests import Request

MAX_REPORTED_FAILURES = 5
MAX_TRACKED_ROWS = 1000  # beyond the failed ones; more would not change `has_progress`


@dataclass
class RunReport:
    """The totals of one run of a sweep."""

    sweep: str
    point_count: int = 0
    remaining_count: int = 0
    failed_rows: set[int] = field(default_factory=set)
    open_search_count: int = 0
    capped_count: int = 0  # points that reached max_samples before their target error
    sample_count: int = 0  # computed by this run
    checkpoint_count: int = 0
    cpu_seconds: float = 0.0
    seconds: float = 0.0
    failures: list[str] = field(default_factory=list)  # up to MAX_REPORTED_FAILURES messages
    is_stuck: bool = (
        False  # the time limit passed without a sample or a checkpoint, so a rerun would not help
    )
    is_stored: bool = True  # False if the run stopped while the database was locked or unreachable

    @property
    def failed_count(self) -> int:
        return len(self.failed_rows)

    @property
    def done_count(self) -> int:
        return self.point_count - self.remaining_count - self.failed_count

    @property
    def outcome(self) -> str:
        if (self.remaining_count or self.open_search_count or not self.is_stored) and not self.is_stuck:
            return "stopped"
        return "failed" if self.failed_count or self.is_stuck else "done"


class Recorder:
    def __init__(
        self,
        updates: PendingUpdates,
        writer: Writer,
        report: RunReport,
        on_finished: Callable[[Request], None],
    ) -> None:
        """`on_finished` is called for each point that is done or has failed."""
        self._updates, self._writer, self._report, self._on_finished = updates, writer, report, on_finished
        self._partial: dict[SampleAccumulator, None] = {}
        self._advanced_rows: set[int] = set()

    @property
    def has_progress(self) -> bool:
        """Whether a point has advanced without failing. A failing one gets a few samples in every run."""
        return not self._advanced_rows <= self._report.failed_rows

    def record_updates(self, is_final: bool = False) -> None:
        """With `is_final`, unfinished points are estimated from all of their contiguous samples."""
        updates, report = self._updates.take_all(), self._report
        if len(self._advanced_rows) <= report.failed_count + MAX_TRACKED_ROWS:
            self._advanced_rows.update(row for row, _ in (*updates.chunks, *updates.checkpoints))
        report.sample_count += sum(chunk.sample_count for _, chunk in updates.chunks)
        report.cpu_seconds += sum(chunk.cpu_seconds for _, chunk in updates.chunks)
        report.checkpoint_count += len(updates.checkpoints)
        for (point_row, sample_index), checkpoint in updates.checkpoints.items():
            self._writer.add_checkpoint(point_row, sample_index, checkpoint)
        accumulators = updates.accumulators | self._partial if is_final else updates.accumulators
        self._writer.add_results(
            updates.chunks, [self._create_update(accumulator, is_final) for accumulator in accumulators]
        )

    def _create_update(self, accumulator: SampleAccumulator, is_final: bool) -> RequestUpdate:
        request, state, target = accumulator.request, accumulator.state, accumulator.target_sample_count
        available_count = min(accumulator.contiguous_sample_count, target)
        # Intermediate estimates are made at powers of two: together they cost as much as the last one.
        used_count = (
            available_count if is_final or state == "done" else (1 << available_count.bit_length()) >> 1
        )
        summary = None
        if state == "done" or (state == "partial" and used_count > request.estimate_sample_count):
            summary, request.estimate_sample_count = accumulator.compute_summary(used_count), used_count
        self._update_report(accumulator)
        # `compute_summary` may have failed the point, so its state is read again.
        return RequestUpdate(
            request, accumulator.state, target, available_count, accumulator.failure, summary
        )

    def _update_report(self, accumulator: SampleAccumulator) -> None:
        if accumulator.state == "partial":
            self._partial[accumulator] = None
            return
        request, report = accumulator.request, self._report
        self._partial.pop(accumulator, None)
        self._on_finished(request)
        report.remaining_count -= 1
        if accumulator.state == "done":
            report.capped_count += accumulator.has_reached_max_samples
        else:
            report.failed_rows.add(request.point_row)
            if len(report.failures) < MAX_REPORTED_FAILURES:
                report.failures.append(f"{request.point}: {accumulator.failure}")
