"""The part of a search at one size."""

from collections.abc import Mapping

from randsat_ray.search.probes import ProbeSet
from randsat_ray.search.specification import Probe, ProbePosition, ThresholdEstimate
from randsat_ray.search.statuses import classify_location, classify_missing_location
from randsat_ray.search.strategies.base import SearchStrategy
from randsat_ray.statistics.curves import LocationEstimate


class Subsearch:
    """The probes at one size, and the current step of the strategy that reads them."""

    def __init__(self, probes: ProbeSet, strategy: SearchStrategy) -> None:
        self.size, self.probes = probes.size, probes
        self._steps = strategy.generate_steps(probes)
        self.compute_next_step()

    @property
    def location(self) -> LocationEstimate | None:
        return self.step.location

    @property
    def requests(self) -> dict[ProbePosition, int]:
        """The requests of the current step, by position."""
        return {(self.size, x): count for x, count in self.step.requests.items()}

    def compute_next_step(self) -> None:
        self.step = next(self._steps)

    def add_probes(self, probes: Mapping[ProbePosition, Probe]) -> None:
        """Add those of `probes` that have this size, and compute the next step if there are any."""
        own_probes = {x: probe for (size, x), probe in probes.items() if size == self.size}
        for x, probe in own_probes.items():
            self.probes.add_probe(x, probe)
        if own_probes:
            self.compute_next_step()

    def is_located_within(self, stderr: float) -> bool:
        """Return whether there is a confirmed location with an error of at most `stderr`."""
        return self.location is not None and self.location.stderr <= stderr and not self.step.is_undetermined

    def needs_samples(self, stderr: float) -> bool:
        """Return whether the error `stderr` is not reached yet, and more samples can help."""
        return bool(self.step.requests) and not self.is_located_within(stderr)

    def make_estimate(self, location: LocationEstimate | None, is_final: bool) -> ThresholdEstimate:
        """Return the estimate for `location`: that of the current step, which the caller may have widened."""
        specification = self.probes.specification
        estimate = ThresholdEstimate(self.probes.formula_size, samples=self.probes.total_sample_count)
        if location is None:
            status, missing_reason = classify_missing_location(specification.find, [self.step], is_final)
            return estimate._replace(status=status, reason=missing_reason)
        is_precise = location.stderr <= specification.stderr
        is_unreliable = location.is_unreliable or self.step.is_undetermined
        status, reason = classify_location(is_precise, is_unreliable, is_final)
        return estimate._replace(
            value=location.value,
            stderr=location.stderr,
            ci_low=location.ci_low,
            ci_high=location.ci_high,
            width=location.width,
            status=status,
            reason=reason,
        )
