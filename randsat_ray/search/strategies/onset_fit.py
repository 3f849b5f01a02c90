"""The onset of a mean whose samples are too noisy to be classified as zero or nonzero.

A curve that is zero and then rises has a start, which a power law locates. A rounded step has none, so its
location is its half height. Until the lower part of the rise distinguishes these, the interval covers both.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randsat_ray.search.probes import ProbeSet, SampleRequests
from randsat_ray.search.strategies.base import Step
from randsat_ray.search.strategies.crossing import refine_crossing
from randsat_ray.statistics.curves import Curve, estimate_from_bracket
from randsat_ray.statistics.estimators import add_independent_error
from randsat_ray.statistics.power_law import DECISIVE_DELTA_CHI2, PowerLawFit, fit_power_law

MAX_TAIL_FRACTION = 0.1  # of its height: the most that a rounded step may have at the lower end
FITTED_HEIGHT_FRACTION = 0.6  # the power law is fitted up to this fraction of the height
# Probes as (distance above the midpoint of the start's interval, in interval lengths; relative sample count).
PROBE_OFFSETS = ((0.0, 1.0), (0.5, 1.0), (1.5, 0.5), (4.0, 0.25))


class Rise(NamedTuple):
    """The first rise of a curve."""

    curve: Curve  # negated if the quantity departs downward
    first_nonzero_index: int  # of the first probe that is significantly nonzero
    top_index: int  # of the probe at which the plateau begins, or of the last
    base_x: float  # the last probe before the curve reaches MAX_TAIL_FRACTION of its height
    has_plateau: bool


class TailEvidence:
    """The evidence that the rise is a rounded step. All sizes share it, to locate the same point."""

    def __init__(self) -> None:
        self.is_rounded = False  # once set, it stays set
        self._delta_chi2_by_size: dict[int, float] = {}

    @property
    def is_sharp(self) -> bool:
        """Whether a tail is excluded."""
        return sum(self._delta_chi2_by_size.values()) < -DECISIVE_DELTA_CHI2

    def record_fit(self, probes: ProbeSet, fit: PowerLawFit) -> None:
        """Replace the evidence from the size of `probes` by that of `fit`."""
        # Distinguishing a Gaussian tail from a parabola takes many samples. If n varies, a tail is expected.
        max_power = 1.3 if len(probes.specification.size_plan.sizes) > 1 else 2
        self._delta_chi2_by_size[probes.size] = fit.compute_tail_evidence(max_power)
        self.is_rounded |= sum(self._delta_chi2_by_size.values()) > DECISIVE_DELTA_CHI2


def find_rise(curve: Curve) -> Rise | None:
    """Return the first rise of `curve`, or None if no probe is significantly nonzero."""
    sides = np.sign(curve.mean) if curve.is_binary else curve.classify_sides(0.0)
    if len(sides) < 2 or not sides.any():
        return None
    first_nonzero_index = int(np.flatnonzero(sides)[0])
    curve = curve._replace(mean=float(sides[first_nonzero_index]) * curve.mean)
    lower_bounds = curve.mean - np.sqrt(curve.variance / curve.sample_counts)
    lower_bounds[0] = -np.inf
    base_x = curve.x[max(int(np.argmax(lower_bounds > MAX_TAIL_FRACTION * lower_bounds.max())) - 1, 0)]
    candidates = np.flatnonzero((lower_bounds >= 0.4 * lower_bounds.max()) & (curve.x > base_x))
    if not len(candidates):
        return Rise(curve, first_nonzero_index, len(sides) - 1, float(base_x), has_plateau=False)
    # Divided by the cube root of the distance, a power law still increases, but a plateau decreases.
    top_index = int(candidates[np.argmax(lower_bounds[candidates] / np.cbrt(curve.x[candidates] - base_x))])
    has_plateau = curve.x[top_index] - base_x < 0.6 * (curve.x[-1] - base_x) and lower_bounds[top_index] > 0
    top_index = max(top_index, first_nonzero_index)
    return Rise(curve, first_nonzero_index, top_index, float(base_x), bool(has_plateau))


def generate_fit_steps(probes: ProbeSet, evidence: TailEvidence) -> Iterator[Step]:
    """Refine the onset. End if the range contains neither a start nor a whole rounded step."""
    sample_count, previous_length, previous_low = probes.initial_sample_count, math.inf, probes.low
    while rise := find_rise(probes.compute_curve()):
        curve, index = rise.curve, rise.first_nonzero_index
        if index == 0:
            if rise.has_plateau and curve.mean[0] < MAX_TAIL_FRACTION * curve.mean[rise.top_index]:
                yield from _generate_half_height_steps(probes, rise)
            elif not curve.is_binary and probes.get_sample_count(curve.x[0]) < 4 * sample_count:
                yield Step(None, {float(curve.x[0]): 4 * sample_count})  # it may be a fluctuation
                continue
            return
        fit = _fit_start(probes, rise)
        evidence.record_fit(probes, fit)
        if evidence.is_rounded:
            if rise.has_plateau:
                yield from _generate_half_height_steps(probes, rise)
            return
        low, high = max(fit.low, float(curve.x[0])), fit.high
        if high - low > 0.7 * previous_length:  # new probes alone no longer narrow the interval
            sample_count = math.ceil(1.5 * sample_count)
        previous_length = high - low
        requests = _make_fit_requests(probes, rise, low, high, sample_count)
        if curve.is_binary and requests:  # rare successes can be missed, so two rounds must agree
            low, previous_low = min(low, previous_low), low
        if rise.has_plateau and not evidence.is_sharp:
            high = max(high, float(curve.x[np.argmax(curve.mean >= curve.mean[rise.top_index] / 2)]))
        if fit.low < curve.x[0]:  # a start that fits below the range is not bracketed, however precise
            yield Step(None, requests, is_undetermined=True)
        else:
            is_decisive = (curve.x >= curve.x[index - 1]) & (curve.x <= curve.x[index])
            yield Step(estimate_from_bracket(low, high, curve.has_unreliable_probe(is_decisive)), requests)


def _fit_start(probes: ProbeSet, rise: Rise) -> PowerLawFit:
    curve, index = rise.curve, rise.first_nonzero_index
    height = float(max(curve.mean[rise.top_index], curve.mean[index]))
    high_offsets = np.flatnonzero(curve.mean[index:] > FITTED_HEIGHT_FRACTION * height)
    end_index = len(curve.x)
    if len(high_offsets):
        # The top of a curve that keeps rising constrains its power. A plateau or a fraction near 1 does not.
        is_saturated = rise.has_plateau or (curve.is_binary and height > 0.75)
        end_index = index + (max(int(high_offsets[0]), 1) if is_saturated else int(high_offsets[0]) + 2)
    lower_part = curve.select_probes(np.arange(len(curve.x)) < end_index)
    chi2_inflation = float(np.abs(probes.compute_correlations(lower_part.x).sum(axis=1)).mean())
    return fit_power_law(lower_part, float(curve.x[index]), height, chi2_inflation)


def _make_fit_requests(
    probes: ProbeSet, rise: Rise, low: float, high: float, sample_count: int
) -> SampleRequests:
    """Request at least one new sample for the start in [`low`, `high`], unless the lattice resolves it."""
    weights = _select_probe_positions(probes, rise, low, high)
    requests: SampleRequests = {}
    while weights and not requests:
        for x, weight in weights.items():
            count = max(math.ceil(weight * sample_count), probes.initial_sample_count)
            requests |= probes.make_requests([x], count)
        sample_count *= 2
    return requests


def _select_probe_positions(probes: ProbeSet, rise: Rise, low: float, high: float) -> dict[float, float]:
    """Return relative sample counts in [`low`, `high`] and at growing distances above it, by axis value.

    The probes above the interval determine the power.
    """
    length, midpoint, index = high - low, (low + high) / 2, rise.first_nonzero_index
    left, right = rise.curve.x[index - 1 : index + 1]
    midpoints = probes.lattice.divide_interval(left, right)
    if not midpoints and low >= left - length / 3 and rise.top_index == index:
        return {}  # a jump between neighbours on the lattice
    top_x = rise.curve.x[rise.top_index]
    weights = dict.fromkeys(_select_slope_positions(probes, rise), 0.25)
    # The fit depends most on the height, the first nonzero probe, and the last probe at zero.
    weights |= {float(top_x): 0.125, float(right): 0.5}
    for offset, weight in reversed(PROBE_OFFSETS):
        target, spacing = min(midpoint + offset * length, top_x), length * max(offset, 1) / 2
        weights[probes.lattice.find_nearest_point(target, spacing)] = weight
    weights[float(left)] = 1.0
    if right - left > length / 4:
        weights |= dict.fromkeys(midpoints, 1.0)
    return weights


def _select_slope_positions(probes: ProbeSet, rise: Rise) -> list[float]:
    """Return an axis value partway up a step, which the fit needs for the shape of the lower part."""
    if not rise.has_plateau:
        return []
    x, relative_heights = rise.curve.x, rise.curve.mean / rise.curve.mean[rise.top_index]
    index = max(int(np.argmax(relative_heights > FITTED_HEIGHT_FRACTION / 3)), 1)
    if relative_heights[index] < FITTED_HEIGHT_FRACTION:
        return [float(x[index])]
    return probes.lattice.divide_interval(x[index - 1], x[index])


def _generate_half_height_steps(probes: ProbeSet, rise: Rise) -> Iterator[Step]:
    """Locate where a rounded step reaches half the height of its plateau."""
    x = rise.curve.x
    plateau_x = float(x[min(np.searchsorted(x, 2 * x[rise.top_index] - rise.base_x), len(x) - 1)])
    while True:
        curve = probes.compute_curve()
        index = int(np.searchsorted(curve.x, plateau_x))
        height = float(curve.mean[index])
        height_error = math.sqrt(curve.variance[index] / curve.sample_counts[index])
        location, requests, *_ = refine_crossing(probes, height / 2, float(x[0]), plateau_x)
        if location and location.width and height:
            # The error of the height propagates to the location.
            error = location.width * height_error / abs(height) / (1 - height / 2 if curve.is_binary else 1)
            if requests and error > location.stderr / 3:
                requests[plateau_x] = max(requests.get(plateau_x, 0), 2 * probes.get_sample_count(plateau_x))
            location = add_independent_error(location, error)
        yield Step(location, requests)
