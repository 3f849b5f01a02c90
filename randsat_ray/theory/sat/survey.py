"""The complexity of random k-SAT by survey propagation, and the satisfiability threshold that it predicts."""

from functools import cache
from math import log, log1p

from randsat_ray.theory.approximation import Approximation
from randsat_ray.theory.numerics.grid import Distribution
from randsat_ray.theory.numerics.iteration import iterate_to_fixed_point
from randsat_ray.theory.sat.entropy import compute_first_moment_bound
from randsat_ray.theory.sat.evolution import create_coarse_grid
from randsat_ray.theory.sat.survey_evolution import Complexity, SurveyEvolution

MAX_K = 20

_GRID_STEP, _FINER_GRID_STEPS = 1 / 2, (1 / 3, 1 / 4)
_HALF_WIDTHS = (32, 48, 64, 96)
_MAX_ITERATIONS = 2000
_MAX_DIVERGENT_ITERATIONS = 50
# On a plateau with no fixed point, iteration i still changes the moments by about 1/i², far above this.
_TOLERANCE = 1e-11
_ERROR_FLOOR = 1e-9  # exceeds the error of the finest grid, in case two grids agree by coincidence
_MAX_CONVERGED_ERROR = 1e-6
_MAX_NEWTON_ITERATIONS = 8


def compute_complexity(k: int, d: float) -> Approximation:
    """Return the complexity at the fixed point reached from ρ = 1/2; exactly 0 if that is ρ = 0."""
    return _compute_complexity_and_slope(k, d)[0]


@cache
def compute_d_sat(k: int) -> Approximation:
    """Return the mean degree at which the complexity crosses zero, for 2 <= k <= MAX_K."""
    if k == 2:
        return Approximation(2.0, 0.0)
    # Newton's method. The threshold is 2^k ln 2 - O(1) in alpha, and the curve is nearly linear.
    d = k * (2**k * log(2) - 1)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        complexity, slope = _compute_complexity_and_slope(k, d)
        d -= complexity.value / slope
        if abs(complexity.value) <= complexity.error:
            return Approximation(d, complexity.error / -slope, complexity.converged)
    return Approximation(d, abs(complexity.value / slope), converged=False)


def _compute_complexity_and_slope(k: int, d: float) -> tuple[Approximation, float]:
    # For d > 2 the log-odds of 2-SAT diverge, but near d = 2 too slowly to leave the grid.
    is_divergent = k == 2 and d > 2
    recursions = (
        SurveyEvolution(k, d, create_coarse_grid(_GRID_STEP, half_width)) for half_width in _HALF_WIDTHS
    )
    result = iterate_to_fixed_point(
        recursions, _MAX_DIVERGENT_ITERATIONS if is_divergent else _MAX_ITERATIONS, _TOLERANCE
    )
    if not result.last.mass.any():
        return Approximation(0.0, 0.0), 0.0
    if result.converged:
        (value, slope), error = _evaluate_on_finer_grids(k, d, result.last)
        error += result.range_error
        return Approximation(value, error, converged=error <= _MAX_CONVERGED_ERROR), slope
    if result.iteration_count == 0:
        # The first iteration already exceeds the grid. P and Q are then near 0, and this is
        # approximately the value at ρ = 1/2.
        value, slope = compute_first_moment_bound(k, d).value, log1p(-(2.0**-k)) / k
    else:
        (value, slope), _ = _evaluate_on_finer_grids(k, d, result.previous)
    # The surveys may still converge to 0, or have no fixed point.
    return Approximation(value, abs(value) + _ERROR_FLOOR, converged=False), slope


def _evaluate_on_finer_grids(k: int, d: float, eta: Distribution) -> tuple[Complexity, float]:
    def evaluate_complexity(step: float) -> Complexity:
        grid = create_coarse_grid(step, eta.grid.half_width)
        return SurveyEvolution(k, d, grid).compute_complexity(eta.project_onto(grid))

    # The functional is stationary, so a finer grid needs one evaluation and no iteration of its own.
    coarse, fine = (evaluate_complexity(step) for step in _FINER_GRID_STEPS)
    return fine, abs(fine.value - coarse.value) + _ERROR_FLOOR
