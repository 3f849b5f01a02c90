"""Distributions of real random variables on a uniform grid, for density evolution.

A distribution is a float64 array of shape (grid.size,) with one mass per node. Mass between nodes is split
among the `order` nearest nodes by Lagrange weights, which preserves its first `order` moments. Some weights
are negative, so the array is not a histogram but a quadrature rule: it gives the mean of a smooth function
with an error of order step^order.

This module avoids BLAS, whose summation order depends on the thread count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from math import factorial
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Grid:
    """`size` nodes, `step` apart, with node size // 2 at zero. `size` and `order` are even.

    Sums of random variables wrap around, so a distribution must have negligible mass near both ends.
    """

    step: float
    size: int
    order: int

    @property
    def half_width(self) -> float:
        """The nodes cover [-half_width, half_width)."""
        return self.step * self.size / 2

    @cached_property
    def nodes(self) -> Array:
        return self.step * (np.arange(self.size, dtype=np.float64) - self.size // 2)

    def create_point_mass(self) -> Array:
        """Return the distribution of the constant 0."""
        return np.where(self.nodes == 0, 1.0, 0.0)

    def build_projection(self, points: Array) -> scipy.sparse.csc_array:
        """Return the matrix of shape (size, len(points)) that maps masses at `points` to the nodes.

        Points outside the grid are clipped to its ends.
        """
        max_offset = self.size // 2 - self.order // 2 - 1
        position = np.clip(points / self.step, -max_offset, max_offset)
        lower_node = np.floor(position)
        offsets = np.arange(1 - self.order // 2, 1 + self.order // 2, dtype=np.int32)
        rows = (lower_node.astype(np.int32) + self.size // 2)[:, None] + offsets
        weights = _compute_lagrange_weights(position - lower_node, offsets.tolist())
        column_starts = np.arange(0, rows.size + 1, self.order, dtype=np.int32)
        return scipy.sparse.csc_array(
            (weights.T.ravel(), rows.ravel(), column_starts), shape=(self.size, len(points))
        )

    def compute_tail_mass(self, mass: Array, distance: float) -> float:
        """Return the sum of the absolute masses at nodes further than `distance` from zero."""
        return float(np.abs(mass[np.abs(self.nodes) > distance]).sum())

    def compute_distance(self, first: Array, second: Array) -> float:
        """Return the Wasserstein-1 distance between two distributions."""
        return self.step * float(np.abs(np.cumsum(first - second)).sum())


class Distribution(NamedTuple):
    """An array of masses with its grid."""

    grid: Grid
    mass: Array

    def project_onto(self, grid: Grid) -> Array:
        """Return the masses of this distribution on another `grid`."""
        return np.asarray(grid.build_projection(self.grid.nodes) @ self.mass)


class PairOperation:
    """Computes the distribution of f(X, Y) for independent X and Y, with f symmetric and associative."""

    def __init__(self, grid: Grid, function: Callable[[Array, Array], Array]) -> None:
        self._first_indices, self._second_indices = np.triu_indices(grid.size)
        self._diagonal_indices = np.flatnonzero(self._first_indices == self._second_indices)
        self._projection = grid.build_projection(
            function(grid.nodes[self._first_indices], grid.nodes[self._second_indices])
        )

    def combine_pair(self, x: Array, y: Array) -> Array:
        """Return the distribution of f(X, Y), given the distributions `x` and `y`."""
        pair_masses = x[self._first_indices] * y[self._second_indices]
        pair_masses += pair_masses if x is y else x[self._second_indices] * y[self._first_indices]
        pair_masses[self._diagonal_indices] /= 2
        return np.asarray(self._projection @ pair_masses)

    def combine_copies(self, mass: Array, count: int) -> Array:
        """Combine `count` >= 1 independent copies, by repeated squaring."""
        if count == 1:
            return mass
        half = self.combine_copies(mass, count // 2)
        square = self.combine_pair(half, half)
        return self.combine_pair(square, mass) if count % 2 else square


def compute_mean(mass: Array, values: Array) -> float:
    """Return the mean of a function, given its `values` at the nodes."""
    return float((mass * values).sum())


def negate_variable(mass: Array) -> Array:
    """Return the distribution of -X, given that of X."""
    return np.roll(mass[::-1], 1)


def remove_negative_mass(mass: Array) -> Array:
    """Return a nearby nonnegative distribution, by cancelling negative masses against their neighbours."""
    cumulative = np.clip(np.cumsum(mass), 0.0, 1.0)
    monotone = (np.maximum.accumulate(cumulative) + np.minimum.accumulate(cumulative[::-1])[::-1]) / 2
    return np.asarray(np.diff(monotone, prepend=0.0))


def convolve_distributions(first: Array, second: Array) -> Array:
    """Return the distribution of X + Y for independent X and Y."""
    return _invert_spectrum(_compute_spectrum(first) * _compute_spectrum(second))


def compute_convolution_power(mass: Array, count: int) -> Array:
    """Return the distribution of a sum of `count` independent copies."""
    return _invert_spectrum(_compute_spectrum(mass) ** count)


def subtract_point_mass(mass: Array) -> Array:
    """Return `mass` minus a unit mass at zero, without cancellation if nearly all of `mass` is at zero."""
    difference = mass.copy()
    difference[mass.size // 2] = 0.0
    difference[mass.size // 2] = -difference.sum()
    return difference


def compute_signed_poisson_sum(mass: Array, mean_count: float) -> Array:
    """Return the distribution of a sum of Poisson(mean_count) independent terms with uniform signs."""
    exponent = _compute_spectrum(subtract_point_mass(mass)).real
    # The exact exponent is 0 at frequency 0 and never positive. Enforce both, because a large
    # `mean_count` amplifies rounding errors.
    return _invert_spectrum(np.exp(mean_count * np.minimum(exponent - exponent[0], 0.0)))


def compute_poisson_sum(mass: Array, mean_count: float) -> Array:
    """Return the distribution of a sum of Poisson(mean_count) independent terms.

    If `mass` sums to less than 1, the remainder is taken to be at zero.
    """
    exponent = _compute_spectrum(subtract_point_mass(mass))
    exponent = mean_count * (exponent - exponent[0])
    # Negative masses can make the exponent slightly positive. The cap only prevents overflow.
    return _invert_spectrum(np.exp(np.minimum(exponent.real, 20.0) + 1j * exponent.imag))


def restrict_to_half_line(mass: Array, order: int) -> Array:
    """Return the masses at the nodes >= 0, with shape (len(mass) // 2,), of a nonnegative variable.

    Interpolation leaves mass on a few negative nodes, where a function may be undefined. That mass moves to
    the first `order` nonnegative nodes, which preserves the first `order` moments.
    """
    zero_index, weights = mass.size // 2, _compute_extrapolation_weights(order)
    half_line_mass = mass[zero_index:].copy()
    half_line_mass[:order] += (weights * mass[zero_index - weights.shape[1] : zero_index]).sum(axis=1)
    return half_line_mass


@cache
def _compute_extrapolation_weights(order: int) -> Array:
    return _compute_lagrange_weights(np.arange(-3.0 * order, 0.0), list(range(order)))


def _compute_spectrum(mass: Array) -> NDArray[np.complex128]:
    return np.fft.rfft(np.fft.ifftshift(mass))


def _invert_spectrum(spectrum: NDArray[np.complex128] | Array) -> Array:
    return np.fft.fftshift(np.fft.irfft(spectrum))


def _compute_lagrange_weights(x: Array, nodes: list[int]) -> Array:
    """Return the Lagrange polynomials of consecutive integer `nodes` at x, as (len(nodes), len(x))."""
    # Prefix and suffix products omit each factor without dividing by it.
    node_count = len(nodes)
    weights = np.ones((node_count, len(x)))
    for j in range(1, node_count):
        np.multiply(weights[j - 1], x - nodes[j - 1], out=weights[j])
    right_product = np.ones(len(x))
    for j in reversed(range(node_count)):
        weights[j] *= right_product * (1 / (factorial(j) * factorial(node_count - 1 - j)))
        right_product *= nodes[j] - x
    return weights
