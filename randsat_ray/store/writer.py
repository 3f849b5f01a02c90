"""Committing a run's results from a background thread."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, update

from randsat_ray.declaration.quantities import Bin, Estimate
from randsat_ray.store import bulk
from randsat_ray.store.checkpoints import CheckpointKey, delete_completed_checkpoints, write_checkpoints
from randsat_ray.store.chunks import insert_chunks, pack_chunks
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.provenance import add_run
from randsat_ray.store.tables import bins, estimates, get_utc_time, requests, runs
from randsat_ray.sweep.accumulator import Chunk, RequestState, Summary
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request

COMMIT_INTERVAL_SECONDS = 0.5
HEARTBEAT_INTERVAL_SECONDS = 5

# A cancelled run waits this long for the database, plus the time that its buffer takes at the rates below.
SHUTDOWN_TIMEOUT_SECONDS = 1.0
MIN_ITEMS_PER_SECOND = 10_000
MIN_BYTES_PER_SECOND = 20_000_000

# Above any of these limits the workers pause, because a kill would lose the buffer.
MAX_BUFFER_ITEMS = 20_000
MAX_BUFFER_BYTES = 100_000_000
MAX_BUFFER_SECONDS = 60


class RequestUpdate(NamedTuple):
    """The progress of one request."""

    request: Request
    state: RequestState
    target_sample_count: int
    contiguous_sample_count: int
    failure: str | None
    summary: Summary | None  # None keeps the estimate that the views show


class RunStatus(NamedTuple):
    """The progress of a run. Each field is a column of `runs`."""

    outcome: str = "running"
    workers: int = 0
    worker_hosts: Sequence[str] = ()
    samples: int = 0
    cpu_seconds: float = 0.0
    seconds_left: float | None = None


class Writer:
    """Buffers the results of one run of `sweep`, and commits them from its own thread until `close`.

    Once that thread has failed, each method raises its error.

    Attributes:
        run_status: Set by the caller, and written with each commit.
        uncommitted_counts: The number of "samples", and of updates in each state, that are not committed.
    """

    def __init__(self, database: Database, sweep_row: int, sweep: Sweep) -> None:
        self.run_status = RunStatus()
        self.uncommitted_counts: Counter[str] = Counter()
        self._database, self._sweep_row = database, sweep_row
        self._run_row = database.run_transaction(
            lambda connection: add_run(connection, sweep_row, sweep, **self.run_status._asdict())
        )
        self._chunks: list[tuple[int, Chunk]] = []
        self._updates: list[RequestUpdate] = []
        self._checkpoints: dict[CheckpointKey, bytes] = {}
        self._uncommitted_items = self._uncommitted_bytes = 0  # including the transaction in progress
        self._committed_at = time.monotonic()
        self._lock, self._commit_requested = threading.Lock(), threading.Event()
        self._is_closing = self._is_committing = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run_commit_loop, name="randsat-writer", daemon=True)
        self._thread.start()

    def add_results(self, new_chunks: Sequence[tuple[int, Chunk]], updates: Sequence[RequestUpdate]) -> None:
        """Buffer chunks, each with the row of its point, and updates. They are committed together."""
        with self._lock:
            self._chunks += new_chunks
            self._updates += updates
            self._uncommitted_items += len(new_chunks) + len(updates)
            self._uncommitted_bytes += _count_bytes(new_chunks)
            self.uncommitted_counts += _count_results(new_chunks, updates)
        self._check_buffer()

    def add_checkpoint(self, point_row: int, sample_index: int, data: bytes) -> None:
        """Buffer the checkpoint of an unfinished sample. It replaces an older one, buffered or stored."""
        with self._lock:
            older = self._checkpoints.get((point_row, sample_index))
            self._checkpoints[point_row, sample_index] = data
            self._uncommitted_items += older is None
            self._uncommitted_bytes += len(data) - len(older or b"")
        self._check_buffer()

    @property
    def is_buffer_full(self) -> bool:
        """Whether the caller should stop dispatching work until the next commit."""
        return (
            self._uncommitted_items > MAX_BUFFER_ITEMS
            or self._uncommitted_bytes > MAX_BUFFER_BYTES
            or time.monotonic() - self._committed_at > MAX_BUFFER_SECONDS
        )

    def flush(self) -> None:
        """Wait until the buffer is committed.

        Raises:
            RetryCancelledError: The run was cancelled, and the commit did not finish in time.
        """
        self._wait_while(lambda: self._uncommitted_items > 0)

    def close(self) -> None:
        """Commit the buffer and `run_status`, and end the thread. Raises as `flush` does."""
        self._is_closing = True
        self._wait_while(lambda: True)

    def _check_buffer(self) -> None:
        if self._error:
            raise self._error
        if self.is_buffer_full:
            self._commit_requested.set()

    def _wait_while(self, is_pending: Callable[[], bool]) -> None:
        self._commit_requested.set()
        cancelled_at = None
        while self._thread.is_alive() and is_pending() and not self._error:
            self._thread.join(0.002)
            if self._database.should_stop():
                cancelled_at = cancelled_at or time.monotonic()
                if time.monotonic() - cancelled_at > self._compute_shutdown_timeout():
                    with self._lock:
                        self._error = RetryCancelledError()
                    if self._is_committing:
                        self._thread.join(SHUTDOWN_TIMEOUT_SECONDS)
                    break
        if self._error:
            raise self._error

    def _compute_shutdown_timeout(self) -> float:
        return (
            SHUTDOWN_TIMEOUT_SECONDS
            + self._uncommitted_items / MIN_ITEMS_PER_SECOND
            + self._uncommitted_bytes / MIN_BYTES_PER_SECOND
        )

    def _run_commit_loop(self) -> None:
        try:
            is_last = False
            while not is_last:
                self._commit_requested.wait(COMMIT_INTERVAL_SECONDS)
                self._commit_requested.clear()
                is_last = self._is_closing
                is_heartbeat_due = time.monotonic() - self._committed_at > HEARTBEAT_INTERVAL_SECONDS
                if is_last or self._uncommitted_items or is_heartbeat_due:
                    self._commit_buffer()
        except BaseException as error:
            self._error = error

    def _commit_buffer(self) -> None:
        with self._lock:
            new_chunks, updates, checkpoints = self._chunks, self._updates, self._checkpoints
            self._chunks, self._updates, self._checkpoints = [], [], {}
        packed_chunks = pack_chunks(new_chunks)
        summaries = [(change.request.point_row, change.summary) for change in updates if change.summary]

        def write_buffer(connection: Connection) -> None:
            insert_chunks(connection, packed_chunks)
            write_checkpoints(connection, checkpoints)
            if new_chunks or checkpoints:  # a new checkpoint's sample may have come from another driver
                point_rows = (point_row for point_row, _ in itertools.chain(new_chunks, checkpoints))
                delete_completed_checkpoints(connection, point_rows)
            write_summaries(connection, summaries)
            _write_progress(connection, self._sweep_row, updates)
            run_values = self.run_status._asdict() | {"updated_at": get_utc_time()}
            connection.execute(update(runs).filter_by(id=self._run_row).values(run_values))
            with self._lock:
                if self._error:  # the run has stopped waiting, and has reported these results as not stored
                    raise self._error
                self._is_committing = True

        self._database.run_transaction(write_buffer, should_stop=lambda: self._error is not None)
        with self._lock:
            self._uncommitted_items -= len(new_chunks) + len(updates) + len(checkpoints)
            self._uncommitted_bytes -= _count_bytes(new_chunks) + sum(map(len, checkpoints.values()))
            self.uncommitted_counts -= _count_results(new_chunks, updates)
            self._is_committing = False
        self._committed_at = time.monotonic()


def write_summaries(connection: Connection, summaries: Sequence[tuple[int, Summary]]) -> None:
    """Insert the estimates and histograms of summaries, each with its point row. Existing rows are kept."""
    estimate_columns = ("point", "sample_count", "quantity", "cpu_seconds", "converged", *Estimate._fields)
    bin_columns = ("point", "sample_count", "quantity", "bin", "converged", *Bin._fields)
    estimate_rows: list[bulk.Values] = []
    bin_rows: list[bulk.Values] = []
    for point_row, summary in summaries:
        for quantity, estimate in summary.estimates.items():
            estimate_rows.append(
                (
                    point_row,
                    summary.sample_count,
                    quantity,
                    summary.cpu_seconds,
                    not estimate.reason,
                    *estimate,
                )
            )
        for quantity, histogram in summary.histograms.items():
            bin_rows += [
                (point_row, summary.sample_count, quantity, index, not histogram_bin.reason, *histogram_bin)
                for index, histogram_bin in enumerate(histogram)
            ]
    bulk.insert_missing(connection, estimates, estimate_columns, estimate_rows)
    bulk.insert_missing(connection, bins, bin_columns, bin_rows)


_NEW_ESTIMATE_COUNT = bindparam("new_estimate_count", type_=requests.c.estimate_sample_count.type)
_PROGRESS_STATEMENT = (
    update(requests)
    .where(requests.c.sweep == bindparam("sweep_row"), requests.c.point == bindparam("point_row"))
    # Another driver may have finished the point, or registered it with another target.
    .where(
        requests.c.sampling_target == bindparam("target_text"), requests.c.state != literal_column("'done'")
    )
    .values(estimate_sample_count=func.coalesce(_NEW_ESTIMATE_COUNT, requests.c.estimate_sample_count))
)
_PROGRESS_PARAMETERS = (
    *("sweep_row", "point_row", "target_text", "new_estimate_count"),
    *("state", "target_sample_count", "contiguous_sample_count", "failure"),
)


def _write_progress(connection: Connection, sweep_row: int, updates: Sequence[RequestUpdate]) -> None:
    rows = [
        (
            sweep_row,
            request.point_row,
            request.sampling_target.text,
            0 if state == "failed" else summary and summary.sample_count,
            state,
            target_sample_count,
            contiguous_sample_count,
            failure,
        )
        for request, state, target_sample_count, contiguous_sample_count, failure, summary in updates
    ]
    bulk.execute_many(connection, _PROGRESS_STATEMENT, _PROGRESS_PARAMETERS, rows)


def _count_results(new_chunks: Sequence[tuple[int, Chunk]], updates: Sequence[RequestUpdate]) -> Counter[str]:
    counts = Counter(samples=sum(chunk.sample_count for _, chunk in new_chunks))
    counts.update(change.state for change in updates)
    return counts


def _count_bytes(new_chunks: Sequence[tuple[int, Chunk]]) -> int:
    return sum(len(chunk.records) for _, chunk in new_chunks)
