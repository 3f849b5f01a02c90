"""The state of a local search: an assignment, its violated clauses, and the effect of flipping each variable.

Local search is limited by memory latency, so each array has the narrowest dtype that the formula allows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Assignment, Cnf, Indices, Occurrences
from randsat_ray.instances.propagation.whitening import sum_satisfying_variables
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element
from randsat_ray.kernels.integers import as_int

UnsignedArray = NDArray[np.unsignedinteger[Any]]


class Walker(NamedTuple):
    """The energy, which is the number of violated clauses, is passed separately to stay in a register."""

    positions: tuple[int, ...]  # of the longest clause; a tuple, so that its length is known at compile time
    variables: UnsignedArray  # shape (m, len(positions)): the variables of each clause, padded with n
    starts: Indices  # with `clauses`, as in Occurrences
    clauses: UnsignedArray
    assignment: Assignment
    satisfiers: UnsignedArray  # by clause: how many variables satisfy it, plus 256 times their sum
    break_counts: UnsignedArray  # by variable: the clauses that it alone satisfies; at n, the dtype's maximum
    make_counts: UnsignedArray | None  # by variable: the violated clauses that contain it
    violated: UnsignedArray  # the first `energy` entries are the violated clauses
    violated_indices: UnsignedArray  # by violated clause: its index in `violated`
    newly_satisfied: UnsignedArray  # scratch, for the clauses that a flip satisfies


def create_walker(
    cnf: Cnf, occurrences: Occurrences, assignment: Assignment, with_make_counts: bool
) -> tuple[Walker, int]:
    """Return a walker that modifies `assignment` in place, and its energy. Clause lengths are <= 255."""
    n, lengths = cnf.n, np.diff(cnf.starts)
    dtype: type[np.unsignedinteger[Any]] = np.uint16 if max(n, len(lengths)) < 2**16 - 1 else np.uint32
    positions = np.arange(lengths.max(initial=1))
    variables = np.full((len(lengths), len(positions)), n, dtype)
    variables[positions < lengths[:, np.newaxis]] = cnf.literals >> 1
    index_sets = sum_satisfying_variables(cnf, assignment)
    satisfiers: UnsignedArray = (index_sets >> 32 << 8 | index_sets & 255).astype(
        np.uint32 if n < 2**24 else np.uint64
    )
    break_counts = np.zeros(1 << n.bit_length(), dtype)
    break_counts[n] = np.iinfo(dtype).max
    violated, violated_indices, newly_satisfied = np.empty((3, len(lengths) + 1), dtype)
    walker = Walker(
        tuple(positions.tolist()),
        variables,
        occurrences.starts,
        occurrences.clauses.astype(dtype, copy=False),
        assignment,
        satisfiers,
        break_counts,
        np.zeros(n + 1, dtype) if with_make_counts else None,
        violated,
        violated_indices,
        newly_satisfied,
    )
    return walker, _initialize_counters(walker)


@kernel(_nrt=False)
def _initialize_counters(walker: Walker) -> int:
    energy = 0
    for a in range(len(walker.satisfiers)):
        _add_break_count(walker.break_counts, as_int(walker.satisfiers[a]), as_int(1))
        if walker.satisfiers[a] == 0:
            walker.violated[energy], walker.violated_indices[a] = a, energy
            _add_make_counts(walker.positions, walker.variables, walker.make_counts, np.uint32(a), as_int(1))
            energy += 1
    return energy


@kernel(_nrt=False, forceinline=True)
def flip_variable(walker: Walker, variable: np.uint32, energy: int) -> int:
    """Flip a variable, and return the new energy."""
    (
        positions,
        variables,
        starts,
        clauses,
        assignment,
        satisfiers,
        break_counts,
        make_counts,
        violated,
        violated_indices,
        newly_satisfied,
    ) = walker
    true_literal, increment = np.uint32(2 * variable + assignment[variable]), 256 * as_int(variable) + 1
    false_literal = np.uint32(true_literal ^ 1)
    assignment[variable] = not assignment[variable]
    # A branch on whether a clause changes is unpredictable. So each clause is written to the end of a list,
    # whose length grows only if the clause changed.
    satisfied_count = 0
    for i in range(starts[true_literal], starts[true_literal + 1]):
        a = clauses[i]
        old_satisfiers = as_int(satisfiers[a])
        satisfiers[a] = old_satisfiers + increment
        _add_break_count(break_counts, old_satisfiers, as_int(-1))
        newly_satisfied[np.uint32(satisfied_count)] = a
        satisfied_count += old_satisfiers == 0
    for j in range(satisfied_count):
        energy -= 1
        a, last = newly_satisfied[j], violated[np.uint32(energy)]
        violated[violated_indices[a]], violated_indices[last] = last, violated_indices[a]
        _add_make_counts(positions, variables, make_counts, np.uint32(a), as_int(-1))
    first_new_index = energy
    for i in range(starts[false_literal], starts[false_literal + 1]):
        a = clauses[i]
        satisfiers[a] -= increment
        new_satisfiers = as_int(satisfiers[a])
        _add_break_count(break_counts, new_satisfiers, as_int(1))
        violated[np.uint32(energy)] = a
        energy += new_satisfiers == 0
    for index in range(np.uint32(first_new_index), np.uint32(energy)):
        violated_indices[violated[index]] = index
        _add_make_counts(positions, variables, make_counts, np.uint32(violated[index]), as_int(1))
    break_counts[variable] = satisfied_count
    return energy


@kernel(inline="always")
def get_energy_change(walker: Walker, variable: np.uint32) -> int:
    """Return ΔE of flipping a variable. The walker must have make counts."""
    return as_int(walker.break_counts[variable]) - as_int(walker.make_counts[variable])  # type: ignore[index]


@kernel(_nrt=False, forceinline=True)
def _add_break_count(break_counts: UnsignedArray, satisfiers: int, change: int) -> None:
    """Update the count of a clause's only satisfier. With none or several, add 0 at a masked index."""
    break_counts[np.uint32(satisfiers >> 8 & len(break_counts) - 1)] += change * (satisfiers & 255 == 1)


@kernel(_nrt=False, forceinline=True)
def _add_make_counts(
    positions: tuple[int, ...],
    variables: UnsignedArray,
    make_counts: UnsignedArray | None,
    a: np.uint32,
    change: int,
) -> None:
    if make_counts is None:
        prefetch_element(variables, a * len(positions))  # a violated clause will soon be selected
    else:
        for j in range(len(positions)):
            make_counts[variables[a, j]] += change
