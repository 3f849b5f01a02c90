"""One iteration of the log-odds η of a k-SAT tree under its most biased boundary.

    η = Σ u(η₁, ..., η_(k-1)) - Σ u(-η₁, ..., -η_(k-1))        u = -ln(1 - ∏ σ(η_j))

Each sum has Poisson(d/2) terms. The signs are not interchangeable, so members cannot reuse each other's terms
as they do for the entropy. A population has two rows, σ(η) and σ(-η), and η = +∞ is exact, as (1, 0).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats, compute_negative_exp, compute_negative_log
from randsat_ray.kernels.poisson import draw_poisson
from randsat_ray.kernels.random import Key, Stream, derive_substream, open_stream
from randsat_ray.population.models.sat_messages import ClauseBatch, allocate_clause_batch, clear_inputs
from randsat_ray.population.parents import RUN_LENGTH, copy_wraparound_padding, draw_run
from randsat_ray.population.poisson_sums import BATCH_SIZE, allocate_target_words, scatter_add_terms

TILE_LENGTH = 4 * BATCH_SIZE  # members that are computed at a time
RANDOM_SIDE = 2
# Together, these two keep products clear of subnormal numbers, which are very slow on some processors.
MAX_FINITE_FIELD = np.float32(50)
_MIN_PRODUCT = np.float32(1e-12)
_INFINITY = np.float32(np.inf)


class BoundaryParameters(NamedTuple):
    k: int
    d: float
    is_symmetric: bool  # whether inputs get random signs, which makes this ordinary belief propagation


class Scratch(NamedTuple):
    clauses: ClauseBatch
    u: Floats
    target_words: NDArray[np.uint64]
    totals: Floats  # shape (2, TILE_LENGTH): the two sums


def allocate_scratch() -> Scratch:
    totals = allocate_aligned(2, TILE_LENGTH)
    return Scratch(allocate_clause_batch(), allocate_aligned(BATCH_SIZE), allocate_target_words(), totals)


def create_population(size: int, probability: float) -> Floats:
    """Return members with σ(η) = `probability`, shape (2, size + RUN_LENGTH)."""
    population = allocate_aligned(2, size + RUN_LENGTH)
    population[0], population[1] = probability, 1 - probability
    return population


@kernel
def run_iteration(
    parameters: BoundaryParameters,
    old: Floats,
    new: Floats,
    fields: Floats,
    scratch: Scratch,
    key: Key,
    stream_label: int,
) -> float:
    """Compute `new` from `old`, and return its mean of σ(η) - 1/2. `fields`, shape (size,), gets its η."""
    stream, totals, bias = derive_substream(open_stream(key), stream_label), scratch.totals, 0.0
    for start in range(0, fields.size, TILE_LENGTH):
        for side in range(2):
            _sum_terms(parameters, old, side, scratch, derive_substream(stream, start + side))
        tile = fields[start : start + TILE_LENGTH]
        for i in range(TILE_LENGTH):
            tile[i] = totals[0, i] - totals[1, i]
        bias += set_members(tile, new, start)
    copy_wraparound_padding(new[0])
    copy_wraparound_padding(new[1])
    return bias / fields.size


@kernel(fastmath={"contract"})
def add_input(clauses: ClauseBatch, count: int, population: Floats, side: int, stream: Stream) -> None:
    """Give each of the first `count` clauses one more input: σ(η) on side 0, and σ(-η) on side 1."""
    violated, satisfied = clauses
    for run in range((count + RUN_LENGTH - 1) // RUN_LENGTH):
        start, sign = draw_run(stream, run, population.shape[1] - RUN_LENGTH)
        row = np.uint64(sign > 0) if side == RANDOM_SIDE else np.uint64(side)
        for i in range(RUN_LENGTH):
            clause, member = np.uint64(run * RUN_LENGTH + i), start + np.uint64(i)
            satisfied[clause] += violated[clause] * population[np.uint64(1) - row, member]
            product = violated[clause] * population[row, member]
            violated[clause] = product if product > _MIN_PRODUCT else ZERO


@kernel(fastmath=False)
def compute_clause_terms(clauses: ClauseBatch, count: int, u: Floats) -> None:
    for i in range(count):
        finite_term = compute_negative_log(clauses.satisfied[i], clauses.violated[i])
        u[i] = finite_term if clauses.satisfied[i] > ZERO else _INFINITY


@kernel(fastmath={"reassoc"})
def set_members(fields: Floats, population: Floats, start: int) -> float:
    """Write the members with η = `fields` from index `start` on, and return their sum of σ(η) - 1/2."""
    contrast = ZERO
    for i in range(fields.size):
        magnitude, member = abs(fields[i]), np.uint64(start + i)
        odds = compute_negative_exp(magnitude if magnitude < MAX_FINITE_FIELD else MAX_FINITE_FIELD)[0]
        larger = ONE / (ONE + odds)
        smaller = odds * larger if magnitude < _INFINITY else ZERO
        positive, negative = (larger, smaller) if fields[i] > ZERO else (smaller, larger)
        population[0, member], population[1, member] = positive, negative
        contrast += positive - negative
    return float(contrast) / 2


@kernel(fastmath=False)
def _sum_terms(
    parameters: BoundaryParameters, population: Floats, side: int, scratch: Scratch, stream: Stream
) -> None:
    totals, input_side = scratch.totals[side], RANDOM_SIDE if parameters.is_symmetric else side
    for i in range(TILE_LENGTH):
        totals[i] = ZERO
    clause_count = draw_poisson(parameters.d / 2 * TILE_LENGTH, stream, 0)
    for start in range(0, clause_count, BATCH_SIZE):
        count, batch_stream = min(BATCH_SIZE, clause_count - start), derive_substream(stream, start)
        clear_inputs(scratch.clauses, count)
        for slot in range(1, parameters.k):
            add_input(scratch.clauses, count, population, input_side, derive_substream(batch_stream, slot))
        compute_clause_terms(scratch.clauses, count, scratch.u)
        scatter_add_terms(scratch.u, count, totals, scratch.target_words, batch_stream)
