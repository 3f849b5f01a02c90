"""The influence of the most biased boundary on random k-SAT, and the degree at which it becomes positive.

Iteration at fixed d stalls near the onset. So the influence is fixed instead and d is adjusted in every
iteration, which converges quickly on the whole branch of biased fixed points, stable or not. The onset is
the minimum of d on that branch: at zero influence if it is continuous, and at a fold otherwise.
"""

from functools import cache
from math import expm1, inf, log1p, sqrt
from typing import NamedTuple

from randsat_ray.theory.approximation import Approximation
from randsat_ray.theory.numerics.grid import Array
from randsat_ray.theory.sat.boundary_evolution import BoundaryEvolution
from randsat_ray.theory.sat.evolution import create_coarse_grid
from randsat_ray.theory.sat.pure_literal import compute_d_pure, compute_twosat_impure_fraction

MAX_K = 20

_COARSE_GRID, _FINE_GRID = create_coarse_grid(1 / 2, 32), create_coarse_grid(1 / 3, 40)
_MAX_ITERATIONS = 300
_TOLERANCE = 1e-9  # on the change per iteration, which each iteration at least halves
_ERROR_FLOOR = 2e-8  # exceeds the iteration error; needed if the two grids agree by coincidence
_MAX_CONVERGED_ERROR = 1e-4
_SCAN_POINT_COUNT = 8
_MAX_DEPTH_RATIO = 1.15  # per iteration; a larger change of the depth would need an extreme d
_MIN_DEPTH = 1e-4  # below this, rounding errors dominate d


class Onset(NamedTuple):
    d: Approximation
    jump: float  # the influence just above d; 0 if the onset is continuous


class BiasedBranch:
    """The biased fixed points for d <= d_pure on one grid, parametrised by depth = -ln(1 - 2 influence)."""

    def __init__(self, evolution: BoundaryEvolution, k: int) -> None:
        self._evolution, self._d = evolution, compute_d_pure(k).value
        self._eta = _iterate_from_boundary(evolution, self._d)
        self._depth = self.max_depth = -log1p(-2 * evolution.compute_influence(self._eta))

    def find_degree(self, depth: float) -> float:
        """Return the d whose fixed point has this `depth`, by continuation from the previous call.

        Raises:
            ArithmeticError: The iteration does not converge.
        """
        change = inf
        for _ in range(_MAX_ITERATIONS):
            self._depth = max(self._depth / _MAX_DEPTH_RATIO, min(depth, self._depth * _MAX_DEPTH_RATIO))
            term_spectrum = self._evolution.compute_term_spectrum(self._eta)
            influence, slope = self._evolution.compute_influence_and_slope(term_spectrum, self._d)
            previous_change, change = change, (_convert_depth_to_influence(self._depth) - influence) / slope
            self._d += change
            self._eta = self._evolution.sum_terms(term_spectrum, self._d)
            if self._depth == depth and abs(previous_change) + abs(change) <= _TOLERANCE:
                return self._d
        raise ArithmeticError(f"no fixed point found at depth = {depth} in {_MAX_ITERATIONS} iterations")


@cache
def find_onset(k: int) -> Onset:
    """Return the smallest d at which the influence is positive, for 2 <= k <= MAX_K."""
    if k == 2:
        return Onset(compute_d_pure(k), 0.0)
    from scipy.optimize import minimize_scalar

    coarse, fine = _create_branches(k)
    scan_depths = [coarse.max_depth * i / _SCAN_POINT_COUNT for i in range(_SCAN_POINT_COUNT, 0, -1)]
    scan_depths += [2 * _MIN_DEPTH, _MIN_DEPTH]
    degrees = [compute_d_pure(k).value]
    for i, depth in enumerate(scan_depths[1:], start=1):
        degrees.append(coarse.find_degree(depth))
        if degrees[i] > degrees[i - 1]:
            # The degree is stationary at the fold, so the finer grid needs no search of its own.
            bounds = depth, scan_depths[max(i - 2, 0)]
            fold = minimize_scalar(
                coarse.find_degree, bounds=bounds, method="bounded", options={"xatol": 5e-5}
            )
            d = fine.find_degree(float(fold.x))
            error = abs(d - float(fold.fun)) + _ERROR_FLOOR
            return Onset(Approximation(d, error), _convert_depth_to_influence(fold.x))
    # By symmetry d is even in the influence, so the remaining decrease is a third of the last one.
    d, remaining_decrease = fine.find_degree(_MIN_DEPTH), (degrees[-2] - degrees[-1]) / 3
    error = abs(d - degrees[-1]) + remaining_decrease + _ERROR_FLOOR
    return Onset(Approximation(d - remaining_decrease, error), 0.0)


def compute_influence(k: int, d: float) -> Approximation:
    """Return the limit of E σ(η) - 1/2 from η = +∞: exactly 0 below the onset."""
    if k == 2:
        # Apart from its atom at +∞, η has the symmetric distribution at the degree d (1 - x) < 2.
        x = compute_twosat_impure_fraction(d)
        return Approximation(x.value / 2, x.error / 2)
    if d < compute_d_pure(k).value:
        return _compute_influence_below_d_pure(k, d)
    coarse, fine = (
        evolution.compute_influence(_iterate_from_boundary(evolution, d))
        for evolution in _create_evolutions(k)
    )
    return Approximation(min(fine, 0.5), abs(fine - coarse) + _ERROR_FLOOR)


def _compute_influence_below_d_pure(k: int, d: float) -> Approximation:
    from scipy.optimize import brentq

    (d_uniq, d_uniq_error, _), jump = find_onset(k)
    if d < d_uniq - d_uniq_error:
        return Approximation(0.0, 0.0)
    # d may be on either side of the onset. The influence grows at most as sqrt(d - d_uniq).
    if d <= d_uniq + d_uniq_error:
        midpoint = (jump + sqrt(2 * d_uniq_error)) / 2
        return Approximation(midpoint, midpoint, converged=False)
    coarse, fine = _create_branches(k)
    min_depth = max(-log1p(-2 * jump), _MIN_DEPTH)

    def compute_residual(depth: float) -> float:
        # The degree is nearly quadratic in the depth, so its square root is nearly linear.
        return sqrt(max(fine.find_degree(depth) - d_uniq, 0.0)) - sqrt(d - d_uniq)

    # The bracket extends slightly beyond d_pure, so that rounding cannot invalidate it.
    depth = brentq(compute_residual, 1.01 * fine.max_depth, min_depth, xtol=_ERROR_FLOOR)
    value = _convert_depth_to_influence(depth)
    # The influence is concave in d, so the slope of this chord bounds its derivative.
    error = (abs(coarse.find_degree(depth) - d) + _ERROR_FLOOR) * (value - jump) / (d - d_uniq) + _ERROR_FLOOR
    return Approximation(value, error, converged=error <= _MAX_CONVERGED_ERROR)


def _iterate_from_boundary(evolution: BoundaryEvolution, d: float) -> Array:
    """Return the fixed point reached from η = +∞. Convergence is fast for d >= d_pure."""
    eta = evolution.create_boundary_distribution()
    for _ in range(_MAX_ITERATIONS):
        previous, eta = eta, evolution.apply_recursion(eta, d)
        if abs(evolution.compute_influence(eta) - evolution.compute_influence(previous)) <= _TOLERANCE:
            return eta
    raise ArithmeticError(f"the influence did not converge at d = {d} in {_MAX_ITERATIONS} iterations")


def _create_evolutions(k: int) -> list[BoundaryEvolution]:
    return [BoundaryEvolution(k, grid) for grid in (_COARSE_GRID, _FINE_GRID)]


def _create_branches(k: int) -> list[BiasedBranch]:
    return [BiasedBranch(evolution, k) for evolution in _create_evolutions(k)]


def _convert_depth_to_influence(depth: float) -> float:
    return -expm1(-depth) / 2
