"""Arrays that are aligned for vector instructions."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ALIGNMENT_BYTES = 128  # one vector of kernels.simd, and a multiple of the cache line


def allocate_aligned(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return a zeroed C-contiguous array whose address is a multiple of ALIGNMENT_BYTES."""
    item_size, length = np.dtype(dtype).itemsize, math.prod(shape)
    padded = np.zeros(length + ALIGNMENT_BYTES // item_size, dtype)
    return padded[-padded.ctypes.data % ALIGNMENT_BYTES // item_size :][:length].reshape(shape)


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return an aligned C-contiguous copy of `array`."""
    copy = allocate_aligned(*array.shape, dtype=array.dtype)
    copy[...] = array
    return copy
