"""The replica-symmetric entropy of random k-SAT (k >= 2), and its first and second moment bounds."""

from functools import cache
from math import expm1, inf, log, log1p
from typing import NamedTuple

import numpy as np

from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation
from randsat_ray.theory.numerics.grid import Array, Distribution
from randsat_ray.theory.numerics.iteration import IterationResult, iterate_to_fixed_point
from randsat_ray.theory.numerics.roots import find_increasing_root
from randsat_ray.theory.sat.evolution import BeliefEvolution, create_coarse_grid
from randsat_ray.theory.sat.marginals import compute_marginal_histogram

_GRID_STEP = 1 / 2
# An iteration's cost is quadratic in the grid's width for k >= 3. For k = 2 it is linear, and the tails
# are far wider.
_HALF_WIDTHS = (32, 48, 64, 96)
_TWOSAT_HALF_WIDTHS = tuple(2**power for power in range(5, 14))
_MAX_ITERATIONS = 2000
_MAX_DIVERGENT_ITERATIONS = 50
_TOLERANCE = 1e-6  # on the distance between successive distributions; the entropy's error is O(tolerance²)
_ERROR_FLOOR = 2e-9  # exceeds the error of the finer grid, in case the two grids agree by coincidence
_MAX_CONVERGED_ERROR = 1e-6


class EntropyResult(NamedTuple):
    """The entropy per variable, and the fraction of the marginals in each equal bin of [0, 1]."""

    entropy: Approximation
    marginals: Array  # shape (bin_count,)


def compute_entropy(k: int, d: float, bin_count: int, beta: float = inf) -> EntropyResult:
    """Return the Bethe entropy at the fixed point that density evolution reaches from p = 1/2.

    Without a fixed point, the result is unconverged and its error covers [0, ln 2].

    Args:
        bin_count: The number of bins in the histogram of marginals.
        beta: The inverse temperature; a violated clause has the weight e^-beta.
    """
    # Hard 2-SAT provably has a proper fixed point if and only if d < 2, however slow the convergence.
    is_divergent = k == 2 and d >= 2 and beta == inf
    half_widths = _TWOSAT_HALF_WIDTHS if k == 2 else _HALF_WIDTHS
    recursions = (
        BeliefEvolution(k, d, create_coarse_grid(_GRID_STEP, half_width), beta) for half_width in half_widths
    )
    result = iterate_to_fixed_point(
        recursions, _MAX_DIVERGENT_ITERATIONS if is_divergent else _MAX_ITERATIONS, _TOLERANCE
    )
    value, error = _compute_entropy_and_error(k, d, beta, result)
    has_fixed_point = (k == 2 and d < 2) or (result.converged and not is_divergent)
    if has_fixed_point:
        estimate = Approximation(value, error, converged=error <= _MAX_CONVERGED_ERROR)
    else:
        # The interval covers every entropy that a satisfiable formula can have.
        estimate = Approximation(value, max(error, abs(value), log(2) - value), converged=False)
    return EntropyResult(estimate, compute_marginal_histogram(k, d, result.last, bin_count, beta))


def compute_first_moment_bound(k: int, d: float, beta: float = inf) -> Approximation:
    """Return ln 2 + (d/k) ln(1 - (1 - e^-β) 2^-k), an upper bound on the entropy."""
    return _evaluate_linear_bound(d / k, log1p(expm1(-beta) * 2.0**-k))


def compute_second_moment_bound(k: int, d: float) -> Approximation:
    """Return (1-d) ln 2 + (d/k) ln((√y + 1/√y)^k - y^(-k/2)), where y > 0 has (1-y)(1+y)^(k-1) = 1."""
    if k == 2:
        return _evaluate_linear_bound(d / k, -log(2))
    x = _solve_balance_equation(k)
    return _evaluate_linear_bound(
        d / k, k * (log1p(-x / 2) - log1p(-x) / 2) + log1p(-((2 - x) ** -k)), cancellation_factor=k
    )


@cache
def compute_second_moment_limit(k: int) -> float:
    """Return the d up to which the balanced second moment method proves its lower bound on the entropy.

    With f(a) the mean product of a clause's weights y^(true literals) under two assignments of overlap a,
    H(a) + (d/k) ln f(a) must have its global maximum at a = 1/2. The relative error is below 1e-5.
    """
    if k == 2:
        return 2.0
    y = 1 - _solve_balance_equation(k)
    distances = np.geomspace(0.5, 1e-9, 20_000)  # 1 - a; overlaps below 1/2 have a smaller f
    a = 1 - distances
    f = (a * (1 + y * y) + 2 * distances * y) ** k - 2 * (a + distances * y) ** k + a**k
    entropy_loss = log(2) + a * np.log(a) + distances * np.log(distances)
    return k / float(np.max(np.log(f[1:] / f[0]) / entropy_loss[1:]))


def _solve_balance_equation(k: int) -> float:
    """Return 1 - y, where y > 0 has (1-y)(1+y)^(k-1) = 1, for k >= 3."""

    # At large k, y rounds to 1 and the two terms cancel, so work with x = 1 - y.
    def evaluate_balance(x: float) -> tuple[float, float]:
        power = (2 - x) ** (k - 2)
        return x * (2 - x) * power - 1, (2 - k * x) * power

    return find_increasing_root(evaluate_balance, 0.0, 2 / k, start=2.0 ** (1 - k))


def _evaluate_linear_bound(alpha: float, slope: float, cancellation_factor: int = 1) -> Approximation:
    """Return ln 2 + alpha · slope, where `slope` is a sum of terms `cancellation_factor` times as large."""
    return Approximation(
        log(2) + alpha * slope, ROUNDING_ERROR * (log(2) + cancellation_factor * alpha * abs(slope))
    )


def _compute_entropy_and_error(k: int, d: float, beta: float, result: IterationResult) -> tuple[float, float]:
    def evaluate_entropy(eta: Distribution, step: float) -> float:
        grid = create_coarse_grid(step, eta.grid.half_width)
        return BeliefEvolution(k, d, grid, beta).compute_bethe_entropy(eta.project_onto(grid))

    # The functional is stationary, so a finer grid needs one evaluation and no iteration of its own.
    # Large k amplifies the interpolation error, and needs finer grids.
    coarse_step, fine_step = (_GRID_STEP, 1 / 3) if k <= 5 else (1 / 3, 1 / 4)
    coarse, fine = evaluate_entropy(result.last, coarse_step), evaluate_entropy(result.last, fine_step)
    # Changes that shrink geometrically, or at least as 1/iteration_count², sum to less than this.
    iteration_error = result.iteration_count * abs(coarse - evaluate_entropy(result.previous, coarse_step))
    return fine, abs(fine - coarse) + iteration_error + result.range_error + _ERROR_FLOOR
