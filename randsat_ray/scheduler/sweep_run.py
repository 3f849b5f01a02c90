"""The run loop of one sweep: dispatching its backlog, recording results and advancing its searches."""

import functools
import logging
import time
from typing import NamedTuple

from randsat_ray.checkpoints import CheckpointPolicy
from randsat_ray.formats.units import format_count
from randsat_ray.scheduler.backlog import Backlog
from randsat_ray.scheduler.cancellation import CancellationToken, Interrupted
from randsat_ray.scheduler.progress import ProgressFactory, ProgressListener, log_progress
from randsat_ray.scheduler.recorder import Recorder, RunReport
from randsat_ray.scheduler.search_coordinator import SearchCoordinator
from randsat_ray.scheduler.stored_samples import StoredSamples
from randsat_ray.scheduler.worker_manager import WorkerManager
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.provenance import find_modified_sources
from randsat_ray.store.refresh import refresh_estimates
from randsat_ray.store.registration import SweepRegistration
from randsat_ray.store.writer import RunStatus, Writer
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.shards import Shard

logger = logging.getLogger(__name__)

TICK_SECONDS = 0.2
SEARCH_INTERVAL_SECONDS = 1  # between two steps of the searches, while other work is queued
STORE_BYTES_PER_SECOND = 25e6  # that the checkpoints of all workers may add up to


class RunOptions(NamedTuple):
    checkpoint_policy: CheckpointPolicy = CheckpointPolicy()
    open_progress: ProgressFactory = log_progress


def run_sweep(
    sweep: Sweep,
    shard: Shard,
    database: Database,
    workers: WorkerManager,
    cancellation: CancellationToken,
    options: RunOptions = RunOptions(),  # noqa: B008 (immutable)
) -> RunReport:
    """Compute and store the missing samples of this shard of `sweep`, until done or cancelled."""
    started_at, requests = time.monotonic(), shard.select_requests(sweep)
    report = RunReport(sweep.name, point_count=len(requests), remaining_count=len(requests))
    try:
        refresh_estimates(database)
        registration = SweepRegistration(database, sweep, is_shard=shard.shard_count > 1)
        samples = StoredSamples(database, registration.sweep_row)
        searches = SearchCoordinator(sweep, requests, database, registration, samples)
        unfinished, dropped_count = searches.register_sweep(shard.select_searches(sweep))
        report.point_count, report.remaining_count = len(searches.requests), len(unfinished)
        report.open_search_count = searches.open_count
        _log_start(sweep, shard, database, report, dropped_count)
        writer = samples.writer = Writer(database, registration.sweep_row, sweep)
        try:
            with options.open_progress(report) as show_progress:
                backlog = Backlog(samples)
                backlog.add_requests(unfinished)
                loop = _RunLoop(backlog, searches, workers, writer, report, cancellation)
                loop.run_to_completion(options.checkpoint_policy, show_progress)
        finally:
            _close_writer(writer, report)
    except Interrupted:
        pass
    except RetryCancelledError:
        report.is_stored = False
        if cancellation.is_time_limit_too_short and not database.is_waiting:
            report.is_stuck = True
            report.failures.append("the time limit passed before any work was dispatched")
    report.seconds = time.monotonic() - started_at
    return report


def _log_start(sweep: Sweep, shard: Shard, database: Database, report: RunReport, dropped_count: int) -> None:
    points = format_count(report.point_count, "point")
    if shard.shard_count > 1:
        points += f" in shard {shard.shard_index}/{shard.shard_count}"
    dropped = f"; {dropped_count:,} left the sweep and stay stored" if dropped_count else ""
    logger.info(f"{sweep.name}: {points}, {report.done_count:,} already done{dropped}")
    for name in database.run_transaction(functools.partial(find_modified_sources, sweep=sweep)):
        logger.warning(f"  The file of {name} has changed. Raise `version` if its numbers have.")


def _close_writer(writer: Writer, report: RunReport) -> None:
    """Commit what is buffered, and take whatever could not be committed out of `report`."""
    writer.run_status = writer.run_status._replace(outcome=report.outcome, seconds_left=None)
    try:
        writer.close()
    finally:
        report.remaining_count += writer.uncommitted_counts["done"]
        report.sample_count -= writer.uncommitted_counts["samples"]


class _RunLoop:
    def __init__(
        self,
        backlog: Backlog,
        searches: SearchCoordinator,
        workers: WorkerManager,
        writer: Writer,
        report: RunReport,
        cancellation: CancellationToken,
    ) -> None:
        self._backlog, self._searches, self._workers = backlog, searches, workers
        self._writer, self._report, self._cancellation = writer, report, cancellation
        self._recorder = Recorder(backlog.updates, writer, report, searches.mark_finished)
        self._next_tick = self._next_search_step = 0.0

    def run_to_completion(self, policy: CheckpointPolicy, show_progress: ProgressListener) -> None:
        backlog, workers, cancellation = self._backlog, self._workers, self._cancellation
        try:
            while not cancellation.is_cancelled():
                self._advance_searches_if_due()
                if backlog.is_empty and not (workers.busy_count or self._searches.can_advance()):
                    break
                if time.monotonic() >= self._next_tick:
                    workers.resize_pool(backlog)
                    self._record_results()
                    show_progress(self._writer.run_status)
                    self._next_tick = time.monotonic() + TICK_SECONDS
                self._dispatch_and_wait(policy)
            workers.process_events(0)
            self._record_results()
            cancellation.has_progress |= self._recorder.has_progress
            if cancellation.is_time_limit_too_short:
                self._fail_points_in_progress()
        finally:
            self._record_results(is_final=True)
            cancellation.has_progress |= self._recorder.has_progress  # also after an exception

    def _advance_searches_if_due(self) -> None:
        # A step costs several transactions, so steps are batched while the workers have other work.
        is_due = not self._searches.is_finished and (
            time.monotonic() >= self._next_search_step or not self._backlog.has_work()
        )
        if is_due or self._backlog.updates.loaded_sample_count:
            self._recorder.record_updates()
        if is_due and self._searches.can_advance():
            self._writer.flush()
            self._add_requests(self._searches.advance_searches())
            self._next_search_step = time.monotonic() + SEARCH_INTERVAL_SECONDS

    def _add_requests(self, requests: list[Request]) -> None:
        self._backlog.add_requests(requests)
        report = self._report
        report.point_count, report.open_search_count = len(self._searches.requests), self._searches.open_count
        report.remaining_count += len(requests)
        report.failed_rows -= {request.point_row for request in requests}
        if requests and self._workers.busy_count == len(self._workers.workers):
            self._workers.resize_pool(self._backlog)

    def _dispatch_and_wait(self, policy: CheckpointPolicy) -> None:
        backlog, workers = self._backlog, self._workers
        if self._writer.is_buffer_full:
            workers.process_events(0)
            time.sleep(TICK_SECONDS / 10)  # a pool may return at once, and spinning would starve the writer
            return
        policy = policy.limit_write_rate(STORE_BYTES_PER_SECOND / max(len(workers.workers), 1))
        workers.dispatch_batches(
            backlog, policy._replace(deadline_seconds=self._cancellation.get_seconds_until_suspension())
        )
        has_driver_work = backlog.updates.loaded_sample_count or not (
            workers.busy_count or backlog.has_work()
        )
        workers.process_events(0 if has_driver_work else TICK_SECONDS)

    def _record_results(self, is_final: bool = False) -> None:
        self._recorder.record_updates(is_final)
        report, workers, queued_seconds = self._report, self._workers, self._backlog.remaining_seconds
        seconds_left = None
        if not is_final and queued_seconds is not None and workers.busy_count:
            seconds_left = (queued_seconds + workers.seconds_in_flight) / workers.busy_count
        self._writer.run_status = RunStatus(
            workers=len(workers.workers),
            worker_hosts=sorted(workers.hosts),
            samples=report.sample_count,
            cpu_seconds=report.cpu_seconds,
            seconds_left=seconds_left,
        )

    def _fail_points_in_progress(self) -> None:
        """Fail the points for which the time limit is too short, or a job would resubmit itself for ever."""
        running = [
            (assignment.queue, assignment.ranges[0]) for assignment in self._workers.list_assignments()
        ]
        queued = [(queue, head) for queue in self._backlog.queues if (head := queue.peek_range())]
        cause = (
            "one sample takes longer than the time limit"
            if running
            else "no worker began before the time limit"
        )
        for queue, sample_range in running or queued:
            self._report.is_stuck = True
            for accumulator in sample_range.accumulators:
                queue.fail_point(accumulator, cause)
