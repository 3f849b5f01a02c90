"""Suspending a long sample, and resuming it with the same result.

When a checkpoint is due, `run_resumable` raises SampleSuspended with the state of the sample's computations.
To resume, the sample's function is called again from its start, and each computation imports its state.
Computations are matched by the order of the `run_resumable` calls, which is deterministic.
"""

import contextlib
import hashlib
import io
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.kernels import stopwatch

MAX_CHECKPOINT_BYTES = 256_000_000  # a sample with more state runs without checkpoints
MIN_RETAINED_SECONDS = 0.02  # a finished computation that took less is recomputed instead of saved
WORK_PER_OVERHEAD = 40  # seconds of work between checkpoints for each second that one costs
_DIGEST_BYTES = 16
_SESSION_INDEX = -1  # of the session's own state, among those of the computations

type State = Mapping[str, NDArray[Any]]


class Resumable(Protocol):
    """A computation whose result does not depend on where it is interrupted."""

    @property
    def is_finished(self) -> bool: ...

    def advance(self) -> None:
        """Do a short slice of the work. Its length must not depend on the clock."""

    def export_state(self) -> Mapping[str, ArrayLike]:
        """Return all that `import_state` needs, as numeric arrays or scalars. They need not be copies."""

    def import_state(self, state: State) -> None:
        """Continue a new computation from exported state. A scalar arrives as an array of shape ()."""


class CheckpointPolicy(NamedTuple):
    interval_seconds: float = 60  # lengthened where a checkpoint would cost over 1/WORK_PER_OVERHEAD of it
    bytes_per_second: float = 50e6  # assumed rate of sending, storing and restoring state
    deadline_seconds: float = math.inf  # suspend after this long at any cost, because the run then ends

    def limit_write_rate(self, mean_bytes_per_second: float) -> CheckpointPolicy:
        """Return a policy under which one worker writes no faster than this on average."""
        return self._replace(
            bytes_per_second=min(self.bytes_per_second, WORK_PER_OVERHEAD * mean_bytes_per_second)
        )

    def advance_clock(self, seconds: float) -> CheckpointPolicy:
        return CheckpointPolicy(self.interval_seconds, self.bytes_per_second, self.deadline_seconds - seconds)


class SampleSuspended(BaseException):
    """Not an Exception, which an experiment's own code might catch."""

    def __init__(self, checkpoint: bytes) -> None:
        self.checkpoint = checkpoint


def run_resumable(computation: Resumable) -> None:
    """Advance `computation` until it is finished. Inside `enable_checkpoints` it may suspend the sample."""
    if session := _current_session.get():
        session.run_computation(computation)
    while not computation.is_finished:
        computation.advance()


@contextlib.contextmanager
def enable_checkpoints(
    policy: CheckpointPolicy, identify_sample: Callable[[], bytes], checkpoint: bytes | None = None
) -> Iterator[stopwatch.Times]:
    """Let one sample be suspended, and resume it from `checkpoint`. Yield the time used before that.

    Args:
        identify_sample: Returns bytes that identify the sample and the code. A checkpoint that was written
            under other bytes, or is damaged, is ignored.
    """
    session = _Session(policy, identify_sample, checkpoint)
    with _current_session.set(session):
        yield session.earlier_times


class _Session:
    """One call of a sample's function."""

    def __init__(
        self, policy: CheckpointPolicy, identify_sample: Callable[[], bytes], checkpoint: bytes | None
    ) -> None:
        self._policy, self._identify_sample = policy, identify_sample
        self._start_times = stopwatch.read_times()
        self._deadline = time.monotonic() + policy.deadline_seconds
        self._restored = self._decode_checkpoint(checkpoint) if checkpoint else {}
        times = self._restored.pop(_SESSION_INDEX, None)
        self.earlier_times = stopwatch.Times(*times["seconds"].tolist() if times else (0.0, 0.0))
        self._finished: dict[int, State] = {}
        self._finished_bytes = 0
        self._indices = itertools.count()
        self._saved_seconds = 0.0  # of new work that a checkpoint would preserve
        self._state_bytes = 0  # of a checkpoint, as last measured

    def run_computation(self, computation: Resumable) -> None:
        index = next(self._indices)
        if is_restored := index in self._restored:
            computation.import_state(self._restored.pop(index))
        elif self._saved_seconds and self._is_due(0):
            self._suspend_if_due({}, 0)
        started_at, seconds = stopwatch.read_times().wall, 0.0
        while not computation.is_finished:
            with _current_session.set(None):  # a nested computation is part of this slice
                computation.advance()
            seconds = stopwatch.read_times().wall - started_at
            if not computation.is_finished and self._is_due(seconds):
                self._suspend_if_due({index: _export_arrays(computation)}, seconds)
        if is_restored or seconds >= MIN_RETAINED_SECONDS:
            self._retain_result(index, _export_arrays(computation))
            self._saved_seconds += seconds

    def _retain_result(self, index: int, state: State) -> None:
        self._finished_bytes += _count_bytes(state)
        self._state_bytes = max(self._state_bytes, self._finished_bytes)
        if self._finished_bytes <= MAX_CHECKPOINT_BYTES:
            self._finished[index] = {name: array.copy() for name, array in state.items()}

    def _is_due(self, running_seconds: float) -> bool:
        if self._state_bytes > MAX_CHECKPOINT_BYTES or self._restored:
            return False
        if time.monotonic() >= self._deadline:
            return True
        saved_seconds = self._saved_seconds + running_seconds
        repeated_seconds = stopwatch.read_times().wall - self._start_times.wall - saved_seconds
        overhead_seconds = repeated_seconds + self._state_bytes / self._policy.bytes_per_second
        return saved_seconds >= max(self._policy.interval_seconds, WORK_PER_OVERHEAD * overhead_seconds)

    def _suspend_if_due(self, running: dict[int, State], running_seconds: float) -> None:
        states = self._finished | running
        self._state_bytes = sum(map(_count_bytes, states.values()))
        if self._is_due(running_seconds):
            seconds = np.add(self.earlier_times, stopwatch.read_times().subtract_times(self._start_times))
            raise SampleSuspended(self._encode_checkpoint(states | {_SESSION_INDEX: {"seconds": seconds}}))

    def _encode_checkpoint(self, states: dict[int, State]) -> bytes:
        arrays = {
            f"{index}.{name}": array for index, state in states.items() for name, array in state.items()
        }
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        return self._compute_digest(archive.getbuffer()) + archive.getbuffer()

    def _decode_checkpoint(self, checkpoint: bytes) -> dict[int, dict[str, NDArray[Any]]]:
        states: dict[int, dict[str, NDArray[Any]]] = defaultdict(dict)
        archive = memoryview(checkpoint)[_DIGEST_BYTES:]
        if self._compute_digest(archive) == checkpoint[:_DIGEST_BYTES]:
            for key, array in np.load(io.BytesIO(archive), allow_pickle=False).items():
                index, _, name = key.partition(".")
                states[int(index)][name] = array
        return states

    def _compute_digest(self, archive: memoryview) -> bytes:
        digest = hashlib.sha256(self._identify_sample())
        digest.update(archive)
        return digest.digest()[:_DIGEST_BYTES]


_current_session: ContextVar[_Session | None] = ContextVar("checkpoint_session", default=None)


def _export_arrays(computation: Resumable) -> State:
    """Make no copy, since the state may be far over the limit and fill most of the memory."""
    return {name: np.asarray(value) for name, value in computation.export_state().items()}


def _count_bytes(state: State) -> int:
    return sum(array.nbytes for array in state.values())
