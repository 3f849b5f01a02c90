"""Warning Propagation on k-XORSAT, initialised to all f, with the first variables fixed and sending n.

A clause sends n if all its other variables do, u if one of them does, and otherwise f. A variable sends n if
one of its other clauses does, u if all of them do, and otherwise f. So n and u propagate independently and
monotonically: n as in unit propagation, and u as in peeling. The fixed point therefore takes linear time,
even for a sequence of stages with increasing numbers of fixed variables.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.propagation.xor_implications import (
    TRAIL_LENGTH,
    assume_variable,
    initialize_implications,
    propagate_implications,
)
from randsat_ray.instances.xor_peeling import peel_system
from randsat_ray.instances.xor_systems import (
    Indices,
    System,
    allocate_indices,
    as_system,
    get_row_range,
    list_all_rows,
    validate_fixed_count,
)
from randsat_ray.kernels.compiler import kernel


class Mark(IntEnum):
    UNIFORM = 0  # u
    FROZEN = 1  # f: locked, but not implied
    NULL = 2  # n: fixed or implied


def warning_propagation(formula: Formula | System, fixed: int = 0) -> NDArray[np.int8]:
    """Return the Mark of each variable at the fixed point, shape (n,), given the first `fixed` variables.

    Raises:
        ValueError: `formula` is malformed, or `fixed` is not an integer from 0 to n.
    """
    system = as_system(formula)
    fixed_counts = validate_fixed_count(fixed, system.n)
    marks = np.full(system.n, Mark.UNIFORM, np.int8)
    marks[compute_locked_stages(system, fixed_counts) == 0] = Mark.FROZEN
    marks[compute_implied_stages(system, fixed_counts) == 0] = Mark.NULL
    return marks


@kernel
def compute_implied_stages(system: System, fixed_counts: NDArray[np.int64]) -> Indices:
    """Return, by variable, the first stage with the mark n, or the number of stages if there is none.

    Args:
        fixed_counts: Shape (stages,), ascending. Stage s fixes the first `fixed_counts[s]` variables.
    """
    state = initialize_implications(system, list_all_rows(system), fixed_counts[0])
    stages = allocate_indices(system.n, len(fixed_counts))
    marked_count = 0
    for stage in range(len(fixed_counts)):
        for v in range(fixed_counts[max(stage - 1, 0)], fixed_counts[stage]):
            assume_variable(state, v)
        propagate_implications(state)
        for v in state.trail[marked_count : state.counters[TRAIL_LENGTH]]:
            stages[v] = stage
        marked_count = state.counters[TRAIL_LENGTH]
    return stages


@kernel
def compute_locked_stages(system: System, fixed_counts: NDArray[np.int64]) -> Indices:
    """Return, by variable, the first stage with the mark n or f. See `compute_implied_stages`."""
    peeling = peel_system(system, fixed_counts)
    stages = peeling.core_stages
    # Outside the core, a leaf is locked only by the row removed with it, once the row's other variables are.
    for step in range(len(peeling.rows) - 1, -1, -1):
        leaf, latest_stage = peeling.leaves[step], np.uint32(0)
        for entry in get_row_range(system, peeling.rows[step]):
            v = system.variables[entry]
            latest_stage = max(latest_stage, np.uint32(0) if v == leaf else stages[v])
        stages[leaf] = min(stages[leaf], latest_stage)
    return stages
