"""The complexity of random k-SAT, by population dynamics of surveys. See docs/methods/survey.md."""

from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Key
from randsat_ray.population import Iteration, Trace, run_population
from randsat_ray.population.convergence import EarlyStopping
from randsat_ray.population.convergence.branches import PROGRESS_WINDOW, has_converged_to_branch
from randsat_ray.population.models.bethe_iteration import RECORD, BetheParameters, Records
from randsat_ray.population.models.bethe_model import (
    BetheModel,
    create_monitor,
    estimate_functional,
    is_within_precision,
)
from randsat_ray.population.models.sat_survey.iteration import run_iterations
from randsat_ray.population.poisson_sums import choose_tiling
from randsat_ray.theory.sat.survey_evolution import is_in_trivial_basin

DEFAULT_SIZE, MIN_SIZE = 65536, 8192
DEFAULT_ITERATIONS, MIN_ITERATIONS = 400, 100
MAX_D = 1e5  # the validated range
_EXTINCTION_CHECK_INTERVAL = 10  # iterations


class SurveyResult(NamedTuple):
    complexity: float
    converged: bool


class SurveyModel(BetheModel):
    """Survey propagation on `size` pairs (P, Q), each of which gives two members."""

    def __init__(self, k: int, d: float, size: int) -> None:
        tiling = choose_tiling(d, int(size))
        super().__init__(BetheParameters(int(k), float(d), tiling, is_symmetric=False), 2 * tiling.size)
        self._unsigned_sums = allocate_aligned(tiling.tile_length)

    def run_iterations(self, old: Floats, new: Floats, iteration: Iteration, records: Records) -> None:
        run_iterations(
            self.parameters,
            old,
            new,
            self.scratch,
            self._unsigned_sums,
            iteration.key,
            iteration.index,
            records,
        )

    def is_extinct(self, trace: Trace) -> bool:
        """Return whether the last E ρ is so small that the surveys must converge to zero."""
        return is_in_trivial_basin(self.parameters.k, self.parameters.d, trace["moments"][-1, 0])

    def is_extinction_deterministic(self, trace: Trace) -> bool:
        """Return whether the drift, not noise, led to zero. Zero is absorbing, so the time is irrelevant."""
        padded = np.pad(trace["moments"][:, 0], (0, len(trace) + 4 * PROGRESS_WINDOW))
        burn_in_length = 2 * (len(trace) + PROGRESS_WINDOW)
        return has_converged_to_branch(padded, burn_in_length, self.estimate_effective_size(trace))

    def estimate_effective_size(self, trace: Trace) -> int:
        """Return the number of Bernoulli(1/2) samples whose mean is as noisy as E ρ was at its noisiest."""
        # 1 - 2 E ρ decays about as exp(-(x + y)/2). That sum, one per column, has `field_variance`.
        tiling, means = self.parameters.tiling, trace["moments"][1:, 0]
        slopes = (1 - 2 * means) / 4
        variances = slopes**2 * trace["field_variance"][:-1] * (tiling.row_count + 1) / tiling.size
        return int(0.25 / max(variances[means > 0].max(), 1e-14)) + 1


def estimate_complexity(k: int, d: float, size: int, iterations: int, key: Key) -> SurveyResult:
    """Return one independent estimate, a pure function of the arguments. It is 0 if the surveys vanish."""
    if is_in_trivial_basin(k, d, 0.5):
        return SurveyResult(0.0, converged=True)
    model = SurveyModel(k, d, size)
    monitor = EarlyStopping(
        create_monitor(k, d, iterations),
        model.is_extinct,
        model.is_extinction_deterministic,
        _EXTINCTION_CHECK_INTERVAL,
    )
    trace, converged, _ = run_population(model, key, monitor)
    if model.is_extinct(trace):
        return SurveyResult(0.0, converged)
    converged = (
        converged
        and k > 2  # for d > 2 the surveys of 2-SAT polarise without limit, but near 2 too slowly to detect
        and is_within_precision(model.parameters, trace)
        and has_converged_to_branch(
            trace["moments"][:, 0], trace.burn_in_length, model.estimate_effective_size(trace)
        )
    )
    return SurveyResult(estimate_functional(model.parameters, trace), converged)


def estimate_memory(d: float, size: int, iterations: int) -> int:
    """Return the bytes that a run needs: two populations of pairs, the trace, and scratch arrays."""
    return 16 * choose_tiling(d, size).size + 8 * iterations * RECORD.itemsize + 2**22
