"""The loop that runs every threshold search.

The sequence of requests depends only on the specification and the samples. For a plain crossing or onset,
`stderr` and `max_samples` only determine where it ends, so a smaller error or a larger budget requests the
same samples again before any new ones.
"""

from collections.abc import Mapping
from typing import Protocol

from randsat_ray.search.population_doubling import DoublingAllocator
from randsat_ray.search.size_allocation import ExtrapolationAllocator, SizeAllocator
from randsat_ray.search.specification import (
    FormulaSizes,
    PopulationDoubling,
    Probe,
    ProbePosition,
    Round,
    Rounds,
    SearchSpecification,
    ThresholdEstimate,
)


class SampleAllocator(Protocol):
    """Divides the budget among the sizes of a search, and combines their locations."""

    def select_requests(self) -> dict[ProbePosition, int]:
        """Return the total sample counts for the next round. An empty result ends the search."""

    def add_probes(self, probes: Mapping[ProbePosition, Probe]) -> None:
        """Add the samples that the last round requested."""

    def compute_estimates(self, is_final: bool) -> list[ThresholdEstimate]:
        """Return the estimates from the samples so far."""


def run_search(specification: SearchSpecification) -> Rounds:
    """Yield rounds of requests, and return the final estimates.

    The caller replies to each round by `send`, with a probe for every requested position. There is one
    estimate per size, smallest first. With several sizes, the last estimate is their limit.
    """
    allocator = create_allocator(specification)
    while requests := allocator.select_requests():
        probes = yield Round(requests, allocator.compute_estimates(is_final=False))
        allocator.add_probes({position: probes[position] for position in requests})
    return allocator.compute_estimates(is_final=True)


def create_allocator(specification: SearchSpecification) -> SampleAllocator:
    plan = specification.size_plan
    if isinstance(plan, PopulationDoubling):
        return DoublingAllocator(specification, plan.max_doublings)
    if isinstance(plan, FormulaSizes) and len(set(plan.sizes)) > 1:
        return ExtrapolationAllocator(specification, plan.exponent)
    return SizeAllocator(specification)
