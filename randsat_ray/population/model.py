"""The interface that every population model implements, whether it is built in or a user's own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.kernels.random import Key

type State = dict[str, NDArray[Any]]
type Observables = Mapping[str, ArrayLike]

WORK_PER_BATCH = 2**25  # in elementary operations on one member; some tens of milliseconds


@dataclass
class Iteration:
    """The iteration that a model is to run, or for a batched model a range of consecutive iterations."""

    key: Key  # of the whole run
    index: int  # of the first iteration, from 0
    count: int  # 1, unless the model is batched
    is_burn_in: bool

    @cached_property
    def generator(self) -> np.random.Generator:
        """A generator that depends on `key` and `index` alone, so that it needs no checkpoint."""
        # The top word of the counter separates the iterations; `initialize_state` has the value 0.
        return np.random.Generator(np.random.Philox(key=self.key, counter=[0, 0, 0, self.index + 1]))


class PopulationModel(ABC):
    """A stochastic recursion on explicit state, which `run_population` iterates.

    Everything that one iteration passes to the next must be in the state, since a checkpoint saves nothing
    else. Attributes are for parameters and scratch space. No checkpoint separates `update_state` from the
    `measure_observables` and `summarize_state` that follow it, so those may read its scratch space.
    """

    # If set, the model is batched: a call covers `iteration.count` iterations, at most this many, and each
    # observable has a leading axis of that length. This amortizes the cost of calling a kernel.
    max_batch_size: int | None = None

    @abstractmethod
    def initialize_state(self, generator: np.random.Generator) -> State:
        """Return the initial state: numeric arrays of any shape, which share no memory."""

    @abstractmethod
    def update_state(self, state: State, iteration: Iteration) -> None:
        """Run `iteration`, by modifying the arrays of `state` or replacing its entries."""

    @abstractmethod
    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        """Return numbers or arrays for the trace, with the same names and shapes in every iteration.

        An expensive observable that the convergence monitor does not read may be NaN during burn-in.
        """

    def summarize_state(self, state: State) -> Mapping[str, ArrayLike]:
        """Return what the result keeps of the final state, such as a histogram."""
        return {}


def choose_batch_size(work_per_iteration: float) -> int:
    """Return a `max_batch_size` that makes the cost of a call negligible, and keeps checkpoints timely."""
    return max(1, int(WORK_PER_BATCH / work_per_iteration))


def split_fields(records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    """Return the fields of a structured array by name, for a kernel that records its own observables."""
    return {name: records[name] for name in records.dtype.names or ()}
