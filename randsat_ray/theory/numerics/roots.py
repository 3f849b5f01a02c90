"""Newton's method, safeguarded by bisection.

Importing scipy.optimize takes longer than computing thousands of the points that need a root.
"""

from collections.abc import Callable

_RELATIVE_TOLERANCE = 1e-12  # on the Newton step; the remaining error is of the order of its square
_MAX_ITERATIONS = 200


def find_increasing_root(
    evaluate_with_slope: Callable[[float], tuple[float, float]], low: float, high: float, start: float
) -> float:
    """Return the x in [low, high] at which a function changes sign from negative to positive.

    Args:
        evaluate_with_slope: Maps x to the function's value and derivative.
        start: The initial x, in [low, high].
    """
    x = start
    for _ in range(_MAX_ITERATIONS):
        value, slope = evaluate_with_slope(x)
        if value < 0.0:
            low = x
        elif value > 0.0:
            high = x
        else:
            break
        if slope > 0.0:
            step = value / slope
            x -= step
            if abs(step) <= _RELATIVE_TOLERANCE * abs(x):
                return low if x < low else high if x > high else x
        if not low < x < high:
            x = 0.5 * (low + high)
            if not low < x < high:
                break
    return x
