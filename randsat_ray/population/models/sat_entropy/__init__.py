"""The replica-symmetric entropy of random k-SAT, by population dynamics. See docs/methods/population.md."""

from math import exp, expm1, inf
from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Key
from randsat_ray.population import Iteration, State, run_population
from randsat_ray.population.models.bethe_iteration import BetheParameters, Records
from randsat_ray.population.models.bethe_model import (
    BetheModel,
    create_monitor,
    estimate_functional,
    is_within_precision,
)
from randsat_ray.population.models.sat_entropy.iteration import run_iterations
from randsat_ray.population.models.sat_messages import compute_marginal_histogram
from randsat_ray.population.parents import RUN_LENGTH
from randsat_ray.population.poisson_sums import choose_tiling
from randsat_ray.population.results import Doubles

DEFAULT_SIZE, MIN_SIZE = 65536, 8192
DEFAULT_ITERATIONS, MIN_ITERATIONS = 200, 20
MAX_K, MAX_D = 20, 1e5  # the validated range


class EntropyResult(NamedTuple):
    entropy: float
    marginals: Doubles  # the fraction of variables in each of equal bins of [0, 1]
    converged: bool


class BeliefModel(BetheModel):
    """Belief propagation, with the histogram of the final marginals as its summary."""

    def __init__(self, k: int, d: float, size: int, bin_count: int, beta: float = inf) -> None:
        tiling, strength, slack = (
            choose_tiling(d, int(size)),
            np.float32(-expm1(-beta)),
            np.float32(exp(-beta)),
        )
        super().__init__(BetheParameters(int(k), float(d), tiling, strength, slack), tiling.size)
        self._bin_count = bin_count

    def run_iterations(self, old: Floats, new: Floats, iteration: Iteration, records: Records) -> None:
        run_iterations(self.parameters, old, new, self.scratch, iteration.key, iteration.index, records)

    def summarize_state(self, state: State) -> State:
        return {"marginals": compute_marginal_histogram(state["members"][:-RUN_LENGTH], self._bin_count)}


def estimate_entropy(
    k: int, d: float, size: int, iterations: int, bin_count: int, key: Key, beta: float = inf
) -> EntropyResult:
    """Return one independent estimate, a pure function of the arguments. `size` is rounded up to tiles."""
    model = BeliefModel(k, d, size, bin_count, beta)
    trace, converged, summary = run_population(model, key, create_monitor(k, d, iterations))
    # Hard 2-SAT has no fixed point for d >= 2, but near 2 the drift is too slow to detect.
    is_divergent = k == 2 and d >= 2 and beta == inf
    converged = converged and is_within_precision(model.parameters, trace) and not is_divergent
    return EntropyResult(estimate_functional(model.parameters, trace), summary["marginals"], converged)


def estimate_memory(d: float, size: int) -> int:
    """Return the bytes that a run needs: two populations, scratch arrays and the trace."""
    return 8 * choose_tiling(d, size).size + 2**22
