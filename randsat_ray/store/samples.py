"""The individual samples of a point, as a table."""

import logging

import numpy as np
import pandas as pd

from randsat_ray.declaration.readings import get_values_or_nan
from randsat_ray.errors import prefix_errors
from randsat_ray.store.chunks import DamagedChunk, SampleSet, load_chunks, parse_layout
from randsat_ray.store.points import read_point, read_point_row
from randsat_ray.store.reader import Reader
from randsat_ray.sweep.accumulator import Chunk
from randsat_ray.sweep.evaluation import evaluate_range

logger = logging.getLogger(__name__)


def read_samples(reader: Reader, point_id: str) -> pd.DataFrame:
    """Return a row for each stored sample: `sample`, each scalar quantity (NaN if undefined), and `status`.

    Damaged chunks are recomputed in this process, and stay damaged in the store.

    Raises:
        InputError: The store has no such point, or a damaged chunk cannot be recomputed.
    """
    point = read_point_row(reader, point_id)
    damaged_chunks: list[DamagedChunk] = []
    with reader.open_connection() as connection:
        chunks = load_chunks(connection, [point.id], damaged_chunks.append)[point.id]
    chunks += [_recompute_chunk(reader, damaged) for damaged in damaged_chunks]
    indices, records = SampleSet.from_chunks(chunks, parse_layout(point.layout))
    columns = {name: records[name] for name in records.dtype.names or ()}
    values = {
        name: get_values_or_nan(column) for name, column in columns.items() if column["value"].ndim == 1
    }
    is_decided, is_converged = (
        np.all([column[flag] for column in columns.values()], axis=0) for flag in ("decided", "converged")
    )
    status = np.select([~is_decided, ~is_converged], ["undecided", "unconverged"], "done")
    return pd.DataFrame({"sample": indices, **values, "status": status})


def _recompute_chunk(reader: Reader, damaged: DamagedChunk) -> Chunk:
    with prefix_errors(f"{damaged}, and cannot be recomputed"):
        point = read_point(reader, damaged.point_id)
    logger.warning(f"In {reader.url}, {damaged}. Recomputing them.")
    records = evaluate_range(point, damaged.first_index, damaged.sample_count)
    return Chunk(damaged.first_index, damaged.sample_count, 0.0, records)
