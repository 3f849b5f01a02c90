"""The parts of an iteration that belief and survey propagation have in common: clauses and observables."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats
from randsat_ray.kernels.poisson import draw_poisson
from randsat_ray.kernels.random import Stream, derive_substream
from randsat_ray.population.models.bethe_functional import (
    HIGH_ORDERS,
    SERIES_ORDER,
    FieldSums,
    MessageSums,
    sum_messages,
    sum_remainders,
)
from randsat_ray.population.models.sat_messages import (
    ClauseBatch,
    add_input,
    allocate_clause_batch,
    clear_inputs,
    compute_clause_messages,
)
from randsat_ray.population.poisson_sums import BATCH_SIZE, Tiling, allocate_target_words, scatter_add_terms

# The observables of one iteration. Sums are per member.
RECORD = np.dtype(
    [
        ("moments", np.float64, (SERIES_ORDER,)),  # of the population before the iteration
        ("high_moments", np.float64, (len(HIGH_ORDERS),)),
        ("entropy", np.float64),  # the sampled part
        ("cross", np.float64),  # h² - Σ u², whose mean is zero because the signs are uniform
        ("entropy_cross", np.float64),  # the mean over tiles of entropy · cross
        ("cross_squared", np.float64),
        ("field_variance", np.float64),  # Σ u², which estimates E h²
        ("field_variance_noise", np.float64),  # the sampling variance of field_variance
        ("saturated", np.float64),
    ]
)
Records = NDArray[np.void]


class BetheParameters(NamedTuple):
    k: int
    d: float
    tiling: Tiling
    strength: np.float32 = ONE  # 1 - e^-β
    slack: np.float32 = ZERO  # e^-β
    is_symmetric: bool = True  # whether a member also represents its complement


class Scratch(NamedTuple):
    clauses: ClauseBatch
    u: Floats
    target_words: NDArray[np.uint64]
    totals: Floats  # zero between tiles
    fields: Floats
    contrasts: Floats
    control: Floats  # the coefficients of the control variate


def allocate_scratch(tiling: Tiling) -> Scratch:
    return Scratch(
        clauses=allocate_clause_batch(),
        u=allocate_aligned(BATCH_SIZE),
        target_words=allocate_target_words(),
        totals=allocate_aligned(2 * tiling.tile_length),
        fields=allocate_aligned(tiling.tile_length),
        contrasts=allocate_aligned(tiling.tile_length),
        control=allocate_aligned(SERIES_ORDER),
    )


@kernel
def scatter_clause_messages(
    parameters: BetheParameters, population: Floats, scratch: Scratch, stream: Stream
) -> MessageSums:
    """Draw the clauses of one tile from `population`, and add their messages to `scratch.totals`."""
    k, tiling, clauses = parameters.k, parameters.tiling, scratch.clauses
    entropy = u_squared = u_fourth = 0.0
    clause_count = draw_poisson(parameters.d * tiling.tile_length / tiling.row_count, stream, 0)
    for start in range(0, clause_count, BATCH_SIZE):
        count, batch_stream = min(BATCH_SIZE, clause_count - start), derive_substream(stream, start)
        clear_inputs(clauses, count, parameters.strength, parameters.slack)
        for slot in range(1, k):
            add_input(
                clauses, count, population, derive_substream(batch_stream, slot), parameters.is_symmetric
            )
        compute_clause_messages(clauses, count, scratch.u)
        scatter_add_terms(scratch.u, count, scratch.totals, scratch.target_words, batch_stream)
        sums = sum_messages(clauses, count, scratch.u, scratch.control)
        add_input(clauses, count, population, derive_substream(batch_stream, k), parameters.is_symmetric)
        entropy += sums.entropy + (k - 1) / k * sum_remainders(clauses, count)
        u_squared += sums.u_squared
        u_fourth += sums.u_fourth
    return MessageSums(entropy, u_squared, u_fourth)


@kernel
def record_tile(record: np.void, tiling: Tiling, messages: MessageSums, fields: FieldSums) -> None:
    """Add the sums over one tile to the RECORD of its iteration."""
    tile_count, tile_length, row_count = tiling
    size = tile_count * tile_length
    # Each clause reaches `row_count` members.
    entropy = (fields.log_cosh + row_count * messages.entropy) / tile_length
    cross = (fields.h_squared - row_count * messages.u_squared) / tile_length
    record["entropy"] += entropy / tile_count
    record["cross"] += cross / tile_count
    record["entropy_cross"] += entropy * cross / tile_count
    record["cross_squared"] += cross * cross / tile_count
    record["field_variance"] += row_count * messages.u_squared / size
    record["field_variance_noise"] += (row_count / size) ** 2 * messages.u_fourth
    record["saturated"] += fields.saturated / size
