"""The crossing of a level by a noisy curve: bisect while the sides are significant, then fit the root."""

import math
from collections.abc import Iterator
from functools import partial
from typing import override

import numpy as np

from randsat_ray.search.probes import RAW_VALUE, Observable, ProbeSet, SampleRequests
from randsat_ray.search.strategies.base import SearchStrategy, Step
from randsat_ray.statistics.curves import Curve, Floats, estimate_from_bracket
from randsat_ray.statistics.local_fit import Root, fit_root

GROWTH_FRACTION = 0.5  # a round adds this fraction of the samples in the fit
SLOPE_PROBE_DISTANCE = 2.2  # from the root, in units of sqrt(stderr * length_scale)
SLOPE_PROBE_FRACTION = 0.1  # of a round's samples, for each of the two slope probes
CENTRAL_PROBE_TOLERANCE = 1.0  # its maximum distance from the root, in standard errors
MAX_SAMPLE_DOUBLINGS = 12  # at an end that remains compatible with the level


class CrossingStrategy(SearchStrategy):
    """Locates where the mean of the samples crosses `level`."""

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        level, initial_count = probes.specification.level, probes.initial_sample_count
        if requests := probes.make_requests(probes.lattice.divide_range(2), initial_count):
            yield Step(None, requests, is_undetermined=True)
        if probes.has_undefined_endpoint() and (
            requests := probes.make_requests(probes.lattice.divide_range(), initial_count)
        ):
            yield Step(None, requests, is_undetermined=True)
        for doubling in range(1, MAX_SAMPLE_DOUBLINGS + 1):
            curve = probes.compute_curve()
            if len(curve.x) < 2 or (curve.is_binary and not 0 < level < 1):
                break
            ends = curve.select_probes(np.isin(curve.x, curve.x[[0, -1]]))
            sides = ends.classify_sides(level)
            if sides[0] * sides[1] < 0:
                while True:
                    yield refine_crossing(probes, level, ends.x[0], ends.x[1])
            if sides.all():
                break
            if requests := probes.make_requests(ends.x[sides == 0], initial_count << doubling):
                yield Step(None, requests, is_undetermined=bool(np.prod(ends.mean - level) < 0))
        yield Step(None, {}, is_undetermined=probes.has_unreliable_endpoint())


def refine_crossing(
    probes: ProbeSet,
    level: float,
    low: float,
    high: float,
    observable: Observable = RAW_VALUE,
    *,
    always_fit: bool = False,
) -> Step:
    """Return the next step toward the lowest crossing of `level` by the mean of `observable`.

    Args:
        low: A probe on one side of `level`.
        high: A higher probe on the other side.
        always_fit: Try the fit even while bisection still makes progress.
    """
    curve = probes.compute_curve(observable)
    curve = curve.select_probes((curve.x >= low) & (curve.x <= high))
    bracket = _find_bracket(curve, level)
    left, right = (float(curve.x[index]) for index in bracket)
    midpoints = probes.lattice.divide_interval(left, right)
    # While every probe is significantly on one side, bisection gains more than a fit.
    has_ambiguous_probe = any(left < x < right for x in probes.by_x)
    if always_fit or has_ambiguous_probe or not midpoints:
        axis_spacing = probes.lattice.compute_axis_spacing(left)
        compute_correlations = partial(probes.compute_correlations, observable=observable)
        root = fit_root(curve, level, bracket, axis_spacing, compute_correlations)
        if root and (midpoints or right - left < root.length_scale):
            return _refine_root(probes, root, curve.x, axis_spacing)
    # A new probe needs enough samples to have weight beside the existing ones.
    initial_count = probes.initial_sample_count
    sample_count = initial_count << (probes.total_sample_count // (32 * initial_count)).bit_length()
    if has_ambiguous_probe:
        quartiles = [left, *probes.lattice.divide_interval(left, right, 4), right]
        while not (requests := probes.make_requests(quartiles, sample_count)):
            sample_count *= 2
    else:
        requests = probes.make_requests(midpoints, sample_count)
    is_unreliable = curve.has_unreliable_probe((curve.x >= left) & (curve.x <= right))
    return Step(estimate_from_bracket(left, right, is_unreliable), requests)


def _find_bracket(curve: Curve, level: float) -> tuple[int, int]:
    """Return the indices of the first two consecutive significant probes on opposite sides of `level`."""
    sides = curve.classify_sides(level) * np.sign(curve.mean[-1] - curve.mean[0])
    sides[0], sides[-1] = -1, 1
    right_index = int(np.argmax(sides > 0))
    return int(np.flatnonzero(sides[:right_index] < 0)[-1]), right_index


def _refine_root(probes: ProbeSet, root: Root, probed_x: Floats, axis_spacing: float) -> Step:
    location = root.location
    # More samples reduce neither the axis spacing nor an error that is common to all of them.
    if 2 * root.sampling_error < location.stderr < max(axis_spacing, 1.2 * root.shared_error):
        return Step(location, {})
    # The probes of a bisection alone cannot distinguish a line from a curve that is flat at its root.
    is_central = np.abs(probed_x - location.value) <= max(3 * location.stderr, axis_spacing)
    is_confirmed = any(probes.get_sample_count(x) > probes.initial_sample_count for x in probed_x[is_central])
    return Step(location, _make_root_requests(probes, root, probed_x), is_undetermined=not is_confirmed)


def _make_root_requests(probes: ProbeSet, root: Root, probed_x: Floats) -> SampleRequests:
    """Request samples at the root for the height, and on both sides of it for the slope."""
    value, stderr = root.location.value, root.location.stderr
    # The distance shrinks more slowly than the error, so the slope becomes both more local and more precise.
    distance = SLOPE_PROBE_DISTANCE * math.sqrt(stderr * root.length_scale)
    distance = max(min(distance, root.length_scale), 2 * stderr)

    def select_axis_value(target: float, tolerance: float) -> float:
        """Prefer an axis value that already has samples."""
        candidates = [float(x) for x in probed_x if abs(x - target) <= tolerance]
        if candidates:
            return max(candidates, key=probes.get_sample_count)
        return probes.lattice.find_nearest_point(target, tolerance)

    centre = select_axis_value(value, CENTRAL_PROBE_TOLERANCE * stderr)
    new_sample_count = GROWTH_FRACTION * root.sample_count
    requests = {}
    for side in (-1, 1):
        x = select_axis_value(value + side * distance, distance / 2)
        if (x - value) * side <= 0:  # the lattice is coarser than the distance
            outer_x = probed_x[(probed_x - value) * side > 0]
            x = float(outer_x[0] if side > 0 else outer_x[-1])
        requests[x] = probes.get_sample_count(x) + math.ceil(new_sample_count * SLOPE_PROBE_FRACTION)
    central_increment = math.ceil(new_sample_count * (1 - 2 * SLOPE_PROBE_FRACTION))
    requests[centre] = requests.get(centre, probes.get_sample_count(centre)) + central_increment
    if probes.specification.shared_samples:
        # Only new formulas add information about the height.
        max_count = max(map(probes.get_sample_count, [*probed_x, centre]))
        formula_count = math.ceil((1 + GROWTH_FRACTION) * max_count)
        requests = probes.make_requests(requests, math.ceil(formula_count * SLOPE_PROBE_FRACTION))
        requests[centre] = formula_count
    return requests
