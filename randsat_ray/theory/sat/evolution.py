"""Density evolution for Belief Propagation on random k-SAT, and its Bethe entropy.

    η = ln(p / (1-p))    p: the probability that a variable violates the clause that receives the message
    ζ = ln(q / (1-q))    q: a product of k-1 independent p
    u = -ln(1 - cq)      η is a sum of Poisson(d) independent u, each with a uniform sign

A violated clause has the weight e^-β, and c = 1 - e^-β. Hard clauses have β = ∞.

Every function in these coordinates is analytic within π of the real axis, so a coarse grid with
high-order interpolation suffices.
"""

from functools import lru_cache
from math import exp, expm1, inf, log

import numpy as np

from randsat_ray.theory.numerics.grid import (
    Array,
    Grid,
    PairOperation,
    compute_mean,
    compute_signed_poisson_sum,
    convolve_distributions,
    negate_variable,
    subtract_point_mass,
)

_INTERPOLATION_ORDER = 16


def compute_softplus(x: Array) -> Array:
    """Return ln(1 + e^x). It maps ζ to -ln(1-q), and -η to -ln p."""
    return np.logaddexp(0.0, x)


def compute_clause_message(zeta: Array, beta: float) -> Array:
    """Return u, without cancellation for any `zeta` and `beta`."""
    if beta == inf:
        return compute_softplus(zeta)
    log_c = log(-expm1(-beta)) if beta > 0 else -inf
    return compute_softplus(log_c - np.logaddexp(-zeta, -beta))


def create_coarse_grid(step: float, half_width: float) -> Grid:
    """Return a grid on [-half_width, half_width) with high-order interpolation."""
    return Grid(step, 2 * round(half_width / step), _INTERPOLATION_ORDER)


def compute_min_message(grid: Grid) -> float:
    """Return the smallest q that `grid` represents as log-odds. Smaller values are clipped to it."""
    return exp(-grid.half_width + grid.step * (grid.order / 2 + 1))


class BeliefEvolution:
    """The recursion for the distribution of η at one (k, d, β), on one grid."""

    def __init__(self, k: int, d: float, grid: Grid, beta: float = inf) -> None:
        self.k, self.d, self.grid = k, d, grid
        self._softplus = compute_softplus(grid.nodes)
        self._zeta_to_u = grid.build_projection(compute_clause_message(grid.nodes, beta))

    def compute_zeta(self, eta: Array) -> Array:
        """Return the distribution of ζ, given that of η."""
        return eta if self.k == 2 else build_probability_product(self.grid).combine_copies(eta, self.k - 1)

    def apply_recursion(self, eta: Array) -> Array:
        """Return the next distribution of η."""
        return compute_signed_poisson_sum(self._zeta_to_u @ self.compute_zeta(eta), self.d)

    def advance_distribution(self, eta: Array) -> tuple[Array, float]:
        """Return the next distribution of η, and a bound on the entropy's error from the grid's width."""
        grid, next_eta = self.grid, self.apply_recursion(eta)
        # Far less mass wraps around than lies in the outer quarter, and it moves by about `half_width`.
        wraparound_error = grid.half_width * grid.compute_tail_mass(next_eta, 0.75 * grid.half_width)
        return next_eta, wraparound_error + self.d * compute_min_message(grid)

    def compute_distance(self, first: Array, second: Array) -> float:
        return self.grid.compute_distance(first, second)

    def compute_bethe_entropy(self, eta: Array) -> float:
        """Return E ln(A+B) - d (k-1)/k E ln(1 - c p₁···p_k).

        It is stationary at a fixed point, so an error in `eta` enters only at second order.
        """
        u = self._zeta_to_u @ self.compute_zeta(eta)
        # ln(A+B) = ln B + softplus(ln(A/B)), and -ln B is a sum of Poisson(d/2) terms u.
        variable_term = compute_mean(
            compute_signed_poisson_sum(u, self.d), self._softplus
        ) - self.d / 2 * compute_mean(u, self.grid.nodes)
        # ln(1 - cpq) = softplus(η - u) - softplus(η), so the k-th factor costs only a convolution.
        clause_term = compute_mean(
            convolve_distributions(eta, subtract_point_mass(negate_variable(u))), self._softplus
        )
        return variable_term - self.d * (self.k - 1) / self.k * clause_term


@lru_cache(maxsize=8)
def build_probability_product(grid: Grid) -> PairOperation:
    """Return the operation that multiplies two probabilities, represented as log-odds."""
    # Cached: building it costs dozens of iterations, and the points of a sweep use only a few grids.
    return PairOperation(grid, _multiply_in_log_odds)


def _multiply_in_log_odds(x: Array, y: Array) -> Array:
    return np.asarray(-np.log(np.exp(-x) + np.exp(-y) + np.exp(-x - y)))
