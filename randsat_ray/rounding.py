"""Converting a density or a budget to an integer count, independently of floating-point error."""

import math
from fractions import Fraction


def round_half_up(fraction: float, count: int, divisor: float = 1) -> int:
    """Return fraction * count / divisor, rounded half up. A float is read as its shortest decimal."""
    exact_divisor = Fraction(repr(divisor)) if isinstance(divisor, float) else divisor
    return math.floor(Fraction(repr(fraction)) * count / exact_divisor + Fraction(1, 2))
