"""Decimation of k-SAT: step i draws variable i from a guide's marginal, unless it is already assigned.

The variable is set true if `random_values[i]` is below its marginal, and unit propagation follows. In a
random formula the order of the indices is a random order.
"""

import abc
import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances import counting
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.counting.budget import BudgetExceededError
from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.message_passing.block_schedule import (
    DEFAULT_MAX_ITERATIONS,
    BlockSchedule,
    converge_globally,
    converge_locally,
    create_schedule,
)
from randsat_ray.instances.message_passing.clause_blocks import (
    FLOOR,
    build_blocks,
    extract_open_clauses,
    shorten_clause,
)
from randsat_ray.instances.message_passing.factor_graph import build_factor_graph
from randsat_ray.instances.message_passing.messages import (
    Doubles,
    Messages,
    compute_bethe_log_count,
    is_fixed_point,
)
from randsat_ray.instances.propagation.components import extract_residual_formula
from randsat_ray.instances.propagation.unit_propagation import (
    assign_literal,
    backtrack_to,
    create_empty_assignment,
    is_free,
)
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int


class Decimation(abc.ABC):
    """One run. Reading its state between decimation steps does not change its result.

    Args:
        formula: The k-SAT formula.
        random_values: Shape (n,), uniform in [0, 1).

    Raises:
        ValueError: If `random_values` has another shape.
    """

    def __init__(self, formula: Formula, random_values: Doubles) -> None:
        if random_values.shape != (formula.n,):
            raise ValueError(
                f"random_values must have shape (n,) = ({formula.n},), not {random_values.shape}"
            )
        self.formula, self.random_values = formula, random_values
        self.partial = create_empty_assignment(from_formula(formula))
        self.step_count = 0  # decimation steps completed without a conflict
        self.is_alive = True  # False after a conflict

    @abc.abstractmethod
    def advance_to(self, step_count: int) -> None:
        """Continue until `step_count` decimation steps, at most n, are complete, or until a conflict."""

    @abc.abstractmethod
    def compute_log_count(self) -> float | None:
        """Return the guide's ln Z of the residual formula of a live run, or None without a fixed point."""

    @property
    def assigned_count(self) -> int:
        """The number of variables that have been drawn or forced."""
        return int(self.partial.trail_length[0])

    def run_to_completion(self) -> NDArray[np.bool_] | None:
        """Return the values of a solution, checked against the formula, or None after a conflict."""
        self.advance_to(self.formula.n)
        if not self.is_alive:
            return None
        values = self.partial.is_true[::2]
        if not (values[self.formula.variables] != self.formula.negated).any(axis=1).all():
            raise RuntimeError("decimation ended without a conflict, but not at a solution")
        return values


class BeliefDecimation(Decimation):
    """BP-guided decimation. If BP does not converge, the marginals come from its last messages.

    Args:
        damping: The fraction of its previous value that a message keeps in an update.
        max_iterations: The limit on BP iterations after each decimation step.
    """

    def __init__(
        self,
        formula: Formula,
        random_values: Doubles,
        damping: float = 0.0,
        max_iterations: int = DEFAULT_MAX_ITERATIONS,
    ) -> None:
        super().__init__(formula, random_values)
        self.schedule = create_schedule(build_blocks(formula, damping), self.partial, max_iterations)
        self.converged = converge_globally(self.schedule)

    def advance_to(self, step_count: int) -> None:
        if self.is_alive and step_count > self.step_count:
            self.step_count, self.converged = _run_decimation_steps(
                self.schedule, self.random_values[:step_count], self.step_count, self.converged
            )
            self.is_alive = self.step_count == min(step_count, self.formula.n)

    def compute_log_count(self) -> float | None:
        if not self.converged:
            return None
        cnf, logs = extract_open_clauses(self.schedule.blocks)
        log_weights = np.bincount(cnf.literals, logs, 2 * cnf.n).astype(np.float64)  # of a false literal
        messages = Messages(build_factor_graph(cnf), logs, log_weights[1::2] - log_weights[::2])
        if not is_fixed_point(messages, math.log(FLOOR)):
            return None
        return compute_bethe_log_count(messages.graph, logs, self.assigned_count)


class ExactDecimation(Decimation):
    """Decimation by exact marginals, which ends at a uniform solution, or before step 0 if there is none.

    The constructor and `advance_to` raise BudgetExceededError if a count takes more than `budget` steps.
    """

    def __init__(
        self, formula: Formula, random_values: Doubles, budget: int = counting.DEFAULT_BUDGET
    ) -> None:
        super().__init__(formula, random_values)
        self.budget = budget
        self.solution_count = self._count_solutions()
        self.is_alive = self.solution_count > 0

    def advance_to(self, step_count: int) -> None:
        while self.is_alive and self.step_count < min(step_count, self.formula.n):
            if is_free(self.partial, self.step_count):
                trail_length, true_literal = self.assigned_count, 2 * self.step_count
                true_count = self._count_solutions() if assign_literal(self.partial, true_literal) else 0
                if Fraction(self.random_values[self.step_count]) * self.solution_count < true_count:
                    self.solution_count = true_count
                else:
                    backtrack_to(self.partial, trail_length)
                    assign_literal(self.partial, true_literal ^ 1)
                    self.solution_count -= true_count
            self.step_count += 1

    def compute_log_count(self) -> float:
        return math.log(self.solution_count)

    def _count_solutions(self) -> int:
        solution_count = counting.count(extract_residual_formula(self.partial), self.budget)
        if solution_count is None:
            raise BudgetExceededError
        return solution_count


@kernel(_nrt=False)
def _run_decimation_steps(
    schedule: BlockSchedule, random_values: Doubles, first_step: int, converged: bool
) -> tuple[int, bool]:
    """Return the step that found a conflict, or else `len(random_values)`, and whether BP has converged."""
    blocks, partial = schedule.blocks, schedule.partial
    starts, clauses = partial.occurrences
    for variable in range(first_step, len(random_values)):
        if not is_free(partial, variable):
            continue
        trail_length, marginal = partial.trail_length[0], 1 / (1 + 2.0 ** -float(blocks.log_odds[variable]))
        if not assign_literal(partial, 2 * variable + (random_values[variable] >= marginal)):
            return variable, converged
        assigned_literals = partial.trail[trail_length : partial.trail_length[0]]
        for true_literal in assigned_literals:
            for literal in (as_int(true_literal), as_int(true_literal) ^ 1):
                for a in clauses[starts[literal] : starts[literal + 1]]:
                    shorten_clause(blocks, as_int(a), literal >> 1, literal == true_literal)
        if not (converged and converge_locally(schedule, assigned_literals)):
            converged = converge_globally(schedule)
    return len(random_values), converged
