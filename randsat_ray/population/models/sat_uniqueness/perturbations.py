"""How an iteration amplifies a small perturbation δ of η, at the symmetric fixed point.

If each member had its own δ, it would soon concentrate on a few, and at low degree vanish. So a second
population has the distribution of η weighted by δ. A candidate for it is an ordinary member with one more
clause, one of whose inputs is a weighted member; it is resampled in proportion to |∂u/∂η| of that input.
The mean of those weights, times the d (k-1) inputs of a member, is the growth factor of E δ.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Key, derive_substream, draw_uniform, open_stream
from randsat_ray.population.models.sat_messages import clear_inputs
from randsat_ray.population.models.sat_uniqueness.iteration import (
    RANDOM_SIDE,
    TILE_LENGTH,
    Scratch,
    add_input,
    compute_clause_terms,
    set_members,
)
from randsat_ray.population.parents import copy_wraparound_padding
from randsat_ray.population.poisson_sums import BATCH_SIZE


class ResamplingScratch(NamedTuple):
    weights: Floats  # of the candidates
    candidate_indices: NDArray[np.uint32]  # for each new weighted member
    fields: Floats  # of one tile of new weighted members


def allocate_resampling_scratch(size: int) -> ResamplingScratch:
    return ResamplingScratch(
        allocate_aligned(size), np.zeros(size + 1, np.uint32), allocate_aligned(TILE_LENGTH)
    )


@kernel
def update_weighted_members(
    k: int,
    old: Floats,
    fields: Floats,
    weighted_members: Floats,
    scratch: Scratch,
    resampling: ResamplingScratch,
    key: Key,
    stream_label: int,
) -> float:
    """Replace `weighted_members`, and return the mean weight. Overwrites `fields`, which came from `old`."""
    stream, clauses, total = derive_substream(open_stream(key), stream_label), scratch.clauses, 0.0
    side = int(RANDOM_SIDE)  # numba would compile add_input again for a constant
    for start in range(0, fields.size, BATCH_SIZE):
        batch_stream, count = derive_substream(stream, start), min(BATCH_SIZE, fields.size - start)
        weights, candidates = resampling.weights[start : start + count], fields[start : start + count]
        clear_inputs(clauses, count)
        add_input(clauses, count, weighted_members, side, batch_stream)
        for i in range(count):
            weights[i] = clauses.satisfied[i]
        for slot in range(2, k):
            add_input(clauses, count, old, side, derive_substream(batch_stream, slot))
        compute_clause_terms(clauses, count, scratch.u)
        for i in range(count):
            weights[i] = weights[i] / clauses.satisfied[i] * clauses.violated[i]
            candidates[i] += scratch.u[i] if i % 2 else -scratch.u[i]
        for i in range(count):
            total += weights[i]
    _resample_indices(resampling.weights, total, draw_uniform(stream, 0), resampling.candidate_indices)
    for start in range(0, fields.size, TILE_LENGTH):
        for i in range(TILE_LENGTH):
            resampling.fields[i] = fields[resampling.candidate_indices[np.uint64(start + i)]]
        set_members(resampling.fields, weighted_members, start)
    copy_wraparound_padding(weighted_members[0])
    copy_wraparound_padding(weighted_members[1])
    return total / fields.size


@kernel(fastmath=False)
def _resample_indices(weights: Floats, total: float, offset: float, indices: NDArray[np.uint32]) -> None:
    """Branchless systematic resampling: each candidate marks its first copy, and the gaps are filled."""
    for i in range(indices.size):
        indices[i] = 0
    scale = weights.size / total if total > 0 else 0.0
    for i in range(weights.size):
        indices[np.uint64(min(int(offset), weights.size))] = i
        offset += scale * weights[i]
    running_max = indices[0]
    for i in range(weights.size):
        running_max = indices[i] = max(running_max, indices[i])
