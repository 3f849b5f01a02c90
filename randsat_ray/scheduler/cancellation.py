"""Stopping a run early, on a signal or at the time limit."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

SIGNALS = (signal.SIGINT, signal.SIGTERM)
MAX_SUSPENSION_MARGIN_SECONDS = 15  # or a tenth of the time limit, if that is less


class Interrupted(BaseException):
    """Not an Exception, which the interrupted library might catch."""


@contextlib.contextmanager
def defer_interrupt() -> Iterator[None]:
    """Delay the first SIGINT until the block ends. numba crashes on one while it returns a named tuple."""
    handler, is_deferred = signal.getsignal(signal.SIGINT), False
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def defer_signal(*_: object) -> None:
        nonlocal is_deferred
        is_deferred = True
        signal.signal(signal.SIGINT, handler)

    signal.signal(signal.SIGINT, defer_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if is_deferred:
        signal.raise_signal(signal.SIGINT)


class CancellationToken:
    """As a context manager it handles SIGINT and SIGTERM, which then only make `is_cancelled` true."""

    def __init__(self, time_limit_seconds: float = math.inf) -> None:
        self._deadline = time.monotonic() + time_limit_seconds
        self._suspension_margin = min(time_limit_seconds / 10, MAX_SUSPENSION_MARGIN_SECONDS)
        self._previous_handlers: dict[signal.Signals, Any] = {}
        self._raises_on_signal = False
        self.signal: signal.Signals | None = None
        self.has_progress = False  # some point has gained a sample or a checkpoint

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous_handlers = {number: signal.getsignal(number) for number in SIGNALS}
            self.install_handlers()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @property
    def is_past_deadline(self) -> bool:
        return time.monotonic() >= self._deadline

    @property
    def is_time_limit_too_short(self) -> bool:
        return self.is_past_deadline and not self.has_progress

    def is_cancelled(self) -> bool:
        return self.signal is not None or self.is_past_deadline

    def get_seconds_until_suspension(self) -> float:
        """Return when running samples must write their last checkpoint, or infinity if that has passed."""
        seconds = self._deadline - self._suspension_margin - time.monotonic()
        return seconds if seconds > 0 else math.inf

    @contextlib.contextmanager
    def raise_on_signal(self) -> Iterator[None]:
        """Raise Interrupted on a signal inside the block. This is for long calls that cannot poll."""
        if self.signal:
            raise Interrupted
        self._raises_on_signal = True
        try:
            yield
        finally:
            self._raises_on_signal = False

    def install_handlers(self) -> None:
        for number in self._previous_handlers:
            signal.signal(number, self._handle_signal)

    def _handle_signal(self, number: int, _: object) -> None:
        self.signal = signal.Signals(number)
        if self._raises_on_signal:
            self._raises_on_signal = False
            raise Interrupted
