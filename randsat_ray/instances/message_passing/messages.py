"""The BP equations, the fixed-point test and the Bethe estimate, in logarithms so that no degree overflows.

A message is the weight that a factor gives to one of its literals being false, relative to a weight of 1 for
true. A factor's input at a literal is the literal's distribution given the messages of all other factors.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.message_passing.factor_graph import FactorGraph
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

Doubles = NDArray[np.float64]

_UNDERFLOW_THRESHOLD = 1e-200  # a smaller probability is computed from logarithms
_MAX_EXPONENT = 700.0
_MAX_RESIDUAL = 0.5  # of `_compute_residual`; slow convergence on a cycle leaves up to about 0.2


class Messages(NamedTuple):
    graph: FactorGraph  # every hard factor has at least two literals
    logs: Doubles  # by edge: the logarithm of the message
    log_odds: Doubles  # by variable: of being true, given all its messages


class FactorBuffers(NamedTuple):
    """Scratch arrays for one factor, by the position of a literal in it."""

    log_odds: Doubles  # the input: of the literal being true
    true_probabilities: Doubles
    false_probabilities: Doubles  # stored separately, so that either can be accurate near 0
    prefixes: Doubles  # of the earlier literals: the probability of their OR, or the log-odds of their XOR


@kernel
def allocate_buffers(factors: Cnf) -> FactorBuffers:
    size = 0
    for a in range(len(factors.starts) - 1):
        size = max(size, as_int(factors.starts[a + 1]) - as_int(factors.starts[a]))
    return FactorBuffers(np.empty(size), np.empty(size), np.empty(size), np.empty(size))


@kernel(_nrt=False, forceinline=True)
def load_factor(messages: Messages, factor: int, buffers: FactorBuffers) -> tuple[int, float]:
    """Fill `buffers` from the current inputs of `factor`. Return its length, and the empty suffix."""
    length = _load_inputs(messages, factor, buffers)
    if factor < messages.graph.or_count:
        _accumulate_or(buffers, length)
        return length, 0.0
    _accumulate_xor(buffers, length)
    return length, -math.inf


@kernel(_nrt=False, forceinline=True)
def compute_log_message(
    graph: FactorGraph, factor: int, buffers: FactorBuffers, length: int, position: int, suffix: float
) -> tuple[float, float]:
    """Return the log message of a loaded factor to `position`, and the `suffix` for `position - 1`.

    Positions must be visited in descending order. `suffix` is to the later literals what a prefix is to the
    earlier ones.
    """
    prefix = buffers.prefixes[position]
    if factor >= graph.or_count:
        # A literal is false if and only if the XOR of the others is true.
        return _compute_xor_log_odds(prefix, suffix), _compute_xor_log_odds(
            suffix, buffers.log_odds[position]
        )
    probability = prefix + (1 - prefix) * suffix
    suffix = buffers.true_probabilities[position] + buffers.false_probabilities[position] * suffix
    return _compute_or_log_weight(probability, buffers, length, position, graph.beta), suffix


@kernel
def is_fixed_point(messages: Messages, log_floor: float) -> bool:
    """Return whether messages with stationary marginals also solve the BP equations without the clamp.

    Args:
        messages: The messages of the last iteration.
        log_floor: The negative bound at which the iteration clamped log messages.
    """
    return (
        not _has_contradictory_messages(messages, log_floor)
        and not _has_only_clamped_xor_messages(messages, log_floor)
        and _compute_residual(messages) < _MAX_RESIDUAL
    )


@kernel
def compute_bethe_log_count(graph: FactorGraph, logs: Doubles, assigned_count: int) -> float:
    """Return the Bethe estimate of ln Z.

    Args:
        graph: A graph from which the assigned variables have been removed.
        logs: The log message of each edge.
        assigned_count: The number of those variables, which are in no factor but have only one value.
    """
    n, starts, literals = graph.factors
    log_weights = np.zeros(2 * n)  # by literal: of its being false
    for edge in range(len(logs)):
        log_weights[literals[edge]] += logs[edge]
    total, log_odds = 0.0, np.empty(n)
    for variable in range(n):
        if_false, if_true = log_weights[2 * variable], log_weights[2 * variable + 1]
        total += _add_logs(if_false, if_true)
        log_odds[variable] = if_true - if_false
    messages, buffers = Messages(graph, logs, log_odds), allocate_buffers(graph.factors)
    for a in range(len(starts) - 1):
        length = _load_inputs(messages, a, buffers)
        if a < graph.or_count:
            probability = _accumulate_or(buffers, length)
            term = _compute_or_log_weight(probability, buffers, length, as_int(-1), graph.beta)
        else:
            term = -_add_logs(0.0, -_accumulate_xor(buffers, length))
        for j in range(length):
            term -= _add_logs(buffers.log_odds[j], logs[starts[a] + j]) - _add_logs(buffers.log_odds[j], 0.0)
        total += term
    return total - assigned_count * math.log(2)


@kernel(inline="always")
def get_sign(literal: int) -> float:
    """Return -1 for a negated literal, else 1."""
    return 1.0 - 2.0 * (literal & 1)


@kernel
def compute_probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))


@kernel
def _has_contradictory_messages(messages: Messages, log_floor: float) -> bool:
    """Return whether messages exclude both values of a variable. Only clamping then stops them."""
    n, _, literals = messages.graph.factors
    is_required = np.zeros(2 * n, np.bool_)
    for edge in range(len(literals)):
        if abs(messages.logs[edge]) > -log_floor / 2:
            required = literals[edge] ^ (messages.logs[edge] > 0)
            if is_required[required ^ 1]:
                return True
            is_required[required] = True
    return False


@kernel(_nrt=False)
def _has_only_clamped_xor_messages(messages: Messages, log_floor: float) -> bool:
    """Return whether there are XOR messages and all are clamped.

    Feedback has then frozen every XOR constraint at one assignment, and the estimate ignores all others.
    """
    xor_logs = messages.logs[messages.graph.factors.starts[messages.graph.or_count] :]
    for log_message in xor_logs:
        if abs(log_message) < -0.999 * log_floor:  # damped updates only approach the clamp
            return False
    return len(xor_logs) > 0


@kernel
def _compute_residual(messages: Messages) -> float:
    """Return the largest change of a log message in one unclamped update, weighted by its marginal.

    The weight is the probability of the value that the message suppresses. The result is 0 at a fixed point,
    also where a variable is frozen. It is large where opposing messages diverge or are clamped, although the
    saturated marginals no longer change.
    """
    graph = messages.graph
    starts, buffers, residual = graph.factors.starts, allocate_buffers(graph.factors), 0.0
    for a in range(len(starts) - 1):
        length, suffix = load_factor(messages, a, buffers)
        for j in range(length - 1, -1, -1):
            updated, suffix = compute_log_message(graph, a, buffers, length, j, suffix)
            current = messages.logs[starts[a] + j]
            if abs(updated - current) <= residual:  # the weight is at most 1
                continue
            suppressed_log_odds = current - buffers.log_odds[j]
            if a >= graph.or_count and updated > 0:
                suppressed_log_odds = -suppressed_log_odds
            residual = max(residual, abs(updated - current) * compute_probability(suppressed_log_odds))
    return residual


@kernel(_nrt=False, forceinline=True)
def _load_inputs(messages: Messages, factor: int, buffers: FactorBuffers) -> int:
    """Fill `buffers.log_odds` with the inputs of `factor`, and return its length."""
    _, starts, literals = messages.graph.factors
    first_edge = as_int(starts[factor])
    length = as_int(starts[factor + 1]) - first_edge
    for j in range(length):
        literal = literals[first_edge + j]
        buffers.log_odds[j] = (
            get_sign(literal) * messages.log_odds[literal >> 1] + messages.logs[first_edge + j]
        )
    return length


@kernel(_nrt=False, forceinline=True)
def _accumulate_or(buffers: FactorBuffers, length: int) -> float:
    """Fill the probabilities and prefixes of a clause. Return the probability that it is satisfied."""
    prefix = 0.0
    for j in range(length):
        odds = math.exp(min(buffers.log_odds[j], _MAX_EXPONENT))
        false_probability = 1 / (1 + odds)
        buffers.true_probabilities[j] = odds * false_probability
        buffers.false_probabilities[j], buffers.prefixes[j] = false_probability, prefix
        prefix = odds * false_probability + false_probability * prefix
    return prefix


@kernel(_nrt=False, forceinline=True)
def _compute_or_log_weight(
    probability: float, buffers: FactorBuffers, length: int, excluded_position: int, beta: float
) -> float:
    """Return ln(p + (1 - p) e^-beta), where p = `probability` that a literal not excluded is true."""
    if probability > _UNDERFLOW_THRESHOLD:
        log_probability = math.log(probability)
    else:
        # `probability` may have underflowed. At this size it equals the sum of the odds.
        log_probability = -math.inf
        for j in range(length):
            if j != excluded_position:
                log_probability = _add_logs(log_probability, buffers.log_odds[j])
    if beta == math.inf:
        return log_probability
    return _add_logs(-beta, log_probability + math.log(-math.expm1(-beta)))


@kernel(_nrt=False, forceinline=True)
def _accumulate_xor(buffers: FactorBuffers, length: int) -> float:
    """Fill the prefixes of an XOR constraint. Return the log-odds that it is satisfied."""
    prefix = -math.inf
    for j in range(length):
        buffers.prefixes[j] = prefix
        prefix = _compute_xor_log_odds(prefix, buffers.log_odds[j])
    return prefix


@kernel
def _compute_xor_log_odds(x: float, y: float) -> float:
    """Return the log-odds of the XOR of two independent bits with log-odds `x` and `y`."""
    if x == 0 or y == 0:  # the only case in pure XORSAT
        return 0.0
    return _add_logs(x, y) - _add_logs(0.0, x + y)


@kernel
def _add_logs(x: float, y: float) -> float:
    """Return ln(e^x + e^y). At most one argument may be infinite."""
    return max(x, y) + math.log1p(math.exp(-abs(x - y)))
