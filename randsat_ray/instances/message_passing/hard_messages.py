"""The BP messages that exclude a value, which are those of unit propagation.

They are held as a partial assignment, so that no rounding error can force a variable or refute a formula.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, concatenate_clauses
from randsat_ray.instances.message_passing.factor_graph import FactorGraph
from randsat_ray.instances.propagation.unit_propagation import (
    PartialAssignment,
    assign_literal,
    assign_units,
    create_empty_assignment,
    is_free,
    simplify_cnf,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int


class HardMessages(NamedTuple):
    # An odd number of true literals implies at least one, so `partial` may treat every factor as a clause.
    partial: PartialAssignment  # of the hard factors
    first_xor: int  # index of the first XOR constraint in `partial.cnf`


def propagate_hard_messages(graph: FactorGraph) -> HardMessages | None:
    """Return the values that the hard factors force, or None after a contradiction."""
    factors, first_xor = (graph.factors, graph.or_count) if graph.beta == math.inf else (graph.xors, 0)
    hard = HardMessages(create_empty_assignment(factors), first_xor)
    has_xors = first_xor < len(factors.starts) - 1
    return hard if assign_units(hard.partial) and (not has_xors or _propagate_parities(hard, 0)) else None


@kernel(_nrt=False)
def fix_literal(hard: HardMessages, literal: int) -> bool:
    """Make `literal` true and propagate. Return False on a contradiction, which `backtrack_to` reverts."""
    head = hard.partial.trail_length[0]
    return assign_literal(hard.partial, literal) and _propagate_parities(hard, head)


def simplify_graph(graph: FactorGraph, hard: HardMessages) -> FactorGraph:
    """Return the graph without its satisfied factors and assigned variables. Variables keep their indices."""
    if hard.partial.trail_length[0] == 0:
        return graph
    ors, xors = simplify_cnf(graph.ors, hard.partial.is_true), graph.xors
    if len(xors.starts) > 1:
        xors = _simplify_xors(xors, hard.partial.is_true)
    return FactorGraph(concatenate_clauses(ors, xors), len(ors.starts) - 1, graph.beta)


@kernel(_nrt=False)
def _propagate_parities(hard: HardMessages, head: int) -> bool:
    """Check the XOR constraints of the trail from index `head` on. Return False on a contradiction."""
    partial = hard.partial
    starts, factors = partial.occurrences
    while head < partial.trail_length[0]:
        variable = partial.trail[head] >> 1
        head += 1
        for a in factors[starts[2 * variable] : starts[2 * variable + 2]]:
            if a >= hard.first_xor and not _enforce_parity(partial, as_int(a)):
                return False
    return True


@kernel(_nrt=False, forceinline=True)
def _enforce_parity(partial: PartialAssignment, factor: int) -> bool:
    """Assign the last free variable of an XOR constraint, if any. Return False on a contradiction."""
    parity = partial.true_counts[factor] & 1
    free_count = partial.unfalsified_counts[factor] - partial.true_counts[factor]
    if free_count == 1:
        for edge in range(partial.cnf.starts[factor], partial.cnf.starts[factor + 1]):
            literal = as_int(partial.cnf.literals[edge])
            if is_free(partial, literal >> 1):
                return assign_literal(partial, literal ^ parity)
    return bool(free_count > 0 or parity == 1)


@kernel
def _simplify_xors(xors: Cnf, is_true: NDArray[np.bool_]) -> Cnf:
    """Substitute an assignment that violates no constraint. Fully assigned constraints are dropped."""
    starts, literals = np.zeros(len(xors.starts), np.uint32), np.empty(len(xors.literals), np.uint32)
    m = end = 0
    for a in range(len(xors.starts) - 1):
        parity = 0
        for edge in range(xors.starts[a], xors.starts[a + 1]):
            literal = xors.literals[edge]
            parity ^= is_true[literal]
            literals[end] = literal
            end += not (is_true[literal] or is_true[literal ^ 1])
        if end > starts[m]:
            literals[starts[m]] ^= parity
            m += 1
            starts[m] = end
    return Cnf(xors.n, starts[: m + 1], literals[:end])
