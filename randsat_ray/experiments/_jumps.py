"""Predicates for `may_jump`: whether a point is in the finite-size window of a discontinuity."""

import math
from functools import lru_cache
from typing import Any, Literal

from randsat_ray.theory import xorsat

BoundaryName = Literal["reconstruction", "condensation", "propagation"]


def compute_window_width(n: int) -> float:
    """Return a bound on the finite-size shift of a discontinuity, in theta or relative to d."""
    return 4 / math.sqrt(n)


def is_below_window_end(point: Any, threshold_degree: float) -> bool:
    """Return whether `point.d` is below `threshold_degree` or inside its finite-size window."""
    return bool(point.d < threshold_degree * (1 + compute_window_width(point.n)))


@lru_cache(maxsize=4096)
def is_near_xorsat_boundary(boundary: BoundaryName, k: int, d: float, theta: float, n: int) -> bool:
    """Return whether a phase boundary of k-XORSAT is within the window of (d, theta) along either axis."""
    width, d_min = compute_window_width(n), xorsat.compute_d_min(k).value

    def compute_boundary_theta(degree: float) -> float:
        # The boundary starts at d_min, decreases with d, and is 0 once it has reached the d axis.
        boundaries = xorsat.compute_boundaries(k, max(degree, d_min * (1 + 1e-6)))
        return float(getattr(boundaries, boundary).value)

    if d * (1 + width) <= d_min or (max_theta := compute_boundary_theta(d * (1 - width))) == 0:
        return False
    if compute_boundary_theta(d * (1 + width)) <= theta <= max_theta:
        return True
    return d > d_min and abs(theta - compute_boundary_theta(d)) <= width
