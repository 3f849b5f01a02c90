"""Read-only queries. Each fetches its rows and closes, so that no writer is blocked for long."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

from sqlalchemy import Connection, CursorResult, text
from sqlalchemy.exc import DBAPIError

from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.formats.tables import Table
from randsat_ray.store import engines, schema
from randsat_ray.store.url import DatabaseUrl


class NoStoreError(InputError):
    """The file does not exist, or the database is empty."""


class Reader:
    """A store opened for reading. One of an earlier format is migrated first.

    Raises:
        NoStoreError: There is no store at `url`.
        InputError: The database cannot be read, or is not a store that this version can use.
    """

    def __init__(self, url: DatabaseUrl) -> None:
        if url.path and not os.path.exists(url.path):  # noqa: PTH110 (Path raises on a long name)
            raise NoStoreError(f"there is no store at {url}. Check --db, or run a sweep first.")
        self.url = url
        self._engine = engines.create_read_engine(url)
        with self.open_connection() as connection:
            revision = schema.read_revision(connection, url)
        if revision is None:
            raise NoStoreError(f"{url} is empty. Check --db, or run a sweep first.")
        if revision != schema.REVISIONS[-1]:
            self._migrate_store()

    def _migrate_store(self) -> None:
        """Migrate the store, or a temporary copy if its file is read-only."""
        from randsat_ray.store.database import Database

        url, path = self.url, self.url.path
        if path and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            directory = tempfile.mkdtemp(prefix="randsat-")
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            url = DatabaseUrl.from_argument(shutil.copyfile(path, Path(directory, path.name)))
            self._engine = engines.create_read_engine(url)
        with prefix_errors("the store has an earlier format, and must be opened once with write permission"):
            Database(url).close()

    @contextmanager
    def open_connection(self) -> Iterator[Connection]:
        """Yield a read-only connection. Database errors become InputError."""
        try:
            with self._engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            raise InputError(f"cannot read {self.url}: {engines.format_error_cause(error)}") from None

    def run_query(self, sql: str, **parameters: object) -> Table:
        """Run a query with `parameters` bound to its `:name` placeholders."""
        with self.open_connection() as connection:
            return _fetch_table(connection.execute(text(sql), parameters))

    def run_user_query(self, sql: str) -> Table:
        """Run one statement verbatim. Raise InputError if it fails or is not a query."""
        with self.open_connection() as connection:
            try:
                result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
                if not result.returns_rows:
                    raise InputError("the query selects nothing. `randsat sql` only reads.")
                return _fetch_table(result)
            except DBAPIError as error:
                hint = f"The store is opened read-only. Its views: {', '.join(schema.PUBLIC_VIEWS)}."
                raise InputError(f"the query failed: {engines.format_error_cause(error)}. {hint}") from None

    def require_sweep(self, name: str) -> str:
        """Return `name`. Raise InputError if the store has no such sweep."""
        names = [stored for (stored,) in self.run_query("SELECT name FROM sweeps ORDER BY name").rows]
        if name not in names:
            raise InputError(f"{self.url} has no sweep '{name}'. Run it first. {suggest_choice(name, names)}")
        return name

    def read_results(self, name: str) -> Sequence[Sequence[object]]:
        """Return the rows of `results` for the sweep `name`, with all columns of that view."""
        return self.run_query("SELECT * FROM results WHERE sweep = :name", name=self.require_sweep(name)).rows


def _fetch_table(result: CursorResult[*tuple[object, ...]]) -> Table:
    columns = list(result.keys())
    if result.dialect.name == "sqlite":
        return Table(columns, list(map(tuple, result)))
    return Table(columns, [tuple(map(_convert_to_sqlite_type, row)) for row in result])


def _convert_to_sqlite_type(value: object) -> object:
    """Convert a PostgreSQL value to what SQLite returns for the same query."""
    if isinstance(value, dict | list):
        return json.dumps(value, sort_keys=True)
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value
