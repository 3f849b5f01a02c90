"""The default monitor, which assumes nothing about the sign, the scale or the noise of the observables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from randsat_ray.population.convergence.branches import MIN_RELAXATION_TIMES, spans_relaxation_times
from randsat_ray.population.convergence.monitor import ConvergenceMonitor, Stage, plan_burn_in_and_measurement
from randsat_ray.population.results import Doubles, Trace

MIN_ITERATIONS = 16
MAX_DOUBLINGS = 3
RELATIVE_RESOLUTION = 1e-7  # an observable that varies by less counts as constant
MIN_AUTOCORRELATION = -0.9  # at lag 1; a cycle of period 2 has -1
# A failed test of the burn-in only extends it, so that test is strict. One of the measurement flags the run.
BURN_IN_STANDARD_ERRORS, MEASUREMENT_STANDARD_ERRORS = 3, 6


@dataclass(frozen=True)
class StationarityMonitor(ConvergenceMonitor):
    """Double the burn-in until its second half is stationary, and then measure for as long again.

    A run takes between 1 and 8 times `iterations`. Its length is fixed before the measurement starts, so the
    stopping rule does not select the measured values.

    Raises:
        ValueError: If `iterations` is below MIN_ITERATIONS, or there is no observable to test.
    """

    iterations: int
    observables: Sequence[str] = ()  # the scalar observables to test; by default all of them

    def __post_init__(self) -> None:
        if self.iterations < MIN_ITERATIONS:
            raise ValueError(f"iterations must be at least {MIN_ITERATIONS}, got {self.iterations}")

    def plan_stage(self, trace: Trace) -> Stage:
        initial_length = math.ceil(self.iterations / 2)
        length = trace.burn_in_length or initial_length
        is_extensible = len(trace) == length < initial_length << MAX_DOUBLINGS
        if is_extensible and not all(map(_has_equilibrated, self._select_observables(trace))):
            length *= 2
        return plan_burn_in_and_measurement(trace, length, length)

    def is_converged(self, trace: Trace) -> bool:
        length = trace.burn_in_length
        return all(
            _has_equilibrated(values[:length]) and _has_remained_stationary(values, length)
            for values in self._select_observables(trace)
        )

    def _select_observables(self, trace: Trace) -> list[Doubles]:
        scalar_names = [name for name, values in trace.observables.items() if values.ndim == 1]
        if not scalar_names or not set(self.observables) <= set(scalar_names):
            raise ValueError(
                f"the convergence test needs {list(self.observables) or 'at least one'} among the scalar "
                f"observables, which are {scalar_names}"
            )
        return [trace[name] for name in self.observables or scalar_names]


def _has_equilibrated(burn_in: Doubles) -> bool:
    """Return whether the second half of `burn_in` is stationary, at a level its first quarter reached."""
    quarter = len(burn_in) // 4
    early, late = burn_in[:quarter], burn_in[2 * quarter :]
    if not np.isfinite(burn_in[quarter:]).all():
        return False
    if _is_constant(burn_in, len(burn_in)):
        return True
    distances = (early - late.mean()) * np.sign(early[0] - late.mean())
    first, second = np.array_split(late, 2)
    return bool(
        np.any(distances <= late.std())
        and spans_relaxation_times(late, MIN_RELAXATION_TIMES)
        and _estimate_autocorrelation(late) >= MIN_AUTOCORRELATION
        and abs(first.mean() - second.mean())
        <= BURN_IN_STANDARD_ERRORS * _estimate_difference_error(first, second)
    )


def _has_remained_stationary(values: Doubles, burn_in_length: int) -> bool:
    """Return whether the measurement has no drift or jump, and the level of the burn-in's second half."""
    before, measured = values[burn_in_length // 2 : burn_in_length], values[burn_in_length:]
    if not np.isfinite(measured).all():
        return False
    if _is_constant(values, burn_in_length):
        return True
    # The standard error is too small if white noise hides a slow mode, hence the floor.
    tolerance = max(MEASUREMENT_STANDARD_ERRORS * _estimate_difference_error(before, measured), before.std())
    has_same_level = bool(abs(measured.mean() - before.mean()) <= tolerance)
    return has_same_level and spans_relaxation_times(measured, MIN_RELAXATION_TIMES / 2)


def _is_constant(values: Doubles, burn_in_length: int) -> bool:
    """Test `values` from the middle of the burn-in on. A noiseless decay passes no statistical test."""
    # The scale is from earlier iterations, so that a geometric decay to 0 can pass.
    scale = np.abs(values[burn_in_length // 4 : burn_in_length]).max()
    return bool(np.ptp(values[burn_in_length // 2 :]) <= RELATIVE_RESOLUTION * scale)


def _estimate_autocorrelation(values: Doubles) -> float:
    """Return the autocorrelation at lag 1, from the mean square of the increments."""
    variance = values.var()
    return float(1 - np.mean(np.diff(values) ** 2) / (2 * variance)) if variance > 0 else 0.0


def _estimate_difference_error(first: Doubles, second: Doubles) -> float:
    """Return the standard error of the difference of two means, for autoregressive series of order 1."""
    variance = 0.0
    for values in (first, second):
        autocorrelation = max(_estimate_autocorrelation(values), 0)
        variance += float(values.var()) / len(values) * (1 + autocorrelation) / (1 - autocorrelation)
    return math.sqrt(variance)
