"""Sum a network over its free variables by bucket elimination, in floats or modulo an integer.

A variable's *step* is its position in the elimination order, counted from 1, or 0 if it is fixed. The index
of a table has one bit per variable of its scope, with the earliest step in the highest bit. So the two terms
of each sum are in the two halves of a table.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.counting.elimination_order import EliminationOrder, list_members
from randsat_ray.instances.counting.twosat_reduction import Network
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import count_set_bits, fused_multiply_add
from randsat_ray.kernels.integers import as_int

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MAX_MODULUS = 2**49  # residues are stored as float64, and may be negative
_BLOCK_SIZE = 256  # table entries per inner loop


class _Tables(NamedTuple):
    """Table t is `values[starts[t] : starts[t + 1]]`, and is in the bucket of the earliest step of its scope.

    A bucket is a linked list of tables, terminated by the empty table 0.
    """

    values: Floats
    starts: Integers
    scopes: Integers  # row t: the steps of the other variables of table t, by index bit, terminated by 0
    heads: Integers  # by step
    links: Integers  # by table


@kernel
def sum_network(
    network: Network, is_true: NDArray[np.bool_], order: EliminationOrder, modulus: float
) -> float:
    """Return the total weight of the assignments that agree with `is_true`.

    Args:
        network: Has float64 weights.
        is_true: Shape (2n,), by literal.
        order: The elimination order of the variables that `is_true` leaves free.
        modulus: An integer up to MAX_MODULUS, or 0 for ordinary floating-point arithmetic.
    """
    n, edge_count = len(network.literal_weights) // 2, len(network.endpoints) // 2
    free_count = len(order.variables)
    variable_steps, max_width = np.zeros(n, np.int64), 2
    for step in range(free_count):
        variable_steps[order.variables[step]] = step + 1
        max_width = max(max_width, order.widths[order.variables[step]])
    max_tables = edge_count + free_count + 2
    values = np.empty(4 * edge_count + int(order.entry_count))
    scopes = np.zeros((max_tables, max_width + 1), np.int64)
    starts, links = np.zeros(max_tables, np.int64), np.zeros(max_tables, np.int64)
    tables = _Tables(values, starts, scopes, np.zeros(n + 1, np.int64), links)
    literal_weights = np.empty(2 * n)
    total, table = _load_network(tables, network, is_true, variable_steps, literal_weights, modulus)
    scope, step_bits, masks = np.zeros(n, np.int64), np.zeros(n + 1, np.int64), np.zeros(max_tables, np.int64)
    terms = np.empty(2 * _BLOCK_SIZE)
    offsets = np.empty((max_tables, min(_BLOCK_SIZE, 1 << max_width)), np.uint32)
    for step in range(1, free_count + 1):
        v = order.variables[step - 1]
        width = list_members(order.scopes, v, scope)
        for i in range(width):
            bit = 0
            for j in range(width):
                bit += variable_steps[scope[j]] > variable_steps[scope[i]]
            step_bits[variable_steps[scope[i]]], scopes[table, bit] = bit, variable_steps[scope[i]]
        tables.starts[table + 1] = tables.starts[table] + (1 << width)
        _compute_offsets(tables, step, step_bits, min(_BLOCK_SIZE, 1 << width), masks, offsets)
        true_weight, false_weight = literal_weights[2 * v], literal_weights[2 * v + 1]
        _eliminate_variable(tables, step, table, true_weight, false_weight, masks, offsets, terms, modulus)
        if width:
            _add_to_bucket(tables, table, width)
            table += 1
        else:
            total = _multiply_modulo(total, values[tables.starts[table]], modulus)
    return total


@kernel(_nrt=False)
def _load_network(
    tables: _Tables,
    network: Network,
    is_true: NDArray[np.bool_],
    variable_steps: Integers,
    literal_weights: Floats,
    modulus: float,
) -> tuple[float, int]:
    """Create a table per edge between free variables, and multiply the other edges into `literal_weights`.

    Return the weight of the fixed variables, and the index of the next unused table.
    """
    total, table = 1.0, 1
    for literal in range(len(literal_weights)):
        literal_weights[literal] = network.literal_weights[literal]
    for edge in range(len(network.endpoints) // 2):
        # u is the variable with the earlier step.
        is_swapped = as_int(
            variable_steps[network.endpoints[2 * edge]] > variable_steps[network.endpoints[2 * edge + 1]]
        )
        u, w = network.endpoints[2 * edge + is_swapped], network.endpoints[2 * edge + 1 - is_swapped]
        start, u_stride, w_stride = tables.starts[table], 2 - is_swapped, 1 + is_swapped
        if variable_steps[u]:
            for i in range(4):
                weight_index = 4 * edge + (i >> 1) * u_stride + (i & 1) * w_stride
                tables.values[start + i] = network.edge_weights[weight_index]
            tables.starts[table + 1] = start + 4
            tables.scopes[table, 0], tables.scopes[table, 1] = variable_steps[w], variable_steps[u]
            _add_to_bucket(tables, table, as_int(2))
            table += 1
        else:
            for state in range(2):
                weight = network.edge_weights[4 * edge + is_true[2 * u + 1] * u_stride + state * w_stride]
                literal_weights[2 * w + state] = _multiply_modulo(
                    literal_weights[2 * w + state], weight, modulus
                )
    for literal in range(len(literal_weights)):
        total = _multiply_modulo(total, literal_weights[literal] if is_true[literal] else 1.0, modulus)
    return total, table


@kernel(_nrt=False, forceinline=True)
def _add_to_bucket(tables: _Tables, table: int, width: int) -> None:
    """Remove the earliest step from the scope of `table`, and insert `table` in that step's bucket."""
    step, tables.scopes[table, width - 1] = tables.scopes[table, width - 1], 0
    tables.links[table], tables.heads[step] = tables.heads[step], table


@kernel(_nrt=False, forceinline=True)
def _compute_offsets(
    tables: _Tables,
    step: int,
    step_bits: Integers,
    block_size: int,
    masks: Integers,
    offsets: NDArray[np.uint32],
) -> None:
    """For each table in the bucket, store the output index bits that it reads, and its offsets in a block."""
    table, slot = tables.heads[step], 0
    while table:
        mask = i = 0
        while tables.scopes[table, i]:
            mask, i = mask | 1 << step_bits[tables.scopes[table, i]], i + 1
        masks[slot], offsets[slot, 0], offset_count = mask, 0, 1
        while offset_count < block_size:
            stride = 1 << count_set_bits(mask & (offset_count - 1)) if mask & offset_count else 0
            for j in range(np.uint64(offset_count)):
                offsets[slot, np.uint64(offset_count) + j] = offsets[slot, j] + stride
            offset_count *= 2
        table, slot = tables.links[table], slot + 1


@kernel(_nrt=False)
def _eliminate_variable(
    tables: _Tables,
    step: int,
    output_table: int,
    true_weight: float,
    false_weight: float,
    masks: Integers,
    offsets: NDArray[np.uint32],
    terms: Floats,
    modulus: float,
) -> None:
    """Multiply the tables in the bucket of `step`, and sum over its variable into `output_table`."""
    values, starts = tables.values, tables.starts
    size = starts[output_table + 1] - starts[output_table]
    block_size, false_offset = np.uint64(min(size, _BLOCK_SIZE)), np.uint64(_BLOCK_SIZE)
    for block_start in range(0, size, _BLOCK_SIZE):
        for j in range(block_size):
            terms[j], terms[false_offset + j] = true_weight, false_weight
        table, slot = tables.heads[step], 0
        while table:
            true_start = np.uint64(starts[table] + _extract_bits(block_start, masks[slot]))
            false_start = true_start + np.uint64((starts[table + 1] - starts[table]) >> 1)
            for j in range(block_size):
                terms[j] = _multiply_modulo(terms[j], values[true_start + offsets[slot, j]], modulus)
                terms[false_offset + j] = _multiply_modulo(
                    terms[false_offset + j], values[false_start + offsets[slot, j]], modulus
                )
            table, slot = tables.links[table], slot + 1
        for j in range(block_size):
            values[np.uint64(starts[output_table] + block_start) + j] = terms[j] + terms[false_offset + j]


@kernel(forceinline=True)
def _extract_bits(index: int, mask: int) -> int:
    """Return the bits of `index` that `mask` selects, packed into the low bits (as x86 PEXT does)."""
    packed, index = 0, index & mask
    while index:
        bit = index & -index
        packed, index = packed | 1 << count_set_bits(mask & (bit - 1)), index ^ bit
    return packed


@kernel(forceinline=True)
def _multiply_modulo(a: float, b: float, modulus: float) -> float:
    """Return a signed residue of a * b, or a * b itself if `modulus` is 0."""
    product = a * b
    if modulus == 0:
        return product
    # Both fused operations are exact: the remainder of the rounded product, and its rounding error.
    return float(
        fused_multiply_add(-np.rint(product * (1 / modulus)), modulus, product)
        + fused_multiply_add(a, b, -product)
    )
