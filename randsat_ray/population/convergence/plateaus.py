"""Convergence of a monotone order parameter in [0, 1] to a plateau or to zero.

Just past a spinodal, the order parameter relaxes slowly and can appear converged. Just before one, noise can
move it off the true fixed point.
"""

from dataclasses import dataclass

import numpy as np

from randsat_ray.population.convergence.branches import has_converged_to_branch, has_stalled
from randsat_ray.population.convergence.monitor import ConvergenceMonitor, Stage, plan_burn_in_and_measurement
from randsat_ray.population.results import Trace

MAX_BURN_IN_FACTOR = 8  # times `iterations`
BURN_IN_GROWTH = 1.25  # from one test to the next
MAX_EXCURSION = 8  # in standard deviations of the plateau; a trace that deviates more has left it
RESOLUTION = 1e-4  # smaller differences of the order parameter are ignored


@dataclass(frozen=True)
class PlateauMonitor(ConvergenceMonitor):
    """Burn in for half of `iterations`, or for as long as `observable` drifts. Then measure for half."""

    observable: str
    iterations: int
    size: int
    is_decreasing: bool  # in an infinite population, so that each value bounds the limit
    # To measure other observables. The model must then keep `observable` below RESOLUTION.
    continues_after_extinction: bool = False

    def plan_stage(self, trace: Trace) -> Stage:
        length, max_length = (
            trace.burn_in_length or self.iterations // 2,
            MAX_BURN_IN_FACTOR * self.iterations,
        )
        if self.is_extinct(trace):
            length = min(length, len(trace))
            return Stage(
                length, length + self.iterations // 2 if self.continues_after_extinction else len(trace)
            )
        if len(trace) == length < max_length and not self.has_reached_plateau(trace):
            length = min(int(BURN_IN_GROWTH * length), max_length)
        stage = plan_burn_in_and_measurement(trace, length, self.iterations // 2)
        return Stage(length, min(stage.end, len(trace) + 1)) if self.is_decreasing else stage

    def is_converged(self, trace: Trace) -> bool:
        """Return whether the drift alone led to the final level, and the measurement kept it."""
        decreasing, length = trace[self.observable] * (1 if self.is_decreasing else -1), trace.burn_in_length
        if self.is_extinct(trace):
            return bool(decreasing[length - 1] < RESOLUTION) and not has_stalled(
                decreasing[:length], self.size
            )
        plateau = decreasing[length // 2 : length]
        is_near = np.abs(decreasing - plateau.mean()) <= MAX_EXCURSION * plateau.std() + RESOLUTION
        approach = decreasing[: np.argmax(is_near) + 1]
        return (
            self.has_reached_plateau(trace)
            and bool(is_near[length:].all())
            and not has_stalled(approach, self.size)
        )

    def is_extinct(self, trace: Trace) -> bool:
        """Return whether the limit is known to be below RESOLUTION."""
        return self.is_decreasing and len(trace) > 0 and bool(trace[self.observable][-1] < RESOLUTION)

    def has_reached_plateau(self, trace: Trace) -> bool:
        """Return whether the burn-in ended on a plateau."""
        # The first quarter is omitted: the approach may be slow yet certain, as at a continuous onset.
        quarter = trace.burn_in_length // 4
        return has_converged_to_branch(
            trace[self.observable][quarter : trace.burn_in_length], quarter, self.size
        )

    def compute_level(self, trace: Trace) -> float:
        """Return the mean after the burn-in, or exactly 0 after extinction."""
        return 0.0 if self.is_extinct(trace) else float(trace.get_measured(self.observable).mean())
