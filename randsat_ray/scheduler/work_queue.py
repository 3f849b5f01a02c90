"""The remaining work of one method: splitting it into batches by measured cost, and accepting the results."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from randsat_ray.checkpoints import CheckpointPolicy
from randsat_ray.declaration import Method
from randsat_ray.sweep.accumulator import Chunk, SampleAccumulator, claim_curve_ranges
from randsat_ray.sweep.evaluation import Batch, Outcome, Task
from randsat_ray.sweep.requests import Request

MAX_TASKS = 2000  # per batch, which bounds the driver's time for one
MAX_BATCH_BYTES = 8_000_000
MAX_CRASHES = 3
OVERRUN_FACTOR = 1.5  # a batch returns unfinished after this multiple of its planned duration
STRIDE_SECONDS = 0.05
MAX_LOADED_SAMPLES = 4_000_000  # from the store, before finished points are recorded and released
COST_DECAY = 0.8  # weight of earlier batches in the estimate of seconds per unit of work

type CheckpointLoader = Callable[[int, int], bytes | None]  # by point row and sample index


class LoadedCurve(NamedTuple):
    """The points of a curve, with what the store holds for them."""

    accumulators: list[SampleAccumulator]
    checkpoint_indices: frozenset[int]  # samples that have a checkpoint


@dataclass(slots=True)
class SampleRange:
    """Consecutive samples that some points of one curve need."""

    accumulators: Sequence[SampleAccumulator]
    first_index: int
    sample_count: int
    crash_count: int = 0
    is_suspended: bool = False  # it is a single sample, and has a checkpoint
    checkpoint: bytes | None = None  # held only until dispatch; after a crash it is loaded from the store

    @property
    def request(self) -> Request:
        return self.accumulators[0].request

    @property
    def memory(self) -> float:
        return max(accumulator.request.memory for accumulator in self.accumulators)


class BatchLimits(NamedTuple):
    seconds: float  # planned duration
    available_memory: float = math.inf
    routine_only: bool = False
    checkpoint_policy: CheckpointPolicy | None = None


class Assignment(NamedTuple):
    """The driver's record of a batch in flight."""

    queue: WorkQueue
    ranges: list[SampleRange]
    memory: float
    seconds: float  # expected; 0 if unknown
    is_routine: bool  # short and not suspected of a crash, so another batch may queue behind it


@dataclass
class PendingUpdates:
    """Results that have not been passed to the store yet."""

    chunks: list[tuple[int, Chunk]] = field(default_factory=list)  # with the point row
    accumulators: dict[SampleAccumulator, None] = field(default_factory=dict)  # an ordered set
    checkpoints: dict[tuple[int, int], bytes] = field(default_factory=dict)  # by point row and sample index
    loaded_sample_count: int = 0

    def take_all(self) -> PendingUpdates:
        """Return the contents, and become empty."""
        contents = replace(self)
        self.chunks, self.accumulators, self.checkpoints, self.loaded_sample_count = [], {}, {}, 0
        return contents


class WorkQueue:
    """Work is measured in the units of `Parameters.work`. Until a curve is loaded, its minimum is assumed."""

    def __init__(
        self, method: Method, seed: int, updates: PendingUpdates, load_checkpoint: CheckpointLoader
    ) -> None:
        self._method, self._seed, self._updates, self._load_checkpoint = (
            method,
            seed,
            updates,
            load_checkpoint,
        )
        self._loaders: deque[Iterator[LoadedCurve]] = deque()
        self._ranges: deque[SampleRange] = deque()
        self._isolated_points: set[SampleAccumulator] = set()  # retried separately after their curve failed
        self._unloaded_sample_count = self._queued_sample_count = 0
        self._unloaded_work = self._queued_work = 0.0
        self._assumed_work = self._claimed_work = 0.0  # of the loaded curves
        self._recent_seconds = self._recent_work = 0.0

    @property
    def is_empty(self) -> bool:
        return not (self._loaders or self._ranges)

    @property
    def remaining_sample_count(self) -> int:
        return self._unloaded_sample_count + self._queued_sample_count

    @property
    def remaining_seconds(self) -> float | None:
        """The time that one worker would need, or None before the first measurement."""
        if not self._recent_work:
            return None if self.remaining_sample_count else 0.0
        growth = self._claimed_work / self._assumed_work if self._assumed_work else 1  # by stopping rules
        work = self._queued_work + self._unloaded_work * growth
        return max(work, 0) * self._recent_seconds / self._recent_work

    def add_curves(self, curves: Sequence[Sequence[Request]], loader: Iterator[LoadedCurve]) -> None:
        """Append `curves`. `loader` yields them in order, and is advanced only when work is needed."""
        self._loaders.append(loader)
        for request, *_ in curves:
            self._unloaded_sample_count += (missing_count := _count_missing_samples(request))
            self._unloaded_work += missing_count * request.work

    def peek_range(self) -> SampleRange | None:
        """Return the next range. To bound its time, this may return None although the queue is not empty."""
        for _ in range(MAX_TASKS):
            if not self._ranges:
                if self._updates.loaded_sample_count > MAX_LOADED_SAMPLES or not self._loaders:
                    break
                self._load_next_curve()
                continue
            head = self._ranges[0]
            if active := [accumulator for accumulator in head.accumulators if accumulator.failure is None]:
                head.accumulators = active
                return head
            self._pop_range(head.sample_count)
        return None

    def take_batch(self, limits: BatchLimits) -> tuple[Assignment, Batch] | None:
        """Remove a batch from the front, or return None if the next range exceeds `limits`."""
        ranges: list[SampleRange] = []
        tasks, planned_seconds, free_bytes, is_routine = [], 0.0, MAX_BATCH_BYTES, True
        while is_routine and len(ranges) < MAX_TASKS and (head := self.peek_range()):
            sample_seconds = self._estimate_seconds_per_sample(head)
            sample_bytes = self._method.record_dtype.itemsize * len(head.accumulators)
            capacity = min(
                int((limits.seconds - planned_seconds) / sample_seconds), free_bytes // sample_bytes
            )
            runs_alone = sample_seconds > limits.seconds or head.crash_count > 0 or head.is_suspended
            if head.memory > limits.available_memory or (runs_alone and limits.routine_only):
                break
            if ranges and (runs_alone or capacity < 1):
                break
            ranges.append(taken := self._pop_range(max(capacity, 1)))
            tasks.append(self._create_task(taken, sample_seconds))
            planned_seconds += taken.sample_count * sample_seconds if sample_seconds < math.inf else 0
            free_bytes -= taken.sample_count * sample_bytes
            is_routine = not runs_alone
        if not ranges:
            return None
        method, memory = self._method, max(sample_range.memory for sample_range in ranges)
        seconds = OVERRUN_FACTOR * limits.seconds
        # The next run regroups a curve, and would discard such a checkpoint after counting it as progress.
        is_isolated = any(sample_range.accumulators[0] in self._isolated_points for sample_range in ranges)
        policy = None if is_isolated else limits.checkpoint_policy
        batch = Batch(method.experiment.name, method.name, self._seed, tasks, seconds, policy)
        return Assignment(self, ranges, memory, planned_seconds, is_routine), batch

    def accept_outcomes(self, ranges: list[SampleRange], outcomes: list[Outcome]) -> None:
        """Record the outcomes of the first of `ranges`, and requeue all that is unfinished."""
        self.requeue_ranges(ranges[len(outcomes) :])
        seconds = work = 0.0
        for sample_range, outcome in zip(ranges, outcomes, strict=False):
            if outcome.failure is not None:
                self.fail_range(sample_range, outcome.failure)
                continue
            if outcome.sample_count < sample_range.sample_count:
                self._requeue_remainder(sample_range, outcome)
            if outcome.sample_count:
                self._accept_samples(sample_range, outcome)
                seconds += outcome.seconds
                work += outcome.sample_count * sample_range.request.work
        if work:
            self._recent_seconds = COST_DECAY * self._recent_seconds + seconds
            self._recent_work = COST_DECAY * self._recent_work + work

    def requeue_ranges(self, ranges: Sequence[SampleRange]) -> None:
        """Put `ranges` at the front, in order."""
        for sample_range in reversed(ranges):
            self._ranges.appendleft(sample_range)
            self._queued_sample_count += sample_range.sample_count
            self._queued_work += sample_range.sample_count * sample_range.request.work

    def handle_crash(self, ranges: list[SampleRange], cause: str) -> None:
        """Requeue the ranges that a worker was computing when it died. Each is retried alone."""
        for sample_range in reversed(ranges):
            sample_range.crash_count += 1
            if sample_range.crash_count < MAX_CRASHES:
                self.requeue_ranges([sample_range])
            else:
                self.fail_range(sample_range, f"its worker died {MAX_CRASHES} times: {cause}")

    def fail_range(self, sample_range: SampleRange, cause: str) -> None:
        """Fail the point of `sample_range`. Several points are retried separately, as only some may fail."""
        accumulator, *others = sample_range.accumulators
        if others:
            self._isolated_points.update(sample_range.accumulators)
            self.requeue_ranges(
                [
                    replace(sample_range, accumulators=[point], is_suspended=False, checkpoint=None)
                    for point in sample_range.accumulators
                ]
            )
        else:
            self.fail_point(accumulator, cause)

    def fail_point(self, accumulator: SampleAccumulator, cause: str) -> None:
        if accumulator.failure is None:
            accumulator.failure = cause
            self._updates.accumulators[accumulator] = None

    def reject_next_range(self, cause: str) -> None:
        self.fail_range(self._pop_range(self._ranges[0].sample_count), cause)

    def _create_task(self, sample_range: SampleRange, sample_seconds: float) -> Task:
        checkpoint, sample_range.checkpoint = sample_range.checkpoint, None
        if sample_range.is_suspended and checkpoint is None:
            key = sample_range.request.point_row, sample_range.first_index
            checkpoint = self._updates.checkpoints.get(key) or self._load_checkpoint(*key)
        points = [accumulator.request.point.values for accumulator in sample_range.accumulators]
        stride = max(int(STRIDE_SECONDS / sample_seconds), 1)
        return Task(points, sample_range.first_index, sample_range.sample_count, stride, checkpoint)

    def _requeue_remainder(self, sample_range: SampleRange, outcome: Outcome) -> None:
        start = sample_range.first_index + outcome.sample_count
        remainder = range(start, sample_range.first_index + sample_range.sample_count)
        ranges = _split_range(sample_range.accumulators, remainder, {start} if outcome.checkpoint else set())
        if outcome.checkpoint:
            ranges[0].checkpoint = outcome.checkpoint
            self._updates.checkpoints[sample_range.request.point_row, start] = outcome.checkpoint
        self.requeue_ranges(ranges)

    def _accept_samples(self, sample_range: SampleRange, outcome: Outcome) -> None:
        cpu_seconds = outcome.cpu_seconds / len(sample_range.accumulators)
        for accumulator, records in zip(sample_range.accumulators, outcome.records, strict=True):
            chunk = Chunk(sample_range.first_index, outcome.sample_count, cpu_seconds, records)
            self._updates.chunks.append((accumulator.request.point_row, chunk))
            if accumulator.failure is None:
                accumulator.seconds_per_sample = outcome.seconds / outcome.sample_count
                accumulator.add_chunk(chunk)
                self._updates.accumulators[accumulator] = None
        self._queue_missing_samples(sample_range.accumulators)

    def _load_next_curve(self) -> None:
        curve = next(self._loaders[0], None)
        if curve is None:
            self._loaders.popleft()
            return
        request = curve.accumulators[0].request
        missing_count = _count_missing_samples(request)
        self._unloaded_sample_count -= missing_count
        self._unloaded_work -= missing_count * request.work
        self._assumed_work += missing_count * request.work
        for accumulator in curve.accumulators:
            if accumulator.contiguous_sample_count:
                self._updates.loaded_sample_count += accumulator.contiguous_sample_count
                self._updates.accumulators[accumulator] = None
        self._queue_missing_samples(curve.accumulators, curve.checkpoint_indices)

    def _queue_missing_samples(
        self, curve: Sequence[SampleAccumulator], checkpoint_indices: Set[int] = frozenset()
    ) -> None:
        ranges = []
        for accumulators, indices in claim_curve_ranges(curve):
            ranges += _split_range(accumulators, indices, checkpoint_indices)
            self._claimed_work += len(indices) * accumulators[0].request.work
        self.requeue_ranges(ranges)

    def _pop_range(self, max_sample_count: int) -> SampleRange:
        head = self._ranges[0]
        if max_sample_count >= head.sample_count:
            popped = self._ranges.popleft()
        else:
            popped = SampleRange(head.accumulators, head.first_index, max_sample_count, head.crash_count)
            head.first_index += max_sample_count
            head.sample_count -= max_sample_count
        self._queued_sample_count -= popped.sample_count
        self._queued_work -= popped.sample_count * popped.request.work
        return popped

    def _estimate_seconds_per_sample(self, sample_range: SampleRange) -> float:
        """Return infinity before the first measurement."""
        seconds = sample_range.accumulators[0].seconds_per_sample
        if seconds is None and self._recent_work:
            seconds = sample_range.request.work * self._recent_seconds / self._recent_work
        return math.inf if seconds is None else max(seconds, 1e-9)


def _split_range(
    accumulators: Sequence[SampleAccumulator], indices: range, checkpoint_indices: Set[int]
) -> list[SampleRange]:
    """Cover `indices` with ranges, such that each sample with a checkpoint has its own."""
    if not checkpoint_indices:  # the usual case, once for each of up to millions of points
        return [SampleRange(accumulators, indices.start, len(indices))]
    cuts = {cut for index in checkpoint_indices if index in indices for cut in (index, index + 1)}
    return [
        SampleRange(accumulators, start, stop - start, is_suspended=start in checkpoint_indices)
        for start, stop in itertools.pairwise(sorted({indices.start, indices.stop, *cuts}))
    ]


def _count_missing_samples(request: Request) -> int:
    return max(request.sampling_target.min_sample_count - request.stored_sample_count, 0)
