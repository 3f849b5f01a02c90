"""Terminating a command on SIGINT or SIGTERM, also while it is inside compiled code."""

import os
import signal
import threading
import time
from typing import NoReturn

STOPPED_STATUS = 3
CLEANUP_SECONDS = 1.5
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def install_signal_handlers() -> None:
    """Raise KeyboardInterrupt on either signal, and force an exit CLEANUP_SECONDS later."""
    for signal_number in _SIGNALS:
        signal.signal(signal_number, _raise_interrupt)
    read_descriptor, write_descriptor = os.pipe()
    os.set_blocking(write_descriptor, False)
    signal.set_wakeup_fd(write_descriptor, warn_on_full_buffer=False)
    threading.Thread(target=_watch_signals, args=[read_descriptor], daemon=True).start()


def skip_cleanup_on_signal() -> None:
    """Exit without raising. numba crashes if an exception is raised while a kernel returns a named tuple."""
    for signal_number in _SIGNALS:
        if signal.getsignal(signal_number) is _raise_interrupt:
            signal.signal(signal_number, _exit_immediately)


def report_stop() -> None:
    os.write(2, b"Stopped.\n")


def _raise_interrupt(*_: object) -> NoReturn:
    raise KeyboardInterrupt


def _exit_immediately(*_: object) -> NoReturn:
    report_stop()
    os._exit(STOPPED_STATUS)


def _watch_signals(read_descriptor: int) -> None:
    """Python runs handlers only between bytecodes, but writes each signal to this pipe at once."""
    while True:
        (signal_number,) = os.read(read_descriptor, 1)
        # `run` installs handlers of its own, to store finished samples first.
        if signal_number in _SIGNALS and signal.getsignal(signal_number) in (
            _raise_interrupt,
            _exit_immediately,
        ):
            time.sleep(CLEANUP_SECONDS)
            _exit_immediately()
