"""Unit propagation on an XOR system without values: which variables are implied does not depend on them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.index_sets import get_index_sum, get_set_size, pack_index
from randsat_ray.instances.xor_systems import (
    Indices,
    Occurrences,
    System,
    allocate_indices,
    build_occurrences,
    get_row_range,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element
from randsat_ray.kernels.integers import as_int

ASSUMED = 2**32 - 1  # the reason of a variable that no row implies
PROPAGATED_COUNT, TRAIL_LENGTH, BINARY_ROW_COUNT = range(3)  # indices into `Implications.counters`


class Implications(NamedTuple):
    occurrences: Occurrences
    unknowns: NDArray[np.int64]  # by row: the packed set of its variables that are not yet propagated
    is_known: Indices  # by variable
    trail: Indices  # the known variables, in the order in which they became known
    reasons: Indices  # parallel to `trail`: the row that implied the variable, or ASSUMED
    binary_rows: Indices  # rows that have had exactly two unknowns
    counters: NDArray[np.int64]  # the propagated length of `trail`, its length, and that of `binary_rows`


@kernel
def initialize_implications(system: System, rows: Indices, assumed_count: int) -> Implications:
    """Return the state for the subsystem `rows`, before propagation.

    The trail has the first `assumed_count` variables, and then the variables of unit rows.
    """
    n = system.n
    # Each list has one element of padding, because branchless appends write before they test.
    state = Implications(
        build_occurrences(system, rows),
        np.empty(len(system.parities), np.int64),
        allocate_indices(n + 1, as_int(0)),
        np.empty(n + 1, np.uint32),
        np.empty(n + 1, np.uint32),
        np.empty(len(rows) + 1, np.uint32),
        np.empty(3, np.int64),
    )
    state.counters[PROPAGATED_COUNT] = state.counters[TRAIL_LENGTH] = 0
    for v in range(assumed_count):
        assume_variable(state, v)
    trail_length, binary_count = assumed_count, as_int(0)
    for a in rows:
        unknowns = np.int64(0)
        for entry in get_row_range(system, a):
            unknowns += pack_index(system.variables[entry])
        trail_length, binary_count = _update_row(state, a, unknowns, trail_length, binary_count)
    state.counters[TRAIL_LENGTH], state.counters[BINARY_ROW_COUNT] = trail_length, binary_count
    return state


@kernel(_nrt=False)
def assume_variable(state: Implications, v: int) -> None:
    """Append `v` to the trail unless it is already known, without propagating."""
    if not state.is_known[v]:
        index = state.counters[TRAIL_LENGTH]
        state.is_known[v], state.trail[index], state.reasons[index] = 1, v, ASSUMED
        state.counters[TRAIL_LENGTH] += 1


@kernel(_nrt=False)
def propagate_implications(state: Implications) -> None:
    """Propagate the trail until no row has exactly one unknown."""
    starts, rows = state.occurrences
    propagated_count, trail_length = state.counters[PROPAGATED_COUNT], state.counters[TRAIL_LENGTH]
    binary_count = state.counters[BINARY_ROW_COUNT]
    while propagated_count < trail_length:
        _prefetch_occurrences(state, propagated_count, trail_length)
        v = state.trail[propagated_count]
        propagated_count += 1
        for index in range(starts[v], starts[v + 1]):
            a = rows[index]
            unknowns = state.unknowns[a] - pack_index(v)
            trail_length, binary_count = _update_row(state, a, unknowns, trail_length, binary_count)
    state.counters[PROPAGATED_COUNT], state.counters[TRAIL_LENGTH] = propagated_count, trail_length
    state.counters[BINARY_ROW_COUNT] = binary_count


@kernel(_nrt=False, forceinline=True)
def _update_row(
    state: Implications, a: int, unknowns: np.int64, trail_length: int, binary_count: int
) -> tuple[int, int]:
    """Store the `unknowns` of row `a`, and return the new `trail_length` and `binary_count`."""
    # Branchless, because a branch would be mispredicted. A row that is not unit writes to the padding.
    state.unknowns[a] = unknowns
    state.binary_rows[np.uint64(binary_count)] = a
    v = get_index_sum(unknowns) if get_set_size(unknowns) == 1 else np.uint32(len(state.is_known) - 1)
    is_new = (get_set_size(unknowns) == 1) & (state.is_known[v] == 0)
    state.is_known[v] = 1
    state.trail[np.uint64(trail_length)], state.reasons[np.uint64(trail_length)] = v, a
    return trail_length + is_new, binary_count + (get_set_size(unknowns) == 2)


@kernel(_nrt=False, forceinline=True)
def _prefetch_occurrences(state: Implications, propagated_count: int, trail_length: int) -> None:
    """Prefetch the occurrence lists of the next variables on the trail."""
    starts, rows = state.occurrences
    prefetch_element(starts, state.trail[min(propagated_count + 8, trail_length - 1)])
    prefetch_element(rows, starts[state.trail[min(propagated_count + 4, trail_length - 1)]])
