"""Split the sum over a network into subproblems, each with an elimination order of small width.

A zero weight is a clause, so a decision implies other variables, and most decisions reduce the width by
more than 1. All subproblems together then cost far less than variable elimination on the whole network.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.counting.budget import BudgetExceededError, StepBudget
from randsat_ray.instances.counting.elimination_order import (
    MAX_VARIABLES,
    EliminationOrder,
    compute_elimination_order,
    list_members,
)
from randsat_ray.instances.counting.twosat_reduction import Network
from randsat_ray.instances.propagation.unit_propagation import (
    PartialAssignment,
    assign_literal,
    assign_units,
    backtrack_to,
    create_empty_assignment,
)
from randsat_ray.kernels.compiler import kernel

MAX_ENTRIES_PER_VARIABLE = 1024  # a subproblem with larger tables is split again
# After _TRIAL_FRACTION of the budget, a search aborts if its projected cost exceeds _MAX_OVERRUN budgets.
_TRIAL_FRACTION = 1 / 32
_MAX_OVERRUN = 4


def build_graph(network: Network) -> Cnf:
    """Return the graph of `network` as a formula with one clause per edge."""
    starts = np.arange(0, len(network.endpoints) + 1, 2, dtype=np.uint32)
    return Cnf(len(network.literal_weights) // 2, starts, 2 * network.endpoints.astype(np.uint32))


def iterate_subproblems(
    network: Network, budget: StepBudget
) -> Iterator[tuple[NDArray[np.bool_], EliminationOrder]]:
    """Yield disjoint partial assignments that cover all assignments of non-zero weight.

    Yields:
        `is_true` of shape (2n,), by literal, and an order of the free variables. The next iteration
        overwrites `is_true`.

    Raises:
        BudgetExceededError: The search exceeds `budget` or is projected to, or n exceeds MAX_VARIABLES.
    """
    graph = build_graph(network)
    if graph.n > MAX_VARIABLES:
        raise BudgetExceededError
    assignment = create_empty_assignment(_build_zero_weight_clauses(network))
    if not assign_units(assignment):
        return
    max_steps, completed_fraction = budget.remaining_steps, 0.0
    steps_per_decision = 20_000 + graph.n * (300 + graph.n) + 20 * len(graph.literals)
    # A branch is a trail length, the literal to assign there, and its fraction of the search tree.
    branches: list[tuple[int, int | None, float]] = [(int(assignment.trail_length[0]), None, 1.0)]
    while branches:
        trail_length, literal, fraction = branches.pop()
        backtrack_to(assignment, trail_length)
        if literal is not None and not assign_literal(assignment, literal):
            if branches and branches[-1][1] == literal ^ 1:  # the sibling is forced, which is not progress
                branches[-1] = (trail_length, literal ^ 1, 2 * fraction)
            else:
                completed_fraction += fraction
            continue
        budget.consume_steps(steps_per_decision)
        order = compute_elimination_order(graph, assignment.is_true)
        if order.entry_count <= MAX_ENTRIES_PER_VARIABLE * graph.n:
            budget.consume_steps(2 * order.entry_count)
            completed_fraction += fraction
            yield assignment.is_true, order
        else:
            literal = _select_branching_literal(assignment, order)
            trail_length = int(assignment.trail_length[0])
            # The branch with more implications runs first, so `completed_fraction` is an overestimate.
            branches += [(trail_length, literal ^ 1, fraction / 2), (trail_length, literal, fraction / 2)]
        consumed_steps = max_steps - budget.remaining_steps
        if consumed_steps > max_steps * max(_TRIAL_FRACTION, _MAX_OVERRUN * completed_fraction):
            raise BudgetExceededError


def _build_zero_weight_clauses(network: Network) -> Cnf:
    """Return a formula with one clause that excludes each zero weight of `network`."""
    unit_literals = np.flatnonzero(network.literal_weights == 0) ^ 1
    zero_indices = np.flatnonzero(network.edge_weights == 0)
    edge_variables = network.endpoints.reshape(-1, 2)[zero_indices >> 2]
    binary_clauses = 2 * edge_variables + (~zero_indices[:, np.newaxis] >> (1, 0) & 1)
    unit_count = len(unit_literals)
    starts = np.concatenate((np.arange(unit_count), unit_count + 2 * np.arange(len(zero_indices) + 1)))
    literals = np.concatenate((unit_literals, binary_clauses.ravel()))
    return Cnf(len(network.literal_weights) // 2, starts.astype(np.uint32), literals.astype(np.uint32))


@kernel
def _select_branching_literal(assignment: PartialAssignment, order: EliminationOrder) -> int:
    """Return a failed literal, or else the cheaper literal of the variable with the least estimated cost."""
    n, trail_length = assignment.cnf.n, assignment.trail_length[0]
    # Fixing a variable halves each table that contains it. Tables of width at most 2 are negligible.
    occurrence_counts, scope, table_count = np.zeros(n, np.int64), np.zeros(n, np.int64), 0
    for v in order.variables:
        if order.widths[v] > 2:
            table_count, occurrence_counts[v] = table_count + 1, occurrence_counts[v] + 1
            for i in range(list_members(order.scopes, v, scope)):
                occurrence_counts[scope[i]] += 1
    best_literal, min_cost, costs = 0, np.inf, np.zeros(2)
    for v in order.variables:
        for state in range(2):
            is_consistent, halving_count = assign_literal(assignment, 2 * v + state), 0
            for i in range(trail_length, assignment.trail_length[0]):
                halving_count += occurrence_counts[assignment.trail[i] >> 1]
            backtrack_to(assignment, trail_length)
            if not is_consistent:
                return int(2 * v + state)
            costs[state] = 4.0 ** (-halving_count / table_count)
        if costs[0] + costs[1] < min_cost:
            best_literal, min_cost = 2 * v + (costs[1] < costs[0]), costs[0] + costs[1]
    return best_literal
