"""The driver of all local searches: initialization, slicing and checkpoints."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from randsat_ray.checkpoints import State, run_resumable
from randsat_ray.instances.cnf import Cnf, build_occurrences
from randsat_ray.kernels.random import Key, create_generator
from randsat_ray.solvers import SolverResult
from randsat_ray.solvers.core.walker import create_walker

# Clause updates in a slice, if every step flips: from 5 ms for a formula that fits the cache to about 50 ms.
SLICE_UPDATES = 2**21
STEP_OVERHEAD_UPDATES = 4  # the cost of selecting a variable

# (walker, energy, key, step, stop_step, *arguments) -> (step, energy). It stops early at energy 0, and draws
# its random numbers by step index, so that the result does not depend on the slices.
type StepKernel = Callable[..., tuple[int, int]]


class LocalSearch:
    """A resumable search from a uniform assignment, on a CNF with no empty clause.

    Args:
        with_make_counts: Whether the kernel calls `get_energy_change`.
        steps_per_flip: A lower estimate, which lengthens the slices of a kernel that rejects most steps.
    """

    def __init__(
        self, cnf: Cnf, key: Key, step_limit: int, *, with_make_counts: bool, steps_per_flip: int = 1
    ) -> None:
        self.occurrences = build_occurrences(cnf)
        self._cnf, self._key, self._step_limit, self._step = cnf, key, step_limit, 0
        assignment = create_generator(key).integers(2, size=cnf.n, dtype=np.bool_)
        self.walker, self._energy = create_walker(cnf, self.occurrences, assignment, with_make_counts)
        updates_per_flip = STEP_OVERHEAD_UPDATES + len(cnf.literals) // max(cnf.n, 1)
        self._slice_steps = max(steps_per_flip * SLICE_UPDATES // updates_per_flip, 1)

    def run_kernel(self, step_kernel: StepKernel, *arguments: object) -> SolverResult:
        """Search until a solution or the step limit. Rejected proposals count as steps."""
        self._step_kernel, self._arguments = step_kernel, arguments
        run_resumable(self)
        return SolverResult(
            "censored" if self._energy else "solved",
            self._step,
            self.walker.assignment,
            self._energy,
            occurrences=self.occurrences,
        )

    @property
    def is_finished(self) -> bool:
        return self._energy == 0 or self._step == self._step_limit

    def advance(self) -> None:
        stop_step = min(self._step + self._slice_steps, self._step_limit)
        self._step, self._energy = self._step_kernel(
            self.walker, self._energy, self._key, self._step, stop_step, *self._arguments
        )

    def export_state(self) -> Mapping[str, ArrayLike]:
        # The assignment determines the violated clauses but not their order, on which later draws depend.
        return {
            "step": self._step,
            "assignment": np.packbits(self.walker.assignment),
            "violated": self.walker.violated[: self._energy],
        }

    def import_state(self, state: State) -> None:
        assignment = np.unpackbits(state["assignment"], count=self._cnf.n).view(np.bool_)
        with_make_counts = self.walker.make_counts is not None
        del self.walker  # frees its arrays before the new ones are allocated
        self.walker, self._energy = create_walker(self._cnf, self.occurrences, assignment, with_make_counts)
        self.walker.violated[: self._energy] = state["violated"]
        self.walker.violated_indices[state["violated"]] = np.arange(self._energy)
        self._step = int(state["step"])
