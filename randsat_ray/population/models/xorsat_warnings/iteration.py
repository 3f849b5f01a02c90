"""Bit-parallel iterations of warning propagation. A population has one row of words for each bit."""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import count_set_bits
from randsat_ray.kernels.random import Key, Stream, derive_substream, draw_word, open_stream
from randsat_ray.population.parents import RUN_LENGTH, copy_wraparound_padding, draw_run
from randsat_ray.population.results import Doubles

Words = NDArray[uint64]


class Disorder(NamedTuple):
    """The properties of the members that are constant during a run."""

    is_fixed: Words  # shape (blocks, RUN_LENGTH)
    has_clause: Words  # shape (blocks, max degree, RUN_LENGTH): whether the degree exceeds the middle index
    max_degrees: NDArray[np.int64]  # shape (blocks,)


@kernel
def run_iterations(
    k: int, disorder: Disorder, old: Words, new: Words, key: Key, first_index: int, counts: Doubles
) -> None:
    """Fill `counts`, shape (2, iterations), with the number of set bits before each iteration.

    The population ends in `new` if the number of iterations is odd, and otherwise in `old`.
    """
    messages = np.empty(RUN_LENGTH, uint64)
    for offset in range(counts.shape[1]):
        for bit in range(2):
            counts[bit, offset] = _update_bit(
                k, disorder, old[bit], new[bit], messages, key, first_index + offset
            )
        old, new = new, old


@kernel(_nrt=False)
def _update_bit(
    k: int, disorder: Disorder, old: Words, new: Words, messages: Words, key: Key, index: int
) -> int:
    """Update one bit of every member, and return how many had it set. Both bits get the same parents."""
    copy_wraparound_padding(old)
    for block in range(len(disorder.is_fixed)):
        stream, updated = (
            derive_substream(derive_substream(open_stream(key), index), block),
            new[RUN_LENGTH * block :],
        )
        for i in range(RUN_LENGTH):
            updated[i] = disorder.is_fixed[block, i]
        for clause in range(disorder.max_degrees[block]):
            for i in range(RUN_LENGTH):
                messages[i] = disorder.has_clause[block, clause, i]
            for parent in range(k - 1):
                _intersect_parents(messages, old, stream, clause * k + parent)
            for i in range(RUN_LENGTH):
                updated[i] |= messages[i]
    return _count_ones(old[:-RUN_LENGTH])


@kernel(_nrt=False, forceinline=True)
def _intersect_parents(messages: Words, population: Words, stream: Stream, index: int) -> None:
    """AND a run of words into `messages`. Without the rotation, bit positions would never mix."""
    start, _ = draw_run(stream, 2 * index, len(population) - RUN_LENGTH)
    rotation = draw_word(stream, 2 * index + 1) & uint64(63)
    for i in range(len(messages)):
        word = population[start + uint64(i)]
        messages[i] &= word << rotation | word >> (uint64(64) - rotation & uint64(63))


@kernel(_nrt=False)
def _count_ones(words: Words) -> int:
    total = 0
    for i in range(len(words)):
        total += count_set_bits(words[i])
    return total
