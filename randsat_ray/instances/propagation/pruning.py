"""Pessimistic unit clause propagation on a 2-CNF, and the pruning that makes any such formula satisfiable.

A run from a literal collects all that it implies, and continues after contradictions. A clause is a
*conflict* if both its variables get both signs in one run. Pruning removes the conflicts of all 2n runs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices, add_unit_clauses, build_occurrences
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

Mask = NDArray[np.bool_]


class Conflicts(NamedTuple):
    clauses: Mask  # by clause: whether pruning removes it
    is_failed: Mask  # by literal: it implies its own negation, and so is false in every solution
    step_count: int  # literals collected by all runs, which measures the work

    @property
    def satisfiable(self) -> bool:
        """Whether the formula has a solution before pruning."""
        return not np.any(self.is_failed[::2] & self.is_failed[1::2])


class _RunState(NamedTuple):
    # Literal l is in clauses[starts[l] : starts[l + 1]], whose other literals are partners[...].
    starts: Indices
    clauses: Indices
    partners: Indices
    is_implied: Mask  # by literal, in the current run
    trail: Indices  # the implied literals, in order
    conflicts: Mask


def find_conflicts(cnf: Cnf) -> Conflicts:
    """Find the conflicts and the failed literals of a 2-CNF.

    Raises:
        ValueError: If a clause does not have exactly two literals.
    """
    if np.any(np.diff(cnf.starts) != 2):
        raise ValueError("pruning needs clauses of exactly two literals")
    literal_count, occurrences = 2 * cnf.n, build_occurrences(cnf)
    is_implied, is_visited, is_failed = (np.zeros(literal_count, np.bool_) for _ in range(3))
    conflicts, partners = np.zeros(len(cnf.starts) - 1, np.bool_), _list_partners(cnf.literals, *occurrences)
    state = _RunState(*occurrences, partners, is_implied, np.empty(literal_count, np.uint32), conflicts)
    stack = np.empty((literal_count, 2), np.uint32)
    step_count = _propagate_all_literals(state, is_visited, is_failed, stack)
    return Conflicts(conflicts, is_failed, step_count)


def remove_clauses(cnf: Cnf, clauses: Mask) -> Cnf:
    """Return a 2-CNF without the clauses at which the mask `clauses` is true."""
    literals = cnf.literals.reshape(-1, 2)[~clauses].ravel()
    return Cnf(cnf.n, cnf.starts[: len(literals) // 2 + 1], literals)


def fix_frozen_variables(cnf: Cnf, conflicts: Conflicts) -> Cnf:
    """Add unit clauses for the frozen variables of a satisfiable 2-CNF, which BP finds slowly or never."""
    frozen_literals = np.flatnonzero(conflicts.is_failed) ^ 1
    return add_unit_clauses(cnf, frozen_literals) if len(frozen_literals) else cnf


def estimate_memory(n: int, m: float) -> float:
    """Return the bytes that `find_conflicts` needs."""
    return 40 * n + 22 * m


@kernel(_nrt=False)
def _propagate_all_literals(state: _RunState, is_visited: Mask, is_failed: Mask, stack: Indices) -> int:
    """Mark the conflicts and the failed literals, and return the step count.

    If a implies b, the run from a contains the run from b. So traverse the implications backwards, depth
    first, and extend the parent's run. The giant component is then traversed once, not n times.
    `stack` contains the literals to visit, each with the length of the trail that it extends.
    """
    depth = end = step_count = 0
    for root in range(len(is_visited)):
        if not is_visited[root]:
            is_visited[root], stack[0, 0], stack[0, 1], depth = True, root, 0, 1
        while depth:
            depth -= 1
            literal, trail_length = as_int(stack[depth, 0]), as_int(stack[depth, 1])
            for i in range(trail_length, end):
                state.is_implied[state.trail[i]] = False
            end = _extend_trail(state, literal, trail_length)
            is_failed[literal] = state.is_implied[literal ^ 1]
            step_count += end - trail_length
            for i in range(state.starts[literal], state.starts[literal + 1]):
                antecedent = state.partners[i] ^ 1
                if not is_visited[antecedent]:
                    is_visited[antecedent], stack[depth, 0], stack[depth, 1] = True, antecedent, end
                    depth += 1
    return step_count


@kernel(inline="always")
def _extend_trail(state: _RunState, start: int, trail_length: int) -> int:
    """Append `start` and its implications to the first `trail_length` literals. Return the new length."""
    starts, clauses, partners, is_implied, trail, conflicts = state
    end = trail_length
    if not is_implied[start]:
        is_implied[start], trail[end] = True, start
        end += 1
    head = trail_length
    while head < end:
        false_literal = trail[head] ^ 1
        head += 1
        for i in range(starts[false_literal], starts[false_literal + 1]):
            if not is_implied[partners[i]]:
                is_implied[partners[i]], trail[end] = True, partners[i]
                end += 1
    for index in range(trail_length, end):
        if is_implied[trail[index] ^ 1]:
            positive = trail[index] & ~1
            for i in range(starts[positive], starts[positive + 2]):
                conflicts[clauses[i]] |= is_implied[partners[i]] and is_implied[partners[i] ^ 1]
    return end


@kernel
def _list_partners(literals: Indices, starts: Indices, clauses: Indices) -> Indices:
    partners = np.empty(len(clauses), np.uint32)
    for literal in range(len(starts) - 1):
        for i in range(starts[literal], starts[literal + 1]):
            partners[i] = literals[2 * clauses[i]] ^ literals[2 * clauses[i] + 1] ^ literal
    return partners
