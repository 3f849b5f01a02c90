"""The three population models of decimated k-SAT: p alone, the two starts, and forcing."""

import math
from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.population import Iteration, Observables, PopulationModel, State
from randsat_ray.population.convergence.plateaus import RESOLUTION
from randsat_ray.population.models.sat_decimation.clauses import (
    IF_SATISFIED,
    IF_VIOLATED,
    LANE_COUNT,
    PRIOR,
    TreeParameters,
)
from randsat_ray.population.models.sat_decimation.iteration import (
    allocate_scratch,
    create_parameters,
    run_iteration,
)
from randsat_ray.population.models.sat_decimation.observables import (
    allocate_whole_clauses,
    measure_distance,
    measure_entropy,
)


class Tree(NamedTuple):
    """A random tree, and the messages before decimation after `depth` iterations on it."""

    parameters: TreeParameters
    theta: float
    priors: Floats  # 1 - p, shape (2, size + LANE_COUNT)
    depth: int

    @property
    def size(self) -> int:
        return int(self.priors.shape[1]) - LANE_COUNT

    def create_members(self, if_violated: float | None = None, if_satisfied: float | None = None) -> Floats:
        """Return members with these values of 1 - pV and 1 - pS, which by default are 1 - p."""
        members = allocate_aligned(3, *self.priors.shape)
        members[PRIOR] = self.priors
        members[IF_VIOLATED] = self.priors if if_violated is None else if_violated
        members[IF_SATISFIED] = self.priors if if_satisfied is None else if_satisfied
        return members


def create_tree(k: int, d: float, theta: float, size: int) -> Tree:
    """Return a tree of depth 0 with at least `size` members, each with p = 1/2."""
    padded_size = (math.ceil(size / LANE_COUNT) + 1) * LANE_COUNT
    return Tree(create_parameters(k, d), float(theta), np.broadcast_to(np.float32(0.5), (2, padded_size)), 0)


class _TreeModel(PopulationModel):
    """A model that continues `tree`. Each entry of its state is an array of members."""

    uses_warnings = False

    def __init__(self, tree: Tree) -> None:
        self._tree, self._scratch = tree, allocate_scratch(tree.size)

    def update_state(self, state: State, iteration: Iteration) -> None:
        parameters, theta, _, depth = self._tree
        for members in state.values():
            # All starts have the same p, and so the same saturated fraction.
            self._saturated_fraction = run_iteration(
                parameters,
                theta,
                self.uses_warnings,
                members,
                self._scratch,
                iteration.key,
                depth + iteration.index,
            )


class PriorModel(_TreeModel):
    """Belief propagation before decimation, whose final 1 - p is the summary `priors`."""

    def initialize_state(self, generator: np.random.Generator) -> State:
        return {"members": self._tree.create_members()}

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        priors = state["members"][PRIOR]
        return {
            "squared_bias": np.square(priors[0] - priors[1]).mean(),
            "saturated": self._saturated_fraction,
        }

    def summarize_state(self, state: State) -> State:
        return {"priors": state["members"][PRIOR].copy()}


class TwoStartModel(_TreeModel):
    """The informed and the uninformed start, on the same random numbers.

    For theta = 0 the uninformed start is p itself, and is not stored. Once the starts have merged, the
    uninformed one represents both.
    """

    def __init__(self, tree: Tree) -> None:
        super().__init__(tree)
        self._clauses = allocate_whole_clauses(tree.parameters.k)

    def initialize_state(self, generator: np.random.Generator) -> State:
        state = {"informed": self._tree.create_members(if_violated=0, if_satisfied=1)}
        if self._tree.theta > 0:
            state["uninformed"] = self._tree.create_members()
        return state

    def update_state(self, state: State, iteration: Iteration) -> None:
        super().update_state(state, iteration)
        self._distance = 0.0
        if "informed" in state:
            priors = state["informed"][PRIOR]
            uninformed = state["uninformed"][IF_SATISFIED] if "uninformed" in state else priors
            self._distance = measure_distance(priors, state["informed"][IF_SATISFIED], uninformed)
            if self._distance < RESOLUTION:
                del state["informed"]

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        observables = {
            "distance": self._distance,
            "saturated": self._saturated_fraction,
            "informed_entropy": math.nan,
            "uninformed_entropy": math.nan,
            "uninformed_correlation": math.nan,
        }
        if iteration.is_burn_in:
            return observables
        depth = self._tree.depth + iteration.index + 1
        for start, members in state.items():
            entropy = measure_entropy(self._tree.parameters, members, self._clauses, iteration.key, depth)
            observables[f"{start}_entropy"] = entropy
        if "uninformed" in state:
            priors, beliefs = state["uninformed"][PRIOR], state["uninformed"][IF_SATISFIED]
            observables["uninformed_correlation"] = measure_distance(priors, beliefs, priors)
        return observables


class ForcingModel(_TreeModel):
    """The probability x that a variable is forced, from x = 1 or x = 0. It measures E[2 p x]."""

    uses_warnings = True

    def __init__(self, tree: Tree, is_initially_forced: bool) -> None:
        super().__init__(tree)
        self._initial_value = None if is_initially_forced else 1  # of 1 - p x

    def initialize_state(self, generator: np.random.Generator) -> State:
        return {"members": self._tree.create_members(self._initial_value, self._initial_value)}

    def measure_observables(self, state: State, iteration: Iteration) -> Observables:
        forced_fraction = 2 * float((1 - state["members"][IF_SATISFIED, :, :-LANE_COUNT]).mean())
        return {"forced": min(forced_fraction, 1.0), "saturated": self._saturated_fraction}
