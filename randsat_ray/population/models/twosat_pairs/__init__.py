"""The overlap of two correlated 2-SAT formulas and the variance of ln Z, by population dynamics.

See docs/methods/twosat.md. Each estimate is a pure function of its arguments, for 0 <= d < 2.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Key
from randsat_ray.population import Iteration, Observables, PopulationModel, State, run_population
from randsat_ray.population.convergence import FixedSchedule, Stage
from randsat_ray.population.convergence.relaxation import MAX_BURN_IN_STAGES
from randsat_ray.population.model import choose_batch_size, split_fields
from randsat_ray.population.models.twosat_pairs.iteration import (
    RECORD,
    TYPICAL_LOSS,
    PairParameters,
    PairPopulation,
    allocate_population,
    allocate_scratch,
    run_iterations,
)
from randsat_ray.population.parents import RUN_LENGTH
from randsat_ray.population.poisson_sums import choose_tiling
from randsat_ray.population.results import Doubles

DEFAULT_SIZE, MIN_SIZE = 65536, 8192
DEFAULT_ITERATIONS, MIN_ITERATIONS = 250, 20
MAX_RESIDUAL = 1e-4  # the factor by which the burn-in must contract the initial distance to the fixed point
# Near d = 2 the tails descend from few ancestors. That raises the overlap by a fraction of up to about
# 0.12 / (size (1 - d/2)²), so a run counts as converged only if this denominator is large.
MIN_EFFECTIVE_SIZE = 100
MIN_CLAUSE_COUNT = 100  # in a whole run; with fewer, ratios of its sums are biased


class OverlapResult(NamedTuple):
    overlap: float
    correlation: float | None  # None if no marginal varies
    marginals: Floats  # of the final population, shape (2, size): one row for each formula
    converged: bool


class VarianceResult(NamedTuple):
    variance: float
    converged: bool


class PairModel(PopulationModel):
    """Pairs of messages that start at p = 1/2. The run has one of `stages` for each of `t_values`."""

    def __init__(self, d: float, size: int, t_values: Sequence[float], stages: Sequence[Stage]) -> None:
        self._d, self._tiling = float(d), choose_tiling(d, int(size))
        self._t_by_end = {stage.end: float(t) for stage, t in zip(stages, t_values, strict=True)}
        self._buffer, self._scratch = allocate_population(self._tiling), allocate_scratch(self._tiling)
        self.max_batch_size = choose_batch_size(16 * self._tiling.size)

    def initialize_state(self, generator: np.random.Generator) -> State:
        population = allocate_population(self._tiling)
        population.members[:] = 0.5
        return population._asdict()

    def update_state(self, state: State, iteration: Iteration) -> None:
        self._t = next(t for end, t in self._t_by_end.items() if iteration.index < end)
        self._records = np.full(iteration.count, math.nan if iteration.is_burn_in else 0, RECORD)
        old = PairPopulation(**state)
        run_iterations(
            PairParameters(self._d, self._t, self._tiling),
            old,
            self._buffer,
            self._scratch,
            iteration.key,
            iteration.index,
            iteration.is_burn_in,
            self._records,
        )
        if iteration.count % 2:
            state.update(self._buffer._asdict())
            self._buffer = old

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        return {"t": np.full(iteration.count, self._t), **split_fields(self._records)}


class OverlapModel(PairModel):
    def summarize_state(self, state: State) -> State:
        members = state["members"][:, :-RUN_LENGTH]
        return {"marginals": members + (members < 0)}


def estimate_overlap(d: float, t: float, size: int, iterations: int, key: Key) -> OverlapResult:
    """Return one estimate for formulas that have a fraction `t` of their clauses in common."""
    schedule = _plan_schedule(d, [t], size, iterations)
    result = run_population(OverlapModel(d, size, [t], schedule.stages), key, schedule)
    loss, typical_loss = result.compute_mean("loss"), float(TYPICAL_LOSS)
    bias_squared = result.trace.get_measured("bias_squared").sum()
    bias_product = result.trace.get_measured("bias_product").sum()
    return OverlapResult(
        result.compute_mean("loss_product") + 2 * typical_loss * loss + typical_loss**2,
        float(np.clip(bias_product / bias_squared, -1, 1)) if bias_squared > 0 else None,
        result.summary["marginals"],
        result.converged,
    )


def estimate_variance(
    d: float, nodes: Doubles, weights: Doubles, size: int, iterations: int, key: Key
) -> VarianceResult:
    """Integrate overlap(t) - overlap(0) by a quadrature rule. `iterations` is divided among the `nodes`."""
    schedule = _plan_schedule(d, nodes.tolist(), size, iterations)
    trace, converged, _ = run_population(PairModel(d, size, nodes.tolist(), schedule.stages), key, schedule)
    total = 0.0
    for stage, weight in zip(schedule.stages, weights, strict=True):
        measured = slice(stage.burn_in_length, stage.end)
        # overlap(0) is the square of the mean loss. Taken from the same clauses, most of its noise cancels.
        total += weight * (trace["loss_product"][measured].mean() - trace["loss"][measured].mean() ** 2)
    return VarianceResult(float(total), converged)


def compute_burn_in(rate: float, iterations: int) -> tuple[int, bool]:
    """Return the length of the burn-in for the contraction `rate`, and whether it reaches MAX_RESIDUAL."""
    min_length = iterations // 5
    max_length = MAX_BURN_IN_STAGES * min_length
    required_length = math.ceil(math.log(MAX_RESIDUAL) / math.log(rate)) if rate > 0 else 0
    return min(max(required_length, min_length), max_length), required_length <= max_length


def estimate_memory(size: int) -> int:
    """Return the bytes that a run needs: two generations, the marginals, scratch arrays and the trace."""
    return 44 * size + 2**23


def _plan_schedule(d: float, t_values: Sequence[float], size: int, iterations: int) -> FixedSchedule:
    """Return a burn-in and a measurement for each of `t_values`, from the proved rate of contraction."""
    measurement_length = iterations - iterations // 5
    is_sufficient = size * (1 - d / 2) ** 2 >= MIN_EFFECTIVE_SIZE
    is_sufficient &= not 0 < d * size * measurement_length < MIN_CLAUSE_COUNT
    stages, end = [], 0
    for index, t in enumerate(t_values):
        # Each formula alone has the same distribution at every t, so later stages only relax the coupling.
        burn_in_length, is_long_enough = compute_burn_in(d / 2 * (t if index else 1), iterations)
        start = end + burn_in_length
        end = start + measurement_length // len(t_values)
        stages.append(Stage(start, end))
        is_sufficient &= is_long_enough
    return FixedSchedule(stages, lambda _: bool(is_sufficient))
