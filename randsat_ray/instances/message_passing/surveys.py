"""Survey Propagation on the residual formula of a partial assignment.

A survey is the probability that a clause sends a warning to a variable. Each is stored as its complement, and
each literal stores the product of the complements from its clauses.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Indices
from randsat_ray.instances.propagation.unit_propagation import PartialAssignment
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

Floats = NDArray[np.float64]

_BLOCK_SIZE = 64  # clauses that are updated together, so that the arithmetic vectorises
_MIN_COMPLEMENT = 1e-15  # a product is divided by its factors, so none may be 0
_UNDAMPED_ITERATIONS = 100  # without damping, a warning can circulate on an implication cycle
_EPSILON = 1e-300  # avoids 0 / 0 where products underflow


class Residual(NamedTuple):
    """The unsatisfied clauses without their false literals, grouped by length.

    Position j of the i-th clause of length l is at `offsets[l] + j * counts[l] + i`.
    """

    counts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    edges: Indices  # the index of each literal in the whole formula


class Surveys(NamedTuple):
    literals: Indices  # in the order of a Residual
    complements: Floats  # in the same order: 1 - survey
    products: Floats  # by literal


@kernel
def build_residual(partial: PartialAssignment, max_length: int) -> Residual:
    """Lay out the residual formula of `partial`, whose clauses have at most `max_length` literals."""
    starts, literals = partial.cnf.starts, partial.cnf.literals
    counts, offsets = np.zeros(max_length + 1, np.int64), np.zeros(max_length + 2, np.int64)
    unsatisfied, unsatisfied_count = np.empty(len(starts), np.uint32), 0
    for a in range(len(starts) - 1):
        unsatisfied[unsatisfied_count] = a
        unsatisfied_count += partial.true_counts[a] == 0
    for i in range(unsatisfied_count):
        counts[partial.unfalsified_counts[unsatisfied[i]]] += 1
    for length in range(max_length + 1):
        offsets[length + 1] = offsets[length] + length * counts[length]
    edges, filled_counts = np.empty(offsets[-1], np.uint32), np.zeros(max_length + 1, np.int64)
    free_edges = np.empty(max_length, np.uint32)
    for i in range(unsatisfied_count):
        a, length = unsatisfied[i], 0
        for edge in range(starts[a], starts[a + 1]):
            free_edges[length] = edge
            length += not partial.is_true[literals[edge] ^ 1]
        for j in range(length):
            edges[offsets[length] + j * counts[length] + filled_counts[length]] = free_edges[j]
        filled_counts[length] += 1
    return Residual(counts, offsets, edges)


@kernel
def iterate_surveys(
    residual: Residual, surveys: Surveys, tolerance: float, first_iteration: int, stop_iteration: int
) -> bool:
    """Iterate until no survey changes by more than `tolerance`, and return whether that was reached.

    `surveys` is updated in place. Its `products` are initialized if `first_iteration` is 0, and otherwise
    continue from the previous call.
    """
    literals, complements, products = surveys
    if first_iteration == 0:
        for literal in range(len(products)):
            products[literal] = 1.0
        for edge in range(len(literals)):
            products[literals[edge]] *= complements[edge]
    scratch = np.empty((3, len(residual.counts), _BLOCK_SIZE))
    for iteration in range(first_iteration, stop_iteration):
        changed_count, damping = 0, 0.0 if iteration < _UNDAMPED_ITERATIONS else 0.5
        for length in range(1, len(residual.counts)):
            count = residual.counts[length]
            for i in range(0, count, _BLOCK_SIZE):
                block = _Block(residual.offsets[length] + i, count, length, min(_BLOCK_SIZE, count - i))
                changed_count += _update_block(surveys, block, scratch, tolerance, damping)
        if changed_count == 0:
            return True
    return False


class _Block(NamedTuple):
    first_edge: int
    stride: int  # from one position of a clause to the next
    length: int
    clause_count: int


@kernel(_nrt=False)
def _update_block(surveys: Surveys, block: _Block, scratch: Floats, tolerance: float, damping: float) -> int:
    """Update the surveys of a block of clauses, and return how many changed by more than `tolerance`."""
    violating, prefixes, buffers = scratch[0], scratch[1], scratch[2]
    # A survey is the product of `violating` over the other positions: a prefix times a suffix.
    suffixes, changed_count = buffers[2], as_int(0)
    for i in range(block.clause_count):
        prefixes[0, i] = suffixes[i] = 1.0
    for j in range(block.length):
        start = block.first_edge + j * block.stride
        literals = surveys.literals[start : start + block.clause_count]
        complements = surveys.complements[start : start + block.clause_count]
        same, opposite = buffers[0], buffers[1]
        for i in range(block.clause_count):
            same[i], opposite[i] = surveys.products[literals[i]], surveys.products[np.uint32(literals[i] ^ 1)]
        for i in range(block.clause_count):
            # P (1 - Q) / (P + Q - PQ), where P is `same` without this clause's own complement.
            violating_weight = same[i] * max(1.0 - opposite[i], 0.0)
            violating[j, i] = violating_weight / (violating_weight + opposite[i] * complements[i] + _EPSILON)
        for i in range(block.clause_count):
            prefixes[j + 1, i] = prefixes[j, i] * violating[j, i]
    for j in range(block.length - 1, -1, -1):
        start = block.first_edge + j * block.stride
        literals = surveys.literals[start : start + block.clause_count]
        complements, ratios = surveys.complements[start : start + block.clause_count], buffers[0]
        for i in range(block.clause_count):
            complement = max(1.0 - prefixes[j, i] * suffixes[i], _MIN_COMPLEMENT)
            changed_count += abs(complement - complements[i]) > tolerance
            complement += damping * (complements[i] - complement)
            ratios[i], complements[i] = complement / complements[i], complement
        for i in range(block.clause_count):
            suffixes[i] *= violating[j, i]
        for i in range(block.clause_count):
            surveys.products[literals[i]] *= ratios[i]
    return changed_count


def compute_biases(products: Floats) -> Floats:
    """Return by variable the probability that warnings force it true, minus that for false."""
    positive, negative = products[0::2], products[1::2]
    return (negative - positive) / (positive + negative - positive * negative + _EPSILON)
