"""A computed value with a bound on its numerical error."""

import sys
from typing import NamedTuple

# Relative rounding error allowed for a short chain of arithmetic and elementary functions.
ROUNDING_ERROR = 8 * sys.float_info.epsilon


class Approximation(NamedTuple):
    """The exact value lies in value ± error, unless `converged` is false."""

    value: float
    error: float
    converged: bool = True


def add_rounding_error(value: float) -> Approximation:
    """Return `value` with the rounding error of a computation that has no cancellation."""
    return Approximation(value, ROUNDING_ERROR * abs(value))
