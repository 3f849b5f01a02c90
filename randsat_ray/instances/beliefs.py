"""Belief Propagation on any CNF: its marginals and the Bethe estimate of ln Z."""

import math

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.message_passing.belief_propagation import (
    DEFAULT_MAX_ITERATIONS,
    DEFAULT_TOLERANCE,
    Beliefs,
    compute_beliefs,
)
from randsat_ray.instances.message_passing.factor_graph import build_factor_graph


def beliefs(
    cnf: Cnf,
    sweeps: int = DEFAULT_MAX_ITERATIONS,
    at_rest: float = DEFAULT_TOLERANCE,
    *,
    beta: float = math.inf,
) -> Beliefs:
    """Iterate BP from uniform messages. The result is exact if `cnf` is a forest.

    Args:
        cnf: The formula.
        sweeps: The maximum number of iterations.
        at_rest: The tolerance. Iteration ends once no update of an iteration changes a marginal by this much.
        beta: The penalty of a violated clause: Z is the sum of exp(-beta * violated clauses).

    Raises:
        ValueError: If `beta` is negative or NaN.
    """
    return compute_beliefs(build_factor_graph(cnf, beta=beta), sweeps, at_rest)


def estimate_memory(n: int, edge_count: float) -> float:
    """Return the bytes that `beliefs` needs, for clauses of at least two literals."""
    return 70 * n + 36 * edge_count
