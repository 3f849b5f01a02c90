"""Compute a tile of sums of Poisson(d) terms with random signs, from far fewer than d terms per sum.

A tile is a table of sums. A Poisson number of terms is scattered over it, which leaves independent sums of
Poisson(d / row_count) terms. A Hadamard transform of each column then makes every entry a signed sum of the
whole column: exactly Poisson(d) terms. Entries of one column are dependent, those of different columns
are independent, and there are at least RUN_LENGTH columns.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Stream, draw_word
from randsat_ray.population.parents import RUN_LENGTH

BATCH_SIZE = 1024  # terms that are generated and scattered at a time
MIN_TILE_LENGTH = 2048  # fits the first-level cache
MAX_TILE_LENGTH = 2**15  # 16 random bits select a sum and a sign
MIN_TILE_COUNT = 4
TERMS_PER_SUM = 1.25  # fewer would be faster, but give a noisier population


class Tiling(NamedTuple):
    tile_count: int
    tile_length: int  # a power of two
    row_count: int  # the number of sums that have the same terms; a power of two

    @property
    def size(self) -> int:
        return self.tile_count * self.tile_length


def choose_tiling(d: float, size: int) -> Tiling:
    """Return tiles that hold at least `size` sums of Poisson(d) terms."""
    max_length = min(max(size // MIN_TILE_COUNT, MIN_TILE_LENGTH), MAX_TILE_LENGTH)
    row_count = 1
    while d > TERMS_PER_SUM * row_count and 2 * row_count * RUN_LENGTH <= max_length:
        row_count *= 2
    tile_length = max(row_count * RUN_LENGTH, MIN_TILE_LENGTH)
    return Tiling(math.ceil(size / tile_length), tile_length, row_count)


def allocate_target_words() -> NDArray[np.uint64]:
    """Return the scratch space of `scatter_add_terms`: 16 bits for each term of a batch."""
    return np.zeros(BATCH_SIZE // 4, np.uint64)


@kernel
def scatter_add_terms(
    terms: Floats, count: int, totals: Floats, target_words: NDArray[np.uint64], stream: Stream
) -> None:
    """Add each of the first `count` terms to a random entry of `totals`, whose length is a power of two."""
    for i in range((count + 3) // 4):
        target_words[i] = draw_word(stream, i)
    targets = target_words.view(np.uint16)
    for i in range(count):
        totals[targets[i] & np.uint16(totals.size - 1)] += terms[i]


@kernel
def collect_sums(totals: Floats, row_count: int, sums: Floats) -> None:
    """Fill the tile `sums`, and zero `totals`, whose two halves hold the positive and the negative terms."""
    for i in range(sums.size):
        sums[i] = totals[i] - totals[np.uint64(sums.size + i)]
    for i in range(totals.size):
        totals[i] = 0
    stride = sums.size // row_count
    while stride < sums.size:
        for start in range(0, sums.size, 2 * stride):
            for i in range(stride):
                # Unsigned, or numba's handling of negative indices would prevent vectorisation.
                upper, lower = np.uint64(start + i), np.uint64(start + stride + i)
                sums[upper], sums[lower] = sums[upper] + sums[lower], sums[upper] - sums[lower]
        stride *= 2
