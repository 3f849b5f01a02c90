"""The frozen variables and the nullity of an XOR system whose first variables are fixed.

By linearity, neither depends on the fixed values or on the parities, so both are set to zero. A variable is
classified as frozen if it is zero in 128 random solutions, which is wrong with probability 2^-128.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.gf2.elimination import (
    Elimination,
    complete_solutions,
    compute_nullity,
    draw_inputs,
    eliminate_system,
)
from randsat_ray.instances.xor_peeling import peel_system
from randsat_ray.instances.xor_systems import (
    FREE,
    Indices,
    System,
    as_system,
    substitute_values,
    validate_fixed_count,
)
from randsat_ray.kernels.bit_lines import LINE_WORDS
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

_STAGES_PER_LINE = LINE_WORDS // 2  # each stage uses two words of a line


class Freezing(NamedTuple):
    nullities: NDArray[np.int64]  # by stage
    frozen_stages: Indices  # by variable: the first stage at which it is frozen, or the number of stages


def frozen_variables(formula: Formula | System, fixed: int = 0) -> NDArray[np.bool_]:
    """Return a mask of shape (n,): the variables that the values of the first `fixed` variables determine.

    Raises:
        ValueError: `formula` is malformed, or `fixed` is not an integer from 0 to n.
    """
    system = as_system(formula)
    return np.asarray(compute_freezing(system, validate_fixed_count(fixed, system.n)).frozen_stages == 0)


def compute_window_size(n: int) -> int:
    """Return how many variables one elimination can reserve before its dense cost exceeds its sparse cost."""
    return int(100 * n ** (1 / 3))


def compute_freezing(system: System, fixed_counts: NDArray[np.int64]) -> Freezing:
    """Return the nullity at each stage, and the stage at which each variable freezes.

    The stages within one window use one elimination. Later windows omit the variables already frozen.

    Args:
        fixed_counts: Shape (stages,), ascending. Stage s fixes the first `fixed_counts[s]` variables.
    """
    stage_count = len(fixed_counts)
    frozen_stages = np.full(system.n, stage_count, np.uint32)
    freezing = Freezing(np.empty(stage_count, np.int64), frozen_stages)
    system = system._replace(parities=np.zeros_like(system.parities))
    original_indices, stage = np.arange(system.n), 0  # by variable of the residual system
    while stage < stage_count:
        frozen_stages[: fixed_counts[stage]] = np.minimum(frozen_stages[: fixed_counts[stage]], stage)
        is_free = frozen_stages[original_indices] == stage_count
        system = substitute_values(system, is_free * np.int8(FREE))
        original_indices = original_indices[is_free]
        window_counts = np.searchsorted(original_indices, fixed_counts[stage:])
        window_counts = window_counts[window_counts <= compute_window_size(system.n)]
        _process_window(system, window_counts, original_indices, stage, freezing)
        stage += len(window_counts)
    return freezing


@kernel
def _process_window(
    system: System,
    fixed_counts: NDArray[np.int64],
    original_indices: NDArray[np.int64],
    first_stage: int,
    freezing: Freezing,
) -> None:
    """Update `freezing`. Stage `first_stage + i` fixes `fixed_counts[i]` variables of the residual system."""
    elimination = eliminate_system(system, peel_system(system, fixed_counts[-1:]), fixed_counts[-1])
    for i in range(len(fixed_counts)):
        freezing.nullities[first_stage + i] = compute_nullity(elimination, fixed_counts[i])
    for i in range(0, len(fixed_counts), _STAGES_PER_LINE):
        line_counts = fixed_counts[i : i + _STAGES_PER_LINE]
        _draw_stage_inputs(elimination, line_counts)
        complete_solutions(elimination)
        _record_frozen_variables(
            elimination, len(line_counts), first_stage + i, original_indices, freezing.frozen_stages
        )


@kernel(_nrt=False)
def _draw_stage_inputs(elimination: Elimination, fixed_counts: NDArray[np.int64]) -> None:
    """Draw two words of inputs per stage, with zeros for its fixed variables and for the constant column."""
    circuit, values = elimination.circuit, elimination.values
    draw_inputs(circuit, values)
    for stage in range(len(fixed_counts)):
        for column in range(circuit.column_count - 1 - fixed_counts[stage], circuit.column_count):
            values[LINE_WORDS * column + 2 * stage] = values[LINE_WORDS * column + 2 * stage + 1] = 0


@kernel(_nrt=False)
def _record_frozen_variables(
    elimination: Elimination,
    stage_count: int,
    first_stage: int,
    original_indices: NDArray[np.int64],
    frozen_stages: Indices,
) -> None:
    values, slots = elimination.values, elimination.circuit.slots
    for v in range(len(slots)):
        # Freezing is monotone, so the number of unfrozen stages is the offset of the first frozen stage.
        unfrozen_count = 0
        for stage in range(stage_count):
            word = LINE_WORDS * slots[v] + 2 * stage
            unfrozen_count += (values[np.uint64(word)] | values[np.uint64(word + 1)]) != 0
        index = np.uint64(original_indices[v])
        earliest_stage = min(as_int(frozen_stages[index]), first_stage + unfrozen_count)
        frozen_stages[index] = earliest_stage if unfrozen_count < stage_count else frozen_stages[index]
