"""Counter-based random numbers: word i of a stream is a pure function of its key and i.

No state is carried from one word to the next, so loops over i vectorise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel

Key = NDArray[np.uint64]  # shape (2,); the keys of several samples have shape (samples, 2)


class Stream(NamedTuple):
    start: np.uint64
    salt: np.uint64


def create_generator(key: Key) -> np.random.Generator:
    """Return numpy's generator for a key, for code outside kernels."""
    return np.random.Generator(np.random.Philox(key=key))


@kernel(inline="always")
def open_stream(key: Key) -> Stream:
    return Stream(key[0], key[1])


@kernel
def draw_word(stream: Stream, index: int) -> np.uint64:
    """Return 64 random bits: SplitMix64, salted so that streams whose counters overlap still differ."""
    word = stream.start + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    word = ((word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)) ^ stream.salt
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def derive_substream(stream: Stream, label: int) -> Stream:
    """Return an independent stream for each label >= 0. Negative indices are reserved for this."""
    return Stream(draw_word(stream, -1 - 2 * label), draw_word(stream, -2 - 2 * label))


@kernel
def draw_uniform(stream: Stream, index: int) -> float:
    """Return a number in [0, 1)."""
    return float(np.int64(draw_word(stream, index) >> np.uint64(11))) * 2.0**-53
