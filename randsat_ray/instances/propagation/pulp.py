"""Pure Literal Pursuit (PULP): extend a set of true literals to a closure.

A closure has no literal together with its negation, and every clause with the negation of one of its
literals also contains one of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices
from randsat_ray.instances.propagation.literal_heights import Workspace, compute_height, create_workspace
from randsat_ray.instances.propagation.min_heap import (
    IndexedMinHeap,
    create_heap,
    pop_minimum,
    push_or_decrease,
)
from randsat_ray.instances.propagation.pure_literals import Elimination
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

_SATISFIED, _VIOLATED = -1, -2


class Closure(NamedTuple):
    is_true: NDArray[np.bool_]  # by literal; after a contradiction, those assigned before it
    has_contradiction: bool


class _HeightCache(NamedTuple):
    heights: NDArray[np.int32]  # by literal; 0 also if not yet computed, since recomputing 0 is free
    workspace: Workspace


class _BreadthFirstSearch(NamedTuple):
    """A lazy breadth-first search from the initial literals."""

    clause_depths: NDArray[np.int32]  # from 1; 0 until reached
    variable_depths: NDArray[np.int32]
    queue: Indices  # of variables
    queue_bounds: NDArray[np.int64]  # the head and the end of `queue`


@kernel
def compute_closure(cnf: Cnf, elimination: Elimination, initial_literals: NDArray[np.int64]) -> Closure:
    """Return the closure of `initial_literals`, given the pure literal elimination of `cnf`.

    Among the unsatisfied clauses with a false literal, the one nearest to `initial_literals` gets its free
    literal of minimum height. Ties go to the clause, and to the variable, with the smallest index.
    """
    is_true, heap = np.zeros(2 * cnf.n, np.bool_), create_heap(len(cnf.starts) - 1)
    height_cache = _HeightCache(np.zeros(2 * cnf.n, np.int32), create_workspace(cnf))
    search = _BreadthFirstSearch(
        np.zeros(len(cnf.starts) - 1, np.int32),
        np.zeros(cnf.n, np.int32),
        np.empty(cnf.n, np.uint32),
        np.zeros(2, np.int64),
    )
    for literal in initial_literals:
        if is_true[literal ^ 1]:
            return Closure(is_true, True)
        is_true[literal] = True
        _enqueue_variable(search, literal >> 1, as_int(1))
    for literal in initial_literals:
        _push_clauses_of_negation(cnf, elimination, search, literal, heap)
    while heap.size[0] > 0:
        literal = _select_literal(cnf, elimination, is_true, height_cache, pop_minimum(heap)[1])
        if literal == _VIOLATED:
            return Closure(is_true, True)
        if literal != _SATISFIED:
            is_true[literal] = True
            _push_clauses_of_negation(cnf, elimination, search, literal, heap)
    return Closure(is_true, False)


@kernel(_nrt=False)
def _select_literal(
    cnf: Cnf, elimination: Elimination, is_true: NDArray[np.bool_], height_cache: _HeightCache, clause: int
) -> int:
    """Return the clause's free literal of minimum height, or _SATISFIED, or _VIOLATED."""
    edges = range(cnf.starts[clause], cnf.starts[clause + 1])
    for edge in edges:
        if is_true[cnf.literals[edge]]:
            return _SATISFIED
    selected, heights = _VIOLATED, height_cache.heights
    for edge in edges:
        literal = as_int(cnf.literals[edge])
        if not is_true[literal ^ 1]:
            if heights[literal] == 0:
                heights[literal] = compute_height(cnf, elimination, height_cache.workspace, literal)
            if selected == _VIOLATED or (heights[literal], literal) < (heights[selected], selected):
                selected = literal
    return selected


@kernel(_nrt=False)
def _push_clauses_of_negation(
    cnf: Cnf, elimination: Elimination, search: _BreadthFirstSearch, literal: int, heap: IndexedMinHeap
) -> None:
    starts, clauses = elimination.occurrences
    for i in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
        clause = as_int(clauses[i])
        while search.clause_depths[clause] == 0:
            _expand_next_variable(cnf, elimination, search)
        push_or_decrease(heap, as_int(search.clause_depths[clause]), clause)


@kernel(_nrt=False)
def _expand_next_variable(cnf: Cnf, elimination: Elimination, search: _BreadthFirstSearch) -> None:
    starts, clauses = elimination.occurrences
    variable = search.queue[search.queue_bounds[0]]
    search.queue_bounds[0] += 1
    depth = search.variable_depths[variable]
    for i in range(starts[2 * variable], starts[2 * variable + 2]):
        clause = clauses[i]
        if search.clause_depths[clause] == 0:
            search.clause_depths[clause] = depth
            for edge in range(cnf.starts[clause], cnf.starts[clause + 1]):
                _enqueue_variable(search, as_int(cnf.literals[edge] >> 1), depth + 1)


@kernel(_nrt=False)
def _enqueue_variable(search: _BreadthFirstSearch, variable: int, depth: int) -> None:
    if search.variable_depths[variable] == 0:
        search.variable_depths[variable], search.queue[search.queue_bounds[1]] = depth, variable
        search.queue_bounds[1] += 1
