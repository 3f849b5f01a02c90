"""Registering a sweep's methods and requests in the store, and finding the requests with work left."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, delete, func, select, update

from randsat_ray.axes import AXES
from randsat_ray.declaration import Location, Method
from randsat_ray.errors import InputError
from randsat_ray.store import bulk
from randsat_ray.store.checkpoints import delete_orphaned_checkpoints
from randsat_ray.store.chunks import find_point_rows, format_layout
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.points import read_estimate_counts
from randsat_ray.store.provenance import compute_source_hash, identify_estimator
from randsat_ray.store.tables import (
    chunks,
    get_utc_time,
    methods,
    points,
    published_values,
    quantities,
    requests,
    searches,
    sweeps,
    threshold_estimates,
)
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request

_REQUEST_COLUMNS = (
    "sweep",
    "point",
    "sampling_target",
    "theory_point_id",
    "is_probe",
    "state",
    "target_sample_count",
    "contiguous_sample_count",
    "estimate_sample_count",
    "failure",
)


class SweepRegistration:
    """The rows of `requests` that belong to one sweep. Creating it registers the sweep and its methods.

    Args:
        is_shard: This run computes only part of the sweep, so it must leave the other shards' rows alone.
    """

    def __init__(self, database: Database, sweep: Sweep, is_shard: bool) -> None:
        self._database, self._sweep, self._is_shard = database, sweep, is_shard
        self.sweep_row, self._method_rows, self._cleared_ids = database.run_transaction(
            functools.partial(_register_sweep, sweep=sweep, is_shard=is_shard)
        )

    def replace_requests(self, new_requests: Mapping[str, Request]) -> tuple[list[Request], int]:
        """Register this run's requests, delete those that left the sweep, and delete orphaned checkpoints.

        Args:
            new_requests: By point identifier.

        Returns:
            The requests with work left, as from `add_requests`, and the number that left the sweep.
        """
        done_requests, removed_rows = self._database.run_transaction(
            lambda connection: self._compare_requests(connection, new_requests)
        )
        for page in bulk.split_into_pages(removed_rows):
            statement = delete(requests).where(requests.c.sweep == self.sweep_row, requests.c.point.in_(page))
            self._database.run_transaction(functools.partial(Connection.execute, statement=statement))
        unfinished = self.add_requests(
            (point_id, request)
            for point_id, request in new_requests.items()
            if id(request) not in done_requests
        )
        self._database.run_transaction(
            functools.partial(delete_orphaned_checkpoints, sweep=self._sweep, sweep_row=self.sweep_row)
        )
        return unfinished, len(removed_rows) + len(self._cleared_ids - new_requests.keys())

    def add_requests(self, items: Iterable[tuple[str, Request]]) -> list[Request]:
        """Register requests, or change their sampling targets. Return those with work left.

        This sets `point_row`, `stored_sample_count` and `estimate_sample_count` of each request.

        Args:
            items: Pairs of a point identifier and its request.

        Raises:
            RetryCancelledError: `database.should_stop()` returned True.
        """
        unfinished: list[Request] = []
        # One transaction per page, so that a large sweep does not hold the write lock for long.
        for page in bulk.split_into_pages(items):
            if self._database.should_stop():
                raise RetryCancelledError
            unfinished += self._database.run_transaction(functools.partial(self._add_page, page=dict(page)))
        return unfinished

    def _compare_requests(
        self, connection: Connection, new_requests: Mapping[str, Request]
    ) -> tuple[set[int], list[int]]:
        """Return the id() of each request that is unchanged and done, and the point rows to unregister."""
        columns = requests.c["point", "is_probe", "sampling_target", "theory_point_id", "state"]
        query = select(points.c.point_id, *columns).join(requests).where(requests.c.sweep == self.sweep_row)
        rows = connection.execute(query.execution_options(yield_per=bulk.PAGE_SIZE))
        done_requests, removed_rows = set(), []
        for point_id, point_row, is_probe, target_text, theory_point_id, state in rows:
            if request := new_requests.get(point_id):
                if (
                    state == "done"
                    and is_probe == request.is_probe
                    and target_text == request.sampling_target.text
                    and theory_point_id == request.point.compute_theory_identifier()
                ):
                    done_requests.add(id(request))
            elif not self._is_shard:  # a shard assumes that the point belongs to another shard
                removed_rows.append(point_row)
        return done_requests, removed_rows

    def _add_page(self, connection: Connection, page: Mapping[str, Request]) -> list[Request]:
        last_existing_row = connection.scalar(select(func.max(points.c.id))) or 0
        self._insert_points(connection, page)
        point_rows = find_point_rows(connection, page.keys())
        existing_rows = [point_row for point_row in point_rows.values() if point_row <= last_existing_row]
        stored_counts, contiguous_counts = _count_stored_samples(connection, existing_rows)
        estimate_counts = read_estimate_counts(connection, existing_rows)
        rows, unfinished = [], []
        for point_id, request in page.items():
            point_row, target = point_rows[point_id], request.sampling_target
            min_count, max_count = target.min_sample_count, target.max_sample_count
            estimate_count = max(
                (count for count in estimate_counts.get(point_row, ()) if count <= max_count), default=0
            )
            request.point_row, request.estimate_sample_count = point_row, estimate_count
            request.stored_sample_count = stored_counts.get(point_row, 0)
            is_done = estimate_count == min_count == max_count <= contiguous_counts.get(point_row, 0)
            rows.append(
                (
                    self.sweep_row,
                    point_row,
                    target.text,
                    request.point.compute_theory_identifier(),
                    request.is_probe,
                    "done" if is_done else "partial",
                    max(min_count, estimate_count),  # target_sample_count
                    estimate_count,  # contiguous_sample_count
                    estimate_count,
                    None,  # failure
                )
            )
            if not is_done:
                unfinished.append(request)
        bulk.execute_many(connection, bulk.build_upsert(connection, requests), _REQUEST_COLUMNS, rows)
        return unfinished

    def _insert_points(self, connection: Connection, page: Mapping[str, Request]) -> None:
        rows = []
        for point_id, request in page.items():
            point = request.point
            seed = point.seed if point.method.is_sampled else None
            rows.append((point_id, self._method_rows[point.method], seed, *point.to_columns()))
        bulk.insert_missing(connection, points, ("point_id", "method", "seed", *AXES, "options"), rows)


def check_methods(database: Database, all_sweeps: Iterable[Sweep]) -> None:
    """Register the methods of `all_sweeps`, so that a mismatch is reported before any sweep runs.

    Raises:
        InputError: The store has the same version of a method with other quantities.
    """
    used_methods = dict.fromkeys(method for sweep in all_sweeps for method in sweep.methods)
    database.run_transaction(
        lambda connection: [register_method(connection, method) for method in used_methods]
    )


def register_method(connection: Connection, method: Method) -> int:
    """Store a method with its quantities and published values. Return its row, as `add_method_row` does."""
    source_hash = compute_source_hash(method)
    method_row = add_method_row(
        connection,
        experiment=method.experiment.name,
        method=method.name,
        version=method.version,
        layout=format_layout(method),
        source_hash=source_hash,
        estimator=identify_estimator(method),
    )
    if source_hash:
        has_samples = select(points).join(chunks).where(points.c.method == method_row).exists()
        if not connection.scalar(select(has_samples)):
            connection.execute(update(methods).filter_by(id=method_row).values(source_hash=source_hash))
    else:  # a new version of a built-in method corrects the earlier ones
        connection.execute(
            update(methods)
            .filter_by(experiment=method.experiment.name, method=method.name)
            .where(methods.c.version < method.version)
            .values(is_outdated=True)
        )
    _register_quantities(connection, method, method_row)
    return method_row


def add_method_row(
    connection: Connection,
    *,
    experiment: str,
    method: str,
    version: int,
    layout: str,
    source_hash: str | None,
    estimator: str | None,
) -> int:
    """Insert a row of `methods` unless this version of the method has one. Return its `id`.

    Raises:
        InputError: The existing row has another `layout`.
    """
    key = {"experiment": experiment, "method": method, "version": version}
    statement = bulk.build_insert_missing(connection, methods)
    connection.execute(statement.values(**key, layout=layout, source_hash=source_hash, estimator=estimator))
    row = connection.execute(select(methods).filter_by(**key)).one()
    if row.layout != layout:
        raise InputError(
            f"{experiment} by {method} had other quantities when its version {version} was stored. "
            "Raise the method's version."
        )
    return int(row.id)


def clear_sweep(connection: Connection, sweep_row: int) -> None:
    """Delete a sweep's requests and searches. Points, samples and their estimates stay."""
    for table in (requests, searches, threshold_estimates):
        connection.execute(delete(table).filter_by(sweep=sweep_row))


def _register_sweep(
    connection: Connection, sweep: Sweep, is_shard: bool
) -> tuple[int, dict[Method, int], set[str]]:
    """Return the sweep's row, its methods' rows, and the cleared point identifiers that no study has."""
    method_rows = {method: register_method(connection, method) for method in sweep.methods}
    values = {
        "seed": sweep.seed,
        "point_count": len(sweep.requests),
        "search_count": len(sweep.searches),
        "in_alpha": sweep.in_alpha,
        "content_hash": sweep.content_hash,
        "registered_at": get_utc_time(),
    }
    previous_hash = connection.scalar(select(sweeps.c.content_hash).filter_by(name=sweep.name))
    statement = bulk.build_insert(connection, sweeps).values(name=sweep.name, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=values))
    sweep_row = int(connection.execute(select(sweeps.c.id).filter_by(name=sweep.name)).scalar_one())
    cleared_ids = set()
    if is_shard and previous_hash != sweep.content_hash:
        # A shard cannot compare the other shards' requests, so the first to see an edit clears them all.
        query = select(points.c.point_id).join(requests).where(requests.c.sweep == sweep_row)
        cleared_ids = {point_id for point_id in connection.scalars(query) if point_id not in sweep.requests}
        clear_sweep(connection, sweep_row)
    return sweep_row, method_rows, cleared_ids


def _register_quantities(connection: Connection, method: Method, method_row: int) -> None:
    quantity_rows, published_rows = [], []
    for name, quantity in method.scalar_quantities.items():
        quantity_rows.append((method_row, name, quantity.axis if isinstance(quantity, Location) else None))
        if isinstance(quantity, Location) and quantity.published:
            thresholds = quantity.published.get_thresholds(quantity.axis)
            published_rows += [
                (method_row, name, k, value, source) for k, (value, source) in thresholds.items()
            ]
    bulk.insert_missing(connection, quantities, ("method", "name", "axis"), quantity_rows)
    connection.execute(delete(published_values).filter_by(method=method_row))
    bulk.insert_missing(
        connection, published_values, ("method", "quantity", "k", "value", "source"), published_rows
    )


def _count_stored_samples(
    connection: Connection, point_rows: list[int]
) -> tuple[dict[int, int], dict[int, int]]:
    """Return, by point row, the total sample count of its chunks, and the count contiguous from index 0."""
    query = select(*chunks.c["point", "first_index", "sample_count"]).where(chunks.c.point.in_(point_rows))
    rows = connection.execute(query.order_by(chunks.c.point, chunks.c.first_index))
    stored_counts: dict[int, int] = defaultdict(int)
    contiguous_counts: dict[int, int] = defaultdict(int)
    for point_row, first_index, sample_count in rows:
        stored_counts[point_row] += sample_count
        if first_index <= contiguous_counts[point_row]:
            contiguous_counts[point_row] = max(contiguous_counts[point_row], first_index + sample_count)
    return stored_counts, contiguous_counts
