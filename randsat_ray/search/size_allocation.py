"""Sample allocation for a search at given sizes, and the extrapolation of several sizes to infinite n."""

from collections.abc import Mapping
from typing import override

import numpy as np

from randsat_ray.search import statuses
from randsat_ray.search.probes import ProbeSet
from randsat_ray.search.specification import Probe, ProbePosition, SearchSpecification, ThresholdEstimate
from randsat_ray.search.strategies import create_strategy
from randsat_ray.search.subsearch import Subsearch
from randsat_ray.statistics.curves import LocationEstimate
from randsat_ray.statistics.estimators import Z95
from randsat_ray.statistics.scaling import Limit, extrapolate_limit

MIN_FIT_P = 0.01
NEGLIGIBLE_ERROR_RATIO = 0.05  # the error of one size over that of the limit
MIN_RELATIVE_GAIN = 0.25  # a size gets samples if its gain per unit of cost is this fraction of the best

_Locations = dict[Subsearch, LocationEstimate]


class SizeAllocator:
    """Samples each size until its error is at most `stderr`, or the budget is spent."""

    def __init__(self, specification: SearchSpecification) -> None:
        self._specification = specification
        self._strategy = create_strategy(specification)
        self._subsearches = [
            Subsearch(ProbeSet(specification, size), self._strategy)
            for size in sorted(set(specification.size_plan.sizes))
        ]
        self._is_budget_spent = False

    def select_requests(self) -> dict[ProbePosition, int]:
        if self._is_budget_spent:
            return {}
        requests: dict[ProbePosition, int] = {}
        for subsearch in self._select_subsearches():
            requests |= subsearch.requests
        affordable = self._scale_to_budget(requests)
        self._is_budget_spent = affordable != requests
        return affordable

    def add_probes(self, probes: Mapping[ProbePosition, Probe]) -> None:
        revision = self._strategy.revision
        for subsearch in self._subsearches:
            subsearch.add_probes(probes)
        if self._strategy.revision != revision:
            for subsearch in self._subsearches:
                if subsearch.location:
                    subsearch.compute_next_step()

    def compute_estimates(self, is_final: bool) -> list[ThresholdEstimate]:
        return [subsearch.make_estimate(subsearch.location, is_final) for subsearch in self._subsearches]

    def _select_subsearches(self) -> list[Subsearch]:
        """Return the sizes that get samples in the next round."""
        return self._list_imprecise_subsearches(self._specification.stderr)

    def _list_imprecise_subsearches(self, stderr: float) -> list[Subsearch]:
        return [subsearch for subsearch in self._subsearches if subsearch.needs_samples(stderr)]

    def _count_samples(self) -> int:
        return sum(subsearch.probes.total_sample_count for subsearch in self._subsearches)

    def _scale_to_budget(self, requests: dict[ProbePosition, int]) -> dict[ProbePosition, int]:
        """Reduce the new samples of all `requests` by one factor, so that they fit the remaining budget."""
        remaining = self._specification.max_samples - self._count_samples()
        probes_by_size = {subsearch.size: subsearch.probes for subsearch in self._subsearches}
        current = {(size, x): probes_by_size[size].get_sample_count(x) for size, x in requests}
        cost = sum(requests.values()) - sum(current.values())
        if cost <= remaining:
            return requests
        scaled = {
            position: current[position] + (count - current[position]) * remaining // cost
            for position, count in requests.items()
        }
        return {position: count for position, count in scaled.items() if count > max(current[position], 1)}


class ExtrapolationAllocator(SizeAllocator):
    """Also estimates the limit of several sizes, and samples the sizes that reduce its error most."""

    def __init__(self, specification: SearchSpecification, exponent: float | None) -> None:
        super().__init__(specification)
        self._exponent = exponent
        self._update_limit()

    @override
    def add_probes(self, probes: Mapping[ProbePosition, Probe]) -> None:
        super().add_probes(probes)
        self._update_limit()

    @override
    def compute_estimates(self, is_final: bool) -> list[ThresholdEstimate]:
        limit_estimate = self._estimate_limit(is_final)._replace(samples=self._count_samples())
        return [*super().compute_estimates(is_final), limit_estimate]

    @override
    def _select_subsearches(self) -> list[Subsearch]:
        imprecise, limit, stderr = super()._select_subsearches(), self._limit, self._specification.stderr
        if limit is None:
            return imprecise
        if not imprecise and _is_poor_fit(limit):
            # With more samples, a random misfit decreases and a systematic one increases.
            return self._list_imprecise_subsearches(stderr / 3)
        if limit.stderr <= stderr or not limit.is_bounded:
            return imprecise
        if not imprecise and self._is_error_irreducible(limit):
            return []
        # The variance that a size adds to the limit falls as 1 / samples, and a sample costs n.
        gains = {
            subsearch: (influence * location.stderr) ** 2
            / (subsearch.size * subsearch.probes.total_sample_count)
            for (subsearch, location), influence in zip(self._locations.items(), limit.influence, strict=True)
            if subsearch.step.requests
        }
        min_gain = MIN_RELATIVE_GAIN * max(gains.values(), default=0.0)
        return [
            subsearch
            for subsearch in self._subsearches
            if subsearch.needs_samples(limit.stderr) or gains.get(subsearch, -1.0) >= min_gain
        ]

    def _update_limit(self) -> None:
        # A small size may have drifted out of the range, so use the sizes above the last unlocated one.
        self._locations: _Locations = {}
        for subsearch in self._subsearches:
            if subsearch.location:
                self._locations[subsearch] = subsearch.location
            else:
                self._locations.clear()
        self._limit = self._fit_limit(self._locations)

    def _fit_limit(self, locations: _Locations, error_factor: float = 1.0) -> Limit | None:
        """Extrapolate two or more locations. `error_factor` scales the errors that samples can reduce."""
        if len(locations) < 2:
            return None
        rows = [
            (
                subsearch.size,
                location.value,
                location.stderr * (error_factor if subsearch.step.requests else 1),
                location.window,
            )
            for subsearch, location in locations.items()
        ]
        n, values, errors, windows = np.array(rows, dtype=np.float64).T
        errors = np.maximum(errors, 1e-15 * (self._specification.high - self._specification.low))
        return extrapolate_limit(n, values, errors, windows, self._exponent)

    def _is_error_irreducible(self, limit: Limit) -> bool:
        """Return whether the lattice or the choice of sizes sets the error, so that samples do not help."""
        # Noisy locations can suggest a slow drift that more samples would exclude.
        if any(
            subsearch.step.requests and location.stderr > NEGLIGIBLE_ERROR_RATIO * limit.stderr
            for subsearch, location in self._locations.items()
        ):
            return False
        noiseless_locations = {
            subsearch: location._replace(value=x)
            for (subsearch, location), x in zip(self._locations.items(), limit.fitted, strict=True)
        }
        best = self._fit_limit(noiseless_locations, error_factor=0.01)
        return best is not None and best.stderr > max(0.75 * limit.stderr, self._specification.stderr)

    def _estimate_limit(self, is_final: bool) -> ThresholdEstimate:
        specification, limit = self._specification, self._limit
        if limit is None:
            steps = [subsearch.step for subsearch in self._subsearches[-2:] if subsearch.location is None]
            status, reason = statuses.classify_missing_location(specification.find, steps, is_final)
            return ThresholdEstimate(None, status=status, reason=reason)
        shift = self._compute_shift(limit) if is_final else None
        estimate = ThresholdEstimate(None, exponent=limit.exponent, fit_p=limit.fit_p, shift=shift)
        if is_final and _is_poor_fit(limit):
            return estimate._replace(status="poor_fit", reason=statuses.POOR_FIT_REASON)
        if not limit.is_bounded:
            status = "unconverged" if is_final else "partial"
            return estimate._replace(status=status, reason=statuses.UNBOUNDED_LIMIT_REASON)
        is_precise = limit.stderr <= max(specification.stderr, specification.acceptable_stderr)
        is_unreliable = any(
            location.is_unreliable or subsearch.step.is_undetermined
            for subsearch, location in self._locations.items()
        )
        status, limit_reason = statuses.classify_location(is_precise, is_unreliable, is_final)
        if limit_reason == statuses.IMPRECISE_REASON:
            is_irreducible = self._is_error_irreducible(limit)
            limit_reason = statuses.CORRECTIONS_REASON if is_irreducible else statuses.IMPRECISE_LIMIT_REASON
        return estimate._replace(
            value=limit.value,
            stderr=limit.stderr,
            ci_low=limit.value - Z95 * limit.stderr,
            ci_high=limit.value + Z95 * limit.stderr,
            status=status,
            reason=limit_reason,
        )

    def _compute_shift(self, limit: Limit) -> float | None:
        """Return the change in the limit when the smallest size is dropped, if the rest bound it."""
        reduced = self._fit_limit(dict(list(self._locations.items())[1:]))
        return reduced.value - limit.value if reduced and reduced.is_bounded else None


def _is_poor_fit(limit: Limit) -> bool:
    return limit.fit_p is not None and limit.fit_p < MIN_FIT_P
