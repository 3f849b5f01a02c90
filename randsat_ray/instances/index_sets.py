"""Two representations of sets of indices, for kernels.

A *packed set* is one int64: the size of the set in the low 32 bits, and the sum of its indices in the high
32 bits. Adding `pack_index(index)` inserts an index, and subtracting it removes the index. The sum of a
set of size 1 is its only element, so no list is needed to find that element.

*Disjoint sets* are a union-find forest, stored as an array of parents.
"""

from typing import Any

from numpy import int64, uint32
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel


@kernel
def pack_index(index: int | uint32) -> int64:
    """Return the packed set that contains only `index`."""
    return (int64(index) << 32) + 1


@kernel
def get_set_size(packed_set: int64) -> int64:
    return packed_set & 0xFFFFFFFF


@kernel
def get_index_sum(packed_set: int64) -> uint32:
    """Return the sum of the indices in `packed_set`, modulo 2^32."""
    return uint32(packed_set >> 32)


@kernel(_nrt=False)
def find_root[Index: (int, uint32)](parents: NDArray[Any], v: Index) -> Index:
    """Return the root of the tree that contains `v`, applying path halving to `parents` in place."""
    while parents[v] != v:
        parents[v] = parents[parents[v]]
        v = parents[v]
    return v
