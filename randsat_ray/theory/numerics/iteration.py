"""Fixed-point iteration of a distribution, on a grid that is widened as needed."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from randsat_ray.theory.numerics.grid import Array, Distribution, Grid

_RANGE_TOLERANCE = 5e-8


class Recursion(Protocol):
    """A map from distributions to distributions, discretised on `grid`."""

    grid: Grid

    def advance_distribution(self, mass: Array, /) -> tuple[Array, float]:
        """Return the next distribution and its range error."""

    def compute_distance(self, first: Array, second: Array, /) -> float: ...


class IterationResult(NamedTuple):
    """The last two distributions of an iteration, on a common grid."""

    previous: Distribution
    last: Distribution
    range_error: float  # bounds the effect of the grid's finite width on the mean of a logarithm
    iteration_count: int
    converged: bool


def iterate_to_fixed_point(
    recursions: Iterator[Recursion], max_iterations: int, tolerance: float
) -> IterationResult:
    """Iterate from a point mass at zero until successive distributions are closer than `tolerance`.

    Args:
        recursions: One recursion on successively wider grids. The next is used when an iteration's range
            error exceeds _RANGE_TOLERANCE. If none is left, the result is unconverged.
    """
    recursion = next(recursions)
    previous = last = Distribution(recursion.grid, recursion.grid.create_point_mass())
    iteration_count, range_error = 0, 0.0
    while iteration_count < max_iterations:
        next_mass, error = recursion.advance_distribution(last.mass)
        if error <= _RANGE_TOLERANCE:
            previous, last = last, Distribution(last.grid, next_mass)
            range_error = error
            iteration_count += 1
            if recursion.compute_distance(previous.mass, last.mass) < tolerance:
                return IterationResult(previous, last, range_error, iteration_count, converged=True)
        elif wider := next(recursions, None):
            recursion = wider
            previous, last = (
                Distribution(wider.grid, distribution.project_onto(wider.grid))
                for distribution in (previous, last)
            )
        else:
            break
    return IterationResult(previous, last, range_error, iteration_count, converged=False)
