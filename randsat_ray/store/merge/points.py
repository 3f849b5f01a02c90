"""The second step of a merge: points, with their samples, estimates and requests, one page at a time."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select

from randsat_ray.store import bulk
from randsat_ray.store.bulk import ResultRow
from randsat_ray.store.checkpoints import delete_completed_checkpoints
from randsat_ray.store.chunks import (
    DamagedChunk,
    delete_chunk,
    find_point_rows,
    insert_chunks,
    load_chunks,
    pack_chunks,
    parse_layout,
)
from randsat_ray.store.merge.metadata import RowMap
from randsat_ray.store.merge.reconciliation import reconcile_chunks
from randsat_ray.store.points import (
    find_current_method,
    read_estimate_counts,
    read_point_page,
    summarize_stored_point,
)
from randsat_ray.store.reader import Reader
from randsat_ray.store.tables import bins, estimates, points, requests, sweeps
from randsat_ray.store.writer import write_summaries
from randsat_ray.sweep.accumulator import Chunk, Summary
from randsat_ray.sweep.points import to_canonical_json


class Conflict(NamedTuple):
    """Samples of one point that differ between the stores by more than rounding error."""

    point_id: str
    sample_indices: list[int]


class SourcePage(NamedTuple):
    """Consecutive points of the source store and the rows that refer to them, with its row numbers."""

    points: Sequence[ResultRow]
    chunks: dict[int, list[Chunk]]
    estimates: Sequence[ResultRow]
    bins: Sequence[ResultRow]
    requests: Sequence[ResultRow]
    damaged_chunks: list[DamagedChunk]


def read_source_pages(source: Reader) -> Iterator[SourcePage]:
    """Yield all points of `source`. No connection is open between pages."""
    last_row = 0
    while True:
        with source.open_connection() as connection:
            page_points = read_point_page(connection, last_row)
            if not page_points:
                return
            first_row, last_row = page_points[0].id, page_points[-1].id
            queries = {
                # The condition on `sweep` lets the database use the primary key.
                requests: select(requests).where(requests.c.sweep.in_(select(sweeps.c.id))),
                estimates: select(estimates),
                bins: select(bins),
            }
            # In this order, what a row refers to is read after it, even while a run writes to the source.
            rows = {
                table: connection.execute(query.where(table.c.point.between(first_row, last_row))).all()
                for table, query in queries.items()
            }
            damaged_chunks: list[DamagedChunk] = []
            chunks = load_chunks(connection, [point.id for point in page_points], damaged_chunks.append)
        yield SourcePage(page_points, chunks, rows[estimates], rows[bins], rows[requests], damaged_chunks)


def merge_page(connection: Connection, page: SourcePage, row_map: RowMap) -> tuple[int, list[Conflict]]:
    """Merge `page` into the destination. Return the number of samples added, and the conflicts."""
    point_rows = _copy_points(connection, page.points, row_map)
    own_chunks = load_chunks(connection, point_rows.values(), functools.partial(delete_chunk, connection))
    estimate_counts = defaultdict(set)
    for estimate in page.estimates:
        estimate_counts[estimate.point].add(estimate.sample_count)

    new_chunks: list[tuple[int, Chunk]] = []
    summaries: list[tuple[int, Summary]] = []
    conflicts = []
    # The source's estimates of these points depend on samples that are not copied. If a chunk is damaged,
    # the point gets no estimate, so the next run completes it.
    excluded_rows = {damaged.point_row for damaged in page.damaged_chunks}
    for point in page.points:
        point_row, missing_chunks = point_rows[point.id], page.chunks.get(point.id, [])
        if point_row in own_chunks:
            method = row_map.source_methods[point.method]
            missing_chunks, is_identical, conflicting_indices = reconcile_chunks(
                own_chunks[point_row], missing_chunks, parse_layout(method.layout)
            )
            if conflicting_indices:
                conflicts.append(Conflict(point.point_id, conflicting_indices))
            if not is_identical:
                excluded_rows.add(point.id)
                if current := find_current_method(method.experiment, method.method, method.version):
                    all_chunks = own_chunks[point_row] + missing_chunks
                    recomputed = summarize_stored_point(current, point, all_chunks, estimate_counts[point.id])
                    summaries += [(point_row, summary) for summary in recomputed or ()]
        new_chunks += [(point_row, chunk) for chunk in missing_chunks]

    insert_chunks(connection, pack_chunks(new_chunks))
    delete_completed_checkpoints(connection, point_rows.values())
    write_summaries(connection, summaries)
    for table, source_rows in ((estimates, page.estimates), (bins, page.bins)):
        rows = (
            [row for row in source_rows if row.point not in excluded_rows] if excluded_rows else source_rows
        )
        statement = bulk.build_insert_missing(connection, table)
        bulk.copy_rows(connection, statement, rows, point=[point_rows[row.point] for row in rows])
    _merge_requests(connection, page.requests, row_map.sweep_rows, point_rows)
    return sum(chunk.sample_count for _, chunk in new_chunks), conflicts


def _copy_points(
    connection: Connection, source_points: Sequence[ResultRow], row_map: RowMap
) -> dict[int, int]:
    """Insert the points that are new. Return the destination's row for each row of the source."""
    bulk.copy_rows(
        connection,
        bulk.build_insert_missing(connection, points),
        source_points,
        method=[row_map.method_rows[point.method] for point in source_points],
        options=[to_canonical_json(point.options) for point in source_points],
    )
    rows_by_identifier = find_point_rows(connection, [point.point_id for point in source_points])
    return {point.id: rows_by_identifier[point.point_id] for point in source_points}


def _merge_requests(
    connection: Connection,
    source_requests: Sequence[ResultRow],
    sweep_rows: Mapping[int, int],
    point_rows: Mapping[int, int],
) -> None:
    """Copy each request that the destination lacks, or that has progressed further in the source."""
    source_requests = [request for request in source_requests if request.sweep in sweep_rows]
    query = select(requests).where(
        requests.c.sweep.in_({sweep_rows[request.sweep] for request in source_requests}),
        requests.c.point.in_(point_rows.values()),
    )
    own_progress = {
        (own.sweep, own.point): _rank_progress(own, own.state) for own in connection.execute(query)
    }
    estimate_counts = read_estimate_counts(connection, point_rows.values())
    copied_requests, states, sample_counts = [], [], []
    for request in source_requests:
        point_row, state, sample_count = (
            point_rows[request.point],
            request.state,
            request.estimate_sample_count,
        )
        if sample_count and sample_count not in estimate_counts.get(point_row, ()):
            state, sample_count = "partial", 0  # the next run estimates it from the stored samples
        progress = own_progress.get((sweep_rows[request.sweep], point_row))
        if progress is None or _rank_progress(request, state) > progress:
            copied_requests.append(request)
            states.append(state)
            sample_counts.append(sample_count)
    bulk.copy_rows(
        connection,
        bulk.build_upsert(connection, requests),
        copied_requests,
        sweep=[sweep_rows[request.sweep] for request in copied_requests],
        point=[point_rows[request.point] for request in copied_requests],
        state=states,
        estimate_sample_count=sample_counts,
    )


def _rank_progress(request: ResultRow, state: str) -> tuple[int, bool, int]:
    return request.target_sample_count, state == "done", request.contiguous_sample_count
