"""The clause side of belief propagation on decimated k-SAT. See docs/methods/decimation.md.

Every number is a probability of satisfying a clause, which stays accurate where it is small:

    row             members    clauses
    PRIOR           1 - p      1 - q
    IF_VIOLATED     1 - pV     1 - qV
    IF_SATISFIED    1 - pS     1 - qS

Members have shape (3, 2, size + LANE_COUNT). The middle axis holds a variable's messages to clauses of either
sign, and the padding repeats the first members. A batch has shape (3, LANE_COUNT), one clause per SIMD lane.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats
from randsat_ray.kernels.random import Stream, derive_substream, draw_uniform, draw_word
from randsat_ray.population.parents import draw_run
from randsat_ray.population.results import Doubles

PRIOR, IF_VIOLATED, IF_SATISFIED = range(3)
LANE_BITS = 9
LANE_COUNT = 1 << LANE_BITS
JITTER_RANGE = 128  # the number of possible starts of a run
LOOP_MULTIPLE = 64  # loop counts are rounded up to a multiple of this, which leaves no scalar remainder

_LANE_SHIFT = 32 - LANE_BITS
_ULP = np.float32(2.0**-24)

# Reference counting of arrays would cost as much as these short loops do.
batch_kernel = kernel(fastmath={"contract"}, _nrt=False)
inline_kernel = kernel(fastmath={"contract"}, _nrt=False, forceinline=True)


class TreeParameters(NamedTuple):
    k: int
    d: float
    tail_probabilities: Doubles  # that a product in the pool has more than 0, 1, ... clauses


class Lattice(NamedTuple):
    """One random number per lane, at the cost of an addition. One lies in each of LANE_COUNT strata."""

    start: np.uint32
    step: np.uint32


class Run(NamedTuple):
    """LANE_COUNT consecutive members: one input for each clause of a batch."""

    sign: np.uint64
    start: np.uint64


@inline_kernel
def draw_lattice(stream: Stream, index: int) -> Lattice:
    word = draw_word(stream, index)
    return Lattice(np.uint32(word >> np.uint64(32)), np.uint32((word | np.uint64(1)) << _LANE_SHIFT))


@inline_kernel
def get_uniform(lattice: Lattice, lane_index: int) -> np.float32:
    """Return a number in [0, 1)."""
    bits = np.uint32(lattice.start + np.uint32(lane_index) * lattice.step)
    return np.float32(np.int32(bits >> np.uint32(8))) * _ULP


@inline_kernel
def draw_inputs(members: Floats, offset: int, slot: int, slot_count: int, stream: Stream) -> Run:
    """Draw a run of either sign, shortly after `offset`. Each slot of a clause reads its own distant region.

    An iteration thus reads the population sequentially, which suits the cache and uses all members equally.
    """
    size = members.shape[2] - LANE_COUNT
    jitter, sign = draw_run(stream, 2 * slot, JITTER_RANGE)
    return Run(np.uint64(sign > 0), np.uint64((offset + slot * size // slot_count + np.int64(jitter)) % size))


@inline_kernel
def draw_marks(slot: int, stream: Stream) -> Lattice:
    return draw_lattice(stream, 2 * slot + 1)


@inline_kernel
def compute_union(a: np.float32, b: np.float32) -> np.float32:
    """Return the probability of at least one of two independent events with probabilities `a` and `b`."""
    return a + b * (ONE - a)


@inline_kernel
def fill_batch(batch: Floats, count: int, value: np.float32) -> None:
    for row in range(len(batch)):
        for i in range(count):
            batch[row, i] = value


@inline_kernel
def add_input(clauses: Floats, count: int, members: Floats, run: Run, marks: Lattice) -> None:
    """Give each clause one more input, marked as satisfying (S) or violating (V) in the reference."""
    for i in range(count):
        member, uniform = run.start + np.uint64(i), get_uniform(marks, i)
        prior = members[PRIOR, run.sign, member]
        if_v, if_s = members[IF_VIOLATED, run.sign, member], members[IF_SATISFIED, run.sign, member]
        satisfied = compute_union(clauses[PRIOR, i], prior)
        unconditioned, not_all_v = clauses[IF_SATISFIED, i], clauses[IF_VIOLATED, i]
        after_s = compute_union(unconditioned, if_s)
        clauses[PRIOR, i] = satisfied
        clauses[IF_SATISFIED, i] = after_s if uniform < prior else compute_union(unconditioned, if_v)
        # Given that not all are V: either this input is S and the earlier ones are unconditioned, or the
        # condition applies to them. So no draw is rejected.
        clauses[IF_VIOLATED, i] = after_s if uniform * satisfied < prior else compute_union(not_all_v, if_v)


@batch_kernel
def multiply_clauses(
    parameters: TreeParameters,
    members: Floats,
    offset: int,
    clauses: Floats,
    products: Floats,
    stream: Stream,
) -> None:
    """Fill `products` with products of Poisson numbers of clauses, longest first. `clauses` is scratch."""
    k, _, tail_probabilities = parameters
    fill_batch(products, LANE_COUNT, ONE)
    rounding = draw_uniform(stream, 0)
    for j in range(tail_probabilities.size):
        active_count = int(LANE_COUNT * tail_probabilities[j] + rounding)
        if active_count == 0:
            break
        count = min(-(-active_count // LOOP_MULTIPLE) * LOOP_MULTIPLE, LANE_COUNT)
        factor_stream = derive_substream(stream, j)
        fill_batch(clauses, count, ZERO)
        for slot in range(k - 1):
            # The shift by j keeps the clauses of one product from having a common input.
            run = draw_inputs(members, offset + j * JITTER_RANGE, slot, k - 1, factor_stream)
            add_input(clauses, count, members, run, draw_marks(slot, factor_stream))
        for row in range(3):
            for i in range(count):
                products[row, i] *= clauses[row, i] if np.int32(i) < np.int32(active_count) else ONE


@batch_kernel
def store_shuffled(products: Floats, pool: Floats, start: int, permutation: Lattice) -> None:
    """Copy a batch into `pool` from `start` on, so that a product's index is independent of its length."""
    for i in range(LANE_COUNT):
        source = np.uint32(permutation.start + np.uint32(i) * permutation.step) >> np.uint32(_LANE_SHIFT)
        for row in range(3):
            pool[row, np.uint64(start + i)] = products[row, source]
