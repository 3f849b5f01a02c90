"""Density evolution for survey propagation on random k-SAT, and its complexity.

    η = ln(ρ / (1-ρ))    ρ: the probability that a variable is forced to violate the receiving clause
    u = -ln(1-w)         w: a product of k-1 independent ρ
    x = -ln P, y = -ln Q independent sums of Poisson(d/2) terms u
    η = ln(e^y - 1) - x

The distribution of η sums to less than 1. The remainder is at ρ = 0, and such an input gives w = 0.
"""

from math import expm1
from typing import NamedTuple

import numpy as np

from randsat_ray.theory.numerics.grid import (
    Array,
    Grid,
    compute_mean,
    compute_poisson_sum,
    convolve_distributions,
    restrict_to_half_line,
)
from randsat_ray.theory.sat.evolution import build_probability_product, compute_min_message, compute_softplus

# Sums are cheap, and need a finer grid than products do: interpolation is one-sided at y = 0.
_SUM_REFINEMENT = 12
_SUM_ORDER = 8
# Detect the trivial fixed point early: at large k, decaying surveys make y narrower than the grid resolves.
_BOUND_ITERATIONS = 16


class Complexity(NamedTuple):
    value: float
    slope: float  # with respect to d, along the fixed points


def is_in_trivial_basin(k: int, d: float, mean_survey: float) -> bool:
    """Return whether E ρ provably converges to 0 from `mean_survey`.

    An iteration maps E ρ to (1 - E[PQ / (P + Q - PQ)]) / 2, which is at most (1 - E PQ) / 2. That bound is an
    increasing function of E ρ alone, and is below (d/2) (E ρ)^(k-1).
    """
    bound = abs(mean_survey)
    for _ in range(_BOUND_ITERATIONS):
        bound = -expm1(-d * bound ** (k - 1)) / 2
    return d / 2 * bound ** (k - 2) <= 1


class SurveyEvolution:
    """The recursion for the distribution of η at one (k, d), on one grid."""

    def __init__(self, k: int, d: float, grid: Grid) -> None:
        self.k, self.d, self.grid = k, d, grid
        self._sum_grid = Grid(grid.step / _SUM_REFINEMENT, grid.size * _SUM_REFINEMENT, _SUM_ORDER)
        self._softplus = compute_softplus(grid.nodes)
        self._rho = -np.expm1(-self._softplus)
        self._product = build_probability_product(grid)
        self._clause_to_u = self._sum_grid.build_projection(self._softplus)

        positive_nodes = self._sum_grid.nodes[self._sum_grid.nodes > 0]
        self._to_minus_x = grid.build_projection(-np.append(0.0, positive_nodes))
        self._y_to_log_odds = grid.build_projection(np.log(np.expm1(positive_nodes)))

    def compute_mean_survey(self, eta: Array) -> float:
        return compute_mean(eta, self._rho)

    def compute_distance(self, first: Array, second: Array) -> float:
        """Compare the first two moments of ρ, in which the rounding noise of single masses cancels."""
        return sum(abs(compute_mean(first - second, self._rho**order)) for order in (1, 2))

    def advance_distribution(self, eta: Array) -> tuple[Array, float]:
        """Return the next distribution of η and its range error. Both are 0 in the trivial basin."""
        if is_in_trivial_basin(self.k, self.d, self.compute_mean_survey(eta)):
            return np.zeros_like(eta), 0.0
        clause_mass = self._product.combine_copies(eta, self.k - 1)
        y, half_width = self._sum_messages(clause_mass), self.grid.half_width
        # A narrow distribution can wrap around entirely, which only its mean reveals.
        has_wrapped = self._compute_mean_sum(clause_mass) > 0.75 * half_width
        tail_mass = 1.0 if has_wrapped else self._sum_grid.compute_tail_mass(y, 0.75 * half_width)
        return self._compute_surveys(y), half_width * tail_mass + self.d * compute_min_message(self.grid)

    def compute_complexity(self, eta: Array) -> Complexity:
        """Return E ln(P + Q - PQ) - d (k-1)/k E ln(1 - ρ₁···ρ_k).

        It is stationary at a fixed point, so an error in `eta` enters only at second order.
        """
        clause_mass = self._product.combine_copies(eta, self.k - 1)
        next_eta = self._compute_surveys(self._sum_messages(clause_mass))
        # P + Q - PQ = Q / (1-ρ)
        variable_term = compute_mean(next_eta, self._softplus) - self._compute_mean_sum(clause_mass)
        slope = -compute_mean(self._product.combine_pair(clause_mass, eta), self._softplus) / self.k
        return Complexity(variable_term - self.d * (self.k - 1) * slope, slope)

    def _compute_mean_sum(self, clause_mass: Array) -> float:
        return self.d / 2 * compute_mean(clause_mass, self._softplus)

    def _sum_messages(self, clause_mass: Array) -> Array:
        """Return the common distribution of x and y, given that of the log-odds of w."""
        return compute_poisson_sum(self._clause_to_u @ clause_mass, self.d / 2)

    def _compute_surveys(self, y: Array) -> Array:
        """Return the distribution of η, given that of y."""
        half_line_mass = restrict_to_half_line(y, _SUM_ORDER)
        return convolve_distributions(
            self._y_to_log_odds @ half_line_mass[1:], self._to_minus_x @ half_line_mass
        )
