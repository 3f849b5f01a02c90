"""The general Belief Propagation, on OR clauses (hard or soft) and XOR constraints.

Hard messages are propagated first, and their variables removed. The trees attached to the remaining graph
take one pass inward and one outward, whatever their depth. Only the core, which consists of the factors on
and between cycles, is iterated.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices, Occurrences, build_occurrences
from randsat_ray.instances.message_passing.factor_graph import FactorGraph
from randsat_ray.instances.message_passing.hard_messages import propagate_hard_messages, simplify_graph
from randsat_ray.instances.message_passing.messages import (
    Doubles,
    FactorBuffers,
    Messages,
    allocate_buffers,
    compute_bethe_log_count,
    compute_log_message,
    compute_probability,
    get_sign,
    is_fixed_point,
    load_factor,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

DEFAULT_MAX_ITERATIONS = 1000
DEFAULT_TOLERANCE = 1e-7
# On a cycle of implications, marginals may converge only as 1/iterations, and not reach the tolerance.
_MAX_FINAL_CHANGE = 1e-3
_ACTIVATION_THRESHOLD = 1e-7  # a larger change of a log message reactivates the factors of its variable
_UNDAMPED_ITERATIONS = 100

Mask = NDArray[np.bool_]


class Beliefs(NamedTuple):
    converged: bool
    marginals: Doubles  # by variable: the probability of true; all 1/2 if refuted
    messages: Messages | None  # on the graph that the hard messages leave; None if refuted
    forced_count: int  # variables that the hard messages assign

    @property
    def refuted(self) -> bool:
        """Whether the hard messages contradict each other, which proves that there is no solution."""
        return self.messages is None

    @property
    def log_count(self) -> float:
        """The Bethe estimate of ln Z."""
        if self.messages is None:
            return -math.inf
        return compute_bethe_log_count(self.messages.graph, self.messages.logs, self.forced_count)


class _Workspace(NamedTuple):
    log_floor: float  # log messages are clamped to [log_floor, -log_floor]
    buffers: FactorBuffers
    changed_variables: Indices  # the output of `_update_factors`, with repetitions


def compute_beliefs(
    graph: FactorGraph, max_iterations: int = DEFAULT_MAX_ITERATIONS, tolerance: float = DEFAULT_TOLERANCE
) -> Beliefs:
    """Iterate BP from uniform messages. The result is exact if `graph` is a forest.

    Args:
        graph: The factors.
        max_iterations: The limit on the iterations of the core.
        tolerance: Iteration ends once no update of an iteration changes a marginal by this much.
    """
    hard = propagate_hard_messages(graph)
    if hard is None:
        return Beliefs(True, np.full(graph.factors.n, 0.5), None, 0)
    graph = simplify_graph(graph, hard)
    forced_literals = hard.partial.trail[: hard.partial.trail_length[0]]
    del hard  # lowers the peak memory
    messages = Messages(graph, np.zeros(len(graph.factors.literals)), np.zeros(graph.factors.n))
    converged = _find_fixed_point(messages, int(max_iterations), float(tolerance))
    marginals = scipy.special.expit(messages.log_odds)
    marginals[forced_literals >> 1] = 1 - (forced_literals & 1)
    return Beliefs(converged, marginals, messages, len(forced_literals))


@kernel
def _find_fixed_point(messages: Messages, max_iterations: int, tolerance: float) -> bool:
    """Update `messages` in place, and return whether they converged."""
    graph = messages.graph
    n, _, literals = graph.factors
    # No exact marginal lies between 0 and 2^-n e^-max_penalty, but on cycles log messages can diverge.
    max_penalty = 0.0 if graph.beta == math.inf else graph.beta * graph.or_count
    log_floor = -100.0 - 2 * (n + max_penalty)
    tree_factors, in_core = _peel_trees(graph.factors)
    workspace = _Workspace(log_floor, allocate_buffers(graph.factors), np.empty(len(literals), np.uint32))
    _update_factors(messages, tree_factors, 1.0, workspace)
    change = 0.0
    if len(tree_factors) < len(in_core):
        change = _iterate_core(messages, in_core, max_iterations, tolerance, workspace)
    _update_factors(messages, tree_factors[::-1].copy(), 1.0, workspace)
    return change < _MAX_FINAL_CHANGE and is_fixed_point(messages, log_floor)


@kernel
def _iterate_core(
    messages: Messages, in_core: Mask, max_iterations: int, tolerance: float, workspace: _Workspace
) -> float:
    """Iterate the core, or the part of it that still changes. Return the last iteration's largest change."""
    core, occurrences = np.empty(len(in_core), np.uint32), build_occurrences(messages.graph.factors)
    core_size = 0
    for a in range(len(in_core)):
        core[core_size] = a
        core_size += in_core[a]
    active_factors, change = core[:core_size], math.inf
    for iteration in range(max_iterations):
        step_size = 1.0 if iteration < _UNDAMPED_ITERATIONS else 0.5
        change, changed_count = _update_factors(messages, active_factors, step_size, workspace)
        if change < tolerance:
            break
        if 4 * changed_count > core_size:
            active_factors = core[:core_size]
        else:
            changed_variables = workspace.changed_variables[:changed_count]
            active_factors = _find_adjacent_factors(occurrences, changed_variables, in_core)
    return change


@kernel(_nrt=False)
def _update_factors(
    messages: Messages, factors: Indices, step_size: float, workspace: _Workspace
) -> tuple[float, int]:
    """Update `factors` sequentially, moving each log message by the fraction `step_size` of its change.

    Return the largest undamped change of a marginal, and the length of `workspace.changed_variables`.
    """
    graph, logs, log_odds = messages
    _, starts, literals = graph.factors
    log_floor, buffers, changed_variables = workspace
    max_change, changed_count = 0.0, 0
    for a in factors:
        first_edge = as_int(starts[a])
        length, suffix = load_factor(messages, as_int(a), buffers)
        for j in range(length - 1, -1, -1):
            updated, suffix = compute_log_message(graph, as_int(a), buffers, length, j, suffix)
            shift = min(max(updated, log_floor), -log_floor) - logs[first_edge + j]
            literal = literals[first_edge + j]
            previous = get_sign(literal) * log_odds[literal >> 1]
            if abs(shift) > 4 * max_change:  # the logistic function has a slope of at most 1/4
                change = abs(compute_probability(previous - shift) - compute_probability(previous))
                max_change = max(max_change, change)
            logs[first_edge + j] += step_size * shift
            log_odds[literal >> 1] -= step_size * shift * get_sign(literal)
            changed_variables[changed_count] = literal >> 1
            changed_count += abs(shift) > _ACTIVATION_THRESHOLD
    return max_change, changed_count


@kernel
def _find_adjacent_factors(occurrences: Occurrences, variables: Indices, in_core: Mask) -> Indices:
    """Return the distinct factors of the core that contain one of `variables`."""
    (starts, factors), degree_sum = occurrences, 0
    for variable in variables:
        degree_sum += as_int(starts[2 * variable + 2]) - as_int(starts[2 * variable])
    adjacent, count = np.empty(min(degree_sum, len(in_core)), np.uint32), 0
    for variable in variables:
        for a in factors[starts[2 * variable] : starts[2 * variable + 2]]:
            if in_core[a]:
                in_core[a], adjacent[count] = False, a  # marks it as listed until the loop below
                count += 1
    for a in adjacent[:count]:
        in_core[a] = True
    return adjacent[:count]


@kernel
def _peel_trees(factors: Cnf) -> tuple[Indices, Mask]:
    """Repeatedly remove factors that have at most one variable in common with other factors.

    Return the removed factors in order, and by factor whether it remains.
    """
    n, starts, literals = factors
    m = len(starts) - 1
    # At degree 1, the XOR of the indices of a variable's factors is the index of its last factor.
    degrees, factor_xors = np.zeros(n, np.uint32), np.zeros(n, np.uint32)
    for a in range(m):
        for literal in literals[starts[a] : starts[a + 1]]:
            degrees[literal >> 1] += 1
            factor_xors[literal >> 1] ^= a
    shared_counts, in_core, order = np.zeros(m, np.uint32), np.ones(m, np.bool_), np.empty(m, np.uint32)
    head = end = 0
    for a in range(m):
        for literal in literals[starts[a] : starts[a + 1]]:
            shared_counts[a] += degrees[literal >> 1] > 1
        if shared_counts[a] <= 1:
            in_core[a], order[end] = False, a
            end += 1
    while head < end:
        peeled = order[head]
        head += 1
        for literal in literals[starts[peeled] : starts[peeled + 1]]:
            degrees[literal >> 1] -= 1
            factor_xors[literal >> 1] ^= peeled
            if degrees[literal >> 1] == 1:
                neighbour = factor_xors[literal >> 1]
                shared_counts[neighbour] -= 1
                if in_core[neighbour] and shared_counts[neighbour] <= 1:
                    in_core[neighbour], order[end] = False, neighbour
                    end += 1
    return order[:end], in_core
