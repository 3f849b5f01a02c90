"""Sample allocation for a search that is repeated with twice the population size and twice the iterations.

Near a jump, runs of population dynamics stay on a plateau or collapse at random, which biases the location.
The shift from one stage to the next measures that bias, and is included in the error.
"""

import math
from collections.abc import Mapping

from randsat_ray.search.probes import ProbeSet
from randsat_ray.search.specification import Probe, ProbePosition, SearchSpecification, ThresholdEstimate
from randsat_ray.search.strategies import create_strategy
from randsat_ray.search.subsearch import Subsearch
from randsat_ray.statistics.curves import LocationEstimate
from randsat_ray.statistics.estimators import add_independent_error

# Both are fractions of `stderr`, or of the shift if that is larger.
EARLIER_STAGE_ERROR_FRACTION = 1 / 3  # the target of the earlier stage, whose runs cost a quarter
MIN_ERROR_FRACTION = 1 / 6  # refining the latest stage below this does not reduce the total error


class DoublingAllocator:
    """Runs stages of size 1, 2, 4, ... until the error, including the last shift, is at most `stderr`."""

    def __init__(self, specification: SearchSpecification, max_doublings: int) -> None:
        self._specification, self._max_doublings = specification, max_doublings
        self._stages = [Subsearch(ProbeSet(specification, size=1), create_strategy(specification))]

    def select_requests(self) -> dict[ProbePosition, int]:
        stage = self._find_unfinished_stage()
        while stage is None and self._needs_doubling():
            new_stage = self._add_stage()
            stage = new_stage if new_stage.step.requests else self._find_unfinished_stage()
        if stage is None or self._compute_total_cost(stage) > self._specification.max_samples:
            return {}
        return stage.requests

    def add_probes(self, probes: Mapping[ProbePosition, Probe]) -> None:
        for stage in self._stages:
            stage.add_probes(probes)

    def compute_estimates(self, is_final: bool) -> list[ThresholdEstimate]:
        """Report the last stage that has a result. The first stage alone is unreliable: it has no shift."""
        steps = [stage.step for stage in self._stages]
        index = max(
            (i for i, step in enumerate(steps) if not (step.is_undetermined and step.requests)), default=0
        )
        stage = self._stages[index]
        location, shift = stage.location, None
        if location and index:
            location, shift = _add_shift_error(self._stages[index - 1], stage)
        elif location:
            location = location._replace(is_unreliable=True)
        sample_count = sum(stage.probes.total_sample_count for stage in self._stages)
        return [stage.make_estimate(location, is_final)._replace(shift=shift, samples=sample_count)]

    def _find_unfinished_stage(self) -> Subsearch | None:
        """Return the stage that needs more samples before the population is doubled again, if any."""
        stderr, latest = self._specification.stderr, self._stages[-1]
        if len(self._stages) == 1 or not latest.is_located_within(math.inf):
            return latest if latest.needs_samples(EARLIER_STAGE_ERROR_FRACTION * stderr) else None
        earlier = self._stages[-2]
        location, shift = _add_shift_error(earlier, latest)
        # A coarse bracket can hide a shift, or produce a spurious one.
        error_scale = max(stderr, abs(shift))
        if earlier.needs_samples(EARLIER_STAGE_ERROR_FRACTION * error_scale):
            return earlier
        if location.stderr <= stderr:
            return None
        return latest if latest.needs_samples(MIN_ERROR_FRACTION * error_scale) else None

    def _needs_doubling(self) -> bool:
        if self._stages[-1].location is None or len(self._stages) > self._max_doublings:
            return False
        (estimate,) = self.compute_estimates(is_final=True)
        return estimate.status != "done"

    def _add_stage(self) -> Subsearch:
        """Start from the last bracket. Its ends are run again, and others only if those change sides."""
        earlier = self._stages[-1]
        assert earlier.location is not None
        probes = ProbeSet(self._specification, 2 * earlier.size)
        probes.inherit_probes(earlier.probes, earlier.location.ci_low, earlier.location.ci_high)
        self._stages.append(Subsearch(probes, create_strategy(self._specification)))
        return self._stages[-1]

    def _compute_total_cost(self, next_stage: Subsearch) -> int:
        """Return the cost of all stages, in runs of size 1, including the requests of `next_stage`."""
        new_sample_count = sum(
            count - next_stage.probes.get_sample_count(x) for x, count in next_stage.step.requests.items()
        )
        spent = sum(stage.size**2 * stage.probes.total_sample_count for stage in self._stages)
        return spent + next_stage.size**2 * new_sample_count


def _add_shift_error(earlier: Subsearch, later: Subsearch) -> tuple[LocationEstimate, float]:
    """Return the location of `later` with the shift from `earlier` in its error, and that shift."""
    assert later.location is not None
    shift = later.location.value - (earlier.location or later.location).value
    location = add_independent_error(later.location, shift)
    return location._replace(is_unreliable=location.is_unreliable or earlier.location is None), shift
