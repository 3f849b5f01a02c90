"""Recomputing stored estimates after a change of estimator or domain."""

import functools
from collections.abc import Mapping

from sqlalchemy import Connection, delete, select, update

from randsat_ray.declaration import Method, catalogue
from randsat_ray.statistics import ESTIMATOR_VERSION
from randsat_ray.store.chunks import format_layout, load_chunks
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.points import (
    find_current_method,
    read_estimate_counts,
    read_point_page,
    summarize_stored_point,
)
from randsat_ray.store.provenance import identify_estimator
from randsat_ray.store.registration import register_method
from randsat_ray.store.tables import bins, estimates, methods, requests, sweeps, threshold_estimates
from randsat_ray.store.writer import write_summaries
from randsat_ray.sweep.accumulator import Summary
from randsat_ray.sweep.targets import SamplingTarget

OUTDATED_SEARCH_REASON = (
    "An earlier version of the search gave this result. Run the sweep again: its samples are reused."
)


def refresh_estimates(database: Database) -> None:
    """Recompute from stored samples each estimate of another estimator. Mark other old results `outdated`.

    Raises:
        RetryCancelledError: `database.should_stop()` returned True. The next call repeats the current method.
    """
    database.run_transaction(_mark_outdated_searches)
    for method_row, method in database.run_transaction(_find_stale_methods):
        last_row: int | None = 0
        while last_row is not None:
            if database.should_stop():
                raise RetryCancelledError
            last_row = database.run_transaction(
                functools.partial(_refresh_page, method=method, method_row=method_row, after_row=last_row)
            )


def _mark_outdated_searches(connection: Connection) -> None:
    connection.execute(
        update(threshold_estimates)
        .where(threshold_estimates.c.estimator_version < ESTIMATOR_VERSION)
        .where(threshold_estimates.c.status == "done")
        .values(status="outdated", reason=OUTDATED_SEARCH_REASON)
    )


def _find_stale_methods(connection: Connection) -> list[tuple[int, Method]]:
    """Return the methods to refresh, with their rows. Mark superseded built-in versions as outdated."""
    stale_methods = []
    for row in connection.execute(select(methods).where(~methods.c.is_outdated)).all():
        is_built_in = row.experiment in catalogue.BUILT_IN_EXPERIMENTS
        if is_built_in and row.estimator == str(ESTIMATOR_VERSION):  # importing its experiment would be slow
            continue
        if method := find_current_method(row.experiment, row.method, row.version):
            if row.estimator != identify_estimator(method) and row.layout == format_layout(method):
                stale_methods.append((register_method(connection, method), method))
        elif is_built_in:
            connection.execute(update(methods).filter_by(id=row.id).values(is_outdated=True))
    return stale_methods


def _refresh_page(connection: Connection, method: Method, method_row: int, after_row: int) -> int | None:
    """Refresh the next page of points. Return its last row, or None once the method has no more points."""
    page = read_point_page(connection, after_row, method_row)
    if not page:
        connection.execute(
            update(methods).filter_by(id=method_row).values(estimator=identify_estimator(method))
        )
        return None
    point_rows = [point.id for point in page]
    chunks = load_chunks(connection, point_rows, on_damage=lambda damaged: None)
    estimate_counts = read_estimate_counts(connection, point_rows)
    summaries = {}
    for point in page:
        recomputed = summarize_stored_point(method, point, chunks[point.id], estimate_counts[point.id])
        if recomputed is not None:
            summaries[point.id] = recomputed
    for table in (estimates, bins):
        connection.execute(delete(table).where(table.c.point.in_(summaries)))
    write_summaries(connection, [(row, summary) for row in summaries for summary in summaries[row]])
    _reopen_unmet_requests(connection, summaries)
    return int(point_rows[-1])


def _reopen_unmet_requests(connection: Connection, summaries: Mapping[int, list[Summary]]) -> None:
    """Mark as `partial` each request whose estimate was deleted, or no longer meets its stopping rules."""
    query = select(requests).where(
        requests.c.sweep.in_(select(sweeps.c.id)),  # lets the database use the primary key
        requests.c.point.in_(summaries),
        requests.c.estimate_sample_count > 0,
    )
    for request in connection.execute(query).all():
        sample_count, target = (
            request.estimate_sample_count,
            SamplingTarget.from_text(request.sampling_target),
        )
        summary = {summary.sample_count: summary for summary in summaries[request.point]}.get(sample_count)
        if summary is None or not target.is_met_by(sample_count, summary.estimates):
            connection.execute(
                update(requests)
                .filter_by(sweep=request.sweep, point=request.point)
                .values(state="partial", estimate_sample_count=sample_count if summary else 0)
            )
