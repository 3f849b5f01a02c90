"""Decimated k-SAT, clustering and condensation, by population dynamics. See docs/methods/decimation.md.

An estimate is a sequence of runs with one key, and so on one random tree: the first equilibrates p, and the
others start from its result.
"""

from functools import cached_property
from typing import NamedTuple

from randsat_ray.kernels.random import Key
from randsat_ray.population import Measurement, Trace, run_population
from randsat_ray.population.convergence import EarlyStopping, PlateauMonitor, RelaxationMonitor
from randsat_ray.population.convergence.relaxation import MAX_BURN_IN_STAGES
from randsat_ray.population.models import sat_entropy
from randsat_ray.population.models.bethe_model import MAX_SATURATED_FRACTION
from randsat_ray.population.models.sat_decimation.clauses import LANE_COUNT
from randsat_ray.population.models.sat_decimation.iteration import PART_COUNT
from randsat_ray.population.models.sat_decimation.model import (
    ForcingModel,
    PriorModel,
    TwoStartModel,
    create_tree,
)

DEFAULT_SIZE, MIN_SIZE = 65536, 8192
DEFAULT_ITERATIONS, MIN_ITERATIONS = 256, 80
MAX_K, MAX_D = 10, 1e4  # the validated range


class DecimationResult(NamedTuple):
    entropy: Measurement
    implied: Measurement
    entropy_gap: Measurement
    correlation: Measurement


class ClusteringResult(NamedTuple):
    correlation: Measurement
    complexity: Measurement
    rigid: Measurement


def estimate_decimation(
    k: int, d: float, theta: float, size: int, iterations: int, key: Key
) -> DecimationResult:
    """Return one independent estimate, a pure function of the arguments."""
    starts = StartComparison(EquilibratedTree(k, d, theta, size, iterations, key))
    uninformed, gap = starts.uninformed_entropy, starts.estimate_entropy_gap()
    entropy = Measurement(uninformed.value + max(gap.value, 0), uninformed.converged and gap.converged)
    implied = (
        _estimate_forced_fraction(starts, is_initially_forced=False) if theta > 0 else Measurement(0.0, True)
    )
    return DecimationResult(entropy, implied, gap, starts.estimate_correlation())


def estimate_clustering(k: int, d: float, size: int, iterations: int, key: Key) -> ClusteringResult:
    """Return one independent estimate, a pure function of the arguments."""
    starts = StartComparison(EquilibratedTree(k, d, 0.0, size, iterations, key))
    gap = starts.estimate_entropy_gap()
    complexity = Measurement(0.0 - gap.value, gap.converged)  # negating 0.0 would give -0.0
    rigid = _estimate_forced_fraction(starts, is_initially_forced=True)
    return ClusteringResult(starts.estimate_correlation(), complexity, rigid)


def estimate_memory(size: int) -> int:
    """Return the bytes that a run needs: two starts and a copy of each, p, the pool, and scratch arrays."""
    return (4 * 24 + 8 + 12) * (size + 2 * LANE_COUNT) + 2**19


def estimate_work(k: int, d: float, size: int, iterations: int) -> float:
    """Return a number that is roughly proportional to the time of one estimate."""
    return size * iterations * (16 + (k - 1) * d / (2 * PART_COUNT))


class EquilibratedTree:
    """The run that brings p to its fixed point. `tree` is the result, from which the other runs continue."""

    def __init__(self, k: int, d: float, theta: float, size: int, iterations: int, key: Key) -> None:
        initial_tree = create_tree(k, d, theta, size)
        relaxation = RelaxationMonitor(
            "squared_bias", iterations // 8, measurement_length=0, max_stage_count=2 * MAX_BURN_IN_STAGES
        )
        monitor = EarlyStopping(relaxation, _is_saturated, stopped_convergence_test=lambda _: False)
        trace, converged, summary = run_population(PriorModel(initial_tree), key, monitor)
        self.key, self.tree = key, initial_tree._replace(priors=summary["priors"], depth=len(trace))
        # 2-SAT has no fixed point for d >= 2, but near 2 the drift is too slow for a short run to detect.
        self.converged = converged and not (k == 2 and d >= 2)
        self.iterations = iterations if self.converged else MIN_ITERATIONS  # of each later run


class StartComparison:
    """The run of the informed and the uninformed start, until they merge or reach different fixed points."""

    def __init__(self, equilibrated: EquilibratedTree) -> None:
        self.equilibrated, tree = equilibrated, equilibrated.tree
        self._monitor = PlateauMonitor(
            "distance",
            equilibrated.iterations,
            tree.size,
            is_decreasing=True,
            continues_after_extinction=tree.theta > 0,
        )
        self._result = run_population(TwoStartModel(tree), equilibrated.key, self._monitor)
        # Whether p has a fixed point, and has remained within single precision.
        self.has_valid_priors = equilibrated.converged and not _is_saturated(self._result.trace)
        self._converged = self.has_valid_priors and self._result.converged

    @cached_property
    def uninformed_entropy(self) -> Measurement:
        tree, iterations, key = self.equilibrated.tree, self.equilibrated.iterations, self.equilibrated.key
        if tree.theta > 0:
            return Measurement(self._result.compute_mean("uninformed_entropy"), self._converged)
        # This is sat.entropy, whose control variates leave almost no noise.
        k, d, _ = tree.parameters
        result = sat_entropy.estimate_entropy(k, d, tree.size, iterations // 2, 1, ~key)
        return Measurement(result.entropy, result.converged)

    def estimate_entropy_gap(self) -> Measurement:
        """Return the entropy of the informed start minus the uninformed: exactly 0 if they merged."""
        if self._monitor.is_extinct(self._result.trace):
            return Measurement(0.0, self._converged)
        gap = self._result.compute_mean("informed_entropy") - self.uninformed_entropy.value
        return Measurement(gap, self._converged and self.uninformed_entropy.converged)

    def estimate_correlation(self) -> Measurement:
        """Return that of the informed start, which exceeds the other's by the distance between them."""
        is_decimated = self.equilibrated.tree.theta > 0
        uninformed = self._result.compute_mean("uninformed_correlation") if is_decimated else 0.0
        return Measurement(uninformed + self._monitor.compute_level(self._result.trace), self._converged)


def _estimate_forced_fraction(starts: StartComparison, is_initially_forced: bool) -> Measurement:
    """Return the limit of E[2 p x], from x = 1 if `is_initially_forced`, and otherwise from x = 0."""
    tree, iterations, key = starts.equilibrated.tree, starts.equilibrated.iterations, starts.equilibrated.key
    monitor = PlateauMonitor("forced", iterations, tree.size, is_decreasing=is_initially_forced)
    trace, converged, _ = run_population(ForcingModel(tree, is_initially_forced), key, monitor)
    converged = converged and starts.has_valid_priors and not _is_saturated(trace)
    return Measurement(monitor.compute_level(trace), converged)


def _is_saturated(trace: Trace) -> bool:
    return bool((trace["saturated"] > MAX_SATURATED_FRACTION).any())
