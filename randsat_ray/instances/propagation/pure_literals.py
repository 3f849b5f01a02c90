"""Pure literal elimination in linear time. Each round removes every clause with a pure literal."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Occurrences, build_occurrences
from randsat_ray.kernels.compiler import kernel

NEVER = 2**31 - 2  # the round of what is never removed; NEVER + 1 still fits an int32


class Elimination(NamedTuple):
    """`is_true` satisfies every removed clause, and leaves the variables of the others free."""

    occurrences: Occurrences
    is_true: NDArray[np.bool_]  # by literal; a variable is free if neither of its literals is true
    clause_rounds: NDArray[np.int32]  # by clause: the round, from 1, or NEVER
    literal_rounds: NDArray[np.int32]  # by literal: the round that removes its last clause, 0 if it has none

    @property
    def core(self) -> NDArray[np.bool_]:
        """By clause: whether it is never removed."""
        return np.asarray(self.clause_rounds == NEVER)


@kernel
def eliminate_pure_literals(cnf: Cnf) -> Elimination:
    occurrences = build_occurrences(cnf)
    starts, clauses = occurrences
    is_true = np.zeros(2 * cnf.n, np.bool_)
    clause_rounds = np.full(len(cnf.starts) - 1, NEVER, np.int32)
    literal_rounds = np.full(2 * cnf.n, NEVER, np.int32)
    remaining_counts = np.empty(2 * cnf.n, np.uint32)
    # A FIFO queue of the literals that no longer occur, which keeps the rounds in order.
    queue, head, end = np.empty(2 * cnf.n + 1, np.uint32), 0, 0
    for literal in range(2 * cnf.n):
        remaining_counts[literal] = starts[literal + 1] - starts[literal]
        if remaining_counts[literal] == 0:
            literal_rounds[literal], queue[end] = 0, literal
            end += 1
    while head < end:
        pure_literal, current_round = queue[head] ^ 1, literal_rounds[queue[head]] + 1
        head += 1
        if remaining_counts[pure_literal] == 0:
            continue
        is_true[pure_literal] = True
        for i in range(starts[pure_literal], starts[pure_literal + 1]):
            a = clauses[i]
            if clause_rounds[a] == NEVER:
                clause_rounds[a] = current_round
                for edge in range(cnf.starts[a], cnf.starts[a + 1]):
                    # Branchless, because `is_absent` is unpredictable.
                    member = cnf.literals[edge]
                    remaining_counts[member] -= 1
                    is_absent = remaining_counts[member] == 0
                    literal_rounds[member], queue[end] = current_round if is_absent else NEVER, member
                    end += is_absent
    return Elimination(occurrences, is_true, clause_rounds, literal_rounds)
