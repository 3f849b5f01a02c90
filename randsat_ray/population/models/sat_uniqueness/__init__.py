"""The boundary's influence on random k-SAT, by population dynamics. See docs/methods/uniqueness.md."""

import math

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.random import Key
from randsat_ray.population import (
    Iteration,
    Measurement,
    Observables,
    PopulationModel,
    State,
    Trace,
    run_population,
)
from randsat_ray.population.convergence import DoublingMonitor, EarlyStopping
from randsat_ray.population.convergence.branches import has_stalled
from randsat_ray.population.model import choose_batch_size
from randsat_ray.population.models.sat_uniqueness.iteration import (
    MAX_FINITE_FIELD,
    TILE_LENGTH,
    BoundaryParameters,
    allocate_scratch,
    create_population,
    run_iteration,
)
from randsat_ray.population.models.sat_uniqueness.perturbations import (
    allocate_resampling_scratch,
    update_weighted_members,
)
from randsat_ray.theory.sat.bounds import compute_d_con
from randsat_ray.theory.sat.pure_literal import compute_d_pure

DEFAULT_SIZE, MIN_SIZE = 65536, TILE_LENGTH
DEFAULT_ITERATIONS, MIN_ITERATIONS = 256, 128
MAX_K, MAX_D = 20, 100
CONTRACTION_SIZE_DIVISOR = 4  # the contraction has this many times fewer members, and half the iterations
MAX_SATURATED_FRACTION = 1e-4  # of fields above MAX_FINITE_FIELD, at the symmetric fixed point
_LOSS_CHECK_INTERVAL = 16  # iterations


class _BoundaryModel(PopulationModel):
    """The recursion of `iteration`. Iteration i has the random streams 3i, 3i + 1 and 3i + 2."""

    def __init__(self, k: int, d: float, size: float, is_symmetric: bool) -> None:
        self.size = _round_up_to_tiles(size)
        self.max_batch_size = choose_batch_size(self.size * (8 + k * d))
        self._parameters, self._scratch = (
            BoundaryParameters(int(k), float(d), is_symmetric),
            allocate_scratch(),
        )
        self._buffer, self._fields = create_population(self.size, 0.5), allocate_aligned(self.size)

    def _update_members(self, state: State, key: Key, stream_label: int) -> float:
        """Return the new mean of σ(η) - 1/2. The previous members remain in `_buffer`."""
        old, new = state["members"], self._buffer
        state["members"], self._buffer = new, old
        return run_iteration(self._parameters, old, new, self._fields, self._scratch, key, stream_label)


class InfluenceModel(_BoundaryModel):
    """Iteration i gives the root of a tree of depth i whose boundary has η = +∞. A bias of 0 is absorbing."""

    def __init__(self, k: int, d: float, size: int) -> None:
        super().__init__(k, d, size, is_symmetric=False)

    def initialize_state(self, generator: np.random.Generator) -> State:
        return {"members": create_population(self.size, 1.0), "bias": np.array(0.5)}

    def update_state(self, state: State, iteration: Iteration) -> None:
        bias, self._biases = float(state["bias"]), np.empty(iteration.count)
        for offset in range(iteration.count):
            depth = iteration.index + offset
            # The recursion is symmetric, so once the bias is lost nothing would favour the boundary's sign.
            if depth > 0 and bias > 0:
                bias = max(self._update_members(state, iteration.key, 3 * (depth - 1)), 0.0)
            self._biases[offset] = bias
        state["bias"] = np.array(bias)

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        return {"bias": self._biases, "marginal": 0.5 + self._biases}


class ContractionModel(_BoundaryModel):
    """The symmetric fixed point, and the population of `perturbations` that is weighted by δ."""

    def __init__(self, k: int, d: float, size: float) -> None:
        super().__init__(k, d, size, is_symmetric=True)
        self._resampling = allocate_resampling_scratch(self.size)

    def initialize_state(self, generator: np.random.Generator) -> State:
        return {name: create_population(self.size, 0.5) for name in ("members", "weighted_members")}

    def update_state(self, state: State, iteration: Iteration) -> None:
        self._mean_weights = np.empty(iteration.count)
        for offset in range(iteration.count):
            stream_label = 3 * (iteration.index + offset)
            self._update_members(state, iteration.key, stream_label + 1)
            self._mean_weights[offset] = update_weighted_members(
                self._parameters.k,
                self._buffer,
                self._fields,
                state["weighted_members"],
                self._scratch,
                self._resampling,
                iteration.key,
                stream_label + 2,
            )

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        return {"mean_weight": self._mean_weights}

    def summarize_state(self, state: State) -> Observables:
        return {"saturated": np.mean(np.abs(self._fields) > MAX_FINITE_FIELD)}


def estimate_influence(k: int, d: float, size: int, iterations: int, key: Key) -> Measurement:
    """Return one estimate of E σ(η) - 1/2 from η = +∞: exactly 0 if the population has lost its bias."""
    model = InfluenceModel(k, d, size)

    def has_lost_bias(trace: Trace) -> bool:
        return bool(trace["bias"][-1] == 0)

    def is_loss_deterministic(trace: Trace) -> bool:
        # Noise may have caused it, unless a theorem says on which side of the threshold d is.
        return d <= compute_d_con(k).value or (
            d < compute_d_pure(k).value and not has_stalled(trace["marginal"][trace["bias"] > 0], model.size)
        )

    monitor = EarlyStopping(
        DoublingMonitor("marginal", iterations, model.size),
        has_lost_bias,
        is_loss_deterministic,
        _LOSS_CHECK_INTERVAL,
    )
    result = run_population(model, key, monitor)
    influence = 0.0 if has_lost_bias(result.trace) else result.compute_mean("marginal") - 0.5
    return Measurement(influence, result.converged)


def estimate_contraction(k: int, d: float, size: int, iterations: int, key: Key) -> Measurement:
    """Return one estimate of the factor by which an iteration multiplies a perturbation of the unbiased η."""
    model = ContractionModel(k, d, size / CONTRACTION_SIZE_DIVISOR)
    result = run_population(model, key, DoublingMonitor("mean_weight", iterations // 2, model.size))
    # Without a fixed point the fields grow until they saturate. For k = 2 the rate does not depend on them.
    is_within_precision = k == 2 or bool(result.summary["saturated"] <= MAX_SATURATED_FRACTION)
    return Measurement(
        d * (k - 1) * result.compute_mean("mean_weight"), result.converged and is_within_precision
    )


def estimate_memory(size: int) -> int:
    """Return the bytes that a run needs: two populations of pairs, the fields, and scratch space."""
    return 20 * _round_up_to_tiles(size) + 2**23


def _round_up_to_tiles(size: float) -> int:
    return TILE_LENGTH * math.ceil(size / TILE_LENGTH)
