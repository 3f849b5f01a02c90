"""Population dynamics for the three-valued warning propagation of k-XORSAT on the Poisson tree.

A message is two bits, `implied` (it is n) and `locked` (it is n or f). For either bit, a clause sends the
AND of its k - 1 parents, and a variable the OR of its clauses, or 1 if it is fixed. One word holds the bits
of 64 members. On this tree a variable's mark has the same distribution as its message.

Each member keeps its degree and whether it is fixed; its parents are redrawn in every iteration.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.poisson import tabulate_poisson_cdf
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
from randsat_ray.population.convergence import FixedSchedule, Stage
from randsat_ray.population.convergence.branches import has_converged_to_branch
from randsat_ray.population.model import choose_batch_size
from randsat_ray.population.models.xorsat_warnings.iteration import Disorder, Words, run_iterations
from randsat_ray.population.parents import RUN_LENGTH

BLOCK_SIZE = 64 * RUN_LENGTH  # members that are updated together
DEFAULT_SIZE, MIN_SIZE = 2**19, BLOCK_SIZE
DEFAULT_ITERATIONS, MIN_ITERATIONS = 600, 150
MAX_D = 1000
_FIXED = -1  # in an array of degrees


class WarningFractions(NamedTuple):
    implied: Measurement
    locked: Measurement


class WarningModel(PopulationModel):
    """At least `size` members that start at f, or n if fixed. An iteration measures its input."""

    def __init__(self, k: int, d: float, theta: float, size: int) -> None:
        self._k, self._d, self._theta = k, d, theta
        self.size = BLOCK_SIZE * math.ceil(size / BLOCK_SIZE)
        self._buffer = np.zeros((2, self.size // 64 + RUN_LENGTH), np.uint64)
        self.max_batch_size = choose_batch_size(self.size / 64 * k * _compute_max_degree(d))

    def initialize_state(self, generator: np.random.Generator) -> State:
        disorder = draw_disorder(self._d, self._theta, self.size, generator)
        messages = np.zeros_like(self._buffer)
        messages[0, :-RUN_LENGTH], messages[1] = disorder.is_fixed.ravel(), ~np.uint64(0)
        return {"messages": messages, **disorder._asdict()}

    def update_state(self, state: State, iteration: Iteration) -> None:
        disorder = Disorder(*(state[name] for name in Disorder._fields))
        self._counts = np.empty((2, iteration.count))
        run_iterations(
            self._k, disorder, state["messages"], self._buffer, iteration.key, iteration.index, self._counts
        )
        if iteration.count % 2:
            state["messages"], self._buffer = self._buffer, state["messages"]

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        return dict(zip(WarningFractions._fields, self._counts / self.size, strict=True))


def estimate_fractions(
    k: int, d: float, theta: float, size: int, iterations: int, key: Key
) -> WarningFractions:
    """Return the mean fractions of implied and locked variables, after a burn-in of `iterations` / 3.

    Raises:
        ValueError: If an argument is outside the limits of this module.
    """
    if not (k >= 3 and 0 <= d <= MAX_D and 0 <= theta <= 1):
        raise ValueError(
            f"expected k >= 3, 0 <= d <= {MAX_D} and 0 <= theta <= 1, got {k=}, {d=} and {theta=}"
        )
    if size < MIN_SIZE or iterations < MIN_ITERATIONS:
        raise ValueError(
            f"expected size >= {MIN_SIZE} and iterations >= {MIN_ITERATIONS}, got {size} and {iterations}"
        )
    model, names = WarningModel(k, d, theta, size), WarningFractions._fields

    def is_converged(trace: Trace, name: str) -> bool:
        return has_converged_to_branch(trace[name], trace.burn_in_length, model.size)

    schedule = FixedSchedule(
        [Stage(iterations // 3, iterations)], lambda trace: all(is_converged(trace, name) for name in names)
    )
    result = run_population(model, key, schedule)
    # The two bits have different spinodals, so one may converge where the other does not.
    return WarningFractions(
        *(
            Measurement(result.compute_mean(name), result.converged or is_converged(result.trace, name))
            for name in names
        )
    )


def estimate_memory(d: float, size: int, iterations: int) -> float:
    """Return the bytes that a run needs."""
    return (size + BLOCK_SIZE) * (6 + _compute_max_degree(d) / 8) + 64 * iterations


def draw_disorder(d: float, theta: float, size: int, generator: np.random.Generator) -> Disorder:
    """Give the fixed members and each degree their expected count, randomly rounded, and shuffle them."""
    # Independent draws would shift a whole run by as much as the noise of one iteration.
    support, cdf = tabulate_poisson_cdf(d)
    cumulative = np.maximum.accumulate(np.append(theta, 1 - (1 - theta) * (1 - cdf)))
    ends = np.minimum(np.floor(size * cumulative + generator.random()), size).astype(int)
    ends[-1] = size
    degrees = np.repeat(np.append(_FIXED, support).astype(np.int16), np.diff(ends, prepend=0))
    generator.shuffle(degrees)
    blocks = degrees.reshape(-1, BLOCK_SIZE)
    max_degrees = np.maximum(blocks.max(axis=1), 0).astype(np.int64)
    has_clause = np.empty((len(blocks), max_degrees.max(), RUN_LENGTH), np.uint64)
    for clause in range(has_clause.shape[1]):
        has_clause[:, clause] = _pack_bits(blocks > clause)
    return Disorder(_pack_bits(blocks == _FIXED), has_clause, max_degrees)


def _compute_max_degree(d: float) -> int:
    return int(d + 10 * math.sqrt(d) + 20)  # the Poisson tail beyond it is below 1e-20


def _pack_bits(bits: NDArray[np.bool_]) -> Words:
    return np.packbits(bits, axis=1).view(np.uint64)
