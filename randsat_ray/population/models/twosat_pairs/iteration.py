"""Iterations of population dynamics for two 2-SAT formulas with a fraction t of their clauses in common.

Member i is a variable of both formulas. A common clause is drawn twice from the same stream, so it has the
same parent, target and signs in each.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel, reduction_kernel
from randsat_ray.kernels.fast_math import HALF, ONE, ZERO, Floats, compute_negative_log
from randsat_ray.kernels.poisson import draw_poisson
from randsat_ray.kernels.random import Key, Stream, derive_substream, open_stream
from randsat_ray.population.models.sat_messages import compute_variable_messages
from randsat_ray.population.parents import RUN_LENGTH, copy_wraparound_padding, draw_run
from randsat_ray.population.poisson_sums import (
    BATCH_SIZE,
    Tiling,
    allocate_target_words,
    collect_sums,
    scatter_add_terms,
)

TYPICAL_LOSS = np.float32(math.log(4 / 3))  # of a clause on two free variables

# Means over one iteration. The loss of a new clause is -ln(1 - p p′), here less TYPICAL_LOSS.
RECORD = np.dtype(
    [
        ("loss", np.float64),
        ("loss_product", np.float64),  # of one clause in the two formulas
        ("bias_squared", np.float64),  # the bias of a variable is p - 1/2
        ("bias_product", np.float64),
    ]
)
Records = NDArray[np.void]


class PairParameters(NamedTuple):
    d: float
    t: float
    tiling: Tiling


class PairPopulation(NamedTuple):
    """Both arrays have shape (2, size + RUN_LENGTH), with one row for each formula."""

    fields: Floats  # these represent tails that are too long for a probability in single precision
    members: Floats  # the same as probabilities, encoded as in `sat_messages`


class Scratch(NamedTuple):
    u: Floats
    target_words: NDArray[np.uint64]
    totals: Floats  # zero between tiles
    contrasts: Floats
    losses: Floats  # shape (2, tile_length)


def allocate_population(tiling: Tiling) -> PairPopulation:
    return PairPopulation(*(allocate_aligned(2, tiling.size + RUN_LENGTH) for _ in range(2)))


def allocate_scratch(tiling: Tiling) -> Scratch:
    return Scratch(
        u=allocate_aligned(BATCH_SIZE),
        target_words=allocate_target_words(),
        totals=allocate_aligned(2 * tiling.tile_length),
        contrasts=allocate_aligned(tiling.tile_length),
        losses=allocate_aligned(2, tiling.tile_length),
    )


@kernel(fastmath={"contract"})
def draw_messages(fields: Floats, members: Floats, count: int, u: Floats, stream: Stream) -> None:
    """Set the first `count` entries of `u` to ln(1 + exp(±field)), for random parents and signs."""
    for run in range((count + RUN_LENGTH - 1) // RUN_LENGTH):
        start, sign = draw_run(stream, run, fields.size - RUN_LENGTH)
        for i in range(RUN_LENGTH):
            field, offset = sign * fields[start + np.uint64(i)], abs(members[start + np.uint64(i)])
            message = (field if field > ZERO else ZERO) + compute_negative_log(ONE - offset, offset)
            u[np.uint64(run * RUN_LENGTH + i)] = message


@kernel
def scatter_clause_messages(
    mean_count: float, fields: Floats, members: Floats, scratch: Scratch, stream: Stream
) -> None:
    """Add the messages of Poisson(`mean_count`) clauses to the totals of one tile."""
    clause_count = draw_poisson(mean_count, stream, 0)
    for start in range(0, clause_count, BATCH_SIZE):
        count, batch_stream = min(BATCH_SIZE, clause_count - start), derive_substream(stream, start)
        draw_messages(fields, members, count, scratch.u, derive_substream(batch_stream, 0))
        scatter_add_terms(scratch.u, count, scratch.totals, scratch.target_words, batch_stream)


@kernel(fastmath={"contract"})
def draw_losses(members: Floats, losses: Floats, stream: Stream) -> None:
    """Set `losses` to the decrease of ln Z, less TYPICAL_LOSS, by clauses on random pairs of members."""
    for run in range(losses.size // RUN_LENGTH):
        start, sign = draw_run(stream, 2 * run, members.size - RUN_LENGTH)
        other_start, other_sign = draw_run(stream, 2 * run + 1, members.size - RUN_LENGTH)
        # Otherwise every clause of the run would contain one variable twice. The padding covers the shift.
        other_start += np.uint64(other_start == start)
        for i in range(RUN_LENGTH):
            a, b = sign * members[start + np.uint64(i)], other_sign * members[other_start + np.uint64(i)]
            p, not_p = (a, ONE - a) if a > ZERO else (ONE + a, -a)
            q, not_q = (b, ONE - b) if b > ZERO else (ONE + b, -b)
            losses[np.uint64(run * RUN_LENGTH + i)] = (
                compute_negative_log(not_p + p * not_q, p * q) - TYPICAL_LOSS
            )


@reduction_kernel
def sum_losses(first: Floats, second: Floats) -> tuple[float, float]:
    """Return the sums of the two formulas' mean loss and of their product."""
    total = product = ZERO
    for i in range(first.size):
        total += first[i] + second[i]
        product += first[i] * second[i]
    return np.float64(total) / 2, np.float64(product)


@reduction_kernel
def sum_biases(first: Floats, second: Floats) -> tuple[float, float]:
    """Return the sums of the two formulas' mean squared bias and of the product of their biases."""
    squares = product = ZERO
    for i in range(first.size):
        a = first[i] - (HALF if first[i] > ZERO else -HALF)
        b = second[i] - (HALF if second[i] > ZERO else -HALF)
        squares += a * a + b * b
        product += a * b
    return np.float64(squares) / 2, np.float64(product)


@kernel
def update_tile(
    parameters: PairParameters,
    old: PairPopulation,
    new: PairPopulation,
    tile: int,
    scratch: Scratch,
    stream: Stream,
) -> None:
    _, tile_length, row_count = parameters.tiling
    mean_count, start = parameters.d * tile_length / row_count, tile * tile_length
    for formula in range(2):
        for label, fraction in ((2, parameters.t), (formula, 1 - parameters.t)):
            clause_stream = derive_substream(stream, label)
            scatter_clause_messages(
                fraction * mean_count, old.fields[formula], old.members[formula], scratch, clause_stream
            )
        fields = new.fields[formula, start : start + tile_length]
        collect_sums(scratch.totals, row_count, fields)
        compute_variable_messages(
            fields, new.members[formula, start : start + tile_length], scratch.contrasts
        )


@kernel
def record_observables(members: Floats, losses: Floats, stream: Stream, record: np.void) -> None:
    """Add the means over `members` to the zeroed `record`. `losses` is scratch space for one tile."""
    size, tile_length = members.shape[1] - RUN_LENGTH, losses.shape[1]
    for start in range(0, size, tile_length):
        for formula in range(2):
            draw_losses(members[formula], losses[formula], derive_substream(stream, start))
        loss, loss_product = sum_losses(losses[0], losses[1])
        end = start + tile_length
        bias_squared, bias_product = sum_biases(members[0, start:end], members[1, start:end])
        record["loss"] += loss / size
        record["loss_product"] += loss_product / size
        record["bias_squared"] += bias_squared / size
        record["bias_product"] += bias_product / size


@kernel
def run_iterations(
    parameters: PairParameters,
    old: PairPopulation,
    new: PairPopulation,
    scratch: Scratch,
    key: Key,
    first_index: int,
    is_burn_in: bool,
    records: Records,
) -> None:
    """Run one iteration per record, and fill the zeroed `records` unless `is_burn_in`.

    The population ends in `new` if the number of iterations is odd, and otherwise in `old`.
    """
    for index in range(first_index, first_index + records.size):
        stream = derive_substream(open_stream(key), 2 * index)
        for tile in range(parameters.tiling.tile_count):
            update_tile(parameters, old, new, tile, scratch, derive_substream(stream, tile))
        for formula in range(2):
            copy_wraparound_padding(new.fields[formula])
            copy_wraparound_padding(new.members[formula])
        if not is_burn_in:
            stream = derive_substream(open_stream(key), 2 * index + 1)
            record_observables(new.members, scratch.losses, stream, records[index - first_index])
        old, new = new, old
