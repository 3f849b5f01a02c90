"""The kernels of unit clause propagation on k-XORSAT. They do not validate their input.

One decimation step has too little work to hide memory latency, so a group of steps runs speculatively: all
its free variables are set to their coins, and the implications propagate breadth-first. Without a conflict,
every coin agrees with what the earlier steps imply, so the result equals that of sequential steps. After a
conflict, the group is rolled back and a smaller one is tried. Only a group of one step can halt the run.

A *binding* is 2 * variable + value. Position j of clause a is the *edge* j * stride + a.
Indices are cast to unsigned types in hot loops, which removes numba's check for negative indices.
Kernels that allocate nothing have `_nrt=False`, which removes the reference counting of arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Literals
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element

MAX_EDGES = 2**30  # limit on k * m, so that an edge fits an int32 after the stride is rounded up
SUCCESS = -1  # the halting step of a run without a conflict
NOT_IMPLIED = 2  # sentinel in `Workspace.implied`
_END_OF_LIST = -1

# A clause is one word. Its high half is 1 minus the number of its free variables. Its low half is the XOR of
# 2 * variable over those, plus their required parity. So a unit clause equals the binding that it implies.
_ASSIGNMENT_INCREMENT = 1 << 32
_VIOLATED = _ASSIGNMENT_INCREMENT + 1


class Workspace(NamedTuple):
    coins: NDArray[np.bool_]  # by variable
    implied: NDArray[np.uint8]  # by variable: the value implied before its step, or NOT_IMPLIED
    first_edge: NDArray[np.int32]  # by variable: the head of its linked list of edges
    next_edge: NDArray[np.int32]  # by edge: the next edge of the same variable, or _END_OF_LIST
    clauses: NDArray[np.int64]
    # The queue of bindings to substitute, each at one edge. It is also the undo log of the current group.
    queued_edges: NDArray[np.int32]
    queued_bindings: NDArray[uint32]
    units: NDArray[uint32]  # the bindings implied by the last breadth-first level
    stride: int  # a power of two, so that an edge maps to its clause without a division


def allocate_workspace(k: int, n: int, m: int) -> Workspace:
    """Return an uninitialised workspace for formulas of up to m clauses."""
    # Allocated by numpy, which requests huge pages; numba does not.
    layouts = _compute_layouts(k, n, m)
    arrays: dict[str, NDArray[Any]] = {name: np.empty(*layout) for name, layout in layouts.items()}
    return Workspace(**arrays, stride=_compute_stride(m))


def compute_workspace_bytes(k: int, n: int, m: int) -> int:
    return sum(length * np.dtype(dtype).itemsize for length, dtype in _compute_layouts(k, n, m).values())


def _compute_layouts(k: int, n: int, m: int) -> dict[str, tuple[int, type]]:
    """Return the length and dtype of each array of a Workspace."""
    # The last three have one element of padding, because branchless appends write before they test.
    return {
        "coins": (n, np.bool_),
        "implied": (n, np.uint8),
        "first_edge": (n, np.int32),
        "next_edge": (k * _compute_stride(m), np.int32),
        "clauses": (m, np.int64),
        "queued_edges": (k * m + 1, np.int32),
        "queued_bindings": (k * m + 1, uint32),
        "units": (m + 1, uint32),
    }


def _compute_stride(m: int) -> int:
    return 1 << max(m - 1, 0).bit_length()


@kernel(_nrt=False)
def reset_workspace(workspace: Workspace) -> None:
    """Remove all clauses and implied values."""
    for variable in range(len(workspace.implied)):
        workspace.implied[variable] = NOT_IMPLIED
        workspace.first_edge[variable] = _END_OF_LIST


@kernel(_nrt=False)
def add_clauses(workspace: Workspace, first_clause: int, clause_count: int, literals: Literals) -> None:
    """Add column a of `literals`, of shape (k, at least clause_count), as clause `first_clause + a`."""
    k, clauses = len(literals), workspace.clauses[first_clause:]
    for a in range(clause_count):
        # The required parity is odd, and each negation flips it.
        clauses[a] = (1 - k) * _ASSIGNMENT_INCREMENT + 1
    for j in range(k):
        for a in range(clause_count):
            clauses[a] ^= literals[j, a]
        for a in range(clause_count):
            variable, edge = literals[j, a] >> 1, j * workspace.stride + first_clause + a
            workspace.next_edge[uint64(edge)] = workspace.first_edge[variable]
            workspace.first_edge[variable] = edge


@kernel(_nrt=False)
def run_decimation(workspace: Workspace) -> int:
    """Return SUCCESS, or the first step with a conflict, leaving `workspace` as it was before that step."""
    n = len(workspace.coins)
    # By the birthday bound, the steps of a group start to interact at a group size of about √n.
    retry_size = max_size = math.ceil(0.7 * math.sqrt(n))
    step = retry_stop = 0
    while step < n:
        stop = min(step + (retry_size if step < retry_stop else max_size), n)
        has_conflict, substitution_count = _try_group(workspace, step, stop)
        if not has_conflict:
            step = stop
        elif stop == step + 1:
            return step
        else:
            # Every smaller group with the same step would repeat a large cascade, so retry single steps.
            is_large_cascade = substitution_count > 4 * max_size
            retry_size, retry_stop = 1 if is_large_cascade else max((stop - step) // 4, 1), stop
    return SUCCESS


@kernel(_nrt=False)
def _try_group(workspace: Workspace, start: int, stop: int) -> tuple[bool, int]:
    """Run the steps in [start, stop) together, and roll them back on a conflict.

    Return whether there was a conflict, and the number of substitutions performed.
    """
    head, tail = 0, _enqueue_coins(workspace, start, stop)
    while head < tail:
        head, tail, unit_count, has_conflict = _substitute_level(workspace, head, tail)
        if has_conflict:
            _roll_back_group(workspace, head, tail)
            return True, head
        tail = _enqueue_units(workspace, unit_count, tail, stop)
    return False, head


@kernel(_nrt=False)
def _enqueue_coins(workspace: Workspace, start: int, stop: int) -> int:
    """Initialise the queue with the free variables in [start, stop), and return its tail."""
    tail = 0
    for variable in range(start, stop):
        index = uint64(variable)
        edge = workspace.first_edge[index]
        _write_entry(workspace, tail, edge, 2 * variable + workspace.coins[index])
        tail += (edge >= 0) & (workspace.implied[index] == NOT_IMPLIED)
    return tail


@kernel(_nrt=False)
def _substitute_level(workspace: Workspace, start: int, stop: int) -> tuple[int, int, int, bool]:
    """Substitute the queue entries in [start, stop), and enqueue each binding again at its next edge.

    Return the new head and tail of the queue, the number of unit clauses, and whether there is a conflict.
    """
    # Both appends are branchless, because the end of a list and a unit clause are unpredictable.
    tail, unit_count = stop, 0
    for entry in range(start, stop):
        edge, binding = workspace.queued_edges[uint64(entry)], workspace.queued_bindings[uint64(entry)]
        a = _get_clause_index(workspace, edge)
        workspace.clauses[a] = clause = (workspace.clauses[a] ^ binding) + _ASSIGNMENT_INCREMENT
        if clause == _VIOLATED:
            return entry + 1, tail, unit_count, True

        is_unit = clause >> 32 == 0
        workspace.units[uint64(unit_count)] = clause
        unit_count += is_unit
        prefetch_element(workspace.first_edge, (clause >> 1) * is_unit)

        edge = workspace.next_edge[uint32(edge)]
        _write_entry(workspace, tail, edge, binding)
        tail += edge >= 0
    return stop, tail, unit_count, False


@kernel(_nrt=False)
def _enqueue_units(workspace: Workspace, unit_count: int, tail: int, group_stop: int) -> int:
    """Assign and enqueue the implied variables, and return the new tail of the queue."""
    for unit in range(unit_count):
        binding = workspace.units[unit]
        variable = binding >> 1
        # An assigned variable is already in the queue, and is checked when it reaches this clause.
        if variable >= group_stop and workspace.implied[variable] == NOT_IMPLIED:
            workspace.implied[variable] = binding & 1
            _write_entry(workspace, tail, workspace.first_edge[variable], binding)
            tail += 1
    return tail


@kernel(_nrt=False)
def _roll_back_group(workspace: Workspace, head: int, tail: int) -> None:
    for entry in range(head):
        a = _get_clause_index(workspace, workspace.queued_edges[entry])
        workspace.clauses[a] = (
            workspace.clauses[a] ^ workspace.queued_bindings[entry]
        ) - _ASSIGNMENT_INCREMENT
    for entry in range(tail):
        workspace.implied[workspace.queued_bindings[entry] >> 1] = NOT_IMPLIED


@kernel(_nrt=False)
def _write_entry(workspace: Workspace, entry: int, edge: int, binding: int) -> None:
    workspace.queued_edges[uint64(entry)] = edge
    workspace.queued_bindings[uint64(entry)] = binding
    prefetch_element(workspace.clauses, _get_clause_index(workspace, edge))
    prefetch_element(workspace.next_edge, edge)


@kernel(_nrt=False)
def _get_clause_index(workspace: Workspace, edge: int) -> uint64:
    return uint64(edge & (workspace.stride - 1))
