"""Chunks of samples: compressing, storing, loading and joining them."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, delete, select, update

from randsat_ray.declaration import Method
from randsat_ray.declaration.readings import Records
from randsat_ray.store import bulk
from randsat_ray.store.tables import chunks, points, requests
from randsat_ray.sweep.accumulator import Chunk

_CHUNK_COLUMNS = ("point", "first_index", "sample_count", "cpu_seconds", "records")


class DamagedChunk(NamedTuple):
    """A stored chunk that cannot be decompressed."""

    point_row: int
    point_id: str
    first_index: int
    sample_count: int

    def __str__(self) -> str:
        last_index = self.first_index + self.sample_count - 1
        return f"samples {self.first_index} to {last_index} of point {self.point_id} are damaged"


class SampleSet(NamedTuple):
    """The distinct samples of one point."""

    indices: NDArray[np.int64]  # (sample_count,), strictly ascending
    records: Records  # (sample_count,)

    @classmethod
    def from_chunks(cls, point_chunks: Sequence[Chunk], record_dtype: np.dtype[np.void]) -> Self:
        """Join chunks. Where they overlap, the one that comes first in `point_chunks` is used."""
        ranges = [np.arange(chunk.first_index, chunk.stop_index) for chunk in point_chunks]
        indices, first_copies = np.unique(np.concatenate([np.arange(0), *ranges]), return_index=True)
        records = np.frombuffer(b"".join(chunk.records for chunk in point_chunks), record_dtype)
        return cls(indices, records[first_copies])


def pack_chunks(new_chunks: Iterable[tuple[int, Chunk]]) -> list[bulk.Values]:
    """Compress chunks, each given with the row of its point, for `insert_chunks`."""
    return [
        (
            point_row,
            chunk.first_index,
            chunk.sample_count,
            chunk.cpu_seconds,
            _compress_records(chunk.records),
        )
        for point_row, chunk in new_chunks
    ]


def insert_chunks(connection: Connection, packed_chunks: Sequence[bulk.Values]) -> None:
    """Insert the result of `pack_chunks`, except chunks that are already stored."""
    bulk.insert_missing(connection, chunks, _CHUNK_COLUMNS, packed_chunks)


def load_chunks(
    connection: Connection, point_rows: Collection[int], on_damage: Callable[[DamagedChunk], object]
) -> dict[int, list[Chunk]]:
    """Return the chunks of each point row in order of `first_index`, or [] for a point with none.

    A chunk that fails its checksum is left out, and passed to `on_damage`.
    """
    chunks_by_point = defaultdict(list)
    query = select(*chunks.c[_CHUNK_COLUMNS]).order_by(chunks.c.point, chunks.c.first_index)
    for page in bulk.split_into_pages(point_rows):
        rows = connection.execute(query.where(chunks.c.point.in_(page))).all()
        for point_row, first_index, sample_count, cpu_seconds, compressed in rows:
            try:
                chunks_by_point[point_row].append(
                    Chunk(first_index, sample_count, cpu_seconds, zlib.decompress(compressed))
                )
            except zlib.error, TypeError:  # a damaged SQLite row can have any type
                point_id = connection.execute(select(points.c.point_id).filter_by(id=point_row)).scalar_one()
                on_damage(DamagedChunk(point_row, point_id, first_index, sample_count))
    return chunks_by_point


def delete_chunk(connection: Connection, damaged: DamagedChunk) -> None:
    """Delete a damaged chunk, whose key would otherwise block the insertion of its replacement."""
    connection.execute(
        delete(chunks).filter_by(
            point=damaged.point_row, first_index=damaged.first_index, sample_count=damaged.sample_count
        )
    )


def reopen_request(connection: Connection, sweep_row: int, point_row: int) -> None:
    """Mark a sweep's request for a point as `partial`."""
    connection.execute(update(requests).filter_by(sweep=sweep_row, point=point_row).values(state="partial"))


def find_point_rows(connection: Connection, identifiers: Collection[str]) -> dict[str, int]:
    """Return the row of each stored point among `identifiers`, by identifier."""
    query = select(points.c.point_id, points.c.id)
    point_rows: dict[str, int] = {}
    for page in bulk.split_into_pages(identifiers):
        point_rows.update(connection.execute(query.where(points.c.point_id.in_(page))).all())
    return point_rows


def format_layout(method: Method) -> str:
    """Return the dtype of the method's records as the JSON text of `methods.layout`."""
    return json.dumps(method.record_dtype.descr)


def parse_layout(text: str) -> np.dtype[np.void]:
    """Return the dtype that `format_layout` described."""
    return np.dtype([(name, [tuple(field) for field in fields]) for name, fields in json.loads(text)])


def _compress_records(records: bytes) -> bytes:
    # For a few bytes, initializing the default 32 kB window would take most of the time.
    return zlib.compress(records, 1, 9 if len(records) < 512 else 15)
