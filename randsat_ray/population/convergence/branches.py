"""Convergence of a fraction of the population to the correct one of several fixed points.

Near a spinodal, a trace relaxes slowly and can appear converged, or noise moves it off a true fixed point.
A trace may rise or fall, and its plateau may be zero, so the tests are in units of its own noise.
"""

from dataclasses import dataclass

import numpy as np

from randsat_ray.population.convergence.monitor import ConvergenceMonitor, Stage
from randsat_ray.population.results import Doubles, Trace

MIN_RELAXATION_TIMES = 20  # that the measurement must span
PROGRESS_WINDOW = 8  # iterations over which progress is measured
MAX_DOUBLINGS = 4


@dataclass(frozen=True)
class DoublingMonitor(ConvergenceMonitor):
    """Measure the second half of the run, and double its length until that half has converged."""

    observable: str  # a fraction of `size` members
    iterations: int  # before any doubling
    size: int

    def plan_stage(self, trace: Trace) -> Stage:
        end = max(self.iterations, 2 * trace.burn_in_length)
        if len(trace) == end < self.iterations << MAX_DOUBLINGS and not self.is_converged(trace):
            end *= 2
        return Stage(end // 2, end)

    def is_converged(self, trace: Trace) -> bool:
        return has_converged_to_branch(trace[self.observable], trace.burn_in_length, self.size)


def has_converged_to_branch(fractions: Doubles, burn_in_length: int, size: int) -> bool:
    """Test a fraction of `size` members, given at each iteration and measured from `burn_in_length` on."""
    measured = fractions[burn_in_length:]
    # The remaining distance, which is negative once the trace has crossed its plateau.
    distances = (fractions[: burn_in_length // 2] - measured.mean()) * np.sign(fractions[0] - measured.mean())
    return bool(
        distances.min() <= measured.std() + 1 / size
        and spans_relaxation_times(np.rint(measured * size), MIN_RELAXATION_TIMES)
        and not _has_noise_dominated_window(fractions, distances, size)
    )


def spans_relaxation_times(values: Doubles, min_count: float) -> bool:
    """Return whether `values` span `min_count` relaxation times, which a drift or a jump rules out."""
    # A series that relaxes in T iterations has increments whose mean square is 2 / T times its variance.
    return bool(np.mean(np.diff(values) ** 2) * len(values) >= 2 * min_count * values.var())


def has_stalled(decreasing: Doubles, size: int) -> bool:
    """Return whether a trace went so long without a new minimum that noise may have caused its decrease."""
    # At a spinodal, noise of order size^(-1/2) outweighs the drift for a few times size^(1/3) iterations.
    minimum_indices = np.flatnonzero(decreasing == np.minimum.accumulate(decreasing))
    return bool(np.diff(minimum_indices).max(initial=0) > 1.5 * size ** (1 / 3))


def _has_noise_dominated_window(fractions: Doubles, distances: Doubles, size: int) -> bool:
    """Return whether, far from its plateau, the trace ever moved by less than its noise."""
    levels = fractions[PROGRESS_WINDOW : len(distances)]
    noise = 3 * np.sqrt(PROGRESS_WINDOW * (levels * (1 - levels) + 1 / size) / size)
    progress = distances[:-PROGRESS_WINDOW] - distances[PROGRESS_WINDOW:]
    return bool(np.any((progress < noise) & (distances[PROGRESS_WINDOW:] > 5 * noise)))
