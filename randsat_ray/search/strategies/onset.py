"""The onset of a sampled quantity: where it first leaves zero.

If each sample is distinguishably zero or nonzero, each has its own onset. The location is then their median,
which does not depend on the range. Only if noise hides zero is the mean fitted, by `onset_fit`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, override

import numpy as np

from randsat_ray.search.probes import RAW_VALUE, LevelIndicator, MagnitudeIndicator, Observable, ProbeSet
from randsat_ray.search.strategies.base import SearchStrategy, Step
from randsat_ray.search.strategies.crossing import MAX_SAMPLE_DOUBLINGS, refine_crossing
from randsat_ray.search.strategies.onset_fit import TailEvidence, find_rise, generate_fit_steps
from randsat_ray.statistics.curves import Floats
from randsat_ray.statistics.estimators import ROUNDING_TOLERANCE

MAX_RESIDUE = 1e-4  # relative to the largest sample: what remains of an iteration that decays to zero


class _Crossing(NamedTuple):
    """A definition of the onset as the point where the mean of `observable` crosses `level`."""

    observable: Observable
    level: float


class OnsetStrategy(SearchStrategy):
    """Locates an onset as a crossing if the samples allow it, and otherwise by a fit of the mean."""

    def __init__(self) -> None:
        self._tail_evidence = TailEvidence()

    @property
    @override
    def revision(self) -> int:
        # Once the rise is classified as a rounded step, every size must locate its half height.
        return int(self._tail_evidence.is_rounded)

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        for doubling in range(MAX_SAMPLE_DOUBLINGS + 1):
            sample_count = probes.initial_sample_count << doubling
            requests = probes.make_requests(probes.lattice.divide_range(), sample_count)
            yield Step(None, requests, is_undetermined=doubling <= 2)
            if crossing := _find_equivalent_crossing(probes):
                curve = probes.compute_curve(crossing.observable)
                sides = curve.classify_sides(crossing.level)
                if len(sides) and sides[0] < 0 < sides.max():
                    low, high = float(curve.x[0]), float(curve.x[sides > 0][-1])
                    while True:
                        yield refine_crossing(probes, crossing.level, low, high, crossing.observable)
                if not len(sides) or sides[0] > 0 or (doubling >= 2 and np.all(sides < 0)):
                    break
            elif find_rise(curve := probes.compute_curve()):
                yield from generate_fit_steps(probes, self._tail_evidence)
                break
            elif doubling >= 4 and not curve.mean.any():  # there is no noise that could hide a rise
                break
        yield Step(None, {}, is_undetermined=probes.has_unreliable_endpoint())


def _find_equivalent_crossing(probes: ProbeSet) -> _Crossing | None:
    """Return the crossing that defines the onset, or None if the mean has to be fitted."""
    specification = probes.specification
    if specification.quantity_kind != "probability":
        indicator = find_nonzero_indicator(probes)
        return _Crossing(indicator, 0.5) if indicator else None
    if specification.level:
        return _Crossing(RAW_VALUE, abs(specification.level))
    # At finite n a probability is positive everywhere, so it has no start to fit.
    return None if probes.formula_size is None else _Crossing(RAW_VALUE, 0.5)


def find_nonzero_indicator(probes: ProbeSet) -> Observable | None:
    """Return the indicator that a sample has left zero, or None if single samples do not show that."""
    specification = probes.specification
    samples = [values for x in sorted(probes.by_x) if len(values := probes.get_known_values(x))]
    if specification.quantity_kind == "probability" or not samples:
        return None
    if specification.level:
        extreme_mean = max((values.mean() for values in samples), key=abs)
        return LevelIndicator(math.copysign(specification.level, extreme_mean))
    max_magnitude = max(np.abs(values).max() for values in samples)
    tolerance = max(_compute_zero_tolerance(probes.formula_size, samples), ROUNDING_TOLERANCE * max_magnitude)
    if np.any(np.abs(samples[0]) <= tolerance):  # noise never gives an exact zero
        return MagnitudeIndicator(float(tolerance))
    first_samples = np.concatenate(samples[:2])
    has_one_sign = abs(np.sign(first_samples).sum()) == len(first_samples)
    if has_one_sign and np.abs(samples[0]).max() < MAX_RESIDUE * max_magnitude:
        return MagnitudeIndicator(float(MAX_RESIDUE * max_magnitude))
    return None


def _compute_zero_tolerance(n: int | None, samples: list[Floats]) -> float:
    """Return 1 / sqrt(n) if the samples are counts divided by n, and otherwise 0.

    Short cycles leave a few variables in a core, or frozen, on either side of a transition.
    """
    if n and all(np.allclose(values * n, np.rint(values * n), rtol=0, atol=1e-6) for values in samples):
        return 1 / math.sqrt(n)
    return 0.0
