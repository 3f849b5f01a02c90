"""Clocks that pause while numba compiles, so that compilation is not counted as the cost of a sample."""

import time
from typing import NamedTuple


class Times(NamedTuple):
    wall: float
    cpu: float

    def subtract_times(self, earlier: Times) -> Times:
        return Times(self.wall - earlier.wall, self.cpu - earlier.cpu)


_paused = Times(0.0, 0.0)
_pauses: list[Times] = []


def read_times() -> Times:
    return Times(time.monotonic() - _paused.wall, time.thread_time() - _paused.cpu)


def pause_clocks() -> None:
    _pauses.append(read_times())


def resume_clocks() -> None:
    global _paused
    paused_at = _pauses.pop()
    _paused = Times(time.monotonic(), time.thread_time()).subtract_times(paused_at)
