"""One threshold search of a sweep, and its progress on stored samples."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from randsat_ray.declaration import Method, Population
from randsat_ray.declaration.readings import Records, get_values_or_nan
from randsat_ray.declaration.settings import Scalar
from randsat_ray.installation import hash_sources
from randsat_ray.search.specification import (
    FormulaSizes,
    PopulationDoubling,
    Probe,
    ProbePosition,
    Round,
    SearchSpecification,
    ThresholdEstimate,
)
from randsat_ray.sweep.accumulator import Chunk, RequestState, SampleAccumulator
from randsat_ray.sweep.blocks import make_point
from randsat_ray.sweep.points import Point, to_canonical_json
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.targets import SamplingTarget

ChunkLoader = Callable[[Sequence[str]], Mapping[str, list[Chunk]]]  # point identifiers -> stored chunks


@dataclass
class ThresholdSearch:
    """A search specification, bound to the method and the parameters that supply its samples."""

    name: str
    method: Method
    parameter_values: dict[str, Scalar]  # the axes and options; each probe replaces `axis` and the size
    axis: str
    quantity: str
    specification: SearchSpecification
    published: tuple[float, str] | None  # a value to compare with, and its source
    domain_reason: str | None = None  # set if the requested range leaves the quantity's domain
    is_outside_domain: bool = False  # no part of that range is in the domain

    @cached_property
    def identifier(self) -> str:
        """A hash of everything that determines the search's requests or is shown with its result."""
        fields = self.specification._asdict() | {"size_plan": asdict(self.specification.size_plan)}
        del fields["snap_to_axis"]
        point_identifier = self.make_endpoint_requests()[0].point.compute_identifier()
        labels = self.name, self.axis, self.quantity, self.published, self.domain_reason
        # A change to either package makes every search run again, on the stored samples.
        source_hash = hash_sources("search", "statistics")
        text = to_canonical_json([point_identifier, *labels, fields, source_hash])
        return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()

    def make_probe_request(self, position: ProbePosition, sample_count: int) -> Request:
        """Return the request for the first `sample_count` samples of the point at `position`."""
        size, x = position
        values = self.parameter_values | {self.axis: x}
        match self.specification.size_plan:
            case FormulaSizes():
                values["n"] = size
            case PopulationDoubling() if size > 1:
                values = scale_population(self.method, values, size)
        target = SamplingTarget(sample_count)
        return Request.from_parameters(self.method, values, self.specification.seed, target)

    def make_endpoint_requests(self, budget: int = 1) -> list[Request]:
        """Return requests at both ends of the range at each size, which divide `budget` samples equally."""
        low, high = self.specification.low, self.specification.high
        positions = [(size, x) for size in self.specification.size_plan.sizes for x in (low, high)]
        return [self.make_probe_request(position, max(budget // len(positions), 1)) for position in positions]

    def read_probe(self, point: Point, records: Records) -> Probe:
        """Extract the searched quantity, and its guide if it has one, from the `records` of `point`."""
        probe = _convert_to_probe(self.method.get_sample_column(self.quantity, records))
        parameters, known_values = point.build_parameters(), probe.values[~np.isnan(probe.values)]
        if self.method.find_domain_violation(self.quantity, parameters):
            probe = probe.select_samples(False)._replace(undecided=np.zeros(len(records), np.bool_))
        elif self.method.is_sampled and len(known_values):
            error = self.method.compute_shared_error(self.quantity, parameters, float(known_values.mean()))
            probe = probe._replace(error=error)
        if not self.specification.has_guide:
            return probe
        guide = self.method.scalar_quantities[self.quantity].guide
        return probe._replace(guide=_convert_to_probe(self.method.get_sample_column(guide, records)))


def scale_population(method: Method, values: dict[str, Scalar], factor: int) -> dict[str, Scalar]:
    """Return `values` with the population size and the iterations multiplied by `factor`, a power of 2."""
    original = scaled = make_point(method, values, 0)[1]
    assert isinstance(scaled, Population)
    for _ in range(factor.bit_length() - 1):
        scaled = scaled.double_run_size()
    return values | {name: value for name, value in scaled if value != getattr(original, name)}


class SearchState:
    """The progress of a search. It depends only on the samples, so a rerun replays it from the store.

    Attributes:
        state: "partial" until the search ends, and then "done".
        probes: The sample count of every position requested so far.
        pending_requests: The sample counts that the current round needs, by position.
        estimates: The estimates so far. They are empty for a search that an earlier run finished.
    """

    def __init__(self, search: ThresholdSearch, finished_probes: dict[ProbePosition, int] | None) -> None:
        """Start `search`, unless an earlier run finished it with `finished_probes`."""
        self.search = search
        self.state: RequestState = "partial" if finished_probes is None else "done"
        self.probes = finished_probes or {}
        self.pending_requests: dict[ProbePosition, int] = {}
        self.estimates: list[ThresholdEstimate] = []
        if search.is_outside_domain:
            self.state, self.estimates = "done", _make_out_of_domain_estimates(search)
        elif self.state == "partial":
            # Imported here because commands that only read a sweep file do not need the strategies.
            from randsat_ray.search.driver import run_search

            self._rounds = run_search(search.specification)
            self._start_round(lambda: next(self._rounds))

    def advance(self, load_chunks: ChunkLoader) -> bool:
        """Finish the current round if all its samples are stored. Return whether they were."""
        requests = {
            position: self.search.make_probe_request(position, sample_count)
            for position, sample_count in self.pending_requests.items()
        }
        identifiers = [request.point.compute_identifier() for request in requests.values()]
        chunks, probes = load_chunks(identifiers), {}
        for (position, request), identifier in zip(requests.items(), identifiers, strict=True):
            accumulator = SampleAccumulator(request, chunks.get(identifier, ()))
            if accumulator.state != "done":
                return False
            records = accumulator.get_records(accumulator.target_sample_count)
            probes[position] = self.search.read_probe(request.point, records)
        self._start_round(lambda: self._rounds.send(probes))
        return True

    def _start_round(self, resume_search: Callable[[], Round]) -> None:
        try:
            self.pending_requests, estimates = resume_search()
        except StopIteration as stop:
            self.pending_requests, estimates, self.state = {}, stop.value, "done"
        self.probes |= self.pending_requests
        self.estimates = [self._add_domain_reason(estimate) for estimate in estimates]

    def _add_domain_reason(self, estimate: ThresholdEstimate) -> ThresholdEstimate:
        if estimate.status != "not_bracketed" or not self.search.domain_reason:
            return estimate
        reason = (
            f"The part of the range inside the domain contains no transition. {self.search.domain_reason}"
        )
        return estimate._replace(reason=reason)


def _make_out_of_domain_estimates(search: ThresholdSearch) -> list[ThresholdEstimate]:
    specification = search.specification
    sizes = [specification.get_formula_size(size) for size in specification.size_plan.sizes]
    if len(sizes) > 1:
        sizes.append(None)  # the limit
    return [
        ThresholdEstimate(size, status="out_of_domain", reason=search.domain_reason)
        for size in dict.fromkeys(sizes)
    ]


def _convert_to_probe(column: Records) -> Probe:
    error = float(column["error"][0]) if "error" in (column.dtype.names or ()) else 0.0
    return Probe(get_values_or_nan(column), ~column["decided"], column["converged"].copy(), error)
