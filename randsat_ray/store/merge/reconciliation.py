"""Comparing the samples that two stores hold of one point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.declaration.readings import Records
from randsat_ray.store.chunks import SampleSet
from randsat_ray.sweep.accumulator import Chunk

# Processors round differently, and some kernels work in single precision.
RELATIVE_TOLERANCE = 1e-7
ABSOLUTE_TOLERANCE = 1e-14
MAX_CHUNK_SAMPLES = 2**20


class Reconciliation(NamedTuple):
    missing_chunks: list[Chunk]  # the source's samples that the destination lacks
    is_identical: bool  # bit for bit, in the samples that both have
    conflicting_indices: list[int]  # of samples that differ by more than the tolerances


def reconcile_chunks(
    own_chunks: Sequence[Chunk], source_chunks: Sequence[Chunk], record_dtype: np.dtype[np.void]
) -> Reconciliation:
    """Compare the destination's chunks of a point, `own_chunks`, with the source's."""
    if own_chunks == source_chunks:
        return Reconciliation([], True, [])
    own = SampleSet.from_chunks(own_chunks, record_dtype)
    source = SampleSet.from_chunks(source_chunks, record_dtype)
    common_indices, own_positions, source_positions = np.intersect1d(
        own.indices, source.indices, assume_unique=True, return_indices=True
    )
    own_records, source_records = own.records[own_positions], source.records[source_positions]
    seconds_per_sample = sum(chunk.cpu_seconds for chunk in source_chunks) / max(len(source.indices), 1)
    missing_positions = np.setdiff1d(np.arange(len(source.indices)), source_positions, assume_unique=True)
    gaps = np.flatnonzero(np.diff(source.indices[missing_positions]) > 1) + 1
    missing_chunks = []
    for consecutive in np.split(missing_positions, gaps):
        for start in range(0, len(consecutive), MAX_CHUNK_SAMPLES):
            positions = consecutive[start : start + MAX_CHUNK_SAMPLES]
            first_index, sample_count = int(source.indices[positions[0]]), len(positions)
            records = source.records[positions].tobytes()
            missing_chunks.append(
                Chunk(first_index, sample_count, seconds_per_sample * sample_count, records)
            )
    return Reconciliation(
        missing_chunks,
        own_records.tobytes() == source_records.tobytes(),
        common_indices[_find_conflicts(own_records, source_records)].tolist(),
    )


def _find_conflicts(own: Records, source: Records) -> NDArray[np.bool_]:
    is_conflict = np.zeros(len(own), np.bool_)
    for quantity in own.dtype.names or ():
        is_close = np.isclose(
            own[quantity]["value"], source[quantity]["value"], RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE
        )
        is_conflict |= ~is_close.all(axis=tuple(range(1, is_close.ndim)))
        for flag in ("converged", "defined", "decided"):
            is_conflict |= own[quantity][flag] != source[quantity][flag]
    return is_conflict
