"""The histogram of the marginals of random k-SAT, from the fixed point of density evolution.

The coarse grid gives the means of smooth functions, but bins have edges and the exact distribution has
atoms. So the recursion continues on a grid that is fine enough to assign each atom to the correct bin.
"""

from collections.abc import Callable
from math import ceil, inf, log

import numpy as np

from randsat_ray.theory.numerics.grid import (
    Array,
    Distribution,
    Grid,
    compute_convolution_power,
    compute_signed_poisson_sum,
    remove_negative_mass,
)
from randsat_ray.theory.sat.evolution import BeliefEvolution, compute_clause_message, compute_softplus

_GRID_STEP = 1 / 512
# A narrow distribution has closely spaced atoms, so it gets a step below _GRID_STEP.
_MIN_GRID_SIZE = 2**15
# At large k, η sums many terms far smaller than a step, and a lower order distorts its distribution.
_INTERPOLATION_ORDER = 6
_HALF_WIDTHS = (4, 8, 16, 32, 64, 128)
_MASS_TOLERANCE = 1e-5
_MAX_ITERATIONS = 30
_FORCING_ZETA = 4.0  # a clause with a larger ζ almost forces its variable


def compute_marginal_histogram(
    k: int, d: float, eta: Distribution, bin_count: int, beta: float = inf
) -> Array:
    """Return the fraction of the marginals in each equal bin of [0, 1], with shape (bin_count,).

    Args:
        eta: The fixed point of the log-odds η at (k, d, beta), on a coarse grid.
    """
    sufficient_half_widths = (
        half_width
        for half_width in _HALF_WIDTHS
        if eta.grid.compute_tail_mass(eta.mass, half_width) < _MASS_TOLERANCE
    )
    width = 2 * next(sufficient_half_widths, _HALF_WIDTHS[-1])
    size = max(round(width / _GRID_STEP), _MIN_GRID_SIZE)
    grid = Grid(width / size, size, _INTERPOLATION_ORDER)
    apply_clause_map = (
        _build_binary_clause_map(grid, beta) if k == 2 else _build_long_clause_map(k, d, eta, grid, beta)
    )
    # Negative masses cancel in smooth functions only, and the fine grid would resolve and amplify them.
    mass = Distribution(eta.grid, remove_negative_mass(eta.mass)).project_onto(grid)
    fractions = _bin_marginals(grid, mass, bin_count)
    for _ in range(_MAX_ITERATIONS):
        mass = compute_signed_poisson_sum(apply_clause_map(mass), d)
        fractions, previous = _bin_marginals(grid, mass, bin_count), fractions
        if np.abs(fractions - previous).max() < _MASS_TOLERANCE:
            break
    return fractions


def compute_log_odds_edges(bin_count: int) -> Array:
    """Return the log-odds of the inner edges of equal bins of [0, 1], with shape (bin_count - 1,)."""
    edge_indices = np.arange(1, bin_count)
    return np.log(edge_indices / (bin_count - edge_indices))


def _build_binary_clause_map(grid: Grid, beta: float) -> Callable[[Array], Array]:
    """Return the map from the distribution of η to that of u, for k = 2."""
    eta_to_u = grid.build_projection(compute_clause_message(grid.nodes, beta))
    return lambda mass: eta_to_u @ mass


def _build_long_clause_map(
    k: int, d: float, eta: Distribution, grid: Grid, beta: float
) -> Callable[[Array], Array]:
    """Return the map from the distribution of η to that of u, for k >= 3.

    A table of all pairs of nodes would be too large, but t = -ln q is a sum of k-1 terms -ln p. That fails
    only near t = 0, where u diverges, so almost forcing clauses are taken from the coarse distribution `eta`.
    """
    zeta = eta.grid.nodes
    forcing_mass = BeliefEvolution(k, d, eta.grid).compute_zeta(eta.mass) * _compute_forcing_weight(zeta)
    forcing_u = grid.build_projection(compute_clause_message(zeta, beta)) @ forcing_mass

    half_width = 4 * ceil((k * log(2) + 12) / 4)  # well above the typical t, and a fast FFT size
    sum_grid = Grid(_GRID_STEP, round(2 * half_width / _GRID_STEP), _INTERPOLATION_ORDER)
    y = compute_softplus(-grid.nodes)
    eta_to_y = sum_grid.build_projection(y)
    is_positive = sum_grid.nodes > 0
    t = sum_grid.nodes[is_positive]
    zeta_of_t = -np.log(np.expm1(t))
    t_to_u = grid.build_projection(compute_clause_message(zeta_of_t, beta))
    # Weighting each term by p, and dividing by q afterwards, keeps large sums from wrapping around.
    p, nonforcing_weight_over_q = np.exp(-y), (1 - _compute_forcing_weight(zeta_of_t)) * np.exp(t)

    def apply_clause_map(mass: Array) -> Array:
        weighted = compute_convolution_power(eta_to_y @ (p * mass), k - 1)[is_positive]
        return np.asarray(forcing_u + t_to_u @ (weighted * nonforcing_weight_over_q))

    return apply_clause_map


def _compute_forcing_weight(zeta: Array) -> Array:
    """Return a step from 0 to 1 at _FORCING_ZETA that is smooth on the coarse grid."""
    return np.asarray((1 + np.tanh(zeta - _FORCING_ZETA)) / 2)


def _bin_marginals(grid: Grid, mass: Array, bin_count: int) -> Array:
    """Bin σ(η). Each node's mass is uniform on its cell, so an atom on an edge is split between bins."""
    cumulative = np.interp(compute_log_odds_edges(bin_count), grid.nodes + grid.step / 2, np.cumsum(mass))
    fractions = remove_negative_mass(np.diff(cumulative, prepend=0.0, append=1.0))
    symmetric: Array = fractions + fractions[::-1]
    return symmetric / float(symmetric.sum())
