"""The run loop of every population model: burn-in, measurement, the trace and checkpoints."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.checkpoints import run_resumable
from randsat_ray.kernels.arrays import copy_aligned
from randsat_ray.kernels.random import Key, create_generator
from randsat_ray.population.convergence import ConvergenceMonitor, Stage, StationarityMonitor
from randsat_ray.population.model import Iteration, Observables, PopulationModel, State
from randsat_ray.population.results import Doubles, PopulationResult, Trace


def run_population(model: PopulationModel, key: Key, schedule: int | ConvergenceMonitor) -> PopulationResult:
    """Iterate `model` through burn-in and measurement. The result is a pure function of the arguments.

    Args:
        key: The source of all randomness, such as `keys.other`.
        schedule: The monitor that sets the length of the run and tests its convergence. A number of
            iterations stands for `StationarityMonitor(iterations)`.

    Raises:
        TypeError: If an entry of the model's state is not a numeric array.
        ValueError: If the observables are missing or change their names, or `schedule` plans no iteration.
    """
    monitor = schedule if isinstance(schedule, ConvergenceMonitor) else StationarityMonitor(schedule)
    run = _PopulationRun(model, key, monitor)
    run_resumable(run)
    return PopulationResult(run.trace, monitor.is_converged(run.trace), run.summary)


class _PopulationRun:
    """A `Resumable` whose slice is one call of `update_state`."""

    def __init__(self, model: PopulationModel, key: Key, monitor: ConvergenceMonitor) -> None:
        self._model, self._key, self._monitor = model, key, monitor
        self._state: State = {}
        self._columns: dict[str, Doubles] = {}  # the trace, with unused capacity at the end
        self._length = self._capacity = 0
        self._stage = monitor.plan_stage(Trace({}, 0))
        self.summary: dict[str, NDArray[Any]] = {}
        if self.is_finished:
            raise ValueError(f"the first stage must end after at least one iteration, got {self._stage}")

    @property
    def is_finished(self) -> bool:
        return self._length >= self._stage.end

    @property
    def trace(self) -> Trace:
        observables = {name: column[: self._length] for name, column in self._columns.items()}
        return Trace(observables, self._stage.burn_in_length)

    def advance(self) -> None:
        model = self._model
        if self._length == 0:
            self._state = dict(model.initialize_state(create_generator(self._key)))
            _normalize_state(self._state)
        iteration = self._plan_iteration()
        model.update_state(self._state, iteration)
        _normalize_state(self._state)
        self._append_observables(model.measure_observables(self._state, iteration), iteration.count)
        if self._length == self._stage.end:
            self._stage = self._monitor.plan_stage(self.trace)
        if self.is_finished:
            self.summary = {
                name: np.asarray(value, order="C")
                for name, value in model.summarize_state(self._state).items()
            }
            self._state = {}

    def export_state(self) -> Mapping[str, ArrayLike]:
        groups = {"state": self._state, "trace": self.trace.observables, "summary": self.summary}
        arrays = {f"{group}.{name}": array for group in groups for name, array in groups[group].items()}
        return {"stage": np.array(self._stage), **arrays}

    def import_state(self, state: Mapping[str, NDArray[Any]]) -> None:
        def select_group(prefix: str) -> State:
            return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}

        self._stage = Stage(*state["stage"].tolist())
        self._state = {name: copy_aligned(array) for name, array in select_group("state.").items()}
        self._columns, self.summary = select_group("trace."), select_group("summary.")
        self._length = self._capacity = len(Trace(self._columns, 0))

    def _plan_iteration(self) -> Iteration:
        """Return the next batch, which crosses neither the end of the burn-in nor that of the stage."""
        burn_in_length, end = self._stage
        is_burn_in = self._length < burn_in_length
        remaining_count = (min(burn_in_length, end) if is_burn_in else end) - self._length
        count = min(self._model.max_batch_size or 1, remaining_count)
        return Iteration(self._key, self._length, count, is_burn_in)

    def _append_observables(self, observables: Observables, count: int) -> None:
        start, end = self._length, self._length + count
        if start == 0:
            first_axis = 1 if self._model.max_batch_size else 0
            shapes = {name: np.shape(value)[first_axis:] for name, value in observables.items()}
            self._columns = {name: np.empty((0, *shape)) for name, shape in shapes.items()}
        if not observables or observables.keys() != self._columns.keys():
            raise ValueError(
                "measure_observables must return the same names in every iteration, and at least one: "
                f"got {list(observables)} in iteration {start}, and {list(self._columns)} in iteration 0"
            )
        if end > self._capacity:
            self._capacity = max(self._stage.end, 2 * start)
            for name, column in self._columns.items():
                padding = np.empty((self._capacity - start, *column.shape[1:]))
                self._columns[name] = np.concatenate([column[:start], padding])
        rows = slice(start, end) if self._model.max_batch_size else start
        for name, value in observables.items():
            self._columns[name][rows] = value
        self._length = end


def _normalize_state(state: State) -> None:
    """Give `state` the types and memory order that it has after a checkpoint, as both can affect rounding."""
    for name, array in state.items():
        if not isinstance(array, (np.ndarray, np.generic)) or array.dtype.hasobject:
            raise TypeError(f"state[{name!r}] must be a numeric numpy array, got {array!r:.60}")
        state[name] = np.asarray(array, order="C")
