"""The base of the models of belief and survey propagation, their convergence monitor, and their estimate."""

from abc import abstractmethod

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.fast_math import MAX_EXPONENT, Floats
from randsat_ray.population import Iteration, Observables, PopulationModel, State, Trace
from randsat_ray.population.convergence import ConvergenceMonitor, FixedSchedule, RelaxationMonitor, Stage
from randsat_ray.population.convergence.relaxation import MAX_BURN_IN_STAGES
from randsat_ray.population.model import choose_batch_size, split_fields
from randsat_ray.population.models.bethe_functional import compute_exact_part, estimate_size_bias
from randsat_ray.population.models.bethe_iteration import RECORD, BetheParameters, Records, allocate_scratch
from randsat_ray.population.parents import RUN_LENGTH
from randsat_ray.population.results import Doubles

# The fraction of fields that may be too large for single precision. The functional is stationary, so capping
# them costs about 5 times the square of that fraction.
MAX_SATURATED_FRACTION = 5e-4
_MAX_SQUARED_DISTANCE = 0.01  # to the fixed point after a proved contraction, relative to the initial one
# A clause with more slack does not distinguish a saturated input from a deterministic one.
_MIN_HARMLESS_SLACK = np.exp(16 - MAX_EXPONENT)


class BetheModel(PopulationModel):
    """`member_count` messages that start at 1/2, encoded as in `sat_messages`. It measures RECORD."""

    def __init__(self, parameters: BetheParameters, member_count: int) -> None:
        k, d, tiling = parameters.k, parameters.d, parameters.tiling
        self.max_batch_size = choose_batch_size(tiling.size * (8 + k * d / tiling.row_count))
        self.parameters, self.scratch = parameters, allocate_scratch(tiling)
        self._buffer = allocate_aligned(member_count + RUN_LENGTH)

    @abstractmethod
    def run_iterations(self, old: Floats, new: Floats, iteration: Iteration, records: Records) -> None:
        """Fill the zeroed `records`, swapping the roles of `old` and `new` after each iteration."""

    def initialize_state(self, generator: np.random.Generator) -> State:
        members = allocate_aligned(self._buffer.size)
        members[:] = 0.5
        return {"members": members}

    def update_state(self, state: State, iteration: Iteration) -> None:
        self._records = np.zeros(iteration.count, RECORD)
        self.run_iterations(state["members"], self._buffer, iteration, self._records)
        if iteration.count % 2:
            state["members"], self._buffer = self._buffer, state["members"]

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        return split_fields(self._records)


def create_monitor(k: int, d: float, iterations: int) -> ConvergenceMonitor:
    """Return a monitor whose burn-in is a fifth of `iterations`, repeated while the population relaxes.

    A run takes at most 2.4 times `iterations`.
    """
    stage_length = iterations // 5
    measurement_length = iterations - stage_length
    if k != 2 or d >= 2:
        return RelaxationMonitor("field_variance", stage_length, measurement_length, "field_variance_noise")
    # Each iteration is proved to multiply the squared distance to the fixed point by at most d/2. That is
    # more reliable than the trace, whose fluctuations are slow and large as d approaches 2.
    lengths = [stage_count * stage_length for stage_count in range(1, MAX_BURN_IN_STAGES + 1)]
    sufficient_lengths = [length for length in lengths if (d / 2) ** length <= _MAX_SQUARED_DISTANCE]
    length = min(sufficient_lengths, default=lengths[-1])
    return FixedSchedule([Stage(length, length + measurement_length)], lambda _: bool(sufficient_lengths))


def is_within_precision(parameters: BetheParameters, trace: Trace) -> bool:
    """Return whether saturation is negligible. Diverging fields saturate, which resembles a plateau."""
    saturated_fraction = trace.get_measured("saturated").mean()
    return bool(parameters.slack > _MIN_HARMLESS_SLACK or saturated_fraction <= MAX_SATURATED_FRACTION)


def estimate_functional(parameters: BetheParameters, trace: Trace) -> float:
    """Return the Bethe functional, averaged over the measured iterations."""
    k, d, strength = parameters.k, parameters.d, float(parameters.strength)
    moments, high_moments = trace.get_measured("moments"), trace.get_measured("high_moments")
    sampled_part = trace.get_measured("entropy") - _fit_cross_slopes(trace) * trace.get_measured("cross")
    functional = float((sampled_part + compute_exact_part(k, d, moments, strength)).mean())
    return functional - estimate_size_bias(k, d, moments, high_moments, strength)


def _fit_cross_slopes(trace: Trace) -> Doubles:
    """Regress the tiles' entropy on the control `cross`. Using only earlier iterations avoids a bias."""
    earlier = {name: values[trace.burn_in_length // 2 : -1] for name, values in trace.observables.items()}
    covariance = np.cumsum(earlier["entropy_cross"] - earlier["entropy"] * earlier["cross"])
    variance = np.cumsum(earlier["cross_squared"] - earlier["cross"] ** 2)
    slopes = covariance / np.maximum(variance, np.finfo(float).tiny)
    # ln cosh(h/2) grows with h² at a rate between 0 and 1/8; a fit to very few clauses can lie outside.
    clipped: Doubles = np.clip(slopes[trace.burn_in_length - len(trace) :], 0, 1 / 8)
    return clipped
