"""Whether an assignment of a CNF is a solution, and which of its variables are frozen."""

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Assignment, Cnf, Occurrences
from randsat_ray.instances.index_sets import get_index_sum, get_set_size, pack_index
from randsat_ray.kernels.compiler import kernel


@kernel
def sum_satisfying_variables(cnf: Cnf, assignment: Assignment) -> NDArray[np.int64]:
    """Return by clause the packed index set of its satisfying variables, which is 0 if it is violated."""
    index_sets = np.empty(len(cnf.starts) - 1, np.int64)
    for a in range(len(index_sets)):
        index_set = np.int64(0)
        for edge in range(cnf.starts[a], cnf.starts[a + 1]):
            variable, negated = np.uint32(cnf.literals[edge] >> 1), cnf.literals[edge] & 1
            index_set += pack_index(variable) * (assignment[variable] ^ negated)
        index_sets[a] = index_set
    return index_sets


def find_frozen_variables(cnf: Cnf, occurrences: Occurrences, assignment: Assignment) -> NDArray[np.bool_]:
    """Return a mask, of shape (n,), of the variables of a solution that whitening never frees.

    A variable is freed once each of its clauses is satisfied by another variable or contains a freed one.

    Raises:
        ValueError: If `assignment` is not a solution.
    """
    index_sets = sum_satisfying_variables(cnf, assignment)
    if not index_sets.all():
        raise ValueError(f"the claimed solution violates clause {np.argmin(index_sets != 0)}")
    return _count_constraints(occurrences, assignment, index_sets)[:-1] > 0


@kernel
def _count_constraints(
    occurrences: Occurrences, assignment: Assignment, index_sets: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Return by variable how many clauses still constrain it after whitening, and a sentinel entry at n."""
    n, (starts, clauses) = len(assignment), occurrences
    constraint_counts, constrained = np.zeros(n + 1, np.int32), np.empty(len(index_sets), np.uint32)
    # A clause that constrains no variable points to the sentinel, which avoids an unpredictable branch.
    for a in range(len(index_sets)):
        constrained[a] = get_index_sum(index_sets[a]) if get_set_size(index_sets[a]) == 1 else n
        constraint_counts[constrained[a]] += 1
    constraint_counts[n] = 0
    queue, head, end = np.empty(n + 1, np.uint32), 0, 0
    for variable in range(n):
        queue[end] = variable
        end += constraint_counts[variable] == 0
    while head < end:
        false_literal = 2 * queue[head] + assignment[queue[head]]
        head += 1
        for i in range(starts[false_literal], starts[false_literal + 1]):
            released, constrained[clauses[i]] = constrained[clauses[i]], n
            constraint_counts[released] -= 1
            queue[end] = released
            end += constraint_counts[released] == 0
    return constraint_counts
