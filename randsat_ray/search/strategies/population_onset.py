"""The onset of a quantity from population dynamics, where each run either decays to zero or does not."""

import math
from collections.abc import Iterator
from typing import override

import numpy as np

from randsat_ray.search.lattice import DEFAULT_SCAN_INTERVALS
from randsat_ray.search.probes import RAW_VALUE, Observable, ProbeSet
from randsat_ray.search.strategies.base import SearchStrategy, Step, refine_bracket
from randsat_ray.search.strategies.onset import OnsetStrategy, find_nonzero_indicator
from randsat_ray.statistics.curves import estimate_from_bracket

# Below this fraction of the error of the extended interval, the fit's error no longer dominates.
NEGLIGIBLE_FIT_ERROR = 1 / 3


class PopulationOnsetStrategy(SearchStrategy):
    """Bisects with few runs per probe. The interval of unreliable probes is part of the error."""

    @override
    def generate_steps(self, probes: ProbeSet) -> Iterator[Step]:
        while requests := probes.make_scan_requests(DEFAULT_SCAN_INTERVALS, probes.scan_sample_count):
            yield Step(None, requests, is_undetermined=True)
        is_binary = probes.specification.quantity_kind == "probability" and not probes.specification.level
        if indicator := RAW_VALUE if is_binary else find_nonzero_indicator(probes):
            while True:
                yield _bisect_onset(probes, indicator)
        else:
            # Noise hides whether a run is zero, so the onset is fitted, to the runs of one size only.
            probes.drop_inherited_probes()
            for step in OnsetStrategy().generate_steps(probes):
                yield _extend_to_reliable_probes(probes, step)


def _bisect_onset(probes: ProbeSet, indicator: Observable) -> Step:
    """Bracket all probes whose runs disagree with each other, or with those of other probes."""
    outcomes = {x: probes.get_values(x, indicator) for x in sorted(probes.by_x)}
    zero_x, nonzero_x = (
        [x for x in outcomes if probes.by_x[x].is_converged and all(outcomes[x] == outcome)]
        for outcome in (0, 1)
    )
    first_nonzero_x = next((x for x in outcomes if any(outcomes[x] == 1)), math.inf)
    if not (nonzero_x and zero_x and zero_x[0] < first_nonzero_x):
        is_outside_range = first_nonzero_x == math.inf or all(outcomes[probes.low] == 1)
        has_converged_ends = probes.by_x[probes.low].is_converged and probes.by_x[probes.high].is_converged
        return Step(None, {}, is_undetermined=not (is_outside_range and has_converged_ends))
    # The quantity may return to zero at higher axis values.
    upper_bound = next((x for x in probes.lattice.divide_range() if x in nonzero_x), nonzero_x[-1])
    last_zero_x = max(x for x in outcomes if x < upper_bound and any(outcomes[x] == 0))
    left = max(x for x in zero_x if x < first_nonzero_x)
    right = min(x for x in nonzero_x if x > last_zero_x)
    return refine_bracket(probes, left, right, resolution=2 * probes.specification.stderr)


def _extend_to_reliable_probes(probes: ProbeSet, step: Step) -> Step:
    """Extend a fitted interval that depends on unreliable probes to the nearest reliable ones."""
    fitted = step.location
    if fitted is None or not fitted.is_unreliable:
        return step
    curve = probes.compute_curve()
    reliable_x = curve.x[curve.converged & (curve.undecided_fraction == 0)]
    lower_x, upper_x = reliable_x[reliable_x <= fitted.ci_low], reliable_x[reliable_x >= fitted.ci_high]
    if not (len(lower_x) and len(upper_x)):
        return step
    left, right = float(np.max(lower_x)), float(np.min(upper_x))
    location = estimate_from_bracket(left, right)
    if fitted.stderr > NEGLIGIBLE_FIT_ERROR * location.stderr:
        return Step(location, step.requests)
    requests = probes.make_requests(
        probes.bisect_bracket(left, right), probes.specification.base_sample_count
    )
    return Step(location, requests | step.requests if requests else {})
