"""The exact number Z of solutions of a CNF, over all n of its variables.

This module splits a formula into connected components and dispatches each to `twosat_counter`, to
`bitset_counter`, or to branching or inclusion-exclusion steps that reduce it to those two.
"""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.counting import bitset_counter, twosat_counter
from randsat_ray.instances.counting.budget import BudgetExceededError, StepBudget
from randsat_ray.instances.counting.elimination_order import MAX_VARIABLES, compute_elimination_order
from randsat_ray.instances.counting.twosat_counter import compute_logarithm, multiply_pairwise
from randsat_ray.instances.propagation.components import (
    extract_residual_formula,
    label_components,
    split_components,
)
from randsat_ray.instances.propagation.unit_propagation import (
    assign_literal,
    assign_units,
    backtrack_to,
    create_empty_assignment,
)

type _CountFunction[Number] = Callable[[Cnf, StepBudget], Number]

DEFAULT_BUDGET = 10**10
_MAX_BRANCHING_VARIABLES = 200  # per component with a clause of over 2 literals
_STEPS_PER_BRANCH = 250_000
_STEPS_PER_LITERAL = 100
# A wide clause is handled by inclusion-exclusion instead of branching. Each one can double the work.
_WIDE_CLAUSE_THRESHOLD = 26  # a clause with more literals is wide
_MAX_WIDE_CLAUSES = 16


def count(cnf: Cnf, budget: int = DEFAULT_BUDGET) -> int | None:
    """Return Z, or None if counting exceeds `budget` steps or a component exceeds the size limits."""
    with contextlib.suppress(BudgetExceededError):
        return _count_formula(cnf, StepBudget(budget), _count_component)
    return None


def log_count(cnf: Cnf, budget: int = DEFAULT_BUDGET) -> float | None:
    """Return ln Z, which is -inf for an unsatisfiable formula, or None where `count` returns None."""
    with contextlib.suppress(BudgetExceededError):
        logarithms = _count_factors(
            cnf, StepBudget(budget), twosat_counter.compute_log_count, _count_component, compute_logarithm
        )
        return math.fsum(logarithms)
    return None


def estimate_memory(k: int, n: int, m: float) -> float:
    """Return the peak bytes of `log_count` on a formula with n variables and m clauses of length k."""
    if k == 2:
        return 80 * n + 150 * m + 1.1e4 * min(n, m, MAX_VARIABLES)
    if n <= bitset_counter.MAX_VARIABLES:
        return (16 * n + 40 * k) * m + 1e6
    # Branching stores one formula per recursion level, but runs only on small components.
    branching_bytes = n * m * (16 + 16 * k) if n <= _MAX_BRANCHING_VARIABLES else 0
    return 100 * n + 60 * k * m + branching_bytes + 1e6


def _count_formula(cnf: Cnf, budget: StepBudget, count_general: _CountFunction[int]) -> int:
    return multiply_pairwise(_count_factors(cnf, budget, twosat_counter.count_solutions, count_general, int))


def _count_factors[Number: (int, float)](
    cnf: Cnf,
    budget: StepBudget,
    count_twosat: _CountFunction[Number],
    count_general: _CountFunction[int],
    convert_count: Callable[[int], Number],
) -> list[Number]:
    """Return the counts of the independent subformulas of `cnf`, as integers or as logarithms.

    Args:
        count_twosat: Counts a formula whose clauses all have 2 literals.
        count_general: Counts a connected component that has a longer clause.
        convert_count: Converts an integer count to the representation that `count_twosat` returns.
    """
    zero, lengths = convert_count(0), cnf.starts[1:] - cnf.starts[:-1]
    min_length, max_length = lengths.min(initial=2), lengths.max(initial=2)
    if min_length == max_length:
        return [count_twosat(cnf, budget)]
    if min_length > 0 and max_length > 2 and cnf.n <= bitset_counter.MAX_VARIABLES:
        return [convert_count(bitset_counter.count_solutions(cnf, budget))]
    assignment = create_empty_assignment(cnf)
    if not assign_units(assignment):
        return [zero]
    cnf = extract_residual_formula(assignment)
    labels, has_long_clause = label_components(cnf), np.zeros(cnf.n, np.bool_)
    has_long_clause[labels[cnf.literals[cnf.starts[:-1][np.diff(cnf.starts) > 2]] >> 1]] = True
    factors: list[Number] = []
    # All components without a long clause get the label -1, so the 2-SAT counter runs once.
    for subformula, variables, _ in split_components(cnf, np.where(has_long_clause[labels], labels, -1)):
        if has_long_clause[labels[variables[0]]]:
            factors.append(convert_count(count_general(subformula, budget)))
        else:
            factors.append(count_twosat(subformula, budget))
        if factors[-1] == zero:
            return [zero]
    return factors


def _count_component(cnf: Cnf, budget: StepBudget) -> int:
    if cnf.n > MAX_VARIABLES:
        raise BudgetExceededError
    if cnf.n > bitset_counter.MAX_VARIABLES:
        width = int(compute_elimination_order(cnf, np.zeros(2 * cnf.n, np.bool_)).widths.max())
        # Branching takes time exponential in the number of variables that do not fit a word.
        if cnf.n > min(bitset_counter.MAX_VARIABLES + width, _MAX_BRANCHING_VARIABLES):
            if 0 < np.count_nonzero(np.diff(cnf.starts) > _WIDE_CLAUSE_THRESHOLD) <= _MAX_WIDE_CLAUSES:
                return _count_by_exclusion(cnf, budget)
            raise BudgetExceededError
    return _count_by_branching(cnf, budget)


def _count_by_exclusion(cnf: Cnf, budget: StepBudget) -> int:
    """Count without the longest clause, and subtract the solutions that violate that clause."""
    budget.consume_steps(_STEPS_PER_BRANCH + _STEPS_PER_LITERAL * len(cnf.literals))
    longest_clause = int(np.argmax(np.diff(cnf.starts)))
    start, stop = cnf.starts[longest_clause : longest_clause + 2]
    starts = np.concatenate([cnf.starts[:longest_clause], cnf.starts[longest_clause + 1 :] - (stop - start)])
    relaxed = Cnf(cnf.n, starts, np.delete(cnf.literals, slice(start, stop)))
    total, assignment = _count_formula(relaxed, budget, _count_component), create_empty_assignment(relaxed)
    if all(assign_literal(assignment, int(literal) ^ 1) for literal in cnf.literals[start:stop]):
        total -= _count_formula(extract_residual_formula(assignment), budget, _count_component)
    return total


def _count_by_branching(cnf: Cnf, budget: StepBudget) -> int:
    if cnf.n <= bitset_counter.MAX_VARIABLES:
        return bitset_counter.count_solutions(cnf, budget)
    budget.consume_steps(_STEPS_PER_BRANCH + _STEPS_PER_LITERAL * len(cnf.literals))
    lengths = np.diff(cnf.starts)
    # Prefer a variable that occurs in short clauses with both signs, so that both branches propagate.
    scores = 1 + np.bincount(cnf.literals, np.repeat(np.where(lengths == 2, 4, 1), lengths), 2 * cnf.n)
    variable = int(np.argmax(scores[::2] * scores[1::2]))
    assignment, total = create_empty_assignment(cnf), 0
    for literal in (2 * variable, 2 * variable + 1):
        if assign_literal(assignment, literal):
            total += _count_formula(extract_residual_formula(assignment), budget, _count_by_branching)
        backtrack_to(assignment, 0)
    return total
