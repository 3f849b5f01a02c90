"""Sparse linear systems over GF(2), in compressed sparse row form. Rows may differ in length."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.instances.formulas import (
    CLAUSE_BLOCK_SIZE,
    MAX_VARIABLES,
    Formula,
    check_formula,
    draw_clauses,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int
from randsat_ray.kernels.random import Key, open_stream

FREE = -1  # the value of an unassigned variable
MAX_ENTRIES = 2**31  # limit on the number of non-zero entries plus the number of rows

Indices = NDArray[np.uint32]  # unsigned, which removes numba's check for negative indices
Assignment = NDArray[np.int8]  # shape (n,): 0, 1 or FREE


class System(NamedTuple):
    """Row a requires the distinct `variables[starts[a] : starts[a + 1]]` to sum to `parities[a]` mod 2."""

    n: int
    starts: Indices  # shape (m + 1,)
    variables: Indices
    parities: NDArray[np.bool_]  # shape (m,)


class Occurrences(NamedTuple):
    """Variable v occurs in `rows[starts[v] : starts[v + 1]]`."""

    starts: Indices
    rows: Indices


def from_rows(n: int, rows: Iterable[Iterable[int]], parities: ArrayLike) -> System:
    """Return the system on n variables with the given rows.

    Args:
        rows: The variables of each row, from 0 to n - 1. Two occurrences in one row cancel.
        parities: Shape (m,), each 0 or 1: the right-hand sides.

    Raises:
        ValueError: A variable is out of range, or `parities` has the wrong shape or values.
    """
    row_counters = [Counter(row) for row in rows]
    if not all(isinstance(v, Integral) and 0 <= int(v) < n for row in row_counters for v in row):
        raise ValueError(f"variables must be integers from 0 to n - 1 = {n - 1}")
    reduced_rows = [[v for v, multiplicity in row.items() if multiplicity % 2] for row in row_counters]
    starts = np.cumsum([0, *map(len, reduced_rows)])
    variables: NDArray[Any] = np.array([v for row in reduced_rows for v in row], np.int64)
    return as_system(System(n, starts, variables, np.asarray(parities)))


def as_system(formula: Formula | System) -> System:
    """Return a validated copy of `formula` as a System with the dtypes that kernels require.

    Raises:
        ValueError: `formula` is malformed, or is neither a Formula nor a System.
    """
    arrays: tuple[NDArray[Any], NDArray[Any], NDArray[Any]]
    if isinstance(formula, Formula):
        check_formula(formula)
        arrays = formula.k * np.arange(formula.m + 1), formula.variables.ravel(), formula.right_hand_sides
    elif isinstance(formula, System):
        arrays = np.asarray(formula.starts), np.asarray(formula.variables), np.asarray(formula.parities)
        _check_rows(formula.n, *arrays)
    else:
        raise ValueError(f"expected a Formula or a System, not {type(formula).__name__}")
    starts, variables, parities = arrays
    return System(
        int(formula.n), starts.astype(np.uint32), variables.astype(np.uint32), parities.astype(bool)
    )


def validate_bits(name: str, bits: ArrayLike, length: int) -> NDArray[np.bool_]:
    """Return `bits` as booleans of shape (length,), or raise a ValueError about the parameter `name`."""
    bits = np.asarray(bits)
    if bits.shape != (length,) or np.any((bits != 0) & (bits != 1)):
        raise ValueError(f"{name} must be {length} values, each 0 or 1")
    return bits.astype(bool)


def validate_fixed_count(fixed: int, n: int) -> NDArray[np.int64]:
    """Return `[fixed]`, a sequence of one stage, or raise a ValueError unless `fixed` is from 0 to n."""
    if not isinstance(fixed, Integral) or not 0 <= fixed <= n:
        raise ValueError(f"fixed must be an integer from 0 to n = {n}, not {fixed!r}")
    return np.array([fixed], np.int64)


def _check_rows(n: int, starts: Indices, variables: Indices, parities: NDArray[np.bool_]) -> None:
    if not isinstance(n, Integral) or not 0 <= n <= MAX_VARIABLES:
        raise ValueError(f"n must be an integer from 0 to {MAX_VARIABLES}, not {n!r}")
    if any(array.ndim != 1 or array.dtype.kind not in "iu" for array in (starts, variables)):
        raise ValueError("starts and variables must be one-dimensional arrays of integers")
    if (size := len(starts) + len(variables)) > MAX_ENTRIES:
        raise ValueError(f"len(starts) + len(variables) must be at most {MAX_ENTRIES}, not {size}")
    lengths = np.diff(starts.astype(np.int64))
    if len(starts) == 0 or starts[0] != 0 or starts[-1] != len(variables) or np.any(lengths < 0):
        raise ValueError(f"starts must be non-decreasing, from 0 to len(variables) = {len(variables)}")
    if np.any((variables < 0) | (variables >= n)):
        raise ValueError(f"variables must be integers from 0 to n - 1 = {n - 1}")
    validate_bits("parities", parities, len(lengths))
    entries = np.sort(np.repeat(np.arange(len(lengths)), lengths) * int(n) + variables.astype(np.int64))
    if len(duplicates := entries[1:][np.diff(entries) == 0]):
        raise ValueError(f"row {duplicates[0] // n} repeats a variable")


@kernel
def allocate_indices(length: int, fill_value: int) -> Indices:
    """Return `np.full(length, fill_value, np.uint32)`, which numba takes much longer to compile."""
    indices = np.empty(length, np.uint32)
    for i in range(length):
        indices[i] = fill_value
    return indices


@kernel
def draw_system(k: int, n: int, m: int, key: Key) -> System:
    """Return `as_system(draw_formula(k, n, m, key))`, without validation. Callable from kernels."""
    starts, variables = np.empty(m + 1, np.uint32), np.empty(k * m, np.uint32)
    parities, literals = np.empty(m, np.bool_), np.empty((k, CLAUSE_BLOCK_SIZE), np.uint32)
    for a in range(m + 1):
        starts[a] = k * a
    for first_clause in range(0, m, CLAUSE_BLOCK_SIZE):
        clause_count = min(CLAUSE_BLOCK_SIZE, m - first_clause)
        draw_clauses(open_stream(key), n, first_clause, clause_count, literals)
        for a in range(clause_count):
            parity = 1  # a clause needs an odd number of true literals, and each negation flips the parity
            for j in range(k):
                variables[np.uint64(k * (first_clause + a) + j)] = literals[j, a] >> 1
                parity ^= literals[j, a] & 1
            parities[first_clause + a] = parity
    return System(n, starts, variables, parities)


@kernel(inline="always")
def get_row_range(system: System, a: int | np.uint32) -> range:
    """Return the indices of row `a` in `system.variables`."""
    return range(system.starts[a], system.starts[a + 1])


@kernel
def list_all_rows(system: System) -> Indices:
    """Return the row indices 0, ..., m - 1."""
    rows = np.empty(len(system.parities), np.uint32)
    for a in range(len(rows)):
        rows[a] = a
    return rows


@kernel
def build_occurrences(system: System, rows: Indices) -> Occurrences:
    """Return the occurrence lists of the variables in the subsystem `rows`, by counting sort."""
    starts = allocate_indices(system.n + 1, as_int(0))
    for a in rows:
        for entry in get_row_range(system, a):
            starts[system.variables[entry]] += 1
    total = 0
    for v in range(system.n + 1):
        total += starts[v]
        starts[v] = total
    occurrence_rows = np.empty(total, np.uint32)
    for a in rows:
        for entry in get_row_range(system, a):
            v = system.variables[entry]
            starts[v] -= 1
            occurrence_rows[starts[v]] = a
    return Occurrences(starts, occurrence_rows)


@kernel
def substitute_values(system: System, values: Assignment) -> System:
    """Return the residual system on the FREE variables, renumbered in order, without the rows 0 = 0."""
    new_indices, n = np.empty(system.n, np.uint32), 0
    for v in range(system.n):
        new_indices[v] = n
        n += values[v] == FREE
    starts, parities = np.empty(len(system.starts), np.uint32), np.empty(len(system.parities), np.bool_)
    variables = np.empty(len(system.variables), np.uint32)
    starts[0] = m = entry_count = 0
    for a in range(len(system.parities)):
        parity = system.parities[a]
        for entry in get_row_range(system, a):
            v = system.variables[entry]
            variables[entry_count] = new_indices[v]
            entry_count += values[v] == FREE
            parity ^= values[v] == 1
        parities[m], starts[m + 1] = parity, entry_count
        m += parity | (entry_count > starts[m])
    return System(n, starts[: m + 1], variables[:entry_count], parities[:m])
