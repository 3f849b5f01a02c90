"""The update order of the vectorised BP, which restores a fixed point after variables have been assigned.

If the perturbation decays locally, only the blocks that it reaches are updated. Otherwise all are iterated.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Indices
from randsat_ray.instances.message_passing.clause_blocks import (
    ClauseBlocks,
    Floats,
    count_open_blocks,
    recompute_log_odds,
    update_blocks,
)
from randsat_ray.instances.propagation.unit_propagation import PartialAssignment
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int
from randsat_ray.kernels.simd import VECTOR_WIDTH

TOLERANCE = 1e-3  # BP has converged when no message changes by more
DEFAULT_MAX_ITERATIONS = 1000
# A variable whose base-2 log-odds drift by more than this enqueues its clauses. The inputs of any other
# clause have drifted by at most twice this, and q ln(1/q) <= 1/e, so its messages are within TOLERANCE.
_MAX_DRIFT = TOLERANCE * math.e / (2 * math.log(2))
_RECOMPUTE_INTERVAL = 200  # iterations between calls of `recompute_log_odds`
_FIRST_SNAPSHOT_ITERATION = 16  # cycle detection starts here
_CYCLE_DISTANCE_RATIO = 0.2  # the log-odds have returned within this fraction of their maximum distance


class BlockSchedule(NamedTuple):
    blocks: ClauseBlocks
    partial: PartialAssignment
    max_iterations: int  # after one decimation step
    snapshot: Floats  # by variable: its log-odds when it last enqueued its clauses, or at `_take_snapshot`
    queue: Indices  # of the blocks to update
    is_queued: NDArray[np.bool_]  # by block
    update_count: NDArray[np.int64]  # shape (1,): block updates since `recompute_log_odds`


def create_schedule(blocks: ClauseBlocks, partial: PartialAssignment, max_iterations: int) -> BlockSchedule:
    block_count = len(blocks.lengths) // VECTOR_WIDTH
    queue, is_queued = np.empty(block_count + 1, np.uint32), np.zeros(block_count, np.bool_)
    return BlockSchedule(
        blocks, partial, max_iterations, blocks.log_odds.copy(), queue, is_queued, np.zeros(1, np.int64)
    )


@kernel(_nrt=False)
def converge_globally(schedule: BlockSchedule) -> bool:
    """Iterate all open blocks, and return whether BP converged. Stop early on a limit cycle."""
    blocks = schedule.blocks
    if schedule.update_count[0] > _RECOMPUTE_INTERVAL * count_open_blocks(blocks):
        recompute_log_odds(blocks)
        schedule.update_count[0] = 0
    snapshot_iteration, max_distance, min_change = 0, 0.0, math.inf
    for iteration in range(1, schedule.max_iterations + 1):
        change = update_blocks(blocks, as_int(0), count_open_blocks(blocks))
        schedule.update_count[0] += count_open_blocks(blocks)
        if change <= TOLERANCE:
            break
        if snapshot_iteration:
            # On a limit cycle, further iterations would only select a phase. Continue on a spiral if, at
            # its contraction per period, it could still reach TOLERANCE within `max_iterations`.
            distance = _compute_distance(blocks.log_odds, schedule.snapshot)
            max_distance, min_change = max(max_distance, distance), min(min_change, change)
            remaining_periods = (schedule.max_iterations - iteration) / (iteration - snapshot_iteration)
            ratio = min(_CYCLE_DISTANCE_RATIO, math.log(min_change / TOLERANCE) / remaining_periods)
            if distance < max_distance * ratio:
                break
        if iteration >= max(_FIRST_SNAPSHOT_ITERATION, snapshot_iteration * 3 // 2):
            snapshot_iteration, max_distance, min_change = iteration, 0.0, math.inf
            _take_snapshot(schedule)
    _take_snapshot(schedule)
    return change <= TOLERANCE


@kernel(_nrt=False)
def _take_snapshot(schedule: BlockSchedule) -> None:
    for variable in range(len(schedule.snapshot)):
        schedule.snapshot[variable] = schedule.blocks.log_odds[variable]


@kernel(_nrt=False, fastmath={"reassoc"})
def _compute_distance(first: Floats, second: Floats) -> float:
    total = np.float32(0)
    for variable in range(len(first)):
        total += (first[variable] - second[variable]) ** 2
    return math.sqrt(total)


@kernel(_nrt=False)
def converge_locally(schedule: BlockSchedule, assigned_literals: Indices) -> bool:
    """Update converged messages around `assigned_literals`. Return False if half the blocks are reached."""
    blocks, (_, starts, literals) = schedule.blocks, schedule.partial.cnf
    occurrence_starts, clauses = schedule.partial.occurrences
    capacity, head, end = count_open_blocks(blocks) // 2 + 1, 0, as_int(0)
    for literal in assigned_literals:
        end = _enqueue_blocks(schedule, as_int(literal) >> 1, end, capacity)
        for a in clauses[occurrence_starts[literal] : occurrence_starts[literal + 1]]:
            for neighbour in literals[starts[a] : starts[a + 1]]:
                if _has_drifted(schedule, neighbour >> 1):
                    end = _enqueue_blocks(schedule, as_int(neighbour) >> 1, end, capacity)
    while head < end < capacity:
        block = as_int(schedule.queue[head])
        schedule.is_queued[block] = False
        head += 1
        update_blocks(blocks, block, block + 1)
        first_edge = block * blocks.k * VECTOR_WIDTH
        for variable in blocks.variables[first_edge : first_edge + blocks.k * VECTOR_WIDTH]:
            if _has_drifted(schedule, variable):
                end = _enqueue_blocks(schedule, as_int(variable), end, capacity)
    for block in schedule.queue[head:end]:
        schedule.is_queued[block] = False
    schedule.update_count[0] += head
    return end < capacity


@kernel(inline="always")
def _has_drifted(schedule: BlockSchedule, variable: int) -> bool:
    return bool(abs(schedule.blocks.log_odds[variable] - schedule.snapshot[variable]) > _MAX_DRIFT)


@kernel(_nrt=False)
def _enqueue_blocks(schedule: BlockSchedule, variable: int, end: int, capacity: int) -> int:
    """Append the blocks with open clauses of `variable` to `queue[:end]`, and return the new end."""
    blocks, (occurrence_starts, clauses) = schedule.blocks, schedule.partial.occurrences
    schedule.snapshot[variable] = blocks.log_odds[variable]
    for a in clauses[occurrence_starts[2 * variable] : occurrence_starts[2 * variable + 2]]:
        block = blocks.clause_slots[a] // VECTOR_WIDTH
        if end < capacity and blocks.clause_slots[a] < blocks.group_ends[1] and not schedule.is_queued[block]:
            schedule.is_queued[block], schedule.queue[end] = True, block
            end += 1
    return end
