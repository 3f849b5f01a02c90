"""The large-n limits of decimated k-XORSAT, and of the undecimated formula's solutions and 2-core."""

from math import exp, expm1
from typing import NamedTuple

from randsat_ray.theory import xorsat
from randsat_ray.theory.approximation import ROUNDING_ERROR, Approximation


class DecimationLimits(NamedTuple):
    """Values per variable. a and b are the outer fixed points of φ, and c is the one with the larger Φ."""

    implied: Approximation  # a
    locked: Approximation  # b
    frozen: Approximation  # c
    nullity: Approximation  # Φ(c)
    bp_error: Approximation  # c - a
    reconstruction: Approximation  # b - c


class SolutionLimits(NamedTuple):
    satisfiable: Approximation
    nullity: Approximation
    has_core: Approximation
    core_variables: Approximation
    core_clauses: Approximation


def compute_decimation_limits(k: int, d: float, theta: float) -> DecimationLimits:
    """Return the limits after a fraction `theta` of the variables is fixed to a uniform solution.

    Within rounding error of a phase boundary, the error of a fraction covers its discontinuity.
    """
    a, b = _approximate_fixed_points(k, d, theta)
    low, high = approximate_potential(k, d, theta, a.value), approximate_potential(k, d, theta, b.value)
    c = b if high.value > low.value else a
    if abs(high.value - low.value) <= high.error + low.error:
        c = Approximation(c.value, b.value - a.value + max(a.error, b.error))
    # Φ is stationary at a fixed point, and a branch that is about to vanish never has the larger Φ.
    nullity = Approximation(max(low.value, high.value), max(low.error, high.error))
    return DecimationLimits(a, b, c, nullity, _subtract_approximations(c, a), _subtract_approximations(b, c))


def compute_solution_limits(k: int, d: float) -> SolutionLimits:
    """Return the limits for a formula with random right-hand sides and no fixed variables."""
    limits = compute_decimation_limits(k, d, 0.0)
    b, error, _ = limits.locked
    variables, clauses = zip(
        *(_compute_core_size(k, d, z) for z in (b, max(b - error, 0), min(b + error, 1))), strict=True
    )
    above_sat = _approximate_step_function(d, xorsat.compute_d_sat(k))
    return SolutionLimits(
        Approximation(1 - above_sat.value, above_sat.error),
        limits.nullity,
        _approximate_step_function(d, xorsat.compute_d_core(k)),
        _enclose_values(variables, relative_error=k * ROUNDING_ERROR),
        _enclose_values(clauses, relative_error=k * ROUNDING_ERROR),
    )


def approximate_potential(k: int, d: float, theta: float, z: float) -> Approximation:
    """Return Φ(z) with its rounding error. Rounding 1 - z moves the term with d by up to d times as much."""
    return Approximation(
        xorsat.compute_potential(k, d, theta, z), ROUNDING_ERROR * (1 + d * min(1, k * (1 - z)))
    )


def approximate_fixed_point_map(k: int, d: float, theta: float, z: float) -> Approximation:
    """Return φ(z) with its rounding error. Its two terms are positive."""
    value = xorsat.apply_fixed_point_map(k, d, theta, z)
    return Approximation(value, ROUNDING_ERROR * value)


def compute_random_guess_fraction(k: int, d: float, theta: float) -> float:
    """Return the fraction of variables to guess at random before unit propagation reaches the 2-core."""
    a, b = xorsat.find_outer_fixed_points(k, d, theta)
    boundaries = xorsat.compute_boundaries(k, d)
    if a == b or boundaries is None:
        return 0.0
    # Each guess reduces the nullity that BP reports, n Φ(a), by one until the lower branch ends.
    end_theta = max(theta, boundaries.propagation.value * (1 - 1e-9))
    end_fixed_point = xorsat.find_outer_fixed_points(k, d, end_theta)[0]
    return max(
        0.0,
        xorsat.compute_potential(k, d, theta, a) - xorsat.compute_potential(k, d, end_theta, end_fixed_point),
    )


def _approximate_fixed_points(k: int, d: float, theta: float) -> tuple[Approximation, Approximation]:
    # Rounding acts as a perturbation of d and theta. The fixed points increase with both, giving a bracket.
    scales = 1, 1 - k * ROUNDING_ERROR, 1 + k * ROUNDING_ERROR
    a, b = zip(
        *(xorsat.find_outer_fixed_points(k, d * scale, min(theta * scale, 1)) for scale in scales),
        strict=True,
    )
    return _enclose_values(a, relative_error=ROUNDING_ERROR), _enclose_values(
        b, relative_error=ROUNDING_ERROR
    )


def _compute_core_size(k: int, d: float, b: float) -> tuple[float, float]:
    """Return the variable count and the clause count of the 2-core, divided by n."""
    x = d * b ** (k - 1)
    return -expm1(-x) - x * exp(-x), d / k * b**k


def _enclose_values(values: tuple[float, ...], relative_error: float) -> Approximation:
    """Return the first of (value, low, high), with an error that covers the other two."""
    value, low, high = values
    return Approximation(value, max(abs(value - low), abs(high - value)) + relative_error * value)


def _subtract_approximations(larger: Approximation, smaller: Approximation) -> Approximation:
    return Approximation(larger.value - smaller.value, larger.error + smaller.error)


def _approximate_step_function(d: float, threshold: Approximation) -> Approximation:
    """Return 0 below `threshold` and 1 above it, with error 1 where the side is uncertain."""
    return Approximation(float(d > threshold.value), float(abs(d - threshold.value) <= threshold.error))
