"""The joint histogram of a variable's marginals in two correlated random 2-SAT formulas.

The coarse grid gives the means of smooth functions, but bins have edges and the exact distribution has
atoms. So the recursion continues on a fine grid. A two-dimensional grid allows far fewer nodes per axis,
so they are aligned with the atoms, which lie at the logarithms of fractions with small prime factors.
"""

from math import log

import numpy as np

from randsat_ray.theory.numerics.grid import Array, Grid
from randsat_ray.theory.sat.marginals import compute_log_odds_edges
from randsat_ray.theory.twosat.evolution import PairEvolution

# With this step, ln 3, ln 5 and ln 7 are each within 1/7 of a step of a node.
_GRID_STEP = log(2) / 31
_GRID_SIZES = (512, 768, 1024, 1536, 2048)
_RELATIVE_CAP = 0.45  # as a fraction of the grid's half-width
_MAX_TAIL_MASS = 2e-3  # beyond the cap; the error is about its square
_ITERATION_COUNT = 8


def compute_joint_histogram(d: float, t: float, coarse_grid: Grid, joint: Array, bin_count: int) -> Array:
    """Return the histogram of (σ(ξ₁), σ(ξ₂)) on the unit square, with shape (bin_count, bin_count).

    Args:
        joint: The fixed point of (ξ₁, ξ₂) at (d, t), with shape (coarse_grid.size, coarse_grid.size).
    """
    single = joint.sum(axis=0)
    # Linear weights are nonnegative, and keep an atom on its two adjacent nodes.
    for fine_grid in (Grid(_GRID_STEP, size, order=2) for size in _GRID_SIZES):
        if coarse_grid.compute_tail_mass(single, _RELATIVE_CAP * fine_grid.half_width) < _MAX_TAIL_MASS:
            break

    def iterate_and_bin(grid: Grid) -> Array:
        evolution = PairEvolution(d, grid, _RELATIVE_CAP * fine_grid.half_width)
        projection = grid.build_projection(coarse_grid.nodes)
        mass = projection @ (projection @ joint).T
        for _ in range(_ITERATION_COUNT):
            mass = evolution.compute_joint(mass.sum(axis=0), evolution.compute_coupling(mass), t)
        return _bin_joint(grid, mass, bin_count)

    fractions = iterate_and_bin(fine_grid)
    if fine_grid.size == _GRID_SIZES[-1]:
        # The tails may exceed the grid. The truncation error is smooth, so the coarse step can measure it.
        narrow_grid = Grid(
            coarse_grid.step, 2 * round(fine_grid.half_width / coarse_grid.step), coarse_grid.order
        )
        fractions += _bin_joint(coarse_grid, joint, bin_count) - iterate_and_bin(narrow_grid)
    if t == 1:  # projecting each coordinate separately has moved mass off the diagonal
        fractions = np.diag(fractions.sum(axis=0))
    fractions = np.maximum(fractions + fractions[::-1, ::-1], 0)
    return fractions / float(fractions.sum())


def _bin_joint(grid: Grid, joint: Array, bin_count: int) -> Array:
    return _bin_rows(grid, _bin_rows(grid, joint, bin_count).T, bin_count)


def _bin_rows(grid: Grid, mass: Array, bin_count: int) -> Array:
    """Bin σ(ξ) along the first axis, with each node's mass uniform on its cell."""
    cells, cell_fractions = np.divmod(compute_log_odds_edges(bin_count) / grid.step + (grid.size + 1) / 2, 1)
    cell_indices, cumulative = cells.astype(np.intp), np.cumsum(mass, axis=0)
    mass_below_edges = cumulative[cell_indices] - (1 - cell_fractions)[:, None] * mass[cell_indices]
    return np.asarray(np.diff(mass_below_edges, axis=0, prepend=0.0, append=cumulative[-1:]))
