"""The interface of search strategies, and the bracket refinement that several of them share."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from randsat_ray.search.probes import ProbeSet, SampleRequests
from randsat_ray.statistics.curves import LocationEstimate, estimate_from_bracket


class Step(NamedTuple):
    """The current result at one size, and the samples that would improve it.

    A final step without a location has the status `unconverged` if it is undetermined, `absent` if it is
    absent, and otherwise `not_bracketed`.
    """

    location: LocationEstimate | None
    requests: SampleRequests  # empty if more samples cannot help
    # The samples do not yet show whether there is a transition, or have not yet confirmed `location`.
    is_undetermined: bool = False
    is_absent: bool = False  # the range contains no such transition, and nothing suggests one outside it


class SearchStrategy(Protocol):
    """A procedure that locates one kind of transition. One instance serves all formula sizes of a search."""

    @abstractmethod
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        """Yield one step per round, as a deterministic function of `probes`.

        Before the iterator resumes, the requested samples are added to `probes`; in the last round, only
        those that the budget allows. The caller decides when the error is small enough, so the iterator
        may end only after a step that has neither a location nor requests.
        """

    @property
    def revision(self) -> int:
        """A number that changes when the samples of one size invalidate the locations of all sizes.

        Every size that has a location then takes another step, without new samples.
        """
        return 0


def refine_bracket(
    probes: ProbeSet, left: float, right: float, resolution: float, is_unreliable: bool = False
) -> Step:
    """Bisect (`left`, `right`) with few runs per probe, for a transition that a single run shows.

    Probes inside the bracket are ambiguous, so the interval that they cover is part of the error. The
    location is confirmed once the bracket is reliable and no wider than `resolution`, or cannot be narrowed,
    and its ends then have the base sample count.
    """
    location, scan_count = estimate_from_bracket(left, right, is_unreliable), probes.scan_sample_count
    if inherited_ends := sorted(probes.inherited & {left, right}):
        return Step(location, probes.make_requests(inherited_ends, scan_count), is_undetermined=True)
    # A noisy curve needs as many samples inside as were needed to distinguish the ends.
    sample_count = max(scan_count, min(map(probes.get_sample_count, (left, right))))
    interior_requests = probes.make_requests(probes.bisect_bracket(left, right), sample_count)
    if interior_requests and (is_unreliable or right - left > resolution):
        return Step(location, interior_requests, is_undetermined=True)
    if end_requests := probes.make_requests([left, right], probes.specification.base_sample_count):
        return Step(location, end_requests, is_undetermined=True)
    return Step(location, interior_requests)
