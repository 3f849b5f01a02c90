"""Decimation guided by survey propagation, as a resumable computation."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.checkpoints import State
from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.message_passing.surveys import (
    Surveys,
    build_residual,
    compute_biases,
    iterate_surveys,
)
from randsat_ray.instances.propagation.unit_propagation import (
    PartialAssignment,
    assign_literal,
    assign_units,
    create_empty_assignment,
    get_free_mask,
)
from randsat_ray.kernels.compiler import kernel

# The mean probability that a free variable receives a warning, at or below which the surveys have vanished.
TRIVIAL_WARNING_PROBABILITY = 0.01
SLICE_UPDATES = 2**22  # survey updates in a slice, which has at least one iteration


class SurveyDecimation:
    """Each round iterates the surveys to convergence, and fixes the most biased free variables.

    It ends when the surveys vanish, or else fails: at a conflict, or when they do not converge.

    Args:
        fraction: Of the free variables, fixed in a round.
        tolerance: The surveys have converged when an iteration changes none by more.
        max_iterations: In one round.
    """

    def __init__(self, cnf: Cnf, fraction: float, tolerance: float, max_iterations: int) -> None:
        self._cnf, self._fraction = cnf, fraction
        self._tolerance, self._max_iterations = tolerance, max_iterations
        self._max_length = int(np.diff(cnf.starts).max(initial=2))
        # Zero surveys are always a fixed point, so start from those of a uniform random assignment.
        self._complements = np.full(len(cnf.literals), 1 - 0.5 ** (self._max_length - 1))
        self._products = np.empty(2 * cnf.n)
        self._iteration = 0  # within the current round
        self.partial = create_empty_assignment(cnf)
        self.is_finished = self.has_failed = not assign_units(self.partial)
        if not self.is_finished:
            self._start_round()

    def advance(self) -> None:
        first_iteration = self._iteration
        slice_iterations = max(SLICE_UPDATES // max(len(self._residual.edges), 1), 1)
        self._iteration = min(first_iteration + slice_iterations, self._max_iterations)
        if iterate_surveys(self._residual, self._surveys, self._tolerance, first_iteration, self._iteration):
            self._finish_round()
        elif self._iteration == self._max_iterations:
            self.is_finished = self.has_failed = True

    def export_state(self) -> Mapping[str, ArrayLike]:
        if self.has_failed:
            return {"has_failed": True}
        state: dict[str, ArrayLike] = {"is_true": np.packbits(self.partial.is_true)}
        if not self.is_finished:
            # Edges outside the residual formula never return to it, so their surveys are not needed.
            state["complements"] = self._surveys.complements
            # The products are updated by ratios, so recomputing them would change their rounding.
            if self._iteration:
                state |= {"iteration": self._iteration, "products": self._products}
        return state

    def import_state(self, state: State) -> None:
        self.has_failed, self.is_finished = "has_failed" in state, "complements" not in state
        if not self.has_failed:
            _assign_literals(self.partial, np.flatnonzero(np.unpackbits(state["is_true"])))
        if not self.is_finished:
            self._start_round()
            self._surveys.complements[:] = state["complements"]
            if "iteration" in state:
                self._iteration, self._products[:] = int(state["iteration"]), state["products"]

    def _start_round(self) -> None:
        self._iteration = 0
        self._residual = build_residual(self.partial, self._max_length)
        edges = self._residual.edges
        self._surveys = Surveys(self._cnf.literals.take(edges), self._complements.take(edges), self._products)

    def _finish_round(self) -> None:
        self._complements.put(self._residual.edges, self._surveys.complements)
        products, free = self._products, np.flatnonzero(get_free_mask(self.partial.is_true))
        if np.sum(1 - (products[0::2] * products[1::2])[free]) <= TRIVIAL_WARNING_PROBABILITY * len(free):
            self.is_finished = True
            return
        count = max(math.floor(self._fraction * len(free) + 0.5), 1)
        if _assign_literals(self.partial, _select_most_biased(free, compute_biases(products)[free], count)):
            self._start_round()
        else:
            self.is_finished = self.has_failed = True


def _select_most_biased(
    variables: NDArray[np.intp], biases: NDArray[np.float64], count: int
) -> NDArray[np.intp]:
    """Return the favoured literals of `count` variables, in order of decreasing absolute bias."""
    sort_keys = -np.abs(biases)
    candidates = np.flatnonzero(sort_keys <= np.partition(sort_keys, count - 1)[count - 1])
    selected = candidates[np.argsort(sort_keys[candidates], kind="stable")[:count]]
    return 2 * variables[selected] + (biases[selected] < 0)


@kernel(_nrt=False)
def _assign_literals(partial: PartialAssignment, literals: NDArray[np.intp]) -> bool:
    """Set literals true in order, skipping those that are already false. Return False on a conflict."""
    for literal in literals:  # noqa: SIM110, since numba has no `all`
        if not (partial.is_true[literal ^ 1] or assign_literal(partial, literal)):
            return False
    return True
