"""Greedy algorithms that assign each variable once, drawing from the shortest clauses.

Clauses have at most 255 literals. A run continues past a violated clause: it has failed by then, but only a
complete run shows the threshold.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Assignment, Cnf, Indices, Occurrences, build_occurrences
from randsat_ray.instances.formulas import draw_index
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element
from randsat_ray.kernels.integers import as_int
from randsat_ray.kernels.random import Key, Stream, open_stream
from randsat_ray.solvers import SolverResult


class _ResidualFormula(NamedTuple):
    """The formula under the current partial assignment. A satisfied or violated clause has length 0."""

    is_assigned: NDArray[np.bool_]  # by variable
    lengths: NDArray[np.uint8]  # by clause
    length_counts: NDArray[np.int64]  # the number of clauses of each length
    # Pool 0 holds variables, and pool j the clauses that have had length j. A stale entry is removed only
    # when it is drawn, and a draw among the others is still uniform.
    pools: Indices
    pool_sizes: NDArray[np.int64]


def run_greedy(cnf: Cnf, key: Key, max_drawn_length: int) -> SolverResult:
    """Repeatedly satisfy a random literal of a random shortest clause.

    Args:
        max_drawn_length: While all clauses are longer than this, a random variable gets a random value.

    Returns:
        A result whose `steps` counts the assigned variables. The others are false.
    """
    occurrences, lengths = build_occurrences(cnf), np.diff(cnf.starts).astype(np.uint8)
    length_counts = np.bincount(lengths, minlength=3)
    pools = np.empty((max_drawn_length + 1, max(cnf.n, len(lengths)) + 1), np.uint32)
    pools[0, : cnf.n] = np.arange(cnf.n)
    for length in np.flatnonzero(length_counts[1 : max_drawn_length + 1]) + 1:
        pools[length, : length_counts[length]] = np.flatnonzero(lengths == length)
    pool_sizes = np.append(cnf.n, length_counts[1 : max_drawn_length + 1])
    residual = _ResidualFormula(np.zeros(cnf.n, np.bool_), lengths, length_counts, pools, pool_sizes)
    assignment = np.zeros(cnf.n, np.bool_)
    steps, violated_count, branching = _assign_variables(cnf, occurrences, residual, key, assignment)
    return SolverResult(
        "failed" if violated_count else "solved", steps, assignment, violated_count, branching, occurrences
    )


@kernel(_nrt=False)
def _assign_variables(
    cnf: Cnf, occurrences: Occurrences, residual: _ResidualFormula, key: Key, assignment: Assignment
) -> tuple[int, int, float]:
    stream, length_counts = open_stream(key), residual.length_counts
    steps, draw_count, violated_count, branching = 0, as_int(0), length_counts[0], 0.0
    while length_counts[0] < len(residual.lengths):
        branching = max(branching, length_counts[2] / (cnf.n - steps))
        literal = _draw_literal(cnf, residual, stream, draw_count)
        draw_count += 2
        if literal >= 0:
            assignment[literal >> 1] = not literal & 1
            violated_count += _assign_literal(cnf, occurrences, residual, literal)
            steps += 1
    return steps, violated_count, branching


@kernel(_nrt=False, forceinline=True)
def _draw_literal(cnf: Cnf, residual: _ResidualFormula, stream: Stream, draw_count: int) -> int:
    """Draw from the pool of the shortest clauses, or else of the variables. Return -1 for a stale entry."""
    is_assigned, lengths, length_counts, pools, pool_sizes = residual
    length = 1
    while length < len(pools) and length_counts[length] == 0:
        pool_sizes[length] = 0
        length += 1
    pool = length if length < len(pools) else 0
    index = draw_index(pool_sizes[pool], stream, draw_count)
    pool_sizes[pool] -= 1
    entry, pools[pool, index] = pools[pool, index], pools[pool, pool_sizes[pool]]
    if pool == 0:
        if is_assigned[entry]:
            return -1
        return 2 * as_int(entry) + as_int(draw_index(as_int(2), stream, draw_count + 1))
    if lengths[entry] != length:
        return -1
    edge, skip_count = as_int(cnf.starts[entry]) - 1, as_int(draw_index(length, stream, draw_count + 1))
    while skip_count >= 0:
        edge += 1
        skip_count -= not is_assigned[cnf.literals[edge] >> 1]
    return as_int(cnf.literals[edge])


@kernel(_nrt=False, forceinline=True)
def _assign_literal(cnf: Cnf, occurrences: Occurrences, residual: _ResidualFormula, literal: int) -> int:
    """Simplify the formula, and return the number of clauses that become violated."""
    (starts, clauses), (is_assigned, lengths, length_counts, pools, pool_sizes) = occurrences, residual
    is_assigned[literal >> 1] = True
    satisfied_count = violated_count = 0
    for i in range(starts[literal], starts[literal + 1]):
        length_counts[lengths[clauses[i]]] -= 1
        lengths[clauses[i]] = 0
        satisfied_count += 1
    length_counts[0] += satisfied_count
    for i in range(starts[literal ^ 1], starts[(literal ^ 1) + 1]):
        a = clauses[i]
        prefetch_element(cnf.literals, cnf.starts[a])  # a shortened clause is likely to be drawn soon
        old_length = lengths[a]
        new_length = np.uint32(old_length - (old_length > 0))
        lengths[a] = new_length
        length_counts[old_length] -= 1
        length_counts[new_length] += 1
        violated_count += old_length == 1
        # Writing past the last entry of pool 0 is harmless, and faster than a branch.
        pool = np.uint32(new_length * (new_length < len(pools)))
        pools[pool, pool_sizes[pool]] = a
        pool_sizes[pool] += pool > 0
    return violated_count
