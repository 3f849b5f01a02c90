"""Count the solutions of a CNF on at most 63 variables, by branching, unit propagation and components.

A set of variables is a bit mask in one word. A clause is two masks: its variables, and those that it
negates. A component with few variables is counted on its truth table.
"""

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.counting.budget import StepBudget
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import count_set_bits, count_trailing_zeros
from randsat_ray.kernels.integers import as_int

Words = NDArray[np.int64]

MAX_VARIABLES = 63  # the count fits an int64
_MAX_TABLE_VARIABLES = 15
_STEPS_PER_CLAUSE = 25
# Bit i of word j is the value of variable j in assignment i.
_VARIABLE_TRUTH_TABLES = np.array(
    [sum(1 << i for i in range(64) if i >> j & 1) for j in range(6)], np.uint64
).view(np.int64)

# A stack frame of the search, which counts one component.
_FRAME = np.dtype(
    [
        ("start", np.int64),  # the component is clauses[start:stop]
        ("stop", np.int64),
        ("pending_stop", np.int64),  # clauses[stop:pending_stop] remain to be counted in the current branch
        ("variables", np.int64),  # mask
        ("decision", np.int64),  # mask of the branching variable
        ("branch_count", np.int64),  # branches started
        ("total", np.int64),  # the sum over the completed branches
        ("product", np.int64),  # the product over the counted components of the current branch
    ]
)


def count_solutions(cnf: Cnf, budget: StepBudget) -> int:
    """Return Z for a formula with n <= MAX_VARIABLES, at least one clause, and no empty clause.

    Raises:
        BudgetExceededError: The search needs more steps than `budget` has.
    """
    m, variable_bits = len(cnf.starts) - 1, 1 << (cnf.literals >> 1).astype(np.int64)
    clauses = np.empty(((max(cnf.n - _MAX_TABLE_VARIABLES, 0) + 2) * m, 2), np.int64)
    clauses[:m, 0] = np.add.reduceat(variable_bits, cnf.starts[:-1])
    clauses[:m, 1] = np.add.reduceat(variable_bits * (cnf.literals & 1), cnf.starts[:-1])
    stack, scratch = np.zeros(MAX_VARIABLES + 1, _FRAME), np.empty(2 ** (_MAX_TABLE_VARIABLES - 6), np.int64)
    stack["stop"][0], stack["variables"][0] = m, (1 << cnf.n) - 1
    solution_count, step_count = _run_search(clauses, stack, scratch, float(budget.remaining_steps))
    budget.consume_steps(step_count)
    return solution_count


@kernel(_nrt=False)
def _run_search(clauses: Words, stack: NDArray[np.void], scratch: Words, max_steps: float) -> tuple[int, int]:
    """Return the solution count and the step count. The first is invalid if the second exceeds max_steps."""
    depth = step_count = 0
    while step_count <= max_steps:
        frame = stack[depth]
        if frame.product and frame.pending_stop > frame.stop:
            start, variables = _extract_component(clauses, frame.stop, frame.pending_stop)
            stop, frame.pending_stop = frame.pending_stop, start
            step_count += _STEPS_PER_CLAUSE * (stop - frame.stop)
            if stop - start == 1:
                frame.product *= ~(-1 << count_set_bits(variables))
            elif count_set_bits(variables) <= _MAX_TABLE_VARIABLES:
                frame.product *= _count_by_truth_table(clauses, start, stop, variables, scratch)
            else:
                depth += 1
                frame = stack[depth]
                frame.start, frame.stop, frame.variables = start, stop, variables
                frame.branch_count = frame.total = frame.product = 0
                frame.decision = _select_branching_variable(clauses, start, stop, scratch)
            continue
        frame.total += frame.product
        if frame.branch_count < (2 if depth else 1):  # the root frame has no branching variable
            false_mask = frame.decision * frame.branch_count
            frame.pending_stop, frame.product = _propagate_units(
                clauses, frame.start, frame.stop, frame.variables, frame.decision, false_mask
            )
            frame.branch_count += 1
            step_count += _STEPS_PER_CLAUSE * (frame.stop - frame.start)
        elif depth:
            depth -= 1
            stack[depth].product *= frame.total
        else:
            break
    return stack[0].total, step_count


@kernel(_nrt=False)
def _propagate_units(
    clauses: Words, start: int, stop: int, variables: int, fixed_mask: int, false_mask: int
) -> tuple[int, int]:
    """Propagate units in clauses[start:stop], and write the residual clauses from row `stop` on.

    Return the end of those rows, and the number of assignments of the unconstrained variables, which is 0
    after a conflict.
    """
    output_start, propagated_mask = stop, -1
    output_stop = used_mask = 0
    while propagated_mask != fixed_mask:
        propagated_mask, output_stop, used_mask = fixed_mask, output_start, 0
        for a in range(start, stop):
            scope, negated = clauses[a, 0], clauses[a, 1]
            is_open, scope = scope & fixed_mask & ~(negated ^ false_mask) == 0, scope & ~fixed_mask
            if is_open & (scope & (scope - 1) == 0):
                if scope == 0:
                    return output_start, 0
                fixed_mask, false_mask = fixed_mask | scope, false_mask | (scope & negated)
            else:
                clauses[output_stop, 0], clauses[output_stop, 1] = scope, negated
                output_stop, used_mask = output_stop + is_open, used_mask | scope * is_open
        start, stop = output_start, output_stop
    return output_stop, 1 << count_set_bits(variables & ~fixed_mask & ~used_mask)


@kernel(_nrt=False)
def _extract_component(clauses: Words, start: int, stop: int) -> tuple[int, int]:
    """Move the component of clause `stop - 1` to the end of the range. Return its first row and variables."""
    variables, previous_variables = clauses[stop - 1, 0], 0
    while previous_variables != variables:
        previous_variables = variables
        for a in range(stop - 1, start - 1, -1):
            scope, negated = clauses[a, 0], clauses[a, 1]
            if scope & variables:
                variables, stop = variables | scope, stop - 1
                clauses[a, 0], clauses[a, 1] = clauses[stop, 0], clauses[stop, 1]
                clauses[stop, 0], clauses[stop, 1] = scope, negated
    return stop, variables


@kernel(_nrt=False)
def _select_branching_variable(clauses: Words, start: int, stop: int, scores: Words) -> int:
    """Return the mask of the variable with the most occurrences, with extra weight on binary clauses."""
    for v in range(64):
        scores[v] = 0
    for a in range(start, stop):
        scope = clauses[a, 0]
        weight = 3 if count_set_bits(scope) == 2 else 2
        while scope:
            scores[count_trailing_zeros(scope)] += weight
            scope &= scope - 1
    max_key = 0
    for v in range(64):
        max_key = max(max_key, 64 * scores[v] + v)
    return 1 << (max_key & 63)


@kernel(_nrt=False)
def _count_by_truth_table(clauses: Words, start: int, stop: int, variables: int, table: Words) -> int:
    """Count clauses[start:stop]. The lowest six variables index the bit of `table`, the others the word."""
    variable_count = count_set_bits(variables)
    word_count = 1 << max(variable_count - 6, 0)
    for word in range(word_count):
        table[word] = -1 if variable_count >= 6 else (1 << (1 << variable_count)) - 1
    for a in range(start, stop):
        scope, satisfying_bits, word_mask, falsifying_word = clauses[a, 0], 0, 0, 0
        while scope:
            v, scope = count_trailing_zeros(scope), scope & (scope - 1)
            index, is_negated = count_set_bits(variables & ((1 << v) - 1)), clauses[a, 1] >> v & 1
            if index < 6:
                satisfying_bits |= _VARIABLE_TRUTH_TABLES[index] ^ -is_negated
            else:
                word_mask |= 1 << (index - 6)
                falsifying_word |= is_negated << (index - 6)
        for word in range(word_count):
            table[word] &= satisfying_bits if word & word_mask == falsifying_word else -1
    solution_count = 0
    for word in range(word_count):
        solution_count += count_set_bits(table[word])
    return as_int(solution_count)
