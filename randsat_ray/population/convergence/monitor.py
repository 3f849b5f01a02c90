"""The interface of convergence monitors, and the two that make no statistical test of their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from randsat_ray.population.results import Trace

type TracePredicate = Callable[[Trace], bool]


class Stage(NamedTuple):
    """A plan for the next iterations. Both numbers count from the start of the run."""

    burn_in_length: int  # earlier iterations are not measured; it may exceed `end`
    end: int  # the length of the trace at which the monitor is called again


class ConvergenceMonitor(ABC):
    """A burn-in policy and a convergence test. It is not checkpointed, so it must keep no state."""

    @abstractmethod
    def plan_stage(self, trace: Trace) -> Stage:
        """Return the next stage. The run finishes when its `end` is at most `len(trace)`.

        The first call has an empty trace. A call before the end of a stage must return that stage again.
        """

    @abstractmethod
    def is_converged(self, trace: Trace) -> bool:
        """Return whether the measured part of a finished run represents the fixed point."""


@dataclass(frozen=True)
class FixedSchedule(ConvergenceMonitor):
    """Run `stages` that are known in advance, such as from a proved rate of contraction."""

    stages: Sequence[Stage]
    convergence_test: TracePredicate

    def plan_stage(self, trace: Trace) -> Stage:
        return next((stage for stage in self.stages if stage.end > len(trace)), self.stages[-1])

    def is_converged(self, trace: Trace) -> bool:
        return self.convergence_test(trace)


@dataclass(frozen=True)
class EarlyStopping(ConvergenceMonitor):
    """Follow `monitor`, but finish as soon as `should_stop` holds, as in an absorbing state."""

    monitor: ConvergenceMonitor
    should_stop: TracePredicate
    stopped_convergence_test: TracePredicate  # replaces the test of `monitor` if the run stopped early
    check_interval: int = 1  # in iterations; the end of each stage of `monitor` is checked too

    def plan_stage(self, trace: Trace) -> Stage:
        length = len(trace)
        if length and self.should_stop(trace):
            return Stage(min(trace.burn_in_length, length), length)
        burn_in_length, end = self.monitor.plan_stage(trace)
        return Stage(burn_in_length, min(end, length + self.check_interval))

    def is_converged(self, trace: Trace) -> bool:
        if self.should_stop(trace):
            return self.stopped_convergence_test(trace)
        return self.monitor.is_converged(trace)


def plan_burn_in_and_measurement(trace: Trace, burn_in_length: int, measurement_length: int) -> Stage:
    """Return the stage that runs to the end of the burn-in, or from there to the end of the measurement."""
    is_burn_in = len(trace) < burn_in_length
    return Stage(burn_in_length, burn_in_length + (0 if is_burn_in else measurement_length))
