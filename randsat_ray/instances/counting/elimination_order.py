"""A greedy minimum fill-in order for variable elimination, which keeps the intermediate tables small."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import count_set_bits, count_trailing_zeros
from randsat_ray.kernels.integers import as_int

Bitsets = NDArray[np.int64]  # shape (n, ceil(n / 64)): each row is a set of variables

MAX_VARIABLES = 2**14  # time and memory are quadratic in n
_MAX_WIDTH = 150  # a wider table exceeds any budget, so the remaining variables are left unordered
_MAX_SCORED_DEGREE = 20  # above this degree, the score assumes that no two neighbours are adjacent


class EliminationOrder(NamedTuple):
    variables: NDArray[np.int64]  # the free variables, in elimination order
    scopes: Bitsets  # by variable: its neighbours when it is eliminated, the axes of the resulting table
    widths: NDArray[np.int64]  # by variable: the size of its scope
    entry_count: float  # summed over all tables


@kernel
def compute_elimination_order(cnf: Cnf, is_true: NDArray[np.bool_]) -> EliminationOrder:
    """Order the free variables, each time choosing the one whose elimination adds the fewest edges.

    Args:
        cnf: Defines the graph: two free variables are adjacent if they occur in the same clause.
        is_true: Shape (2n,), by literal. A variable is free if neither of its literals is true.
    """
    n, starts, literals = cnf
    neighbours, scratch = np.zeros((n, (n + 63) // 64), np.int64), np.zeros((5, n), np.int64)
    variables, degrees, free_count = scratch[0], scratch[1], 0
    for a in range(len(starts) - 1):
        for i in range(starts[a], starts[a + 1]):
            for j in range(starts[a], starts[a + 1]):
                u, v = as_int(literals[i]) >> 1, as_int(literals[j]) >> 1
                if u != v and not (is_true[2 * u] | is_true[2 * u + 1] | is_true[2 * v] | is_true[2 * v + 1]):
                    neighbours[u, v >> 6] |= 1 << (v & 63)
    for v in range(n):
        variables[free_count] = v
        free_count += not (is_true[2 * v] | is_true[2 * v + 1])
        for word in range(neighbours.shape[1]):
            degrees[v] += count_set_bits(neighbours[v, word])
    entry_count = _order_variables(
        variables[:free_count], neighbours, degrees, scratch[2], scratch[3], scratch[4]
    )
    return EliminationOrder(variables[:free_count], neighbours, degrees, entry_count)


@kernel(_nrt=False, forceinline=True)
def list_members(bitsets: Bitsets, v: int, members: NDArray[np.int64]) -> int:
    """Write the elements of `bitsets[v]` to `members` in ascending order, and return their number."""
    size = 0
    for word in range(bitsets.shape[1]):
        bits = bitsets[v, word]
        while bits:
            members[size] = 64 * word + count_trailing_zeros(bits)
            size, bits = size + 1, bits & (bits - 1)
    return size


@kernel(_nrt=False)
def _order_variables(
    variables: NDArray[np.int64],
    neighbours: Bitsets,
    degrees: NDArray[np.int64],
    scores: NDArray[np.int64],  # by variable: a cache, with 0 for a stale entry
    scope: NDArray[np.int64],
    scratch: NDArray[np.int64],
) -> float:
    """Permute `variables` into elimination order, and return the total number of table entries."""
    entry_count, free_count, cursor = 0.0, len(variables), 0
    for step in range(free_count):
        # A variable of degree at most 2 is always a safe choice, and needs no scoring.
        for _ in range(step, free_count):
            cursor = cursor + 1 if step <= cursor + 1 < free_count else step
            if degrees[variables[cursor]] <= 2:
                break
        else:
            min_score = 2**62
            for i in range(step, free_count):
                v = variables[i]
                if scores[v] == 0:
                    scores[v] = _compute_fill_score(neighbours, v, degrees[v], scratch)
                if scores[v] < min_score:
                    min_score, cursor = scores[v], i
        v = variables[cursor]
        variables[cursor], variables[step] = variables[step], v
        entry_count += float(1 << min(degrees[v], 62))
        if degrees[v] > _MAX_WIDTH:
            break
        for i in range(list_members(neighbours, v, scope)):
            u, degree = scope[i], -2  # the union contains u and v, which are removed below
            for word in range(neighbours.shape[1]):
                neighbours[u, word] |= neighbours[v, word]
                degree += count_set_bits(neighbours[u, word])
            neighbours[u, u >> 6] ^= 1 << (u & 63)
            neighbours[u, v >> 6] ^= 1 << (v & 63)
            degrees[u], scores[u] = degree, 0
    return entry_count


@kernel(_nrt=False)
def _compute_fill_score(neighbours: Bitsets, v: int, degree: int, members: NDArray[np.int64]) -> int:
    """Return 1 plus the number of ordered pairs of non-adjacent neighbours of `v`."""
    pair_count = degree * (degree - 1)
    for i in range(list_members(neighbours, v, members) if degree <= _MAX_SCORED_DEGREE else 0):
        for word in range(neighbours.shape[1]):
            pair_count -= count_set_bits(neighbours[v, word] & neighbours[members[i], word])
    return pair_count + 1
