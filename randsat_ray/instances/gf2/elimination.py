"""Sparse elimination over GF(2): peel, triangulate, and eliminate the guessed variables on packed bits.

The constant 1 is treated as a variable, the last column, which makes every system homogeneous. The original
system is solvable unless that column is forced to zero, that is, unless it has a pivot.

The first `reserved_count` variables are *reserved*: no sparse row is solved for them, so one elimination
serves for fixing any prefix of them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.gf2.circuit import Circuit, build_circuit, evaluate_gates
from randsat_ray.instances.gf2.dense import (
    BitMatrix,
    allocate_matrix,
    reduce_to_echelon_form,
    solve_for_pivots,
)
from randsat_ray.instances.gf2.triangulation import triangulate_system
from randsat_ray.instances.xor_peeling import Peeling
from randsat_ray.instances.xor_systems import System
from randsat_ray.kernels.bit_lines import (
    LINE_BITS,
    LINE_BYTES,
    LINE_WORDS,
    Lines,
    allocate_lines,
    load_line,
    make_zero_line,
    store_line,
    xor_lines,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.random import Stream, draw_word

# A result depends on these streams with probability at most 2^-128 per variable, so they need no key.
_INPUT_STREAM = Stream(np.uint64(0x243F6A8885A308D3), np.uint64(0x13198A2E03707344))
_HASH_STREAM = Stream(np.uint64(0xA4093822299F31D0), np.uint64(0x082EFA98EC4E6C89))
# Rows that each check is added to. At most a fraction e^-5 of the rows stay empty, below the 1/64 margin.
_HASHES_PER_CHECK = 5


class Elimination(NamedTuple):
    circuit: Circuit
    checks: BitMatrix  # the checks as linear forms in the columns, in echelon form
    values: Lines  # by slot


@kernel
def eliminate_system(system: System, peeling: Peeling, reserved_count: int) -> Elimination:
    """Eliminate `system`. `peeling` must come from `peel_system` with the one stage `reserved_count`."""
    circuit = build_circuit(system, triangulate_system(system, peeling, reserved_count), reserved_count)
    values = allocate_lines(circuit.slot_count + 64)
    # Surplus checks are hashed into fewer rows. That rarely loses rank, and random solutions detect a loss.
    check_count = circuit.first_peeled - circuit.first_check
    max_rows = circuit.column_count + circuit.column_count // 64 + 64
    while True:
        checks = allocate_matrix(min(check_count, max_rows), circuit.column_count)
        _write_checks(circuit, values, checks)
        reduce_to_echelon_form(checks)
        if check_count <= max_rows:
            break
        draw_inputs(circuit, values)
        solve_for_pivots(checks, values)
        if _are_checks_satisfied(circuit, values):
            break
        max_rows *= 2
    return Elimination(circuit, checks, values)


def estimate_memory(n: float, m: float, entry_count: float, check_count: float, column_count: float) -> float:
    """Return the peak bytes of a system and its elimination.

    Args:
        entry_count: The number of non-zero entries of the sparse m × n matrix.
        check_count: An upper bound on the number of rows of the dense matrix, before hashing.
        column_count: An upper bound on its number of columns.
    """
    row_count = min(check_count, 1.02 * column_count + 64)
    dense_bytes = row_count * (column_count + 3 * LINE_BITS) / 8
    return (LINE_BYTES + 32) * (n + m) + 16 * entry_count + dense_bytes + 1e5


@kernel(_nrt=False)
def is_solvable(elimination: Elimination) -> bool:
    return bool(elimination.checks.is_pivot[elimination.checks.column_count - 1] == 0)


@kernel(_nrt=False)
def compute_nullity(elimination: Elimination, fixed_count: int) -> int:
    """Return the dimension of the null space with the first `fixed_count` reserved variables set to zero."""
    circuit = elimination.circuit
    nullity = circuit.zero_slot - circuit.column_count
    for column in range(circuit.column_count - 1 - fixed_count):
        nullity += 1 - elimination.checks.is_pivot[column]
    return nullity


@kernel(_nrt=False)
def draw_inputs(circuit: Circuit, values: Lines) -> None:
    """Write 512 random bits to the line of `values` of every column and every isolated variable."""
    for word in range(LINE_WORDS * circuit.zero_slot):
        values[word] = draw_word(_INPUT_STREAM, word)


@kernel
def complete_solutions(elimination: Elimination) -> None:
    """Extend the isolated variables and non-pivot columns in `elimination.values` to 512 solutions."""
    solve_for_pivots(elimination.checks, elimination.values)
    evaluate_gates(elimination.circuit, elimination.values, elimination.circuit.slot_count)


@kernel(_nrt=False)
def _write_checks(circuit: Circuit, values: Lines, checks: BitMatrix) -> None:
    """Compute the coefficients of the checks, one panel at a time, by evaluating on unit vectors."""
    check_count = circuit.first_peeled - circuit.first_check
    for slot in range(circuit.column_count):
        store_line(values, slot, make_zero_line())
    for first_column in range(0, circuit.column_count if check_count else 0, LINE_BITS):
        width = min(LINE_BITS, circuit.column_count - first_column)
        panel_offset = first_column // LINE_BITS * checks.row_count
        for bit in range(width):
            values[LINE_WORDS * (first_column + bit) + bit // 64] = np.uint64(1) << np.uint64(bit % 64)
        evaluate_gates(circuit, values, circuit.first_peeled)
        for check in range(check_count):
            line = load_line(values, circuit.first_check + check)
            if check_count == checks.row_count:
                store_line(checks.lines, panel_offset + check, line)
            else:
                _add_to_hashed_rows(checks, panel_offset, check, line)
        for bit in range(width):
            store_line(values, first_column + bit, make_zero_line())


@kernel(_nrt=False, forceinline=True)
def _add_to_hashed_rows(checks: BitMatrix, panel_offset: int, check: int, line: NDArray[np.uint64]) -> None:
    for i in range(_HASHES_PER_CHECK):
        hash_value = np.int64(draw_word(_HASH_STREAM, _HASHES_PER_CHECK * check + i) >> np.uint64(33))
        index = panel_offset + (hash_value * checks.row_count >> 31)
        store_line(checks.lines, index, xor_lines(load_line(checks.lines, index), line))


@kernel(_nrt=False)
def _are_checks_satisfied(circuit: Circuit, values: Lines) -> bool:
    evaluate_gates(circuit, values, circuit.first_peeled)
    failure_bits = np.uint64(0)
    for word in values[LINE_WORDS * circuit.first_check : LINE_WORDS * circuit.first_peeled]:
        failure_bits |= word
    return bool(failure_bits == 0)
