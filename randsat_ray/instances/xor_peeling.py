"""Peeling to the 2-core: a *leaf*, a variable in only one row, can always satisfy it, so both are removed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.index_sets import get_index_sum, get_set_size, pack_index
from randsat_ray.instances.xor_systems import Indices, System, allocate_indices, as_system, get_row_range
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

_RESERVED_DEGREE = 2  # added to the degree of a reserved variable, so that it is never a leaf


class Core(NamedTuple):
    variables: Indices  # ascending
    clauses: Indices  # ascending


class Peeling(NamedTuple):
    rows: Indices  # the removed rows, in order of removal
    leaves: Indices  # parallel to `rows`: the variable removed with the row
    core_rows: Indices
    core_variable_count: int  # includes the reserved variables
    core_stages: Indices  # by variable: the first stage at which it is reserved or in the core


def two_core(formula: Formula | System) -> Core:
    """Return the largest subformula in which every variable is in at least two clauses.

    Raises:
        ValueError: `formula` is malformed.
    """
    peeling = peel_system(as_system(formula), np.zeros(1, np.int64))
    return Core(np.flatnonzero(peeling.core_stages == 0).astype(np.uint32), peeling.core_rows)


@kernel
def peel_system(system: System, reserved_counts: NDArray[np.int64]) -> Peeling:
    """Peel `system` for a sequence of stages, and return the core of stage 0.

    The core grows with the number of reserved variables, so one pass from the last stage to the first
    covers all stages. A variable that is in no stage's core has `core_stages` equal to the number of stages.

    Args:
        reserved_counts: Shape (stages,), ascending. At stage s, the first `reserved_counts[s]` variables
            are reserved: they cannot be leaves.
    """
    n, m, stage_count = system.n, len(system.parities), len(reserved_counts)
    row_sets = _build_row_sets(system)
    rows, leaves, queue = np.empty(m, np.uint32), np.empty(m, np.uint32), np.empty(n + 1, np.uint32)
    core_stages, is_removed = allocate_indices(n, as_int(0)), allocate_indices(m, as_int(0))
    peeled_count = head = tail = 0
    for stage in range(stage_count - 1, -1, -1):
        # The appends to `queue` are branchless, because whether a variable is a leaf is unpredictable.
        for v in range(reserved_counts[stage], reserved_counts[stage + 1] if stage + 1 < stage_count else n):
            row_sets[v] -= _RESERVED_DEGREE
            queue[tail] = v
            tail += as_int(get_set_size(row_sets[v]) <= 1)
        while head < tail:
            leaf = queue[head]
            head += 1
            core_stages[leaf] = stage + 1
            if get_set_size(row_sets[leaf]) == 1:
                a = get_index_sum(row_sets[leaf])
                rows[peeled_count], leaves[peeled_count], is_removed[a] = a, leaf, 1
                peeled_count += 1
                for entry in get_row_range(system, a):
                    w = system.variables[entry]
                    row_sets[w] -= pack_index(a)
                    queue[tail] = w
                    tail += as_int(get_set_size(row_sets[w]) == 1)
    core_rows = _find_zero_indices(is_removed)
    return Peeling(rows[:peeled_count], leaves[:peeled_count], core_rows, n - head, core_stages)


@kernel
def _build_row_sets(system: System) -> NDArray[np.int64]:
    """Return the packed set of the rows of each variable, with every variable reserved."""
    row_sets = np.empty(system.n, np.int64)
    for v in range(system.n):
        row_sets[v] = _RESERVED_DEGREE
    for a in range(len(system.parities)):
        for entry in get_row_range(system, a):
            row_sets[system.variables[entry]] += pack_index(np.uint32(a))
    return row_sets


@kernel
def _find_zero_indices(flags: Indices) -> Indices:
    indices, zero_count = np.empty(len(flags), np.uint32), 0
    for i in range(len(flags)):
        indices[zero_count] = i
        zero_count += flags[i] == 0
    return indices[:zero_count]
