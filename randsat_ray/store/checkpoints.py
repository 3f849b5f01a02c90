"""Checkpoints: the saved state of long samples that are not finished. The store does not interpret them."""

from collections.abc import Collection, Iterable, Mapping

from sqlalchemy import Connection, delete, func, select

from randsat_ray.store import bulk
from randsat_ray.store.tables import (
    checkpoints,
    chunks,
    get_utc_time,
    methods,
    points,
    requests,
    searches,
    sweeps,
)
from randsat_ray.sweep.reader import Sweep

type CheckpointKey = tuple[int, int]  # point row, sample index


def list_checkpoints(connection: Connection, point_rows: Iterable[int]) -> set[CheckpointKey]:
    """Return the point row and sample index of each checkpoint of `point_rows`, without reading its data."""
    query = select(checkpoints.c.point, checkpoints.c.sample_index)
    return {
        (row.point, row.sample_index)
        for page in bulk.split_into_pages(_filter_checkpointed_points(connection, point_rows))
        for row in connection.execute(query.where(checkpoints.c.point.in_(page)))
    }


def load_checkpoint(connection: Connection, point_row: int, sample_index: int) -> bytes | None:
    """Return the data of a sample's checkpoint, or None if it has none."""
    query = select(checkpoints.c.data).filter_by(point=point_row, sample_index=sample_index)
    data = connection.scalar(query)
    return data if isinstance(data, bytes) else None  # a damaged SQLite row can have any type


def write_checkpoints(connection: Connection, data_by_key: Mapping[CheckpointKey, bytes]) -> None:
    """Insert checkpoints, replacing any with the same key."""
    for (point_row, sample_index), data in data_by_key.items():
        values = {
            "point": point_row,
            "sample_index": sample_index,
            "written_at": get_utc_time(),
            "data": data,
        }
        connection.execute(bulk.build_upsert(connection, checkpoints), values)


def delete_completed_checkpoints(connection: Connection, point_rows: Iterable[int]) -> None:
    """Delete the checkpoints of `point_rows` whose samples are in a stored chunk."""
    is_stored = (
        select(chunks.c.point)
        .where(
            chunks.c.point == checkpoints.c.point,
            chunks.c.first_index <= checkpoints.c.sample_index,
            chunks.c.first_index + chunks.c.sample_count > checkpoints.c.sample_index,
        )
        .exists()
    )
    for page in bulk.split_into_pages(_filter_checkpointed_points(connection, point_rows)):
        connection.execute(delete(checkpoints).where(checkpoints.c.point.in_(page), is_stored))


def delete_orphaned_checkpoints(connection: Connection, sweep: Sweep, sweep_row: int) -> None:
    """Delete the checkpoints of outdated methods, and of points that no sweep requests.

    The table `requests` can lack points that are still needed: those of shards that have not registered
    since an edit, and the probes of searches that have not been replayed. Their checkpoints are kept.

    Args:
        sweep: The sweep that has just been registered, with the points of all its shards.
    """
    is_requested = (
        select(requests.c.point)
        .where(requests.c.sweep.in_(select(sweeps.c.id)), requests.c.point == points.c.id)
        .exists()
    )
    query = select(
        points.c.id,
        points.c.point_id,
        *methods.c["experiment", "method", "is_outdated"],
        is_requested.label("is_requested"),
    ).join(methods)
    checkpointed_points = [
        point
        for page in bulk.split_into_pages(_read_checkpointed_points(connection))
        for point in connection.execute(query.where(points.c.id.in_(page)))
    ]
    orphaned_rows = {point.id for point in checkpointed_points if point.is_outdated}
    unrequested_points = [
        point
        for point in checkpointed_points
        if not point.is_requested and point.point_id not in sweep.requests
    ]
    if unrequested_points and not _has_incomplete_registration(connection, sweep_row):
        searched_methods = _find_searched_methods(connection, sweep, sweep_row)
        orphaned_rows |= {
            point.id
            for point in unrequested_points
            if (point.experiment, point.method) not in searched_methods
        }
    for page in bulk.split_into_pages(orphaned_rows):
        connection.execute(delete(checkpoints).where(checkpoints.c.point.in_(page)))


def _read_checkpointed_points(connection: Connection) -> set[int]:
    return set(connection.scalars(select(checkpoints.c.point).distinct()))


def _filter_checkpointed_points(connection: Connection, point_rows: Iterable[int]) -> Collection[int]:
    # Few points have checkpoints, so one small query is cheaper than binding every row of `point_rows`.
    checkpointed_rows = _read_checkpointed_points(connection)
    return checkpointed_rows and checkpointed_rows.intersection(point_rows)


def _has_incomplete_registration(connection: Connection, excluded_sweep_row: int) -> bool:
    """Return whether any other sweep has unregistered points or searches."""
    point_count = select(func.count()).where(requests.c.sweep == sweeps.c.id, ~requests.c.is_probe)
    search_count = select(func.count()).where(searches.c.sweep == sweeps.c.id)
    query = select(sweeps.c.id).where(
        sweeps.c.id != excluded_sweep_row,
        (point_count.scalar_subquery() < sweeps.c.point_count)
        | (search_count.scalar_subquery() < sweeps.c.search_count),
    )
    return connection.scalar(query.limit(1)) is not None


def _find_searched_methods(connection: Connection, sweep: Sweep, sweep_row: int) -> set[tuple[str, str]]:
    """Return the experiment and method names of the unfinished searches of all sweeps."""
    done_query = select(searches.c.search_id).filter_by(sweep=sweep_row, state="done")
    done_ids = set(connection.scalars(done_query))
    others_query = select(searches.c.experiment, searches.c.method).where(
        searches.c.sweep != sweep_row, searches.c.state != "done"
    )
    return {(row.experiment, row.method) for row in connection.execute(others_query.distinct())} | {
        (search.method.experiment.name, search.method.name)
        for search in sweep.searches
        if search.identifier not in done_ids
    }
