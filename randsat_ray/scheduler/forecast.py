"""Forecasting the cost of a sweep from short trial runs."""

import bisect
import itertools
import math
import multiprocessing
import multiprocessing.pool
import signal
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from randsat_ray.declaration import Method, catalogue
from randsat_ray.sweep.accumulator import group_by_curve
from randsat_ray.sweep.evaluation import Batch, Outcome, Task, evaluate_batch
from randsat_ray.sweep.points import Point
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.searches import ThresholdSearch
from randsat_ray.sweep.targets import FIRST_CHECK_SAMPLE_COUNT, SamplingTarget, compute_conservative_stderr

TRIAL_COUNT = 5  # for each method
TRIAL_SECONDS = 0.2
TRIAL_SAMPLES = 4096
MAX_SAMPLE_SECONDS = 2  # a larger size is not tried, but extrapolated to
TIMEOUT_SECONDS = 60  # for a trial that cannot be made smaller, compilation included


class Forecast(NamedTuple):
    method: Method
    point_count: int
    done_count: int
    remaining_sample_count: float
    cpu_seconds: float | None
    memory: float  # of the largest sample
    note: str


class _Trial(NamedTuple):
    seconds_per_work: float
    growth: float  # factor by which a stopping rule raises the sample count
    is_extrapolated: bool


class _TrialError(Exception):
    pass


def forecast_sweep(
    sweep: Sweep, stored_counts: Mapping[str, int], done_identifiers: set[str]
) -> Iterator[Forecast]:
    """Yield forecasts for each method's studies and searches. `stored_counts` has the samples by point."""
    for identifier, request in sweep.requests.items():
        request.stored_sample_count = stored_counts.get(identifier, 0)
    for method in sweep.methods:
        if requests := {
            identifier: request
            for identifier, request in sweep.requests.items()
            if request.point.method is method
        }:
            remaining = [
                request for identifier, request in requests.items() if identifier not in done_identifiers
            ]
            memory = max(request.memory for request in requests.values())
            sample_count, seconds, note = (
                _estimate_cost(method, list(group_by_curve(remaining))) if remaining else (0, 0.0, "")
            )
            yield Forecast(
                method, len(requests), len(requests) - len(remaining), sample_count, seconds, memory, note
            )
        if searches := [search for search in sweep.searches if search.method is method]:
            yield _forecast_searches(method, searches, done_identifiers)


def _forecast_searches(
    method: Method, searches: list[ThresholdSearch], done_identifiers: set[str]
) -> Forecast:
    """Assume that each search draws `max_samples`, split evenly over its sizes and the ends of its range."""
    remaining = [search for search in searches if search.identifier not in done_identifiers]
    endpoint_curves = [
        [request]
        for search in remaining
        for request in search.make_endpoint_requests(search.specification.max_samples)
    ]
    sample_count, seconds, note = _estimate_cost(method, endpoint_curves) if endpoint_curves else (0, 0.0, "")
    memory = max(request.memory for search in searches for request in search.make_endpoint_requests())
    note = "; ".join(filter(None, ["searches, if they use all of max_samples", note]))
    return Forecast(
        method, len(searches), len(searches) - len(remaining), sample_count, seconds, memory, note
    )


def _estimate_cost(method: Method, curves: list[list[Request]]) -> tuple[float, float | None, str]:
    # Each trial represents an equal fraction of the work, so costly points are the most likely to be timed.
    curves.sort(key=lambda curve: curve[0].work)
    weights = list(itertools.accumulate(curve[0].work * _count_missing_samples(curve) for curve in curves))
    curve_indices = [
        bisect.bisect(weights, weights[-1] * (i + 0.5) / TRIAL_COUNT) for i in range(TRIAL_COUNT)
    ]
    sample_count = sum(len(curve) * _count_missing_samples(curve) for curve in curves)
    # A subprocess can be terminated inside a kernel, and its crash is harmless.
    context = multiprocessing.get_context("spawn")
    with context.Pool(1, _initialize_process, [catalogue.get_required_sources([method])]) as pool:
        try:
            trials_by_index = {
                curve_index: _time_curve(pool, curves[curve_index]) for curve_index in set(curve_indices)
            }
        except _TrialError as error:
            return sample_count, None, str(error)
    trials = [trials_by_index[curve_index] for curve_index in curve_indices]
    growth = sum(trial.growth for trial in trials) / TRIAL_COUNT
    seconds = weights[-1] * sum(trial.seconds_per_work * trial.growth for trial in trials) / TRIAL_COUNT
    notes = ["from smaller sizes"] if any(trial.is_extrapolated for trial in trials) else []
    notes += (
        ["samples guessed for `until`"]
        if any(curve[0].sampling_target.stopping_rules for curve in curves)
        else []
    )
    return sample_count * growth, seconds, "; ".join(notes)


def _count_missing_samples(curve: Sequence[Request]) -> int:
    return max(
        max(request.sampling_target.min_sample_count - request.stored_sample_count for request in curve), 1
    )


def _time_curve(pool: multiprocessing.pool.Pool, curve: Sequence[Request]) -> _Trial:
    """Time increasingly large versions of a curve, up to its true size if a sample of that is short."""
    sizes = [[request.point for request in curve]]
    while all(smaller := [point.scale_down() for point in sizes[-1]]):
        sizes.append([point for point in smaller if point])
    seconds_per_work, points = 0.0, sizes[-1]
    _run_trial(pool, points, 1)  # compiles
    for candidate_points in reversed(sizes):
        work = candidate_points[0].build_parameters().work()
        if seconds_per_work * work > MAX_SAMPLE_SECONDS:
            break
        points, outcome = (
            candidate_points,
            _run_trial(pool, candidate_points, min(TRIAL_SAMPLES, curve[0].sampling_target.max_sample_count)),
        )
        seconds_per_work = outcome.seconds / outcome.sample_count / work
    target_count = _estimate_sample_count(curve[0].sampling_target, points[0], outcome)
    growth = (
        max(target_count - curve[0].stored_sample_count, 0) / _count_missing_samples(curve)
        if curve[0].sampling_target.stopping_rules
        else 1
    )
    return _Trial(seconds_per_work, growth, points is not sizes[0])


def _run_trial(pool: multiprocessing.pool.Pool, points: Sequence[Point], sample_count: int) -> Outcome:
    method, values = points[0].method, [point.values for point in points]
    task = Task(values, first_index=0, sample_count=sample_count, initial_stride=1)
    batch = Batch(method.experiment.name, method.name, points[0].seed, [task], TRIAL_SECONDS)
    try:
        outcome = pool.apply_async(evaluate_batch, [batch]).get(TIMEOUT_SECONDS)[0]
    except multiprocessing.TimeoutError:
        raise _TrialError(f"a trial gave no answer in {TIMEOUT_SECONDS} s") from None
    if outcome.failure:
        raise _TrialError(f"a trial failed: {outcome.failure}")
    return outcome


def _estimate_sample_count(sampling_target: SamplingTarget, point: Point, outcome: Outcome) -> int:
    records, target_count = (
        np.frombuffer(outcome.records[0], point.method.record_dtype),
        sampling_target.min_sample_count,
    )
    for rule in sampling_target.stopping_rules:
        try:
            estimate = point.method.estimate_quantity(rule.quantity, records, point.build_parameters())
        except ValueError as error:
            raise _TrialError(f"a trial failed: {error}") from None
        stderr = compute_conservative_stderr(estimate) if estimate.in_domain else 0
        required_count = min(outcome.sample_count * min(stderr / rule.stderr, 1e9) ** 2, rule.max_samples)
        target_count = max(
            target_count,
            min(2 ** math.ceil(math.log2(max(required_count, FIRST_CHECK_SAMPLE_COUNT))), rule.max_samples),
        )
    return target_count


def _initialize_process(sources: list[catalogue.Source]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for source in sources:
        catalogue.load_source(source)
