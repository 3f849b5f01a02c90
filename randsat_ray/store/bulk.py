"""Statements on many rows at once."""

import itertools
import operator
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Insert, Row, Table
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql import ClauseElement

type Values = tuple[Any, ...]  # of one row, in the order of the column names that accompany it
type ResultRow = Row[*tuple[Any, ...]]

# Below the limit on a statement's parameters, which is 999 by default before SQLite 3.32.
PAGE_SIZE = 10_000 if sqlite3.sqlite_version_info >= (3, 32) else 800


def split_into_pages[Item](items: Iterable[Item]) -> Iterator[tuple[Item, ...]]:
    """Return `items` in groups that are small enough to be the parameters of one statement."""
    return itertools.batched(items, PAGE_SIZE, strict=False)


def build_insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT in the dialect of `connection`, which accepts an ON CONFLICT clause."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def build_insert_missing(connection: Connection, table: Table) -> Insert:
    """Return an INSERT that skips a row whose key exists."""
    return build_insert(connection, table).on_conflict_do_nothing()


def build_upsert(connection: Connection, table: Table) -> Insert:
    """Return an INSERT that overwrites the row with the same primary key, if there is one."""
    statement = build_insert(connection, table)
    changes = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)


def insert_missing(
    connection: Connection, table: Table, column_names: Sequence[str], rows: Sequence[Values]
) -> None:
    """Insert those of `rows` whose keys are new. Each holds the values of `column_names`."""
    if rows:
        execute_many(connection, build_insert_missing(connection, table), column_names, rows)


def copy_rows(
    connection: Connection, statement: Insert, rows: Sequence[ResultRow], **overrides: Sequence[object]
) -> None:
    """Insert rows that were selected from the same table of another store, without their `id`.

    Args:
        overrides: For each of at least one column, the values that replace those of `rows`, in order.
    """
    if not rows:
        return
    column_names = [column.name for column in statement.table.c if column.name != "id"]
    replacements = zip(*overrides.values(), strict=True)
    extended_rows = [(*values, *row) for values, row in zip(replacements, rows, strict=True)]
    _execute_tuples(connection, statement, column_names, [*overrides, *rows[0]._fields], extended_rows)


def execute_many(
    connection: Connection, statement: ClauseElement, parameter_names: Sequence[str], rows: Sequence[Values]
) -> None:
    """Execute `statement` once for each of `rows`, which holds the values of `parameter_names`.

    The values go to the driver unconverted, so JSON must be text.
    """
    if rows:
        _execute_tuples(connection, statement, parameter_names, parameter_names, rows)


def _execute_tuples(
    connection: Connection,
    statement: ClauseElement,
    parameter_names: Sequence[str],
    field_names: Sequence[str],
    rows: Sequence[Values],
) -> None:
    """Bind each parameter to the first field of its name."""
    # SQLAlchemy's own processing of each row takes longer than the database does.
    compiled: Any = statement.compile(
        dialect=connection.dialect, column_keys=parameter_names, for_executemany=True
    )
    get_parameters = operator.itemgetter(*map(field_names.index, compiled.positiontup))
    connection.exec_driver_sql(compiled.string, list(map(get_parameters, rows)))
