"""SQLAlchemy engines for reading and for writing, and the classification of their errors."""

import sqlite3
from typing import Any

from sqlalchemy import Connection, Engine, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from randsat_ray.errors import InputError
from randsat_ray.store.url import DatabaseUrl

READ_TIMEOUT_SECONDS = 60
WRITE_TIMEOUT_SECONDS = 0.5  # a waiting SQLite writer blocks new readers, so it times out and retries
WRITE_LOCK_KEY = int.from_bytes(b"randsat")

SQLITE_STEPS_PER_SIGNAL_CHECK = 1_000_000

# SQLSTATE codes: connection lost, rollback, server stopping or starting, too many connections, lock timeout.
_TRANSIENT_SQLSTATES = ("08", "40", "57P01", "57P02", "57P03", "57P05", "53300", "55P03")
_STATEMENT_CANCELLED = "57014"
_POSTGRESQL_LOCK_STATEMENT = f"SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_xact_lock({WRITE_LOCK_KEY})"
_READ_ONLY_PRAGMAS = ("table_info", "table_xinfo", "table_list", "index_list", "index_info")


def create_read_engine(url: DatabaseUrl) -> Engine:
    """Return an engine that cannot modify the store, whatever statement it is given."""
    if url.path is None:
        engine = _create_postgresql_engine(
            url, poolclass=NullPool, execution_options={"postgresql_readonly": True}
        )
        event.listen(engine, "do_execute_no_params", _execute_single_statement)
        return engine
    # Not mode=ro: after a crash, the first connection must be able to roll its journal back.
    engine = _create_sqlite_engine(url, "rw", READ_TIMEOUT_SECONDS)

    @event.listens_for(engine, "connect")
    def forbid_writing(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(_authorize_read)
        # Python runs signal handlers only in Python code. If one raises here, SQLite aborts the query.
        connection.set_progress_handler(lambda: 0, SQLITE_STEPS_PER_SIGNAL_CHECK)

    @event.listens_for(engine, "handle_error")
    def raise_interrupt(context: ExceptionContext) -> None:
        if getattr(context.original_exception, "sqlite_errorcode", None) == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt

    return engine


def create_write_engine(url: DatabaseUrl) -> Engine:
    """Return an engine whose transactions begin with an exclusive write lock, so that none can deadlock."""
    if url.path is None:
        engine, lock_statement = _create_postgresql_engine(url), _POSTGRESQL_LOCK_STATEMENT
    else:
        engine, lock_statement = _create_sqlite_engine(url, "rwc", WRITE_TIMEOUT_SECONDS), "BEGIN IMMEDIATE"

    @event.listens_for(engine, "begin")
    def acquire_write_lock(connection: Connection) -> None:
        connection.exec_driver_sql(lock_statement)

    return engine


def is_transient_error(error: DBAPIError) -> bool:
    """Return whether the database is locked or unreachable, so that a retry may succeed."""
    if isinstance(error.orig, sqlite3.Error):
        return getattr(error.orig, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    sqlstate = getattr(error.orig, "sqlstate", None)
    if sqlstate is None:
        return isinstance(error, OperationalError | InterfaceError)
    if sqlstate == _STATEMENT_CANCELLED:  # a short statement_timeout also ends the wait for another writer
        return error.statement == _POSTGRESQL_LOCK_STATEMENT
    return bool(sqlstate.startswith(_TRANSIENT_SQLSTATES))


def format_error_cause(error: DBAPIError) -> str:
    """Return the driver's message on one line, without the statement and its parameters."""
    return " ".join(str(error.orig).split())


def _create_sqlite_engine(url: DatabaseUrl, mode: str, timeout_seconds: float) -> Engine:
    assert url.path
    uri = f"{url.path.absolute().as_uri()}?mode={mode}"

    def open_connection() -> sqlite3.Connection:
        connection = sqlite3.connect(uri, uri=True, timeout=timeout_seconds, isolation_level=None)
        # A transaction that exceeds the cache blocks readers until it ends.
        connection.execute("PRAGMA cache_size = -64000")
        return connection

    return create_engine("sqlite://", creator=open_connection, poolclass=NullPool)


def _create_postgresql_engine(url: DatabaseUrl, **options: Any) -> Engine:
    # Without these, a server that fails without closing its connections blocks the client for 15 minutes.
    timeouts = {"connect_timeout": 10, "keepalives_idle": 20, "tcp_user_timeout": 60_000}
    defaults = {name: value for name, value in timeouts.items() if name not in url.sqlalchemy_url.query}
    # Behind PgBouncer each transaction may get another session, so no statement can stay prepared.
    connect_args = defaults | {"prepare_threshold": None}
    try:
        return create_engine(url.sqlalchemy_url, connect_args=connect_args, paramstyle="format", **options)
    except ImportError:
        raise InputError("--db: PostgreSQL needs an extra. In the clone: pip install '.[postgres]'") from None


def _execute_single_statement(cursor: Any, statement: str, _: object) -> bool:
    """Use the extended protocol, which rejects multiple statements: none can follow a COMMIT and write."""
    with cursor.connection.pipeline():
        cursor.execute(statement)
    return True


def _authorize_read(action: int, first_argument: str | None, *_: str | None) -> int:
    if action == sqlite3.SQLITE_PRAGMA:
        return sqlite3.SQLITE_OK if first_argument in _READ_ONLY_PRAGMAS else sqlite3.SQLITE_DENY
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK
