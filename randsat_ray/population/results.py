"""What a population run returns: its trace, and the measurements made from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


class Measurement(NamedTuple):
    """One quantity of one run, and whether the population had converged."""

    value: float
    converged: bool


@dataclass(slots=True)
class Trace:
    """The observables of a run. `trace[name]` has shape (iterations, *shape of that observable)."""

    observables: Mapping[str, Doubles]
    burn_in_length: int  # the index of the first measured iteration; during burn-in, as planned so far

    def __len__(self) -> int:
        return len(next(iter(self.observables.values()), ()))

    def __getitem__(self, name: str) -> Doubles:
        return self.observables[name]

    def get_measured(self, name: str) -> Doubles:
        """Return the values of observable `name` after the burn-in."""
        return self.observables[name][self.burn_in_length :]


class PopulationResult(NamedTuple):
    trace: Trace
    converged: bool
    summary: Mapping[str, NDArray[Any]]  # from `PopulationModel.summarize_state`

    def compute_mean(self, name: str) -> float:
        """Return the mean of the scalar observable `name` over the measured iterations."""
        return float(self.trace.get_measured(name).mean())
