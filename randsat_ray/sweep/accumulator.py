"""Accumulating the samples of one point, which arrive in any order, and estimating from them."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from randsat_ray.declaration import Method, Parameters
from randsat_ray.declaration.quantities import Bin, Estimate
from randsat_ray.declaration.readings import Records
from randsat_ray.sweep.points import Point
from randsat_ray.sweep.requests import Request

RequestState = Literal["partial", "done", "failed"]


class Chunk(NamedTuple):
    """Consecutive samples of one point."""

    first_index: int
    sample_count: int
    cpu_seconds: float
    records: bytes  # `sample_count` items of the method's `record_dtype`

    @property
    def stop_index(self) -> int:
        return self.first_index + self.sample_count


class Summary(NamedTuple):
    """The estimates from the first `sample_count` samples of a point, by quantity."""

    sample_count: int
    cpu_seconds: float
    estimates: dict[str, Estimate]
    histograms: dict[str, list[Bin]]


class SampleAccumulator:
    """Orders the chunks of one request, and raises `target_sample_count` as its stopping rules require."""

    def __init__(self, request: Request, stored_chunks: Iterable[Chunk] = ()) -> None:
        self.request = request
        self.target_sample_count = request.sampling_target.min_sample_count
        self.contiguous_sample_count = 0  # samples from index 0 up to the first gap
        self.failure: str | None = None
        self.seconds_per_sample: float | None = None  # as last measured
        self._contiguous_records = bytearray()
        self._out_of_order_chunks: list[Chunk] = []  # a heap of those after a gap
        self._claimed_stop_index = self._timed_sample_count = 0
        self._cpu_seconds = 0.0
        self._estimate_cache: dict[tuple[str, int], Estimate] = {}
        for chunk in stored_chunks:
            self.add_chunk(chunk)

    @property
    def state(self) -> RequestState:
        if self.failure is not None:
            return "failed"
        return "done" if self.contiguous_sample_count >= self.target_sample_count else "partial"

    @property
    def has_reached_max_samples(self) -> bool:
        """Whether a stopping rule reached `max_samples` before it was met."""
        return any(
            not rule.is_met(self._get_cached_estimate(rule.quantity, self.target_sample_count))
            for rule in self.request.sampling_target.stopping_rules
            if rule.max_samples <= self.target_sample_count
        )

    def add_chunk(self, chunk: Chunk) -> None:
        """Add samples, ignoring duplicates. If a stopping rule cannot be evaluated, set `failure`."""
        self._cpu_seconds += chunk.cpu_seconds
        self._timed_sample_count += chunk.sample_count
        heapq.heappush(self._out_of_order_chunks, chunk)
        record_size = self.request.point.method.record_dtype.itemsize
        while (
            self._out_of_order_chunks
            and self._out_of_order_chunks[0].first_index <= self.contiguous_sample_count
        ):
            chunk = heapq.heappop(self._out_of_order_chunks)
            self._contiguous_records += chunk.records[
                (self.contiguous_sample_count - chunk.first_index) * record_size :
            ]
            self.contiguous_sample_count = len(self._contiguous_records) // record_size
        target = self.request.sampling_target
        if target.stopping_rules and self.contiguous_sample_count >= self.target_sample_count:
            try:
                self.target_sample_count = target.compute_sample_count(
                    self.contiguous_sample_count, self._get_cached_estimate
                )
            except ValueError as error:
                self.failure = str(error)

    def claim_missing_ranges(self) -> list[range]:
        """Return the sample ranges that are needed, missing, and not claimed by an earlier call."""
        start, gaps = max(self._claimed_stop_index, self.contiguous_sample_count), []
        if start >= self.target_sample_count or self.failure is not None:
            return []
        for chunk in sorted(self._out_of_order_chunks):
            gaps.append(range(start, min(chunk.first_index, self.target_sample_count)))
            start = max(start, chunk.stop_index)
        self._claimed_stop_index = self.target_sample_count
        return [gap for gap in (*gaps, range(start, self.target_sample_count)) if gap]

    def compute_summary(self, sample_count: int) -> Summary | None:
        """Summarize the first `sample_count` samples. If that fails, set `failure` and return None."""
        try:
            cpu_seconds = sample_count * self._cpu_seconds / self._timed_sample_count
            return summarize_records(self.request.point, self.get_records(sample_count), cpu_seconds)
        except ValueError as error:
            self.failure = str(error)
            return None

    def _get_cached_estimate(self, quantity: str, sample_count: int) -> Estimate:
        if (quantity, sample_count) not in self._estimate_cache:
            point = self.request.point
            self._estimate_cache[quantity, sample_count] = _compute_finite_estimate(
                point.method, quantity, self.get_records(sample_count), point.build_parameters()
            )
        return self._estimate_cache[quantity, sample_count]

    def get_records(self, sample_count: int) -> Records:
        """Return a view of the first `sample_count` contiguous samples. Release it before `add_chunk`."""
        return np.frombuffer(self._contiguous_records, self.request.point.method.record_dtype, sample_count)


def summarize_records(point: Point, records: Records, cpu_seconds: float) -> Summary:
    """Estimate each quantity from `records`, of shape (sample_count,) and the method's `record_dtype`.

    Raises:
        ValueError: An estimate is not finite.
    """
    method, parameters = point.method, point.build_parameters()
    estimates = {
        name: _compute_finite_estimate(method, name, records, parameters) for name in method.scalar_quantities
    }
    histograms = {name: method.estimate_histogram(name, records, parameters) for name in method.histograms}
    return Summary(len(records), cpu_seconds, estimates, histograms)


def _compute_finite_estimate(
    method: Method, quantity: str, records: Records, parameters: Parameters
) -> Estimate:
    estimate = method.estimate_quantity(quantity, records, parameters)
    if not math.isfinite((estimate.ci_high or 0) - (estimate.ci_low or 0)):
        raise ValueError(f"the estimate of {quantity} is not finite")
    return estimate


def claim_curve_ranges(
    curve: Sequence[SampleAccumulator],
) -> Iterator[tuple[Sequence[SampleAccumulator], range]]:
    """Claim the missing samples of a curve's points. Yield each range with the accumulators that need it."""
    if len(curve) == 1:
        yield from ((curve, gap) for gap in curve[0].claim_missing_ranges())
        return
    claims = [(accumulator, accumulator.claim_missing_ranges()) for accumulator in curve]
    boundaries = sorted({end for _, gaps in claims for gap in gaps for end in (gap.start, gap.stop)})
    for start, stop in itertools.pairwise(boundaries):
        if accumulators := [accumulator for accumulator, gaps in claims if any(start in gap for gap in gaps)]:
            yield accumulators, range(start, stop)


def group_by_curve(requests: Iterable[Request]) -> Iterator[list[Request]]:
    """Group the points that are computed together. Without a curve axis, each group has one point."""
    groups: dict[object, list[Request]] = {}
    for request in requests:
        point = request.point
        if point.method.curve is None:
            yield [request]
        else:
            groups.setdefault((point.method, *point.get_off_curve_values().values()), []).append(request)
    yield from groups.values()
