"""How many samples a point needs: a fixed count, or as many as a target standard error requires."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from randsat_ray.declaration.quantities import Estimate
from randsat_ray.sweep.points import to_canonical_json

FIRST_CHECK_SAMPLE_COUNT = 16
MAX_SAMPLES = 10**8


class StoppingRule(NamedTuple):
    """The `until` table of a study. Each field is one of its keys."""

    quantity: str
    stderr: float
    max_samples: int

    def is_met(self, estimate: Estimate) -> bool:
        if not estimate.in_domain:
            return True
        return (
            estimate.samples >= FIRST_CHECK_SAMPLE_COUNT
            and compute_conservative_stderr(estimate) <= self.stderr
        )


def compute_conservative_stderr(estimate: Estimate) -> float:
    """Return `estimate.stderr`, or if all samples are equal, the value if one of them differed by 1."""
    return estimate.stderr or 1 / max(estimate.samples, 1)


@dataclass(frozen=True)
class SamplingTarget:
    """All requirements of a sweep on one point's sample count. The largest count applies. `|` joins two."""

    fixed_sample_count: int = 0
    stopping_rules: tuple[StoppingRule, ...] = ()

    def __or__(self, other: SamplingTarget) -> SamplingTarget:
        return SamplingTarget(
            max(self.fixed_sample_count, other.fixed_sample_count),
            tuple(sorted({*self.stopping_rules, *other.stopping_rules})),
        )

    @cached_property
    def text(self) -> str:
        """The canonical form, which is stored in `requests` and enters the sweep's content hash."""
        return (
            to_canonical_json([self.fixed_sample_count, *self.stopping_rules])
            if self.stopping_rules
            else str(self.fixed_sample_count)
        )

    @classmethod
    def from_text(cls, text: str) -> SamplingTarget:
        """The inverse of `text`."""
        fixed_sample_count, *rules = json.loads(text if text.startswith("[") else f"[{text}]")
        return cls(fixed_sample_count, tuple(StoppingRule(*rule) for rule in rules))

    def is_met_by(self, sample_count: int, estimates: Mapping[str, Estimate]) -> bool:
        """Return whether each stopping rule is met by `estimates`, or has reached its `max_samples`."""
        return all(
            sample_count >= rule.max_samples
            or (rule.quantity in estimates and rule.is_met(estimates[rule.quantity]))
            for rule in self.stopping_rules
        )

    @cached_property
    def min_sample_count(self) -> int:
        first_checks = [min(FIRST_CHECK_SAMPLE_COUNT, rule.max_samples) for rule in self.stopping_rules]
        return max([self.fixed_sample_count, *first_checks])

    @cached_property
    def max_sample_count(self) -> int:
        return max([self.fixed_sample_count, *(rule.max_samples for rule in self.stopping_rules)])

    def compute_sample_count(self, available_count: int, get_estimate: Callable[[str, int], Estimate]) -> int:
        """Return the required sample count, as far as the first `available_count` samples determine it.

        Args:
            get_estimate: Takes a quantity and a sample count. It is called only at fixed counts, so the
                timing of samples cannot change the result.
        """
        required_count = self.fixed_sample_count
        for rule in self.stopping_rules:
            sample_count = FIRST_CHECK_SAMPLE_COUNT
            while sample_count < rule.max_samples and sample_count <= available_count:
                if rule.is_met(get_estimate(rule.quantity, sample_count)):
                    break
                sample_count *= 2
            required_count = max(required_count, min(sample_count, rule.max_samples))
        return required_count
