"""A discontinuity: repeatedly divide the interval whose rise most exceeds the trend beside it.

Across a jump that excess persists as the interval shrinks. On a continuous curve it vanishes.
"""

from collections.abc import Iterator
from typing import override

import numpy as np

from randsat_ray.search.probes import ProbeSet
from randsat_ray.search.strategies.base import SearchStrategy, Step, refine_bracket
from randsat_ray.statistics.curves import Curve, Floats

SCAN_INTERVALS = 16  # within one interval, a jump against the trend may cancel its rise
MIN_JUMP = 0.02  # as a fraction of the span of the quantity over the range
MIN_Z_SCORE = 3.0
MAX_UNDETECTED_JUMP = 0.05  # of the span; noise that could hide a larger jump requires more samples
MAX_SAMPLE_FACTOR = 64  # the maximum sample count of a probe, over the base sample count
# The fraction of the rise over four times its width that a bracket must contain. A cube root, which occurs
# where a line of jumps ends, has 0.63.
MIN_RISE_FRACTION = 0.7
# A probe is bimodal if the range of its samples exceeds both of these.
BIMODAL_RANGE_RATIO = 5.0  # times the median range of the probes on each side
BIMODAL_SPAN_FRACTION = 0.1  # of the span


class JumpStrategy(SearchStrategy):
    """Locates the largest jump in the range."""

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        while True:
            yield refine_jump(probes)


def refine_jump(probes: ProbeSet) -> Step:
    """Return the next step toward the largest jump in the range."""
    if requests := probes.make_scan_requests(SCAN_INTERVALS, probes.scan_sample_count):
        return Step(None, requests, is_undetermined=True)
    curve = _compute_unambiguous_curve(probes)
    if len(curve.x) < 4:
        return Step(None, {}, is_undetermined=not probes.is_converged)
    errors = np.sqrt(curve.variance / curve.sample_counts + curve.shared_error**2)
    excess, index = _find_largest_excess(curve.x, curve.mean, errors)
    span = float(np.ptp(curve.mean))
    if probes.specification.is_exact and span <= curve.shared_error.max():  # a constant
        return _report_absence(probes)
    if excess <= MIN_JUMP * span:
        noisy_x = curve.x[MIN_Z_SCORE * errors > MAX_UNDETECTED_JUMP * span]
        return _resample_noisy_probes(probes, noisy_x) if len(noisy_x) else _report_absence(probes)
    left, right = float(curve.x[index]), float(curve.x[index + 1])
    outer_means = np.interp([left - 1.5 * (right - left), right + 1.5 * (right - left)], curve.x, curve.mean)
    is_abrupt = abs(curve.mean[index + 1] - curve.mean[index]) >= MIN_RISE_FRACTION * np.ptp(outer_means)
    is_reliable = is_abrupt and curve.converged[index : index + 2].all()
    step = refine_bracket(probes, left, right, probes.specification.stderr, is_unreliable=not is_reliable)
    return step if is_abrupt or not step.is_undetermined else step._replace(location=None)


def _compute_unambiguous_curve(probes: ProbeSet) -> Curve:
    """Summarize the ends, and the probes whose runs have all converged on the same side of any jump."""
    bimodal_x = _find_bimodal_probes(probes)
    low, high = min(bimodal_x, default=np.inf), max(bimodal_x, default=-np.inf)

    def is_unambiguous(x: float) -> bool:
        return x in (probes.low, probes.high) or (probes.by_x[x].is_converged and not low <= x <= high)

    return probes.map_probes(lambda x, probe: probe.select_samples(is_unambiguous(x))).compute_curve()


def _find_bimodal_probes(probes: ProbeSet) -> list[float]:
    """Return the axis values at which the runs differ far more than they do on both sides."""
    curve = probes.compute_curve()
    if curve.is_binary or not len(curve.x):
        return []
    ranges = {float(x): float(np.ptp(probes.get_known_values(x))) for x in curve.x}
    # Compare with the scan only, since most other probes may be at the jump.
    scan_x = [x for x in probes.lattice.divide_range(SCAN_INTERVALS) if x in ranges]

    def is_outlier(candidate: float) -> bool:
        sides = [ranges[x] for x in scan_x if x < candidate], [ranges[x] for x in scan_x if x > candidate]
        return all(side and ranges[candidate] > BIMODAL_RANGE_RATIO * np.median(side) for side in sides)

    min_range = BIMODAL_SPAN_FRACTION * np.ptp(curve.mean)
    return [x for x in ranges if ranges[x] > min_range and is_outlier(x)]


def _find_largest_excess(x: Floats, y: Floats, errors: Floats) -> tuple[float, int]:
    """Return the largest significant departure of an interval's rise from its trend, and its index."""
    widths = np.diff(x)
    # Each interval is compared with one of equal width on either side, or at an end with two on one side.
    offsets = np.array([[-1], [1]]) + 3 * np.array([x[:-1] - widths < x[0], -1 * (x[1:] + widths > x[-1])])
    starts = x[:-1] + offsets * widths
    rises = np.interp(starts + widths, x, y) - np.interp(starts, x, y)
    # The trend is the smaller of the two rises, since the other may contain the jump.
    trend = np.where(np.abs(rises[0]) <= np.abs(rises[1]), rises[0], rises[1])
    excess = np.abs(np.diff(y) - trend) - MIN_Z_SCORE * np.sqrt(2 * (errors[:-1] ** 2 + errors[1:] ** 2))
    return float(excess.max()), int(excess.argmax())


def _report_absence(probes: ProbeSet) -> Step:
    is_undetermined = probes.has_unreliable_endpoint()
    return Step(None, {}, is_undetermined, is_absent=not is_undetermined)


def _resample_noisy_probes(probes: ProbeSet, noisy_x: Floats) -> Step:
    """Double the samples of the probes whose noise could hide a jump, up to the maximum."""
    specification = probes.specification
    sample_count = 2 * min(max(probes.get_sample_count(x), 1) for x in noisy_x)
    if specification.is_exact or sample_count > MAX_SAMPLE_FACTOR * specification.base_sample_count:
        return Step(None, {}, is_undetermined=True)
    return Step(None, probes.make_requests(noisy_x, sample_count), is_undetermined=True)
