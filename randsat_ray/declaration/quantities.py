"""The kinds of quantity, each with its estimator."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.declaration.domains import Domain
from randsat_ray.declaration.parameters import Formulas
from randsat_ray.declaration.published import Published
from randsat_ray.declaration.readings import Records, get_values_or_nan
from randsat_ray.ensembles.uniform import UNIFORM
from randsat_ray.statistics import estimators, moments
from randsat_ray.statistics.estimators import UNBOUNDED, Interval

UNCONVERGED_REASON = (
    "An iteration did not converge, as happens next to a transition. Raise `iterations` and "
    "`population_size` where the method has them, or move away from the transition."
)
UNDECIDED_REASON = "Some samples ran out of budget, and could change the value. Raise `budget`, or lower `n`."


class Estimate(NamedTuple):
    value: float | None
    stderr: float | None
    ci_low: float | None
    ci_high: float | None
    samples: int
    undecided: int
    reason: str | None = None  # why the status is not `done`
    in_domain: bool = True

    @property
    def status(self) -> str:
        return "done" if self.reason is None else "unconverged" if self.in_domain else "out_of_domain"


class Bin(NamedTuple):
    low: float
    high: float
    second_low: float | None  # in a joint histogram
    second_high: float | None
    share: float  # the fraction of the mass; named as the SQL column
    stderr: float | None
    samples: int
    reason: str | None = None
    in_domain: bool = True


@dataclass(frozen=True)
class Quantity:
    meaning: str
    _: KW_ONLY
    label: str = ""  # for figures, in matplotlib's mathtext
    domain: Domain | None = None  # None if it holds at every point
    same_as: str = ""  # a quantity whose samples this one reports under another name and domain


def _never_jump(point: Any) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Mean(Quantity):
    """A number, averaged over the samples in which it is defined."""

    between: tuple[float, float] = UNBOUNDED  # the range of one sample
    # Whether, at a point, a rare sample may lie anywhere in that range, as it may near a jump.
    may_jump: Callable[[Any], bool] = _never_jump
    # For a quantity that is zero outside a narrow window: one that jumps at its edge, to guide a search.
    guide: str = ""
    # Maps the records of all samples to this quantity's column, where one sample alone cannot define it.
    combine: Callable[[Records], Records] | None = None

    def estimate_column(self, column: Records, point: Any = None) -> Estimate:
        """Estimate from this quantity's column of the records. `point` is their `Parameters`."""
        if "error" in (column.dtype.names or ()):
            return _estimate_from_theory(*column.item())
        return self._estimate_from_samples(_select_valid_values(column), *_summarize_flags(column), point)

    def _estimate_from_samples(
        self, values: NDArray[np.float64], undecided_count: int, converged: bool, point: Any
    ) -> Estimate:
        interval = estimators.estimate_mean(values, self.between)
        if len(values) > 1 and self._is_jump_possible(point):
            low, high = self.between
            # Without a declared bound, a jump is of order 1.
            extremes = (low if low > -math.inf else -1.0, high if high < math.inf else 1.0)
            interval = estimators.widen_for_rare_values(interval, values, *extremes)
        return Estimate(
            *interval, len(values), undecided_count, _select_reason(undecided_count > 0, converged)
        )

    def _is_jump_possible(self, point: Any) -> bool:
        # A predicate locates the jumps of the uniform ensemble. In another they may be anywhere.
        if isinstance(point, Formulas) and point.get_ensemble() is not UNIFORM:
            return self.may_jump is not _never_jump
        return self.may_jump(point)


@dataclass(frozen=True, kw_only=True)
class Probability(Mean):
    """The probability of an event. Each sample is true or false."""

    between: tuple[float, float] = (0, 1)

    def _estimate_from_samples(
        self, values: NDArray[np.float64], undecided_count: int, converged: bool, point: Any
    ) -> Estimate:
        success_count = int(np.count_nonzero(values))
        if np.count_nonzero(values == 1) != success_count:
            raise ValueError(f"each sample of a Probability ({self.meaning}) must be true or false")
        interval = estimators.estimate_probability(
            success_count, len(values) - success_count, undecided_count
        )
        total_count = len(values) + undecided_count
        is_undecided = undecided_count > total_count * (interval.stderr or 0)
        if is_undecided and interval.stderr is not None:
            # Undecided formulas are the hard ones, so the fraction among the others is biased.
            stderr = math.hypot(interval.stderr, undecided_count / total_count / math.sqrt(12))
            interval = interval._replace(
                value=(success_count + undecided_count / 2) / total_count, stderr=stderr
            )
        return Estimate(*interval, len(values), undecided_count, _select_reason(is_undecided, converged))


@dataclass(frozen=True, kw_only=True)
class Size(Mean):
    """The size, over n, of something that a formula may lack, such as a core."""

    between: tuple[float, float] = (0, math.inf)
    may_jump: Callable[[Any], bool] = lambda point: True


@dataclass(frozen=True, kw_only=True)
class Location(Mean):
    """Where a transition lies along an axis. It is also listed in the view `thresholds`."""

    axis: str
    published: Published | None = None


@dataclass(frozen=True, kw_only=True)
class Moment(Mean):
    """A statistic of the samples of the quantity `of`. A method that lacks `of` returns it directly."""

    of: str
    statistic: ClassVar[Callable[[moments.Floats], Interval]]
    influences: ClassVar[Callable[[moments.Floats], moments.Floats]]

    def derive_estimate(self, source: Records) -> Estimate:
        values, (undecided_count, converged) = _select_valid_values(source), _summarize_flags(source)
        return Estimate(
            *type(self).statistic(values),
            len(values),
            undecided_count,
            _select_reason(undecided_count > 0, converged),
        )

    def linearize_samples(self, source: Records) -> Records:
        """Return samples whose mean is this statistic, as a search needs them."""
        column, is_valid = source.copy(), ~np.isnan(get_values_or_nan(source))
        column["value"][is_valid] = type(self).influences(_select_valid_values(source))
        return column


@dataclass(frozen=True, kw_only=True)
class Variance(Moment):
    between: tuple[float, float] = (0, math.inf)
    statistic, influences = moments.estimate_variance, moments.compute_variance_influences


class Skewness(Moment):
    statistic, influences = moments.estimate_skewness, moments.compute_skewness_influences


class Kurtosis(Moment):
    """The excess over a Gaussian's."""

    statistic, influences = moments.estimate_kurtosis, moments.compute_kurtosis_influences


@dataclass(frozen=True, kw_only=True)
class Histogram(Quantity):
    """A distribution. Each sample gives the fraction that falls in each of `bins` equal bins."""

    bins: int
    between: tuple[float, float]
    joint: bool = False  # of a pair of numbers: each sample gives a square array of fractions

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.bins,) * (1 + self.joint)

    def estimate_bins(self, column: Records) -> list[Bin]:
        fractions = _select_valid_values(column)
        count = len(fractions)
        if count == 0:
            return []
        errors = fractions.std(axis=0, ddof=1) / count**0.5 if count > 1 else None
        return self._build_bins(fractions.mean(axis=0), errors, count, column)

    def _build_bins(
        self, fractions: NDArray[np.float64], errors: NDArray[np.float64] | None, count: int, column: Records
    ) -> list[Bin]:
        undecided_count, converged = _summarize_flags(column)
        ranges = list(itertools.pairwise(np.linspace(*self.between, self.bins + 1).tolist()))
        second_ranges: Sequence[tuple[float | None, float | None]] = ranges if self.joint else [(None, None)]
        cells = [(low, high, *second) for low, high in ranges for second in second_ranges]
        stderrs = [None] * fractions.size if errors is None else errors.ravel().tolist()
        measured = zip(cells, fractions.ravel().tolist(), stderrs, strict=True)
        reason = _select_reason(undecided_count > 0, converged)
        return [Bin(*cell, fraction, error, count, reason) for cell, fraction, error in measured]


@dataclass(frozen=True, kw_only=True)
class Deviations(Histogram):
    """The distribution of the quantity `of` around its mean. A method that lacks `of` returns it directly."""

    of: str

    def derive_bins(self, source: Records) -> list[Bin]:
        values = _select_valid_values(source)
        count = len(values)
        if count == 0:
            return []
        fractions = np.histogram(estimators.compute_deviations(values), self.bins, self.between)[0] / count
        errors = np.sqrt(fractions * (1 - fractions) / (count - 1)) if count > 1 else None
        return self._build_bins(fractions, errors, count, source)


def _select_reason(is_undecided: bool, is_converged: bool) -> str | None:
    return UNDECIDED_REASON if is_undecided else None if is_converged else UNCONVERGED_REASON


def _summarize_flags(column: Records) -> tuple[int, bool]:
    """Return the number of undecided samples, and whether all have converged."""
    return len(column) - int(np.count_nonzero(column["decided"])), bool(column["converged"].all())


def _select_valid_values(column: Records) -> NDArray[np.float64]:
    values: NDArray[np.float64] = column["value"][column["defined"] & column["decided"]]
    return values


def _estimate_from_theory(
    value: float, error: float, converged: bool, defined: bool, decided: bool
) -> Estimate:
    if defined and decided:
        return Estimate(value, error, value - error, value + error, 1, 0, _select_reason(False, converged))
    return Estimate(*Interval(), 0, int(not decided), _select_reason(not decided, converged))
