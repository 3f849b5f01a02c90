"""Printing the package's log on stderr, so that stdout carries only data."""

import logging
from typing import override

from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _ConsoleHandler(logging.Handler):
    """Prints through `console`, which keeps messages above a live progress bar."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        console.print(record.getMessage())


_HANDLER = _ConsoleHandler()


def configure_logging() -> None:
    """Print the package's messages of level INFO and above. This is idempotent."""
    logger = logging.getLogger("randsat_ray")
    logger.setLevel(logging.INFO)
    logger.addHandler(_HANDLER)
