"""Rebuilding a point from its stored row, and estimating from its stored samples."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from sqlalchemy import Connection, func, select

from randsat_ray.axes import AXES
from randsat_ray.declaration import Method, catalogue
from randsat_ray.errors import InputError
from randsat_ray.store import bulk
from randsat_ray.store.bulk import ResultRow
from randsat_ray.store.chunks import SampleSet
from randsat_ray.store.reader import Reader
from randsat_ray.store.tables import chunks, estimates, methods, points
from randsat_ray.sweep.accumulator import Chunk, Summary, summarize_records
from randsat_ray.sweep.blocks import make_point
from randsat_ray.sweep.points import Point, parse_options, to_canonical_json

MAX_PAGE_POINTS = min(5000, bulk.PAGE_SIZE)
MAX_PAGE_SAMPLES = 2_000_000


def read_point_row(reader: Reader, point_id: str) -> ResultRow:
    """Return a row of `points`, with its method's `experiment`, `method_name`, `version` and `layout`.

    Raises:
        InputError: The store has no such point.
    """
    method_columns = *methods.c["experiment", "version", "layout"], methods.c.method.label("method_name")
    query = select(points, *method_columns).join(methods).where(points.c.point_id == point_id)
    with reader.open_connection() as connection:
        row = connection.execute(query).one_or_none()
    if row is None:
        raise InputError(f"{reader.url} holds no point '{point_id}'. See `point_id` in `results`.")
    return row


def read_point(reader: Reader, point_id: str) -> Point:
    """Return a stored point, so that its samples can be recomputed.

    Raises:
        InputError: The store has no such point, or its method has changed or is not loaded.
    """
    row = read_point_row(reader, point_id)
    method = catalogue.find_experiment(row.experiment).methods.get(row.method_name)
    if method is None or method.version != row.version:
        current = f"this is version {method.version}" if method else "that method no longer exists"
        raise InputError(
            f"the point is from version {row.version} of {row.experiment} by {row.method_name}, and {current}"
        )
    return _build_point(method, row)


def read_point_page(connection: Connection, after_row: int, method_row: int | None = None) -> list[ResultRow]:
    """Return the next rows of `points` in order of `id`, few enough for their samples to fit in memory.

    Args:
        after_row: The last `id` of the previous page, or 0.
        method_row: If given, only the points of this method are returned.
    """
    total = select(func.coalesce(func.sum(chunks.c.sample_count), 0)).where(chunks.c.point == points.c.id)
    query = select(*points.c, total.scalar_subquery().label("sample_count")).where(points.c.id > after_row)
    if method_row is not None:
        query = query.where(points.c.method == method_row)
    page, page_sample_count = [], 0
    for point in connection.execute(query.order_by(points.c.id).limit(MAX_PAGE_POINTS)).all():
        page.append(point)
        page_sample_count += point.sample_count
        if page_sample_count >= MAX_PAGE_SAMPLES:
            break
    return page


def read_estimate_counts(connection: Connection, point_rows: Collection[int]) -> dict[int, list[int]]:
    """Return the sample counts at which each of one page of `point_rows` has estimates, or []."""
    query = select(estimates.c.point, estimates.c.sample_count).where(estimates.c.point.in_(point_rows))
    sample_counts = defaultdict(list)
    for point_row, sample_count in connection.execute(query.distinct()):
        sample_counts[point_row].append(sample_count)
    return sample_counts


def find_current_method(experiment: str, method_name: str, version: int) -> Method | None:
    """Return the declared method, or None if its experiment is not loaded or has another version of it."""
    if experiment not in catalogue.list_experiment_names():
        return None
    method = catalogue.find_experiment(experiment).methods.get(method_name)
    return method if method and method.version == version else None


def summarize_stored_point(
    method: Method, row: ResultRow, point_chunks: list[Chunk], sample_counts: Iterable[int]
) -> list[Summary] | None:
    """Summarize a row of `points` at each of `sample_counts` that `point_chunks` cover without a gap.

    Returns:
        None if the method no longer has such a point, as after a parameter was added to it.
    """
    try:
        point = _build_point(method, row)
    except InputError:
        return None
    indices, records = SampleSet.from_chunks(point_chunks, method.record_dtype)
    cpu_seconds = sum(chunk.cpu_seconds for chunk in point_chunks)
    seconds_per_sample = cpu_seconds / max(sum(chunk.sample_count for chunk in point_chunks), 1)
    try:
        return [
            summarize_records(point, records[:count], seconds_per_sample * count)
            for count in sorted(sample_counts)
            if count <= len(indices) and indices[count - 1] == count - 1
        ]
    except ValueError:  # a run that requests the point reports this as its failure
        return []


def _build_point(method: Method, row: ResultRow) -> Point:
    """Return the point of a row of `points`. Raise InputError if the method's parameters have changed."""
    columns = row._mapping  # `row.t` is an attribute of SQLAlchemy's Row, not the axis
    stored_values = {axis: columns[axis] for axis in AXES} | parse_options(to_canonical_json(row.options))
    parameter_values = {
        name: method.settings[name].validate_value(value)
        for name, value in stored_values.items()
        if name in method.settings and value is not None
    }
    point, _ = make_point(method, parameter_values, row.seed or 0)
    if point.compute_identifier() != row.point_id:
        raise InputError(f"{method} had other parameters when the point was stored")
    return point
