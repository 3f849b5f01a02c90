"""Draw parents from a population in contiguous runs, which vectorise where single draws do not.

A population of `size` members is an array of size + RUN_LENGTH, whose padding repeats its first members. Any
RUN_LENGTH consecutive members must be independent, which the layout of `poisson_sums` ensures.
"""

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Stream, draw_word

RUN_LENGTH = 64


@kernel(forceinline=True)
def draw_run(stream: Stream, index: int, size: int) -> tuple[np.uint64, np.float32]:
    """Return a uniform start index below `size`, and a uniform sign ±1, from word `index` of `stream`."""
    word = draw_word(stream, index)
    start = ((word >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)
    return start, np.float32(1 if word & np.uint64(1) else -1)


@kernel
def copy_wraparound_padding(population: Floats | NDArray[np.uint64]) -> None:
    """Copy the first RUN_LENGTH entries to the end, so that a run may start at any member."""
    for i in range(RUN_LENGTH):
        population[population.size - RUN_LENGTH + i] = population[i]
