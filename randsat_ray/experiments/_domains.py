"""The domain below the condensation threshold, common to several k-SAT experiments."""

import math
from typing import Any

from randsat_ray.theory.sat.condensation import get_condensation_degree

CONDENSATION = "condensation"
BELOW_CONDENSATION = "below the condensation threshold (d < 2 for k = 2)"


def is_below_condensation(point: Any) -> bool:
    """Return whether d (1 - e^-beta) is below the threshold at beta = inf: conservative at finite beta."""
    clause_strength = -math.expm1(-getattr(point, "beta", math.inf))
    return bool(point.d * clause_strength < get_condensation_degree(point.k))
