"""The samples that a search has at one size, and their summary as a curve."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from randsat_ray.search.lattice import Lattice
from randsat_ray.search.specification import Probe, SearchSpecification
from randsat_ray.statistics.curves import Curve, Floats, pool_variances

MIN_GAP_FRACTION = 1 / 8  # of a bracket; a smaller gap inside it is not divided

SampleRequests = dict[float, int]  # the total sample count at each axis value that needs more


class Observable(Protocol):
    """A hashable function of each sample, whose mean forms a curve."""

    @property
    def is_indicator(self) -> bool:
        """Whether every result is 0 or 1."""

    def transform_values(self, values: Floats) -> Floats: ...


class RawValue:
    """The quantity itself."""

    is_indicator = False

    def transform_values(self, values: Floats) -> Floats:
        return values


@dataclass(frozen=True)
class MagnitudeIndicator:
    """1 if the magnitude of a sample exceeds `tolerance`, else 0."""

    tolerance: float
    is_indicator = True

    def transform_values(self, values: Floats) -> Floats:
        return (np.abs(values) > self.tolerance).astype(np.float64)


@dataclass(frozen=True)
class LevelIndicator:
    """1 if a sample is beyond `level`, in the direction of its sign, else 0.

    The opposite direction does not count, since noise also exceeds the magnitude there.
    """

    level: float
    is_indicator = True

    def transform_values(self, values: Floats) -> Floats:
        return (math.copysign(1, self.level) * values > abs(self.level)).astype(np.float64)


RAW_VALUE = RawValue()


class ProbeSet:
    """The probes at one size, by axis value."""

    def __init__(self, specification: SearchSpecification, size: int) -> None:
        self.specification, self.size = specification, size
        self.formula_size = specification.get_formula_size(size)
        self.lattice = Lattice(specification, size)
        self.low, self.high = self.lattice.low, self.lattice.high
        self.by_x: dict[float, Probe] = {}
        self.inherited: set[float] = set()  # axis values whose probes are those of a smaller population
        self._summaries: dict[tuple[float, Observable], tuple[float, ...]] = {}

    @property
    def total_sample_count(self) -> int:
        """The number of samples drawn at this size."""
        return sum(map(self.get_sample_count, self.by_x))

    @property
    def initial_sample_count(self) -> int:
        """The sample count of the first probes, which is enough for a variance."""
        return max(self.specification.base_sample_count, 2)

    @property
    def scan_sample_count(self) -> int:
        """The sample count of a probe that only has to show on which side the transition is."""
        return (self.specification.base_sample_count + 1) // 2

    @property
    def is_converged(self) -> bool:
        """Whether every sample of every probe has converged."""
        return all(probe.is_converged for probe in self.by_x.values())

    def add_probe(self, x: float, probe: Probe) -> None:
        """Add the probe at `x`, replacing any earlier one."""
        self.by_x[x] = probe
        self.inherited.discard(x)
        self._summaries = {key: summary for key, summary in self._summaries.items() if key[0] != x}

    def inherit_probes(self, source: ProbeSet, low: float, high: float) -> None:
        """Use the probes of `source` outside (`low`, `high`) until they are sampled at this size."""
        self.by_x = {x: probe for x, probe in source.by_x.items() if not low < x < high}
        self.inherited = set(self.by_x)

    def drop_inherited_probes(self) -> None:
        self.by_x = {x: probe for x, probe in self.by_x.items() if x not in self.inherited}
        self.inherited = set()

    def map_probes(self, transform: Callable[[float, Probe], Probe]) -> ProbeSet:
        """Return a snapshot in which each probe is replaced by `transform(x, probe)`."""
        mapped = ProbeSet(self.specification, self.size)
        mapped.by_x = {x: transform(x, probe) for x, probe in self.by_x.items()}
        mapped.inherited = self.inherited
        return mapped

    def get_sample_count(self, x: float) -> int:
        """Return the number of samples drawn at `x`. Inherited samples do not count."""
        return len(self.by_x[x].values) if x in self.by_x and x not in self.inherited else 0

    def make_requests(self, axis_values: Iterable[float], sample_count: int) -> SampleRequests:
        """Return requests for those of `axis_values` that have fewer than `sample_count` samples."""
        return {float(x): sample_count for x in axis_values if self.get_sample_count(x) < sample_count}

    def make_scan_requests(self, interval_count: int, sample_count: int) -> SampleRequests:
        """Return requests for the points of a scan of the range that have no probe, own or inherited."""
        unprobed = [x for x in self.lattice.divide_range(interval_count) if x not in self.by_x]
        return self.make_requests(unprobed, sample_count)

    def bisect_bracket(self, left: float, right: float) -> list[float]:
        """Return the axis values that narrow a bracket, as `bisect_outer_gaps` with the default gap."""
        return self.bisect_outer_gaps(left, right, MIN_GAP_FRACTION * (right - left))

    def bisect_outer_gaps(self, left: float, right: float, min_gap: float) -> list[float]:
        """Return the midpoint of (`left`, `right`), or of the two gaps around the probes inside it.

        A gap no wider than `min_gap` is skipped.
        """
        interior = sorted(x for x in self.by_x if left < x < right)
        gaps = [(left, interior[0]), (interior[-1], right)] if interior else [(left, right)]
        return [
            x for low, high in gaps if high - low > min_gap for x in self.lattice.divide_interval(low, high)
        ]

    def get_values(self, x: float, observable: Observable = RAW_VALUE) -> Floats:
        """Return `observable` for each sample at `x`, with NaN for undefined and undecided samples."""
        probe = self.by_x[x]
        is_unknown = probe.undecided | ~np.isfinite(probe.values)
        return np.where(is_unknown, np.nan, observable.transform_values(probe.values))

    def get_known_values(self, x: float, observable: Observable = RAW_VALUE) -> Floats:
        """Return `observable` for the samples at `x` that are defined and decided."""
        values = self.get_values(x, observable)
        return values[~np.isnan(values)]

    def has_undefined_endpoint(self) -> bool:
        """Return whether the quantity is undefined at an end, so that an interior probe must replace it."""
        return any(
            not len(self.get_known_values(x)) and not self.by_x[x].undecided.any()
            for x in (self.low, self.high)
        )

    def has_unreliable_endpoint(self) -> bool:
        """Return whether an end of the range might change with a larger budget per sample."""
        endpoints = self.by_x[self.low], self.by_x[self.high]
        return any(not probe.is_converged or probe.undecided.mean() > 0.25 for probe in endpoints)

    def compute_curve(self, observable: Observable = RAW_VALUE) -> Curve:
        """Summarize `observable` at every probe that has a known value."""
        rows = [(x, *self._summarize_probe(x, observable)) for x in sorted(self.by_x)]
        table = np.array([row for row in rows if row[1] > 0]).reshape(-1, 6)
        axis_values, counts, means, squared_deviations, undecided_fractions, converged = table.T
        return Curve(
            axis_values,
            counts,
            means,
            pool_variances(counts, squared_deviations),
            undecided_fractions,
            converged > 0,
            shared_error=np.array([self.by_x[x].error for x in axis_values]),
            is_binary=observable.is_indicator or self.specification.quantity_kind == "probability",
        )

    def compute_correlations(self, axis_values: Floats, observable: Observable = RAW_VALUE) -> Floats:
        """Return the correlations, shape (P, P), of the means at P probes under resampling of formulas."""
        matrix = np.eye(len(axis_values))
        if self.specification.shared_samples:
            residuals = [_normalize_residuals(self.get_values(x, observable)) for x in axis_values]
            for i, first in enumerate(residuals):
                for j, second in enumerate(residuals[:i]):
                    overlap = min(len(first), len(second))
                    matrix[i, j] = matrix[j, i] = np.einsum("s,s", first[:overlap], second[:overlap])
        return matrix

    def _summarize_probe(self, x: float, observable: Observable) -> tuple[float, ...]:
        if (x, observable) not in self._summaries:
            probe, values = self.by_x[x], self.get_known_values(x, observable)
            # Relative to the first sample, equal samples give exactly their value and zero variance.
            mean = values[0] + (values - values[0]).mean() if len(values) else math.nan
            squared_deviations = ((values - mean) ** 2).sum()
            summary = len(values), mean, squared_deviations, probe.undecided.mean(), probe.is_converged
            self._summaries[x, observable] = summary
        return self._summaries[x, observable]


def _normalize_residuals(values: Floats) -> Floats:
    """Return the deviations from the mean as a unit vector, with 0 for NaN. Equal values give all zeros."""
    is_known = ~np.isnan(values)
    residuals = np.where(is_known, values - values[is_known].mean(), 0.0)
    has_variance = values[is_known].min() < values[is_known].max()
    return np.asarray(residuals / math.sqrt((residuals**2).sum())) if has_variance else np.zeros(len(values))
