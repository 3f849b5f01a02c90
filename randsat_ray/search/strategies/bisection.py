"""Bisection of a deterministic curve, until the lattice or the numerical error limits the bracket."""

import math
from collections.abc import Iterator
from typing import override

from randsat_ray.search.lattice import DEFAULT_SCAN_INTERVALS
from randsat_ray.search.probes import ProbeSet
from randsat_ray.search.strategies.base import SearchStrategy, Step
from randsat_ray.statistics.curves import estimate_from_bracket
from randsat_ray.statistics.estimators import ROUNDING_TOLERANCE

# Successively finer scans find a narrow peak, or the edge of the region where the quantity is defined.
SCAN_INTERVAL_COUNTS = (DEFAULT_SCAN_INTERVALS, 4 * DEFAULT_SCAN_INTERVALS, 16 * DEFAULT_SCAN_INTERVALS)

# By axis value: -1 before the transition, 1 after it, and 0 if the value does not determine the side.
_Sides = dict[float, int]


class ExactCrossingStrategy(SearchStrategy):
    """Locates where a deterministic quantity crosses `level`."""

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        for interval_count in (1, *SCAN_INTERVAL_COUNTS):
            if requests := probes.make_requests(probes.lattice.divide_range(interval_count), 1):
                yield Step(None, requests, is_undetermined=True)
            low, high = _find_defined_range(probes)
            sides = _classify_crossing_sides(probes, low)
            if sides[low] == -1 and sides[high] == 1:
                while True:
                    yield bisect_crossing(probes, low)
            if not (probes.has_undefined_endpoint() and probes.is_converged):
                break
        yield Step(None, {}, is_undetermined=not probes.is_converged)


class ExactOnsetStrategy(SearchStrategy):
    """Locates where a deterministic quantity first exceeds `level` and its numerical error."""

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        for interval_count in SCAN_INTERVAL_COUNTS:
            if requests := probes.make_requests(probes.lattice.divide_range(interval_count), 1):
                yield Step(None, requests, is_undetermined=True)
            low, _ = _find_defined_range(probes)
            sides = _classify_onset_sides(probes)
            starts_at_zero = sides[low] == -1
            if starts_at_zero and 1 in sides.values():
                while True:
                    yield _bisect_onset(probes, low)
            if not ((starts_at_zero or probes.has_undefined_endpoint()) and probes.is_converged):
                break
        yield Step(None, {}, is_undetermined=not probes.is_converged)


def bisect_crossing(probes: ProbeSet, low: float) -> Step:
    """Halve the bracket of the first crossing above the probe at `low`. Some probe must be past it."""
    return _bisect_bracket(probes, *_find_bracket(_classify_crossing_sides(probes, low), low))


def _bisect_onset(probes: ProbeSet, low: float) -> Step:
    left, right = _find_bracket(_classify_onset_sides(probes), low)
    step = _bisect_bracket(probes, left, right)
    if probes.specification.level:
        return step
    # A continuous onset stays below the zero tolerance over some interval. For a power of at most 4, that
    # interval is no longer than the one over which the value then grows by 2^4.
    threshold = 16 * _compute_zero_tolerances(probes)[right]
    first_large_x = min(
        (x for x in probes.by_x if x >= right and abs(probes.get_values(x)[0]) > threshold), default=right
    )
    earliest_start = max(min(left, 2 * right - first_large_x), probes.low)
    assert step.location is not None
    return step._replace(location=estimate_from_bracket(earliest_start, right, step.location.is_unreliable))


def _bisect_bracket(probes: ProbeSet, left: float, right: float) -> Step:
    is_unreliable = not (probes.by_x[left].is_converged and probes.by_x[right].is_converged)
    requests = probes.make_requests(probes.bisect_bracket(left, right), 1)
    return Step(estimate_from_bracket(left, right, is_unreliable), requests)


def _find_defined_range(probes: ProbeSet) -> tuple[float, float]:
    """Return the outermost probes that have a value. If none has, return the lower end twice."""
    defined = [x for x in probes.by_x if len(probes.get_known_values(x))] or [probes.low]
    return min(defined), max(defined)


def _find_bracket(sides: _Sides, low: float) -> tuple[float, float]:
    right = min(x for x, side in sides.items() if side > 0 and x > low)
    return max(x for x, side in sides.items() if side < 0 and x < right), right


def _classify_crossing_sides(probes: ProbeSet, low: float) -> _Sides:
    level, sides = probes.specification.level, {}
    direction = 1 if probes.get_values(low)[0] < level else -1
    for x, probe in probes.by_x.items():
        y, error = float(probes.get_values(x)[0]), probe.error if math.isfinite(probe.error) else 0.0
        sides[x] = direction * ((y > level + error) - (y < level - error))
    return sides


def _classify_onset_sides(probes: ProbeSet) -> _Sides:
    tolerances = _compute_zero_tolerances(probes)
    magnitudes = {x: abs(float(probes.get_values(x)[0])) for x in probes.by_x}
    return {x: (y > tolerances[x]) - (y <= tolerances[x]) for x, y in magnitudes.items()}


def _compute_zero_tolerances(probes: ProbeSet) -> dict[float, float]:
    """Return, for each probe, the largest magnitude that counts as zero."""
    level = abs(probes.specification.level)
    max_magnitude = max((abs(float(y)) for x in probes.by_x for y in probes.get_known_values(x)), default=0.0)
    # A value without a stated error may still have a rounding error.
    return {
        x: level + probe.error
        if 0 < probe.error < math.inf
        else max(level, ROUNDING_TOLERANCE * max_magnitude)
        for x, probe in probes.by_x.items()
    }
