"""A partial assignment of a CNF that is closed under unit propagation, with backtracking."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices, Occurrences, build_occurrences
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int


class PartialAssignment(NamedTuple):
    cnf: Cnf
    occurrences: Occurrences
    is_true: NDArray[np.bool_]  # by literal; a variable is free while neither of its literals is true
    true_counts: NDArray[np.int32]  # by clause: its true literals
    unfalsified_counts: NDArray[np.int32]  # by clause: its literals that are not false
    trail: Indices  # the true literals, in the order of assignment
    trail_length: NDArray[np.int64]  # shape (1,)


@kernel
def create_empty_assignment(cnf: Cnf) -> PartialAssignment:
    m = len(cnf.starts) - 1
    lengths = np.empty(m, np.int32)
    for a in range(m):
        lengths[a] = cnf.starts[a + 1] - cnf.starts[a]
    is_true, trail = np.zeros(2 * cnf.n, np.bool_), np.empty(cnf.n, np.uint32)
    return PartialAssignment(
        cnf, build_occurrences(cnf), is_true, np.zeros(m, np.int32), lengths, trail, np.zeros(1, np.int64)
    )


@kernel(inline="always")
def is_free(partial: PartialAssignment, variable: int) -> bool:
    return not (partial.is_true[2 * variable] or partial.is_true[2 * variable + 1])


@kernel(_nrt=False)
def assign_units(partial: PartialAssignment) -> bool:
    """Assign and propagate the unit clauses. Return False on a conflict or an empty clause."""
    starts, literals = partial.cnf.starts, partial.cnf.literals
    for a in range(len(starts) - 1):
        length = starts[a + 1] - starts[a]
        if length == 0 or (length == 1 and not assign_literal(partial, as_int(literals[starts[a]]))):
            return False
    return True


@kernel(_nrt=False)
def assign_literal(partial: PartialAssignment, literal: int) -> bool:
    """Make `literal` true and propagate. Return False on a conflict, which `backtrack_to` reverts."""
    cnf, (starts, clauses), is_true, true_counts, unfalsified_counts, trail, trail_length = partial
    if is_true[literal] or is_true[literal ^ 1]:
        return bool(is_true[literal])
    head, end, is_consistent = trail_length[0], trail_length[0] + 1, True
    is_true[literal], trail[head] = True, literal
    while head < end:
        literal = trail[head]
        head += 1
        for i in range(starts[literal], starts[literal + 1]):
            true_counts[clauses[i]] += 1
        for i in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
            a = clauses[i]
            unfalsified_counts[a] -= 1
            is_consistent &= unfalsified_counts[a] > 0
            if unfalsified_counts[a] == 1 and true_counts[a] == 0 and is_consistent:
                for edge in range(cnf.starts[a], cnf.starts[a + 1]):
                    unit = cnf.literals[edge]
                    if not (is_true[unit] or is_true[unit ^ 1]):
                        is_true[unit], trail[end] = True, unit
                        end += 1
    trail_length[0] = end
    return is_consistent


@kernel(_nrt=False)
def backtrack_to(partial: PartialAssignment, trail_length: int) -> None:
    """Unassign all but the first `trail_length` literals of the trail."""
    starts, clauses = partial.occurrences
    for literal in partial.trail[trail_length : partial.trail_length[0]]:
        partial.is_true[literal] = False
        for i in range(starts[literal], starts[literal + 1]):
            partial.true_counts[clauses[i]] -= 1
        for i in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
            partial.unfalsified_counts[clauses[i]] += 1
    partial.trail_length[0] = trail_length


@kernel
def simplify_cnf(cnf: Cnf, is_true: NDArray[np.bool_]) -> Cnf:
    """Return the unsatisfied clauses without their false literals. `is_true` is indexed by literal."""
    starts, literals = np.zeros(len(cnf.starts), np.uint32), np.empty(len(cnf.literals), np.uint32)
    m = end = 0
    for a in range(len(cnf.starts) - 1):
        is_satisfied = False
        for edge in range(cnf.starts[a], cnf.starts[a + 1]):
            is_satisfied |= is_true[cnf.literals[edge]]
        if not is_satisfied:
            for edge in range(cnf.starts[a], cnf.starts[a + 1]):
                if not is_true[cnf.literals[edge] ^ 1]:
                    literals[end] = cnf.literals[edge]
                    end += 1
            m += 1
            starts[m] = end
    return Cnf(cnf.n, starts[: m + 1], literals[:end])


def get_free_mask(is_true: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return, by variable, whether neither of its literals is true."""
    return ~(is_true[::2] | is_true[1::2])
