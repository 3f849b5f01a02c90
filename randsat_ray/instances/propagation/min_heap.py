"""A priority queue of distinct clauses in fixed memory, for kernels that do not allocate."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

_CLAUSE_MASK = 0xFFFFFFFF


class IndexedMinHeap(NamedTuple):
    entries: NDArray[np.int64]  # from index 1 on; each entry is priority * 2^32 + clause
    positions: NDArray[np.uint32]  # by clause: its index in `entries`, or 0 if it is absent
    size: NDArray[np.int64]  # shape (1,)


@kernel
def create_heap(clause_count: int) -> IndexedMinHeap:
    entries = np.empty(clause_count + 1, np.int64)
    return IndexedMinHeap(entries, np.zeros(clause_count, np.uint32), np.zeros(1, np.int64))


@kernel(_nrt=False)
def push_or_decrease(heap: IndexedMinHeap, priority: int, clause: int) -> None:
    """Insert `clause`, or decrease its priority. A priority is never increased."""
    entries, positions, size = heap
    entry, position = (priority << 32) + clause, as_int(positions[clause])
    if position == 0:
        position = size[0] = size[0] + 1
    elif entries[position] <= entry:
        return
    while position > 1 and entries[position >> 1] > entry:
        entries[position], positions[entries[position >> 1] & _CLAUSE_MASK] = entries[position >> 1], position
        position >>= 1
    entries[position], positions[clause] = entry, position


@kernel(_nrt=False)
def pop_minimum(heap: IndexedMinHeap) -> tuple[int, int]:
    """Remove and return the smallest (priority, clause)."""
    entries, positions, size = heap
    minimum, last, position = entries[1], entries[size[0]], 1
    size[0] -= 1
    while 2 * position <= size[0]:
        left = 2 * position
        child = left + (entries[left + 1] < entries[left])  # entries[size + 1] is `last`
        if entries[child] >= last:
            break
        entries[position], positions[entries[child] & _CLAUSE_MASK] = entries[child], position
        position = child
    entries[position], positions[last & _CLAUSE_MASK] = last, position
    positions[minimum & _CLAUSE_MASK] = 0
    return minimum >> 32, minimum & _CLAUSE_MASK


@kernel(_nrt=False)
def clear_heap(heap: IndexedMinHeap) -> None:
    for position in range(1, heap.size[0] + 1):
        heap.positions[heap.entries[position] & _CLAUSE_MASK] = 0
    heap.size[0] = 0
