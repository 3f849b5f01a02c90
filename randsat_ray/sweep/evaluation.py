"""Computing samples: the work of a worker, and of `compute` in the calling process."""

import functools
import inspect
import math
import time
import traceback
from collections.abc import Sequence
from typing import NamedTuple

from randsat_ray.checkpoints import CheckpointPolicy, SampleSuspended, enable_checkpoints
from randsat_ray.declaration import Keys, Method, Parameters, catalogue
from randsat_ray.declaration.readings import pack_records
from randsat_ray.declaration.settings import Scalar
from randsat_ray.errors import RandsatError
from randsat_ray.installation import hash_sources
from randsat_ray.kernels import stopwatch
from randsat_ray.sweep.points import KeySource, Point

MAX_STRIDE_GROWTH = 8
MAX_STRIDE = 2**18
MAX_FAILURE_LENGTH = 1000


class Task(NamedTuple):
    """Consecutive samples of one point, or of several points of one curve."""

    points: Sequence[tuple[Scalar | None, ...]]
    first_index: int
    sample_count: int
    initial_stride: int  # number of samples before the first deadline check
    checkpoint: bytes | None = None  # of the sample `first_index`


class Batch(NamedTuple):
    experiment: str
    method: str
    seed: int
    tasks: list[Task]
    seconds: float  # no sample starts later than this, except the first
    checkpoint_policy: CheckpointPolicy | None = None  # without one, no sample is suspended


class Outcome(NamedTuple):
    """The finished samples of a task, which may be fewer than requested."""

    sample_count: int
    seconds: float  # this and `cpu_seconds` include the time before a checkpoint
    cpu_seconds: float
    records: list[bytes]  # the packed samples of each point
    failure: str | None = None
    checkpoint: bytes | None = None  # of the sample that follows the finished ones


def evaluate_batch(batch: Batch) -> list[Outcome]:
    """Return the outcomes of the first tasks: at least one, and as many as `batch.seconds` allows."""
    evaluator, outcomes = _BatchEvaluator(batch), []
    for task in batch.tasks:
        outcomes.append(evaluator.evaluate_task(task))
        if outcomes[-1].checkpoint or evaluator.is_past_deadline:
            break
    return outcomes


def evaluate_range(point: Point, first: int, sample_count: int) -> bytes:
    """Return the packed samples `first` to `first + sample_count - 1`. Raise RandsatError if one fails."""
    method, task = point.method, Task([point.values], first, sample_count, initial_stride=1)
    (outcome,) = evaluate_batch(Batch(method.experiment.name, method.name, point.seed, [task], math.inf))
    if outcome.failure:
        raise RandsatError(f"{point} failed from sample {first}: {outcome.failure}")
    return outcome.records[0]


class _BatchEvaluator:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._method = catalogue.find_experiment(batch.experiment).methods[batch.method]
        self._checkpoint_policy = batch.checkpoint_policy if self._method.is_resumable else None
        self._clock = stopwatch.read_times()  # when the last sample ended
        self._deadline = self._clock.wall + batch.seconds
        self._started_at = time.monotonic()

    @property
    def is_past_deadline(self) -> bool:
        return self._clock.wall >= self._deadline

    def evaluate_task(self, task: Task) -> Outcome:
        self._task_started = self._clock
        try:
            return self._compute_samples(task)
        except (Exception, SystemExit) as error:
            self._clock = stopwatch.read_times()
            return Outcome(0, 0.0, 0.0, [], _describe_failure(error))

    def _compute_samples(self, task: Task) -> Outcome:
        method = self._method
        points = [Point(method, values, self._batch.seed) for values in task.points]
        call_method = functools.partial(_call_method, method, [point.build_parameters() for point in points])
        key_source = KeySource(points[0], task.first_index) if method.is_sampled else None
        records: list[list[bytes]] = []
        done_count, stride, checkpoint = 0, task.initial_stride, None
        while done_count < task.sample_count and stride >= 1:
            count = min(stride, task.sample_count - done_count, MAX_STRIDE) if method.batched else 1
            keys = key_source.take_keys(count) if key_source else None
            if not (policy := self._checkpoint_policy):
                records.append(call_method(keys))
            else:
                try:
                    with enable_checkpoints(
                        policy.advance_clock(time.monotonic() - self._started_at),
                        functools.partial(_identify_sample, points, task.first_index + done_count),
                        None if done_count else task.checkpoint,
                    ) as earlier_times:
                        records.append(call_method(keys))
                except SampleSuspended as suspension:
                    checkpoint = suspension.checkpoint
                    break
                self._task_started = self._task_started.subtract_times(earlier_times)
            done_count += count
            previous, self._clock = self._clock, stopwatch.read_times()
            seconds, seconds_left = self._clock.wall - previous.wall, self._deadline - self._clock.wall
            stride = int(count * min(MAX_STRIDE_GROWTH, seconds_left / (seconds + 1e-9)))
            if not key_source:
                break
        joined = [b"".join(column) for column in zip(*records, strict=True)]
        return Outcome(done_count, *self._clock.subtract_times(self._task_started), joined, None, checkpoint)


def _call_method(method: Method, parameters: list[Parameters], keys: Keys | None) -> list[bytes]:
    """Return the packed samples of each point. `keys` has shape (samples, 2), and is None for theory."""
    arguments: tuple[Keys, ...] = ()
    shape: tuple[int, ...] = ()
    if keys and method.batched:
        arguments, shape = (keys,), (len(keys.other),)
    elif keys:
        arguments = (Keys(keys.formula[0], keys.other[0]),)
    results = (
        method.function(parameters, *arguments)
        if method.curve
        else [method.function(parameters[0], *arguments)]
    )
    return [
        pack_records(values, method.record_dtype, shape)
        for _, values in zip(parameters, results, strict=True)
    ]


def _identify_sample(points: Sequence[Point], sample_index: int) -> bytes:
    """Cover the code too: the layout of a checkpoint can change while a method's numbers do not."""
    user_sources = [source.text for source in catalogue.get_required_sources([points[0].method])]
    identifiers = [point.compute_identifier() for point in points]
    return repr((identifiers, sample_index, hash_sources(), user_sources)).encode()


def _describe_failure(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next(
        (frame for frame in reversed(frames) if catalogue.is_user_source(frame.filename)), frames[-1]
    )
    if frame.filename == inspect.getfile(pack_records):
        return str(error)
    text = f"{type(error).__name__}: {error}"[:MAX_FAILURE_LENGTH].replace("\0", "")
    return f"{text} ({frame.filename.rpartition('/')[2].strip('<>')}, line {frame.lineno})"
