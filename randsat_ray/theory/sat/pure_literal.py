"""The core that pure literal elimination leaves of a random k-SAT formula (k >= 2).

A literal never becomes pure with probability x, the largest root of x = 1 - exp(-(d/2) x^(k-1)). For k >= 3
that is the equation of the 2-core of k-XORSAT at half the degree.
"""

from math import exp, expm1, log1p
from typing import NamedTuple

from randsat_ray.theory import xorsat
from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation
from randsat_ray.theory.numerics.roots import find_increasing_root
from randsat_ray.theory.xorsat import limits


class CoreLimits(NamedTuple):
    has_core: Approximation
    core_clauses: Approximation


def compute_d_pure(k: int) -> Approximation:
    """Return the infimum over z > 0 of z / (1 - e^(-z/2))^(k-1)."""
    return Approximation(2.0, 0.0) if k == 2 else _double_approximation(xorsat.compute_d_core(k))


def compute_core_limits(k: int, d: float) -> CoreLimits:
    """Return the limits of the probability of a nonempty core and of its clauses per variable, (d/k) x^k."""
    if k > 2:
        xorsat_limits = limits.compute_solution_limits(k, d / 2)
        return CoreLimits(xorsat_limits.has_core, _double_approximation(xorsat_limits.core_clauses))
    x, error, _ = compute_twosat_impure_fraction(d)
    # A core of 2-SAT is an implication cycle. The count of cycles of length l >= 2 is Poisson((d/2)^l / 2l).
    cycle_probability = -expm1(log1p(-d / 2) / 2 + d / 4) if d < 2 else 1.0
    return CoreLimits(
        Approximation(abs(cycle_probability), ROUNDING_ERROR), Approximation(d / 2 * x * x, 2 * d * x * error)
    )


def compute_twosat_impure_fraction(d: float) -> Approximation:
    """Return x, the fraction of literals that never become pure, for k = 2."""
    if d <= 2:
        return Approximation(0.0, 0.0)

    def evaluate_residual(x: float) -> tuple[float, float]:
        return x + expm1(-d / 2 * x), 1 - d / 2 * exp(-d / 2 * x)

    # The slope at a small root is about x / 2, and the rounding error of the residual is proportional to x.
    return Approximation(find_increasing_root(evaluate_residual, 0.0, 1.0, start=1.0), 2 * ROUNDING_ERROR)


def _double_approximation(approximation: Approximation) -> Approximation:
    return approximation._replace(value=2 * approximation.value, error=2 * approximation.error)
