"""Convergence of a positive order parameter that rises from its initial value to a plateau.

The tests compare levels, not slopes, so they need no estimate of a correlation time.
"""

from dataclasses import dataclass

import numpy as np

from randsat_ray.population.convergence.monitor import ConvergenceMonitor, Stage, plan_burn_in_and_measurement
from randsat_ray.population.results import Doubles, Trace

MAX_BURN_IN_STAGES = 8
RELATIVE_TOLERANCE = 0.05  # of the plateau


@dataclass(frozen=True)
class RelaxationMonitor(ConvergenceMonitor):
    """Extend the burn-in by `stage_length` iterations until `observable` has relaxed, and then measure."""

    observable: str
    stage_length: int
    measurement_length: int  # 0 for a run that only equilibrates the population
    variance_observable: str | None = None  # the sampling variance of `observable`, if it is recorded
    max_stage_count: int = MAX_BURN_IN_STAGES

    def plan_stage(self, trace: Trace) -> Stage:
        length = trace.burn_in_length
        is_extensible = len(trace) == length < self.max_stage_count * self.stage_length
        if length == 0 or (is_extensible and not has_relaxed(trace[self.observable])):
            length += self.stage_length
        return plan_burn_in_and_measurement(trace, length, self.measurement_length)

    def is_converged(self, trace: Trace) -> bool:
        values = trace[self.observable]
        variances = trace[self.variance_observable] if self.variance_observable else np.zeros_like(values)
        return has_relaxed(values[: trace.burn_in_length]) and (
            self.measurement_length == 0 or is_stationary(values, variances, trace.burn_in_length)
        )


def has_relaxed(values: Doubles) -> bool:
    """Return whether the first half of `values` came within RELATIVE_TOLERANCE of their final level.

    An exponential approach is then within about RELATIVE_TOLERANCE² at the end.
    """
    return bool(values[: values.size // 2].max() >= (1 - RELATIVE_TOLERANCE) * _average_last_quarter(values))


def is_stationary(values: Doubles, variances: Doubles, burn_in_length: int) -> bool:
    """Return whether the measurement ended at the level at which the burn-in did."""
    before, after = map(_average_last_quarter, np.split(values, [burn_in_length]))
    # The noise of one iteration, not of the mean: successive iterations may be strongly correlated.
    noise = np.sqrt(sum(map(_average_last_quarter, np.split(variances, [burn_in_length]))))
    return bool(abs(after - before) <= RELATIVE_TOLERANCE * after + 6 * noise)


def _average_last_quarter(values: Doubles) -> float:
    return float(values[3 * values.size // 4 :].mean())
