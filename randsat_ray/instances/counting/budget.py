"""The step limit of an exact count. One step is about the cost of computing one table entry."""

from dataclasses import dataclass


class BudgetExceededError(Exception):
    """An exact count exceeds its step budget or a size limit, so its result is undecided."""


@dataclass
class StepBudget:
    remaining_steps: float

    def consume_steps(self, step_count: float) -> None:
        """Subtract `step_count`, and raise BudgetExceededError if `remaining_steps` becomes negative."""
        self.remaining_steps -= step_count
        if self.remaining_steps < 0:
            raise BudgetExceededError
