"""The inputs and outputs of a threshold search."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

TransitionKind = Literal["crossing", "onset", "jump"]
QuantityKind = Literal["probability", "mean", "exact"]
Status = Literal["done", "partial", "unconverged", "not_bracketed", "absent", "poor_fit", "out_of_domain"]
# (size, axis value). The search's `SizePlan` defines the meaning of the size.
ProbePosition = tuple[int, float]


@dataclass(frozen=True)
class FixedSize:
    """The search sets no size parameter, as for theory. Every position has size 1."""

    sizes = (1,)


@dataclass(frozen=True)
class FormulaSizes:
    """The size of a position is n. The locations at two or more sizes are extrapolated to infinite n."""

    sizes: tuple[int, ...]  # ascending
    exponent: float | None = None  # of the drift with n, if it is known


@dataclass(frozen=True)
class PopulationDoubling:
    """The search is repeated at sizes 2, 4, ..., which multiply the population size and the iterations."""

    max_doublings: int
    sizes = (1,)  # of the first stage


SizePlan = FixedSize | FormulaSizes | PopulationDoubling


class SearchSpecification(NamedTuple):
    """A search in [low, high] for where a quantity crosses `level`, first leaves zero, or jumps."""

    low: float
    high: float
    find: TransitionKind
    level: float  # for an onset, magnitudes up to this count as zero; 0 derives a tolerance from the samples
    stderr: float  # the target error of the location; with several sizes, of the limit
    max_samples: int  # the budget of all probes and sizes together
    quantity_kind: QuantityKind
    size_plan: SizePlan
    snap_to_axis: Callable[[int, float], float]  # (size, x) -> the nearest axis value that is valid there
    shared_samples: bool  # sample i uses the same formula key at every axis value of one size
    base_sample_count: int  # the unit of the sample counts of probes
    seed: int
    has_guide: bool = False  # every probe has a `guide`
    # The error at which a limit is `done` if `stderr` is unreachable. Only a default `stderr` has one.
    acceptable_stderr: float = 0

    @property
    def is_exact(self) -> bool:
        """Whether the quantity is deterministic, with only a numerical error."""
        return self.quantity_kind == "exact"

    def get_formula_size(self, size: int) -> int | None:
        """Return the n that the size of a position denotes, or None if the search sets no n."""
        return size if isinstance(self.size_plan, FormulaSizes) else None


class Probe(NamedTuple):
    """Samples 0 to N - 1 at one position. All arrays have shape (N,)."""

    values: NDArray[np.float64]  # NaN where the quantity is undefined
    undecided: NDArray[np.bool_]
    converged: bool | NDArray[np.bool_] = True  # for all samples, or for each
    error: float = 0.0  # the numerical error of an exact value, or an error common to all samples
    guide: Probe | None = None  # a quantity that jumps at an edge of the window where this one is nonzero

    @property
    def is_converged(self) -> bool:
        """Whether every sample has converged."""
        return bool(np.all(self.converged))

    def select_samples(self, mask: bool | NDArray[np.bool_]) -> Probe:
        """Return a copy without a guide, in which the samples outside `mask` are undefined."""
        values = np.where(mask, self.values, np.nan)
        return Probe(values, self.undecided, ~np.asarray(mask) | self.converged, self.error)


class ThresholdEstimate(NamedTuple):
    """One row of the `thresholds` view. A field that the samples do not determine is None."""

    size: int | None  # n; None for the limit, and if the search sets no n
    value: float | None = None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    status: Status = "partial"
    exponent: float | None = None
    fit_p: float | None = None
    shift: float | None = None  # of the limit when the smallest size is dropped, or by the last doubling
    samples: int = 0
    width: float | None = None
    reason: str | None = None  # why the status is not `done`


class Round(NamedTuple):
    """The samples that a search needs next, and its estimates so far."""

    requests: dict[ProbePosition, int]  # the total sample count at each position that needs more
    estimates: list[ThresholdEstimate]


Rounds = Generator[Round, Mapping[ProbePosition, Probe], list[ThresholdEstimate]]
