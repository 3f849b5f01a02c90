"""The sign change of a quantity that is exactly zero outside a window, such as a gap between two branches.

First find the window, then a probe of each sign in it, then the root between them. A zero only bounds the
window, and is never fitted. Neither is an unconverged run: those occur at the edges of the window.
"""

import itertools
from collections.abc import Iterator
from typing import override

import numpy as np

from randsat_ray.search.lattice import DEFAULT_SCAN_INTERVALS
from randsat_ray.search.probes import MIN_GAP_FRACTION, ProbeSet, SampleRequests
from randsat_ray.search.specification import Probe
from randsat_ray.search.strategies.base import SearchStrategy, Step
from randsat_ray.search.strategies.bisection import bisect_crossing
from randsat_ray.search.strategies.crossing import refine_crossing
from randsat_ray.search.strategies.jump import refine_jump
from randsat_ray.statistics.curves import Mask, estimate_from_bracket

MAX_SCAN_INTERVALS = 128  # without a guide
EDGE_RESOLUTION = 1e-3  # as a fraction of the window's width
MIN_FITTED_PROBES = 4  # with fewer, a line cannot be distinguished from a step
MIN_COVERED_FRACTION = 0.75  # of a window; if less of it has one sign, the other may be near its edges
# Limits on the samples that determine the sign at one probe, over the base sample count.
SIGN_SAMPLE_FACTOR, MAX_SIGN_SAMPLE_FACTOR = 4, 32

_Signs = dict[float, int]  # of each probe with data, in ascending axis value; 0 if it is not significant


class WindowStrategy(SearchStrategy):
    """Locates a crossing of level 0 inside a window. If the ends show no window, `fallback` runs instead."""

    def __init__(self, fallback: SearchStrategy) -> None:
        self._fallback = fallback

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        # These are also the first probes of the fallback, so the test costs no extra samples.
        interval_count, sample_count = (
            (1, 1) if probes.specification.is_exact else (2, probes.initial_sample_count)
        )
        while requests := probes.make_requests(probes.lattice.divide_range(interval_count), sample_count):
            yield Step(None, requests, is_undetermined=True)
        if _has_window(probes):
            while True:
                yield _refine_window(probes)
        else:
            yield from self._fallback.generate_steps(probes)


def _has_window(probes: ProbeSet) -> bool:
    has_zero_endpoint = any(_is_zero(probes.by_x[x]) for x in (probes.low, probes.high))
    return probes.specification.has_guide or has_zero_endpoint


def _refine_window(probes: ProbeSet) -> Step:
    usable_probes = probes.map_probes(lambda x, probe: probe.select_samples(_find_usable_runs(probe)))
    signs = _classify_signs(usable_probes)
    if {-1, 1} <= set(signs.values()):
        return _refine_root(usable_probes, signs)
    probed_x = sorted(probes.by_x)
    window_x = [*signs, *(x for x in probed_x if _is_in_window(probes, x))]
    if not window_x:
        return _locate_window_by_guide(probes) if probes.specification.has_guide else _scan_for_window(probes)
    zeros = [x for x in probed_x if _is_zero(probes.by_x[x])]
    zeros_below, zeros_above = [x for x in zeros if x < window_x[0]], [x for x in zeros if x > window_x[0]]
    left, right = max(zeros_below, default=probes.low), min(zeros_above, default=probes.high)
    signs = {x: sign for x, sign in signs.items() if left <= x <= right}
    if zeros_below and zeros_above:
        return _refine_bounded_window(probes, left, right, signs)
    requests = _make_opposite_sign_requests(probes, left, right, signs)
    is_undetermined = bool(requests) or not signs or probes.has_unreliable_endpoint()
    return Step(None, requests, is_undetermined)


def _is_zero(probe: Probe) -> bool:
    return bool(np.all(probe.values == 0))


def _find_converged_nonzero_runs(probe: Probe) -> Mask:
    return np.asarray((np.abs(probe.values) > 0) & probe.converged)


def _find_usable_runs(probe: Probe) -> Mask:
    """Return the runs that are data: the converged nonzero ones, if they are the majority."""
    is_nonzero = _find_converged_nonzero_runs(probe)
    return np.asarray(is_nonzero & (is_nonzero.mean() > 0.5))


def _is_in_window(probes: ProbeSet, x: float) -> bool:
    # Runs may also be unconverged where the guide is merely steep.
    if probes.specification.has_guide and probes.low < x < probes.high:
        return bool(_find_converged_nonzero_runs(probes.by_x[x]).any())
    return bool(np.any(np.abs(probes.by_x[x].values) > 0))


def _classify_signs(usable_probes: ProbeSet) -> _Signs:
    curve = usable_probes.compute_curve()
    if usable_probes.specification.is_exact:
        signs = np.sign(curve.mean) * (np.abs(curve.mean) > curve.shared_error)
    else:
        signs = curve.classify_sides(0.0)
    return {float(x): int(sign) for x, sign in zip(curve.x, signs, strict=True)}


def _locate_window_by_guide(probes: ProbeSet) -> Step:
    """If the guide jumps between two zeros, the window lies between them too."""
    step = refine_jump(probes.map_probes(lambda x, probe: probe.guide or probe))
    if step.location is None:
        return step
    zeros = [x for x, probe in probes.by_x.items() if _is_zero(probe)]
    low, high = step.location.ci_low, step.location.ci_high
    enclosed_x = [x for x in probes.by_x if low <= x <= high and x not in zeros] or [low, high]
    left = max((x for x in zeros if x <= min(enclosed_x)), default=probes.low)
    right = min((x for x in zeros if x >= max(enclosed_x)), default=probes.high)
    # Unconverged runs can hide whether the guide jumps or is merely steep.
    location = None if step.location.is_unreliable else estimate_from_bracket(left, right)
    # The window may lie between two unconverged probes.
    if not step.requests and (requests := _make_gap_requests(probes, left, right)):
        return Step(location, requests, is_undetermined=True)
    return Step(location, step.requests, step.is_undetermined or location is None)


def _scan_for_window(probes: ProbeSet) -> Step:
    interval_count = DEFAULT_SCAN_INTERVALS
    while interval_count <= MAX_SCAN_INTERVALS:
        if requests := probes.make_scan_requests(interval_count, 1):
            return Step(None, requests, is_undetermined=True)
        interval_count *= 2
    return Step(None, {}, is_absent=True)


def _compute_min_gap(probes: ProbeSet, window_width: float) -> float:
    """Return the widest gap in a window that needs no probe."""
    return max(1.01 * MIN_GAP_FRACTION * window_width, probes.specification.stderr / 4)


def _make_gap_requests(probes: ProbeSet, left: float, right: float) -> SampleRequests:
    """Request a probe in every wide gap of [`left`, `right`]."""
    probed_x = sorted(x for x in probes.by_x if left <= x <= right)
    min_gap = _compute_min_gap(probes, right - left)
    gaps = [(low, high) for low, high in itertools.pairwise(probed_x) if high - low > min_gap]
    midpoints = [x for gap in gaps for x in probes.lattice.divide_interval(*gap)]
    return probes.make_requests(midpoints, probes.scan_sample_count)


def _make_opposite_sign_requests(
    probes: ProbeSet, left: float, right: float, signs: _Signs
) -> SampleRequests:
    """Request probes nearer to the edges or, once those are resolved, more samples at the outermost data."""
    requests = _make_edge_requests(probes, left, right, signs)
    return requests or _make_sign_requests(probes, signs, SIGN_SAMPLE_FACTOR)


def _make_edge_requests(probes: ProbeSet, left: float, right: float, signs: _Signs) -> SampleRequests:
    """Request probes between the outermost data and the zeros at `left` and `right`."""
    width, stderr = right - left, probes.specification.stderr
    if width <= stderr / 2:
        return {}
    if not signs:
        return _make_gap_requests(probes, left, right)
    min_gap = max(min(stderr / 2, _compute_min_gap(probes, width)), EDGE_RESOLUTION * width)
    lower_x = probes.bisect_outer_gaps(left, min(signs), min_gap)
    upper_x = probes.bisect_outer_gaps(max(signs), right, min_gap)
    # Runs at an edge are slow, so start with the side on which the known sign becomes insignificant.
    preferred_x = (lower_x if signs[min(signs)] == 0 else []) + (upper_x if signs[max(signs)] == 0 else [])
    requests = probes.make_requests(preferred_x or lower_x + upper_x, probes.scan_sample_count)
    return requests | _make_sign_requests(probes, signs, sample_factor=1) if requests else {}


def _make_sign_requests(probes: ProbeSet, signs: _Signs, sample_factor: int) -> SampleRequests:
    """Double the samples of the outermost data whose sign is not significant, up to `sample_factor`."""
    specification = probes.specification
    max_count = 1 if specification.is_exact else sample_factor * specification.base_sample_count
    counts = {x: probes.get_sample_count(x) for x in [*signs][:1] + [*signs][-1:] if signs[x] == 0}
    return {x: min(2 * count, max_count) for x, count in counts.items() if count < max_count}


def _refine_bounded_window(probes: ProbeSet, left: float, right: float, signs: _Signs) -> Step:
    """Return a step in a window with zeros on both sides. Until both signs occur, it is the location."""
    has_converged_run = any(
        _find_converged_nonzero_runs(probe).any() for x, probe in probes.by_x.items() if left < x < right
    )
    location = estimate_from_bracket(left, right, is_unreliable=not has_converged_run)
    if right - left <= probes.specification.stderr:
        requests = probes.make_requests([left, right], probes.specification.base_sample_count)
        return Step(location, requests, is_undetermined=bool(requests))
    if requests := _make_opposite_sign_requests(probes, left, right, signs):
        return Step(location, requests, is_undetermined=True)
    requests = _make_sign_requests(probes, signs, MAX_SIGN_SAMPLE_FACTOR)
    if any(signs.values()) and max(signs) - min(signs) >= MIN_COVERED_FRACTION * (right - left):
        is_undetermined = not (signs[min(signs)] and signs[max(signs)])
        return Step(None, requests, is_undetermined, is_absent=not is_undetermined)
    return Step(location, requests)


def _refine_root(usable_probes: ProbeSet, signs: _Signs) -> Step:
    low = next(x for x, sign in signs.items() if sign)
    if usable_probes.specification.is_exact:
        return bisect_crossing(usable_probes, low)
    high = max(x for x, sign in signs.items() if sign == -signs[low])
    step = refine_crossing(usable_probes, 0.0, low, high, always_fit=True)
    # More runs cannot help where many have given no data.
    max_count = SIGN_SAMPLE_FACTOR * usable_probes.specification.base_sample_count
    unusable_x = [
        x for x in step.requests if x not in signs and usable_probes.get_sample_count(x) >= max_count
    ]
    if any(low < x < high for x in unusable_x):
        return step._replace(requests={})
    requests = {x: count for x, count in step.requests.items() if x not in unusable_x}
    return step._replace(requests=requests, is_undetermined=len(signs) < MIN_FITTED_PROBES and bool(requests))
