"""The heights of literals, by incremental updates of one pure literal elimination.

The rounds of an elimination are the unique solution of

    clause_rounds[a] = 1 + min over the literals l of a of literal_rounds[¬l]
    literal_rounds[l] = max over the clauses a that contain l of clause_rounds[a]

Assigning a literal changes only the equations of its variable's clauses. Repairing them in the order of the
rounds, as in incremental shortest paths, visits only the clauses whose round changes, and their neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.propagation.min_heap import (
    IndexedMinHeap,
    clear_heap,
    create_heap,
    pop_minimum,
    push_or_decrease,
)
from randsat_ray.instances.propagation.pure_literals import NEVER, Elimination
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int


class UndoLog(NamedTuple):
    """The modified entries of an array of rounds, with their original values."""

    old_rounds: NDArray[np.int32]  # the original round plus 1, or 0 if unmodified
    changed_indices: NDArray[np.uint32]
    length: NDArray[np.int64]  # shape (1,)


class Workspace(NamedTuple):
    """Scratch memory for one formula. It is empty between calls of `compute_height`."""

    heap: IndexedMinHeap
    clause_log: UndoLog
    literal_log: UndoLog


@kernel
def create_workspace(cnf: Cnf) -> Workspace:
    m = len(cnf.starts) - 1
    return Workspace(create_heap(m), _create_undo_log(m), _create_undo_log(2 * cnf.n))


@kernel(_nrt=False)
def compute_height(cnf: Cnf, elimination: Elimination, workspace: Workspace, literal: int) -> int:
    """Return the last round that removes a clause with the negation, once `literal` is true.

    The result is 0 if there is no such clause, and NEVER if one is never removed. `elimination` is modified
    during the call, and restored.
    """
    clause_rounds, literal_rounds = elimination.clause_rounds, elimination.literal_rounds
    heap = workspace.heap
    if literal_rounds[literal ^ 1] == 0:
        return 0
    _enqueue_inconsistent_clauses(cnf, elimination, literal, literal, heap)
    _enqueue_inconsistent_clauses(cnf, elimination, literal, literal ^ 1, heap)
    while heap.size[0] > 0:
        priority, clause = pop_minimum(heap)
        if priority > literal_rounds[literal ^ 1]:  # earlier rounds are final
            break
        new_round = _compute_clause_round(cnf, elimination, literal, clause)
        old_round = as_int(clause_rounds[clause])
        if new_round == old_round:
            continue
        if priority < min(new_round, old_round):
            push_or_decrease(heap, min(new_round, old_round), clause)
            continue
        if new_round > old_round:
            # The new round may depend on this clause's old one, so reset it to NEVER and recompute it.
            push_or_decrease(heap, new_round, clause)
            new_round = NEVER
        _set_round(clause_rounds, workspace.clause_log, clause, new_round)
        for edge in range(cnf.starts[clause], cnf.starts[clause + 1]):
            member = as_int(cnf.literals[edge])
            last_round = _compute_literal_round(elimination, member)
            if last_round != literal_rounds[member]:
                _set_round(literal_rounds, workspace.literal_log, member, last_round)
                _enqueue_inconsistent_clauses(cnf, elimination, literal, member ^ 1, heap)
    height = as_int(literal_rounds[literal ^ 1])
    clear_heap(heap)
    _restore_rounds(clause_rounds, workspace.clause_log)
    _restore_rounds(literal_rounds, workspace.literal_log)
    return height


@kernel(_nrt=False)
def _enqueue_inconsistent_clauses(
    cnf: Cnf, elimination: Elimination, true_literal: int, literal: int, heap: IndexedMinHeap
) -> None:
    """Push each clause of `literal` whose round no longer solves its equation."""
    starts, clauses = elimination.occurrences
    for i in range(starts[literal], starts[literal + 1]):
        clause = as_int(clauses[i])
        new_round = _compute_clause_round(cnf, elimination, true_literal, clause)
        old_round = elimination.clause_rounds[clause]
        if new_round != old_round:
            push_or_decrease(heap, min(new_round, old_round), clause)


@kernel(_nrt=False, forceinline=True)
def _compute_clause_round(cnf: Cnf, elimination: Elimination, true_literal: int, clause: int) -> int:
    first_round = NEVER
    for edge in range(cnf.starts[clause], cnf.starts[clause + 1]):
        member = cnf.literals[edge]
        if member == true_literal:
            return 0
        if member ^ 1 != true_literal:
            first_round = min(first_round, elimination.literal_rounds[member ^ 1] + 1)
    return first_round


@kernel(_nrt=False, forceinline=True)
def _compute_literal_round(elimination: Elimination, literal: int) -> int:
    starts, clauses = elimination.occurrences
    last_round = 0
    for i in range(starts[literal], starts[literal + 1]):
        last_round = max(last_round, elimination.clause_rounds[clauses[i]])
        if last_round == NEVER:
            break
    return last_round


@kernel
def _create_undo_log(size: int) -> UndoLog:
    return UndoLog(np.zeros(size, np.int32), np.empty(size, np.uint32), np.zeros(1, np.int64))


@kernel(_nrt=False, forceinline=True)
def _set_round(rounds: NDArray[np.int32], undo_log: UndoLog, index: int, new_round: int) -> None:
    if undo_log.old_rounds[index] == 0:
        undo_log.old_rounds[index], undo_log.changed_indices[undo_log.length[0]] = rounds[index] + 1, index
        undo_log.length[0] += 1
    rounds[index] = new_round


@kernel(_nrt=False)
def _restore_rounds(rounds: NDArray[np.int32], undo_log: UndoLog) -> None:
    for i in range(undo_log.length[0]):
        index = undo_log.changed_indices[i]
        rounds[index], undo_log.old_rounds[index] = undo_log.old_rounds[index] - 1, 0
    undo_log.length[0] = 0
