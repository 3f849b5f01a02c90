"""Belief Propagation on XORSAT from uniform messages, and the decimation that it guides.

An XOR constraint with two uniform inputs sends uniform messages. So every message is hard or uniform, and
every marginal is exactly 0, 1/2 or 1.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.instances.cnf import add_unit_clauses, from_clauses
from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.message_passing.belief_propagation import compute_beliefs
from randsat_ray.instances.message_passing.factor_graph import build_factor_graph
from randsat_ray.instances.message_passing.hard_messages import (
    HardMessages,
    fix_literal,
    propagate_hard_messages,
)
from randsat_ray.instances.propagation.unit_propagation import backtrack_to, get_free_mask, is_free
from randsat_ray.instances.propagation.xor_unit_clauses import SUCCESS
from randsat_ray.instances.xor_systems import FREE, System, as_system, validate_bits
from randsat_ray.instances.xorsat_propagation import Outcome
from randsat_ray.kernels.compiler import kernel

_CONTRADICTION = "Belief Propagation found a contradiction: no solution has the given values"


def belief_propagation(formula: Formula | System, assignment: ArrayLike | None = None) -> NDArray[np.float64]:
    """Return BP's probability that each variable is 1.

    Args:
        formula: The XOR constraints.
        assignment: Shape (n,): 0, 1 or FREE for each variable. By default all are FREE.

    Raises:
        ValueError: If an argument is invalid, or if BP finds a contradiction.
    """
    system = as_system(formula)
    values = np.full(system.n, FREE) if assignment is None else np.asarray(assignment)
    if values.shape != (system.n,) or not np.isin(values, (0, 1, FREE)).all():
        raise ValueError(f"the assignment must be n = {system.n} values, each 0, 1 or FREE = {FREE}")
    assigned = np.flatnonzero(values != FREE)
    units = add_unit_clauses(from_clauses(system.n, []), 2 * assigned + (values[assigned] == 0))
    result = compute_beliefs(build_factor_graph(units, system))
    if result.refuted:
        raise ValueError(_CONTRADICTION)
    return result.marginals


def bp_guided_decimation(formula: Formula | System, coins: ArrayLike) -> Outcome:
    """Draw each variable, in the order of the indices, from its BP marginal until BP finds a contradiction.

    Args:
        formula: The XOR constraints.
        coins: Shape (n,): the value, 0 or 1, that each variable gets if its marginal is 1/2.

    Raises:
        ValueError: If an argument is invalid, or if BP finds a contradiction before the first step.
    """
    system = as_system(formula)
    random_bits = validate_bits("coins", coins, system.n)
    hard = propagate_hard_messages(build_factor_graph(from_clauses(system.n, []), system))
    if hard is None:
        raise ValueError(_CONTRADICTION)
    halting_step, is_true = _assign_free_variables(hard, random_bits), hard.partial.is_true
    return Outcome(np.where(get_free_mask(is_true), FREE, is_true[::2]).astype(np.int8), halting_step)


@kernel(_nrt=False)
def _assign_free_variables(hard: HardMessages, random_bits: NDArray[np.bool_]) -> int:
    """Return SUCCESS, or the variable whose decimation step found a contradiction and was reverted."""
    for variable in range(len(random_bits)):
        trail_length = hard.partial.trail_length[0]
        if is_free(hard.partial, variable) and not fix_literal(
            hard, 2 * variable + 1 - random_bits[variable]
        ):
            backtrack_to(hard.partial, trail_length)
            return variable
    return SUCCESS
