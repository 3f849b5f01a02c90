"""The overlap of two correlated random 2-SAT formulas, and the variance of ln Z that follows from it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from randsat_ray.theory.approximation import Approximation
from randsat_ray.theory.numerics.anderson import find_fixed_point
from randsat_ray.theory.numerics.grid import Array, Grid
from randsat_ray.theory.twosat.evolution import PairEvolution
from randsat_ray.theory.twosat.marginals import compute_joint_histogram

_INTERPOLATION_ORDER = 24
_CAPS = (16, 24, 32, 48, 64, 96, 128, 192, 256)
_MAX_TAIL_MASS = 5e-6
_REFINEMENT_FACTOR = 1.5  # divides the step, or multiplies the cap
_SINGLE_TOLERANCE, _MAX_SINGLE_ITERATIONS = 1e-12, 10_000
_PAIR_TOLERANCE, _MAX_PAIR_ITERATIONS = 1e-9, 300
_SENSITIVITY = 20  # a generous estimate of a result's change per unit of mass moved
_NODE_COUNT, _REFINED_NODE_COUNT = 5, 8
_ERROR_FLOOR = 2e-9  # in case two grids agree by coincidence
_MAX_CONVERGED_ERROR = 2e-4
_SPARSE_DEGREE = 1e-6  # below this d, the correlation is a ratio that rounding errors dominate


class OverlapResult(NamedTuple):
    overlap: Approximation
    correlation: Approximation | None  # None at d = 0, where no marginal varies
    marginals: Array  # histogram of (σ(ξ₁), σ(ξ₂)) on the unit square, shape (bin_count, bin_count)


class SingleFixedPoint(NamedTuple):
    """A recursion, and the distribution of ξ in one formula at its fixed point."""

    evolution: PairEvolution
    single: Array


class _Discretizations(NamedTuple):
    base: SingleFixedPoint
    finer: SingleFixedPoint
    wider: SingleFixedPoint


class PairFixedPoint(NamedTuple):
    joint: Array  # the distribution of (ξ₁, ξ₂)
    error: float  # the iteration error of a mean under `joint`


def compute_overlap(d: float, t: float, bin_count: int) -> OverlapResult | None:
    """Return the observables at the fixed point, or None if no fixed point fits the widest grid.

    Args:
        t: The fraction of clauses that the two formulas have in common.
        bin_count: The number of bins per axis of the joint histogram of marginals.
    """
    discretizations = _find_discretizations(d)
    if discretizations is None:
        return None
    pairs = [
        (fixed_point.evolution, find_pair_fixed_point(fixed_point, t)) for fixed_point in discretizations
    ]
    overlaps = [Approximation(evolution.compute_overlap(pair.joint), pair.error) for evolution, pair in pairs]
    if d < _SPARSE_DEGREE:
        correlation = Approximation(t, d) if d > 0 else None
    else:
        correlation = _combine_refinements(
            *(
                Approximation(evolution.compute_correlation(pair.joint), pair.error)
                for evolution, pair in pairs
            )
        )
    evolution, pair = pairs[1]
    return OverlapResult(
        _combine_refinements(*overlaps),
        correlation,
        compute_joint_histogram(d, t, evolution.grid, pair.joint, bin_count),
    )


def compute_variance(d: float) -> Approximation | None:
    """Return the limit of Var(ln Z)/m, or None if no fixed point fits the widest grid."""
    discretizations = _find_discretizations(d)
    if discretizations is None:
        return None
    integrals = [integrate_overlap(fixed_point, _NODE_COUNT) for fixed_point in discretizations]
    return _combine_refinements(*integrals, integrate_overlap(discretizations.base, _REFINED_NODE_COUNT))


def estimate_memory(d: float) -> float:
    """Return an upper bound on the bytes that `compute_overlap` or `compute_variance` needs."""
    return 250e6 if d <= 1.95 else 400e6


def estimate_work(d: float) -> float:
    """Return the relative cost of a point. The grids widen as d approaches 2."""
    return min(1 / (1 - d / 2), _CAPS[-1] / 3) ** 1.5 if d < 2 else 1e-3


def build_quadrature(d: float, node_count: int) -> tuple[Array, Array]:
    """Return increasing nodes in t, and their weights, for the integral of the overlap over [0, 1].

    The overlap is singular at about t = 2/d, so the Gauss rule is taken in s = -ln(1 - td/2).
    """
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    nodes, weights = (nodes + 1) / 2, weights / 2
    if d < _SPARSE_DEGREE:
        return nodes, weights
    end = -np.log1p(-d / 2)
    return -np.expm1(-end * nodes) * 2 / d, weights * np.exp(-end * nodes) * end * 2 / d


def find_single_fixed_point(d: float, step: float, cap: float) -> SingleFixedPoint:
    """Return the fixed point of one formula, with grid spacing `step` and messages clipped to `cap`."""
    # Twice the cap, so that the sum of two clipped messages does not wrap around.
    grid = Grid(step, 2 * scipy.fft.next_fast_len(round(2 * cap / step), real=True), _INTERPOLATION_ORDER)
    evolution, single = PairEvolution(d, grid, cap), grid.create_point_mass()
    for _ in range(_MAX_SINGLE_ITERATIONS):
        single, previous = evolution.advance_single(single), single
        if np.abs(single - previous).sum() < _SINGLE_TOLERANCE:
            break
    return SingleFixedPoint(evolution, single)


def find_pair_fixed_point(fixed_point: SingleFixedPoint, t: float) -> PairFixedPoint:
    """Return the fixed point of two formulas that have a fraction `t` of their clauses in common."""
    evolution, single = fixed_point
    # The fixed point at t = 1. It is also the best initial value, since only t near 1 converges slowly.
    identical_joint = np.diag(single)
    if t == 1:
        return PairFixedPoint(identical_joint, 0.0)

    def advance_coupling(coupling: Array) -> Array:
        return evolution.compute_coupling(evolution.compute_joint(single, coupling, t))

    coupling, residual = find_fixed_point(
        advance_coupling, evolution.compute_coupling(identical_joint), _PAIR_TOLERANCE, _MAX_PAIR_ITERATIONS
    )
    contraction_rate = t * evolution.d / 2  # of the unaccelerated iteration
    return PairFixedPoint(
        evolution.compute_joint(single, coupling, t),
        _SENSITIVITY * residual * contraction_rate / (1 - contraction_rate),
    )


def integrate_overlap(fixed_point: SingleFixedPoint, nodes: int) -> Approximation:
    """Return Var(ln Z)/m = ∫₀¹ (overlap(t) - overlap(0)) dt, by a Gauss rule with `nodes` nodes."""
    evolution, single = fixed_point
    independent_overlap = evolution.compute_overlap(np.outer(single, single))
    value = error = 0.0
    for t, weight in zip(*build_quadrature(evolution.d, nodes), strict=True):
        pair = find_pair_fixed_point(fixed_point, t)
        value += weight * (evolution.compute_overlap(pair.joint) - independent_overlap)
        error += weight * pair.error
    return Approximation(float(value), float(error))


@lru_cache(maxsize=4)
def _find_discretizations(d: float) -> _Discretizations | None:
    """Return the fixed point on the narrowest sufficient grid, and on a finer and a wider one."""
    if d >= 2:
        return None
    for cap in _CAPS:
        step = 1 / 2 if cap <= 64 else 1.0
        base = find_single_fixed_point(d, step, cap)
        if base.evolution.grid.compute_tail_mass(base.single, cap) / 2 <= _MAX_TAIL_MASS:
            finer = find_single_fixed_point(d, step / _REFINEMENT_FACTOR, cap)
            wider = find_single_fixed_point(d, step, cap * _REFINEMENT_FACTOR)
            return _Discretizations(base, finer, wider)
    return None


def _combine_refinements(base: Approximation, *refined: Approximation) -> Approximation:
    """Apply all the refinements, which are nearly independent, and count each in full as an error."""
    changes = [estimate.value - base.value for estimate in refined]
    error = sum(map(abs, changes)) + sum(estimate.error for estimate in (base, *refined)) + _ERROR_FLOOR
    return Approximation(base.value + sum(changes), error, converged=error <= _MAX_CONVERGED_ERROR)
