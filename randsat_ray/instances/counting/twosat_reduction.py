"""Eliminate the trees, paths and cycles of a 2-SAT formula, in linear time.

The formula is a pairwise Markov network: Z is the sum, over all assignments, of the product of one weight
per variable and one per edge. Eliminating a variable of degree at most 2 leaves such a network. The sequence
of eliminations depends only on the graph, so one plan serves both floats and Python integers. The network
that remains is the *kernel*.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

Weights = NDArray[Any]  # one-dimensional: float64, or Python integers with dtype object

_MAX_WEIGHT = 2.0**200  # non-zero floats stay within this factor of 1, so a product of four is in range
_MAX_SEARCHED_EDGES = 8  # bounds the search for a parallel edge, which is slow at a high-degree variable
_ELIMINATED = -1  # sentinel degree


class Network(NamedTuple):
    """Edge e has the endpoints 2e and 2e + 1. As in a literal, state 0 is true and state 1 is false."""

    endpoints: NDArray[np.int32]  # by endpoint: its variable
    literal_weights: Weights  # at 2v + state
    edge_weights: Weights  # at 4e + 2 * (state of endpoint 2e) + (state of endpoint 2e + 1)


class Reduction(NamedTuple):
    """Z = 2^exponent * prod(factors) * (the sum over the kernel, if there is one)."""

    exponent: int
    factors: Weights
    kernel: Network | None


class FloatRangeError(ArithmeticError):
    """The ratio between the weights of a network exceeds the safe range of float64."""


class _Plan(NamedTuple):
    """Clause a is edge a + 1. Edge 0 has all weights 1, and is the second edge of a variable of degree 1."""

    endpoints: NDArray[np.int32]
    # Shape (steps, 4): a variable, its two endpoints, and the edge that receives the result.
    # Edge 0 there means that the variable has one neighbour, whose literal weights receive the result.
    steps: NDArray[np.int32]
    roots: NDArray[np.int32]  # the last variable of each fully eliminated component
    kernel_variables: NDArray[np.int32]
    kernel_edges: NDArray[np.int32]


class _Graph(NamedTuple):
    """Each variable has a linked list of its endpoints, active or not: newest first, terminated by 0."""

    endpoints: NDArray[np.int32]
    is_active: NDArray[np.bool_]  # by edge
    degrees: NDArray[np.int32]  # by variable: its number of active edges, or _ELIMINATED
    heads: NDArray[np.int32]  # by variable
    links: NDArray[np.int32]  # by endpoint


def reduce_formula(cnf: Cnf, exact: bool) -> Reduction:
    """Reduce a formula whose clauses all have two literals, in Python integers if `exact`, else in floats.

    Raises:
        FloatRangeError: `exact` is false, and the weights exceed the safe range.
    """
    plan = _build_plan(cnf)
    dtype = object if exact else float
    # numba has no big integers, so the exact reduction runs the same function uncompiled.
    execute_plan = getattr(_execute_plan, "py_func", _execute_plan) if exact else _execute_plan
    network = Network(plan.endpoints, np.ones(2 * cnf.n, dtype), np.ones(2 * len(plan.endpoints), dtype))
    exponent = execute_plan(network, cnf.literals, plan.steps, exact)
    if math.isnan(exponent):
        raise FloatRangeError
    literal_weights = network.literal_weights.reshape(-1, 2)
    factors = (literal_weights[:, 0] + literal_weights[:, 1]).take(plan.roots)
    if not len(plan.kernel_edges):
        return Reduction(int(exponent), factors, None)
    endpoints = plan.endpoints.reshape(-1, 2)[plan.kernel_edges].ravel()
    kernel_network = Network(
        np.searchsorted(plan.kernel_variables, endpoints).astype(np.int32),
        literal_weights[plan.kernel_variables].ravel(),
        network.edge_weights.reshape(-1, 4)[plan.kernel_edges].ravel(),
    )
    return Reduction(int(exponent), factors, kernel_network)


@kernel(_nrt=False)
def _execute_plan(
    network: Network, literals: NDArray[np.uint32], steps: NDArray[np.int32], exact: bool
) -> float:
    """Update the weights in place. Return the exponent of 2 factored out of them, or NaN if out of range."""
    endpoints, literal_weights, edge_weights = network
    for a in range(len(literals) // 2):
        edge_weights[4 * a + 7 - 2 * as_int(literals[2 * a] & 1) - as_int(literals[2 * a + 1] & 1)] = 0
    exponent = 0.0
    for step in range(len(steps)):
        v, left, right, edge = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
        # lij and rij have v in state i and the neighbour in state j. An odd endpoint transposes its edge.
        offset, is_odd = 4 * (left >> 1), left & 1
        l00 = literal_weights[2 * v] * edge_weights[offset]
        l01 = literal_weights[2 * v] * edge_weights[offset + 1 + is_odd]
        l10 = literal_weights[2 * v + 1] * edge_weights[offset + 2 - is_odd]
        l11 = literal_weights[2 * v + 1] * edge_weights[offset + 3]
        offset, is_odd = 4 * (right >> 1), right & 1
        r00, r01 = edge_weights[offset], edge_weights[offset + 1 + is_odd]
        r10, r11 = edge_weights[offset + 2 - is_odd], edge_weights[offset + 3]
        weights, offset, size = (
            (edge_weights, 4 * edge, 4) if edge else (literal_weights, 2 * endpoints[left ^ 1], 2)
        )
        weights[offset] *= l00 * r00 + l10 * r10
        weights[offset + size - 1] *= l01 * r01 + l11 * r11
        if edge:
            weights[offset + 1] *= l00 * r01 + l10 * r11
            weights[offset + 2] *= l01 * r00 + l11 * r10
        if not exact:
            exponent += _rescale_weights(weights, offset, size)
    return exponent


@kernel(inline="always")
def _rescale_weights(weights: Weights, offset: int, size: int) -> float:
    """Scale weights[offset : offset + size] into range. Return the exponent removed, or NaN on failure."""
    largest, smallest = 0.0, _MAX_WEIGHT
    for i in range(offset, offset + size):
        largest, smallest = max(largest, weights[i]), min(smallest, weights[i] if weights[i] else _MAX_WEIGHT)
    if largest <= _MAX_WEIGHT and smallest >= 1 / _MAX_WEIGHT:
        return 0.0
    exponent = math.frexp(largest)[1]
    for i in range(offset, offset + size):
        weights[i] = math.ldexp(weights[i], -exponent)
    return float(exponent) if smallest * _MAX_WEIGHT >= 2 * largest else math.nan


@kernel
def _build_plan(cnf: Cnf) -> _Plan:
    n, m = cnf.n, len(cnf.starts) - 1
    max_edges = 1 + m + min(n, m)
    endpoints, links = np.zeros(2 * max_edges, np.int32), np.zeros(2 * max_edges, np.int32)
    graph = _Graph(
        endpoints, np.zeros(max_edges, np.bool_), np.zeros(n, np.int32), np.zeros(n, np.int32), links
    )
    for a in range(m):
        _add_edge(graph, a + 1, as_int(cnf.literals[2 * a]) >> 1, as_int(cnf.literals[2 * a + 1]) >> 1)
    steps, stack = np.empty((min(n, m), 4), np.int32), np.zeros(n + 1, np.int32)
    step_count, edge_count = _plan_steps(graph, m + 1, steps, stack)
    roots, variables, edges = stack, np.zeros(n + 1, np.int32), np.zeros(edge_count + 1, np.int32)
    root_count = variable_count = active_count = 0
    for v in range(n):
        roots[root_count] = variables[variable_count] = v
        root_count += graph.degrees[v] == 0
        variable_count += graph.degrees[v] > 0
    for edge in range(edge_count):
        edges[active_count] = edge
        active_count += graph.is_active[edge]
    return _Plan(
        endpoints[: 2 * edge_count],
        steps[:step_count],
        roots[:root_count],
        variables[:variable_count],
        edges[:active_count],
    )


@kernel(_nrt=False)
def _plan_steps(
    graph: _Graph, edge_count: int, steps: NDArray[np.int32], stack: NDArray[np.int32]
) -> tuple[int, int]:
    """Fill `steps`, and return the number of steps and the new number of edges."""
    endpoints, is_active, degrees, heads, links = graph
    step_count = 0
    for max_degree in range(1, 3):  # trees first, since they need no new edges
        stack_size = 0
        for v in range(len(degrees)):
            stack[stack_size] = v
            stack_size += 0 < degrees[v] <= max_degree
        while stack_size:
            stack_size -= 1
            v = stack[stack_size]
            if degrees[v] == 0:
                continue
            left, right, endpoint = 0, 0, heads[v]
            while endpoint:
                left, right = (endpoint, left) if is_active[endpoint >> 1] else (left, right)
                endpoint = links[endpoint]
            u, w, edge, new_edge = endpoints[left ^ 1], endpoints[right ^ 1], 0, edge_count
            if right and u != w:
                endpoint = _find_endpoint(graph, u, w)
                edge = endpoint >> 1 if endpoint else edge_count
                if not endpoint:
                    _add_edge(graph, edge, as_int(u), as_int(w))
                    edge_count += 1
                elif endpoint & 1:
                    left, right = right, left
            steps[step_count, 0], steps[step_count, 1] = v, left
            steps[step_count, 2], steps[step_count, 3] = right, edge
            step_count, degrees[v] = step_count + 1, _ELIMINATED
            for endpoint in (left, right):
                if endpoint:
                    u, is_active[endpoint >> 1] = endpoints[endpoint ^ 1], False
                    degrees[u] -= 1
                    # A new edge leaves the degree unchanged, so an eligible u is already on the stack.
                    stack[stack_size] = u
                    stack_size += degrees[u] == max_degree and edge != new_edge
    return step_count, edge_count


@kernel(_nrt=False, forceinline=True)
def _add_edge(graph: _Graph, edge: int, u: int, w: int) -> None:
    graph.is_active[edge] = True
    for endpoint, v in ((2 * edge, u), (2 * edge + 1, w)):
        graph.endpoints[endpoint], graph.links[endpoint], graph.heads[v] = v, graph.heads[v], endpoint
        graph.degrees[v] += 1


@kernel(_nrt=False, forceinline=True)
def _find_endpoint(graph: _Graph, u: int, w: int) -> int:
    """Return the endpoint at `u` of a recent edge to `w`, or 0.

    An edge is active until one of its variables is eliminated, so `is_active` needs no check.
    """
    u_endpoint, w_endpoint = graph.heads[u], graph.heads[w]
    for _ in range(_MAX_SEARCHED_EDGES):
        if u_endpoint and graph.endpoints[u_endpoint ^ 1] == w:
            return as_int(u_endpoint)
        if w_endpoint and graph.endpoints[w_endpoint ^ 1] == u:
            return as_int(w_endpoint ^ 1)
        u_endpoint, w_endpoint = graph.links[u_endpoint], graph.links[w_endpoint]
    return 0
