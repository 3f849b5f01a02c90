"""A store opened for writing, whose transactions are retried after locks and server restarts."""

import logging
import time
from collections.abc import Callable
from typing import Self

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from randsat_ray.errors import InputError, RandsatError
from randsat_ray.store import engines, schema
from randsat_ray.store.url import DatabaseUrl

logger = logging.getLogger(__name__)

RETRY_INTERVAL_SECONDS = 0.25
FIRST_WARNING_SECONDS = 3
WARNING_INTERVAL_SECONDS = 60


class RetryCancelledError(Exception):
    """The run was cancelled before a store operation finished, as when the database is locked or down."""


class Database:
    """A store opened for writing. Leaving its context closes its connections."""

    def __init__(self, url: DatabaseUrl, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Open and migrate the store. Create it if the file is new or the database is empty.

        Args:
            should_stop: Returns True once transactions should no longer be retried.

        Raises:
            InputError: The database cannot be opened, or is not a store that this version can use.
        """
        self.url = url
        self.should_stop = should_stop
        self.is_waiting = False  # for a lock, or for the server
        if url.path and not url.path.parent.is_dir():
            raise InputError(f"--db: the directory {url.path.parent} does not exist")
        self._engine = engines.create_write_engine(url)
        try:
            if url.path is None:
                self._engine.connect().close()  # a wrong address or password must fail without retries
            self._run_with_retries(lambda connection: schema.upgrade_schema(connection, url), should_stop)
        except DBAPIError as error:
            self.close()
            raise InputError(f"cannot use {url} as a store: {engines.format_error_cause(error)}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def run_transaction[Result](
        self, operation: Callable[[Connection], Result], should_stop: Callable[[], bool] | None = None
    ) -> Result:
        """Call `operation` in one transaction, retry it after transient errors, and return its result.

        Args:
            operation: Must be idempotent, because it is also retried when a commit's reply is lost.
            should_stop: Replaces `self.should_stop` for this call.

        Raises:
            RetryCancelledError: `should_stop` returned True between two attempts.
            RandsatError: The database reported a permanent error.
        """
        try:
            return self._run_with_retries(operation, should_stop or self.should_stop)
        except DBAPIError as error:
            raise RandsatError(
                f"cannot write to {self.url}: {engines.format_error_cause(error)}. "
                "Committed data is intact. Fix the error and rerun to resume."
            ) from None

    def _run_with_retries[Result](
        self, operation: Callable[[Connection], Result], should_stop: Callable[[], bool]
    ) -> Result:
        next_warning_at = time.monotonic() + FIRST_WARNING_SECONDS
        while True:
            try:
                with self._engine.begin() as connection:
                    result = operation(connection)
                self.is_waiting = False
                return result
            except DBAPIError as error:
                if not engines.is_transient_error(error):
                    raise
                self.is_waiting = True
                if time.monotonic() > next_warning_at:
                    logger.warning(f"Waiting for {self.url}: {engines.format_error_cause(error)}")
                    next_warning_at = time.monotonic() + WARNING_INTERVAL_SECONDS
            if should_stop():
                raise RetryCancelledError
            time.sleep(RETRY_INTERVAL_SECONDS)
