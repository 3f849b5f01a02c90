"""The open (unsatisfied) clauses of a k-SAT formula and their BP messages, in blocks of one SIMD vector.

Each clause has a slot, and the slots are sorted by descending length. Satisfied clauses have length 0.
So a block of VECTOR_WIDTH slots has the length of its first clause. Shorter clauses are padded with edges
of sign 0 to a dummy variable n, whose messages stay at FLOOR. Messages are defined as in messages.py, but
are not stored as logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices
from randsat_ray.instances.formulas import Formula
from randsat_ray.kernels.arrays import allocate_aligned, copy_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int
from randsat_ray.kernels.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    gather_vector,
    load_vector,
    select_maximum,
    select_minimum,
    store_vector,
    vector_exp2,
    vector_log2_ratio,
)

FLOOR = 1e-12  # the minimum message, so that BP never excludes a value
_MAX_LOG2_ODDS = 80  # larger odds round to probability 1, even after multiplication by FLOOR

Floats = NDArray[np.float32]


class ClauseBlocks(NamedTuple):
    k: int
    damping: float  # the fraction of its previous value that a message keeps
    # By edge, in the order (block, position in the clause, slot in the block).
    variables: Indices
    signs: Floats  # -1 if negated
    messages: Floats
    log_odds: Floats  # by variable: of being true, in base 2
    lengths: Indices  # by slot
    slot_clauses: Indices  # by slot
    clause_slots: Indices  # by clause
    group_ends: NDArray[np.int64]  # by length: the number of clauses of at least that length
    scratch: Floats  # four vectors for each position


def build_blocks(formula: Formula, damping: float) -> ClauseBlocks:
    """Lay out a formula, with uniform messages."""
    k, m = formula.k, formula.m
    slot_count = -(-m // VECTOR_WIDTH) * VECTOR_WIDTH

    def arrange_by_edge(by_clause: Any, padding: float, dtype: type) -> NDArray[Any]:
        rows: NDArray[Any] = np.full((slot_count, k), padding, dtype)
        rows[:m] = by_clause
        return copy_aligned(rows.reshape(-1, VECTOR_WIDTH, k).swapaxes(1, 2)).ravel()

    return ClauseBlocks(
        k,
        float(damping),
        arrange_by_edge(formula.variables, formula.n, np.uint32),
        arrange_by_edge(1 - 2 * formula.negated.astype(np.int8), 0, np.float32),
        arrange_by_edge(1, FLOOR, np.float32),
        np.zeros(formula.n + 1, np.float32),
        np.where(np.arange(slot_count) < m, k, 0).astype(np.uint32),
        np.arange(m, dtype=np.uint32),
        np.arange(m, dtype=np.uint32),
        np.full(k + 1, m),
        allocate_aligned(4 * k * VECTOR_WIDTH),
    )


def extract_open_clauses(blocks: ClauseBlocks) -> tuple[Cnf, NDArray[np.float64]]:
    """Return the open clauses without their assigned variables, and the log message of each edge."""
    n, m = len(blocks.log_odds) - 1, blocks.group_ends[1]
    variables, signs, messages = (
        by_edge.reshape(-1, blocks.k, VECTOR_WIDTH).swapaxes(1, 2).ravel()[: m * blocks.k]
        for by_edge in (blocks.variables, blocks.signs, blocks.messages)
    )
    is_real, starts = variables < n, np.append(0, np.cumsum(blocks.lengths[:m], dtype=np.int64))
    cnf = Cnf(n, starts.astype(np.uint32), (2 * variables + (signs < 0))[is_real].astype(np.uint32))
    return cnf, np.log(messages[is_real], dtype=np.float64)


@kernel(inline="always")
def count_open_blocks(blocks: ClauseBlocks) -> int:
    return (as_int(blocks.group_ends[1]) + VECTOR_WIDTH - 1) // VECTOR_WIDTH


@kernel(_nrt=False)
def update_blocks(blocks: ClauseBlocks, first_block: int, end_block: int) -> float:
    """Update the blocks in `range(first_block, end_block)`. Return the largest undamped message change."""
    k, damping, variables, signs, messages, log_odds, lengths, _, _, _, scratch = blocks
    stride = k * VECTOR_WIDTH
    true_offset, false_offset, prefix_offset, shift_offset = 0, stride, 2 * stride, 3 * stride
    changes = broadcast_scalar(0)
    for block in range(first_block, end_block):
        first_edge, size = block * stride, as_int(lengths[uint64(block * VECTOR_WIDTH)]) * VECTOR_WIDTH
        # The probabilities that some earlier, and some later, literal is true. Sums avoid cancellation.
        prefix = suffix = broadcast_scalar(0)
        for row in range(0, size, VECTOR_WIDTH):
            edge = first_edge + row
            log2_odds = gather_vector(log_odds, variables, edge) * load_vector(signs, edge)
            log2_odds = select_minimum(select_maximum(log2_odds, -_MAX_LOG2_ODDS), _MAX_LOG2_ODDS)
            odds = vector_exp2(log2_odds) * load_vector(messages, edge)
            false_probability = 1 / (1 + odds)
            store_vector(scratch, true_offset + row, odds * false_probability)
            store_vector(scratch, false_offset + row, false_probability)
            store_vector(scratch, prefix_offset + row, prefix)
            prefix = odds * false_probability + false_probability * prefix
        for row in range(size - VECTOR_WIDTH, -1, -VECTOR_WIDTH):
            edge = first_edge + row
            prefix, previous = load_vector(scratch, prefix_offset + row), load_vector(messages, edge)
            sign = load_vector(signs, edge)
            updated = select_maximum((prefix + (1 - prefix) * suffix) * (sign * sign), FLOOR)
            true_probability = load_vector(scratch, true_offset + row)
            suffix = true_probability + load_vector(scratch, false_offset + row) * suffix
            changes = select_maximum(changes, select_maximum(updated - previous, previous - updated))
            updated = (1 - damping) * updated + damping * previous
            store_vector(messages, edge, updated)
            store_vector(scratch, shift_offset + row, vector_log2_ratio(previous, updated) * sign)
        for row in range(0, size, VECTOR_WIDTH):
            for lane in range(VECTOR_WIDTH):
                shift = scratch[uint64(shift_offset + row + lane)]
                log_odds[variables[uint64(first_edge + row + lane)]] += shift
    store_vector(scratch, 0, changes)
    max_change = 0.0
    for lane in range(VECTOR_WIDTH):
        max_change = max(max_change, scratch[lane])
    return max_change


@kernel(_nrt=False)
def recompute_log_odds(blocks: ClauseBlocks) -> None:
    """Recompute `blocks.log_odds` from the messages, which discards its accumulated rounding error."""
    for variable in range(len(blocks.log_odds)):
        blocks.log_odds[variable] = 0
    for row in range(0, count_open_blocks(blocks) * blocks.k * VECTOR_WIDTH, VECTOR_WIDTH):
        terms = vector_log2_ratio(1, load_vector(blocks.messages, row)) * load_vector(blocks.signs, row)
        store_vector(blocks.scratch, 0, terms)
        for lane in range(VECTOR_WIDTH):
            blocks.log_odds[blocks.variables[uint64(row + lane)]] += blocks.scratch[lane]


@kernel(inline="always")
def _get_edge_index(k: int, slot: int, position: int) -> int:
    return (slot // VECTOR_WIDTH * k + position) * VECTOR_WIDTH + slot % VECTOR_WIDTH


@kernel(_nrt=False)
def shorten_clause(blocks: ClauseBlocks, clause: int, variable: int, is_satisfied: bool) -> None:
    """Remove the assigned `variable` from `clause`, or all variables if `is_satisfied`."""
    for position in range(as_int(blocks.lengths[blocks.clause_slots[clause]]) - 1, -1, -1):
        slot = as_int(blocks.clause_slots[clause])
        edge, length = _get_edge_index(blocks.k, slot, position), as_int(blocks.lengths[slot])
        if not is_satisfied and blocks.variables[edge] != variable:
            continue
        blocks.log_odds[blocks.variables[edge]] += blocks.signs[edge] * math.log2(blocks.messages[edge])
        blocks.variables[edge] = len(blocks.log_odds) - 1
        blocks.signs[edge], blocks.messages[edge] = 0, FLOOR
        _swap_edges(blocks, edge, _get_edge_index(blocks.k, slot, length - 1))
        # The last slot of its old length becomes the first of its new length.
        blocks.group_ends[length] -= 1
        last_slot = blocks.group_ends[length]
        for moved_position in range(length):
            _swap_edges(
                blocks,
                _get_edge_index(blocks.k, slot, moved_position),
                _get_edge_index(blocks.k, last_slot, moved_position),
            )
        displaced = blocks.slot_clauses[last_slot]
        blocks.slot_clauses[slot], blocks.clause_slots[displaced] = displaced, slot
        blocks.slot_clauses[last_slot], blocks.clause_slots[clause] = clause, last_slot
        blocks.lengths[last_slot] = length - 1


@kernel(_nrt=False, forceinline=True)
def _swap_edges(blocks: ClauseBlocks, edge: int, other_edge: int) -> None:
    variables, signs, messages = blocks.variables, blocks.signs, blocks.messages
    variables[edge], variables[other_edge] = variables[other_edge], variables[edge]
    signs[edge], signs[other_edge] = signs[other_edge], signs[edge]
    messages[edge], messages[other_edge] = messages[other_edge], messages[edge]
