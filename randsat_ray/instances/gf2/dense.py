"""Gaussian elimination over GF(2) on packed bits, 64 columns at a time, by the method of four Russians.

A matrix is stored as *panels* of 512 columns. A panel is contiguous, and has one line per row. A *selector*
is a word whose set bits select lines from a block of 64, to be added together.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from randsat_ray.instances.xor_systems import Indices, allocate_indices
from randsat_ray.kernels.bit_lines import (
    LINE_BITS,
    LINE_WORDS,
    Lines,
    allocate_lines,
    load_line,
    make_zero_line,
    store_line,
    xor_lines,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

Words = NDArray[uint64]

_DIGIT_BITS = 4  # selector bits per lookup table; the 16 tables of a word then fit the L1 cache
_TABLE_COUNT, _TABLE_SIZE = 64 // _DIGIT_BITS, 1 << _DIGIT_BITS


class BitMatrix(NamedTuple):
    lines: Lines  # row r of panel p is line p * row_count + r
    row_count: int
    column_count: int
    is_pivot: Indices  # by column; set by `reduce_to_echelon_form`


class _Scratch(NamedTuple):
    tables: Lines
    block: Lines  # one line per bit of a word
    selectors: Words  # by row: its bits in the current word of columns
    basis: Words  # by bit: the reduced selector that has its pivot there, or 0
    combinations: Words  # by bit: the mask of the pivot rows whose selectors sum to basis[bit]


@kernel
def allocate_matrix(row_count: int, column_count: int) -> BitMatrix:
    """Return a zero matrix."""
    panel_count = (column_count + LINE_BITS - 1) // LINE_BITS
    # 64 lines of padding, because a block of 64 lines is read from the first pivot row of each word.
    lines = allocate_lines(panel_count * row_count + 64)
    return BitMatrix(lines, row_count, column_count, allocate_indices(column_count + 64, as_int(0)))


@kernel
def reduce_to_echelon_form(matrix: BitMatrix) -> None:
    """Eliminate in place. A column gets a pivot if and only if it is independent of the earlier columns."""
    scratch, rank = _allocate_scratch(matrix.row_count), as_int(0)
    for word in range((matrix.column_count + 63) // 64):
        if rank == matrix.row_count:
            break
        _read_selectors(matrix, word, rank, matrix.row_count, scratch.selectors)
        pivot_count = _select_pivots(matrix, word, rank, scratch)
        for bit in range(64):
            matrix.is_pivot[64 * word + bit] = scratch.basis[bit] != 0
        if pivot_count:
            for panel in range(word // LINE_WORDS, (matrix.column_count + LINE_BITS - 1) // LINE_BITS):
                panel_lines = matrix.lines[LINE_WORDS * panel * matrix.row_count :]
                _eliminate_in_panel(panel_lines, rank, matrix.row_count, scratch)
        rank += pivot_count


@kernel
def solve_for_pivots(matrix: BitMatrix, values: Lines) -> None:
    """Set the values of the pivot columns by back substitution, so that every row sums to zero.

    Args:
        matrix: In echelon form.
        values: One line per column, followed by at least 63 more lines. Updated in place.
    """
    scratch, row_sums = _allocate_scratch(matrix.row_count), allocate_lines(matrix.row_count)
    stop = as_int(0)
    for column in range(matrix.column_count):
        if matrix.is_pivot[column]:
            store_line(values, column, make_zero_line())
            stop += 1
    for word in range((matrix.column_count - 1) // 64, -1, -1):
        start, block = stop, values[LINE_WORDS * 64 * word :]
        for bit in range(64):
            start -= matrix.is_pivot[64 * word + bit]
        _read_selectors(matrix, word, as_int(0), stop, scratch.selectors)
        # The rows with pivots in this word are reduced against each other, so they are solved together.
        _add_selected_lines(block, scratch.selectors, row_sums, start, stop, scratch.tables)
        row = start
        for bit in range(64):
            if matrix.is_pivot[64 * word + bit]:
                store_line(block, bit, load_line(row_sums, row))
                row += 1
        _add_selected_lines(block, scratch.selectors, row_sums, as_int(0), start, scratch.tables)
        stop = start


@kernel
def _allocate_scratch(row_count: int) -> _Scratch:
    tables, block = allocate_lines(as_int(_TABLE_COUNT * _TABLE_SIZE)), allocate_lines(as_int(64))
    return _Scratch(tables, block, np.empty(row_count, uint64), np.empty(64, uint64), np.empty(64, uint64))


@kernel(_nrt=False)
def _read_selectors(matrix: BitMatrix, word: int, start: int, stop: int, selectors: Words) -> None:
    offset = word // LINE_WORDS * matrix.row_count * LINE_WORDS + word % LINE_WORDS
    for row in range(start, stop):
        selectors[uint64(row)] = matrix.lines[uint64(offset + LINE_WORDS * row)]


@kernel(_nrt=False)
def _select_pivots(matrix: BitMatrix, word: int, rank: int, scratch: _Scratch) -> int:
    """Find rows whose selectors are a basis of those from row `rank` on, and swap them to `rank` onward.

    Return the number of these pivot rows.
    """
    basis, combinations, selectors = scratch.basis, scratch.combinations, scratch.selectors
    for bit in range(64):
        basis[bit] = combinations[bit] = 0
    pivot_count = 0
    for row in range(rank, matrix.row_count):
        if pivot_count == min(64, matrix.column_count - 64 * word):
            break
        selector = remainder = selectors[row]
        if selector == 0:
            continue
        combination = uint64(1) << uint64(pivot_count)
        for bit in range(64):
            mask = uint64(0) - ((selector >> uint64(bit)) & uint64(1))
            remainder ^= basis[bit] & mask
            combination ^= combinations[bit] & mask
        if remainder:
            _extend_basis(basis, combinations, remainder, combination)
            _swap_rows(matrix, word // LINE_WORDS, row, rank + pivot_count)
            selectors[row] = selectors[rank + pivot_count]
            pivot_count += 1
    return pivot_count


@kernel(_nrt=False)
def _extend_basis(basis: Words, combinations: Words, selector: uint64, combination: uint64) -> None:
    """Insert a reduced `selector` with its lowest set bit as the pivot, and clear that bit in the others."""
    pivot_mask = selector & (uint64(0) - selector)
    for bit in range(64):
        is_affected = (basis[bit] | uint64(1) << uint64(bit)) & pivot_mask
        basis[bit] ^= selector if is_affected else uint64(0)
        combinations[bit] ^= combination if is_affected else uint64(0)


@kernel(_nrt=False)
def _swap_rows(matrix: BitMatrix, first_panel: int, row: int, other_row: int) -> None:
    for panel in range(first_panel, (matrix.column_count + LINE_BITS - 1) // LINE_BITS):
        offset = panel * matrix.row_count
        line = load_line(matrix.lines, offset + row)
        store_line(matrix.lines, offset + row, load_line(matrix.lines, offset + other_row))
        store_line(matrix.lines, offset + other_row, line)


@kernel(_nrt=False)
def _eliminate_in_panel(panel: Lines, rank: int, row_count: int, scratch: _Scratch) -> None:
    """Reduce the pivot rows, which start at `rank`, against each other, and the later rows against them."""
    for bit in range(64):
        store_line(scratch.block, bit, make_zero_line())
    pivot_rows = panel[LINE_WORDS * rank :]
    _add_selected_lines(
        pivot_rows, scratch.combinations, scratch.block, as_int(0), as_int(64), scratch.tables
    )
    for bit in range(64):
        if scratch.basis[bit]:
            store_line(panel, rank, load_line(scratch.block, bit))
            rank += 1
    _add_selected_lines(scratch.block, scratch.selectors, panel, rank, row_count, scratch.tables)


@kernel(_nrt=False)
def _add_selected_lines(
    block: Lines, selectors: Words, targets: Lines, start: int, stop: int, tables: Lines
) -> None:
    """For each row in [start, stop), add the lines of `block` that `selectors[row]` selects to its target."""
    if start == stop:
        return
    for table in range(_TABLE_COUNT):
        for bit in range(_DIGIT_BITS):
            line, offset = load_line(block, _DIGIT_BITS * table + bit), _TABLE_SIZE * table
            for entry in range(1 << bit):
                total = xor_lines(load_line(tables, offset + entry), line)
                store_line(tables, offset + (1 << bit) + entry, total)
    for row in range(start, stop):
        total, selector = load_line(targets, row), as_int(selectors[uint64(row)])
        for table in range(_TABLE_COUNT):
            digit = (selector >> _DIGIT_BITS * table) & (_TABLE_SIZE - 1)
            total = xor_lines(total, load_line(tables, _TABLE_SIZE * table + digit))
        store_line(targets, row, total)
