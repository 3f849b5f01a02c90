"""The first step of a merge: methods, sweeps, searches and runs, which fit in one transaction."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, insert, select, update

from randsat_ray.store import bulk
from randsat_ray.store.bulk import ResultRow
from randsat_ray.store.database import Database
from randsat_ray.store.reader import Reader
from randsat_ray.store.registration import add_method_row, clear_sweep
from randsat_ray.store.searches import delete_searches
from randsat_ray.store.tables import (
    methods,
    published_values,
    quantities,
    runs,
    searches,
    sweeps,
    threshold_estimates,
)
from randsat_ray.sweep.points import to_canonical_json

_METADATA_TABLES = methods, quantities, published_values, sweeps, runs, searches, threshold_estimates

type _RowsByTable = Mapping[Table, Sequence[ResultRow]]


class RowMap(NamedTuple):
    """Each mapping is keyed by the source's row numbers."""

    source_methods: dict[int, ResultRow]
    method_rows: dict[int, int]  # in the destination
    sweep_rows: dict[int, int]  # in the destination; only sweeps whose requests are to be merged


def merge_metadata(source: Reader, database: Database) -> tuple[RowMap, list[str]]:
    """Merge the small tables. Return the row map, and a message for each sweep whose content differs."""
    with source.open_connection() as connection:
        source_rows = {table: connection.execute(select(table)).all() for table in _METADATA_TABLES}
    return database.run_transaction(functools.partial(_merge_tables, source_rows=source_rows))


def _merge_tables(connection: Connection, source_rows: _RowsByTable) -> tuple[RowMap, list[str]]:
    method_rows = {method.id: _merge_method(connection, method) for method in source_rows[methods]}
    for table in (quantities, published_values):
        rows, statement = source_rows[table], bulk.build_insert_missing(connection, table)
        bulk.copy_rows(connection, statement, rows, method=[method_rows[row.method] for row in rows])
    sweep_rows, differences = {}, []
    for sweep in source_rows[sweeps]:
        values = _get_values_without_id(sweep)
        connection.execute(bulk.build_insert_missing(connection, sweeps).values(values))
        own = connection.execute(select(sweeps).filter_by(name=sweep.name)).one()
        is_newer, is_different = (
            sweep.registered_at > own.registered_at,
            sweep.content_hash != own.content_hash,
        )
        if is_different:
            store = "source" if is_newer else "destination"
            differences.append(
                f"sweep '{sweep.name}' differs; `results` shows the newer version, from the {store}"
            )
        if is_newer:
            connection.execute(update(sweeps).filter_by(id=own.id).values(values))
            if is_different:
                clear_sweep(connection, own.id)
        rows_of_sweep = {
            table: [row for row in source_rows[table] if row.sweep == sweep.id]
            for table in (searches, threshold_estimates, runs)
        }
        if is_newer or not is_different:
            sweep_rows[sweep.id] = own.id
            _merge_searches(connection, own.id, rows_of_sweep)
        _merge_runs(connection, own.id, rows_of_sweep[runs])
    source_methods = {method.id: method for method in source_rows[methods]}
    return RowMap(source_methods, method_rows, sweep_rows), differences


def _merge_method(connection: Connection, method: ResultRow) -> int:
    method_row = add_method_row(
        connection,
        experiment=method.experiment,
        method=method.method,
        version=method.version,
        layout=method.layout,
        source_hash=method.source_hash,
        estimator=method.estimator,
    )
    statement = update(methods).filter_by(id=method_row)
    # If the stores used different estimators, the next run recomputes all estimates of the method.
    connection.execute(
        statement.where(methods.c.estimator.is_distinct_from(method.estimator)).values(estimator=None)
    )
    if method.is_outdated:
        connection.execute(statement.values(is_outdated=True))
    return method_row


def _merge_searches(connection: Connection, sweep_row: int, source_rows: _RowsByTable) -> None:
    """Copy each search that the destination lacks, or that only the source has finished."""
    query = select(searches.c.search_id, searches.c.state).filter_by(sweep=sweep_row)
    own_states = {search.search_id: search.state for search in connection.execute(query)}
    copied_searches = [
        search
        for search in source_rows[searches]
        if search.search_id not in own_states
        or (search.state == "done" and own_states[search.search_id] != "done")
    ]
    search_ids = {search.search_id for search in copied_searches}
    copied_estimates = [row for row in source_rows[threshold_estimates] if row.search_id in search_ids]
    delete_searches(connection, sweep_row, search_ids)
    bulk.copy_rows(
        connection,
        bulk.build_insert_missing(connection, searches),
        copied_searches,
        sweep=[sweep_row] * len(copied_searches),
        options=[to_canonical_json(search.options) for search in copied_searches],
    )
    bulk.copy_rows(
        connection,
        bulk.build_insert_missing(connection, threshold_estimates),
        copied_estimates,
        sweep=[sweep_row] * len(copied_estimates),
    )


def _merge_runs(connection: Connection, sweep_row: int, source_runs: Sequence[ResultRow]) -> None:
    query = select(runs.c.id, runs.c.started_at, runs.c.driver_host).filter_by(sweep=sweep_row)
    run_rows = {(run.started_at, run.driver_host): run.id for run in connection.execute(query)}
    for run in source_runs:
        values = _get_values_without_id(run) | {"sweep": sweep_row}
        if run_row := run_rows.get((run.started_at, run.driver_host)):
            connection.execute(
                update(runs).where(runs.c.id == run_row, runs.c.updated_at < run.updated_at).values(values)
            )
        else:
            connection.execute(insert(runs).values(values))


def _get_values_without_id(row: ResultRow) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if name != "id"}
