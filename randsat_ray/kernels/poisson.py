"""Poisson random numbers: single draws inside kernels, and a tabulated distribution for many draws."""

import math

import numpy as np
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.random import Stream, draw_uniform


@kernel
def draw_poisson(mean: float, stream: Stream, index: int) -> int:
    """Draw by inversion, searching outwards from the mode: about √mean steps, and no underflow."""
    if mean == 0:
        return 0
    low = high = int(mean)
    low_mass = high_mass = math.exp(low * math.log(mean) - mean - math.lgamma(low + 1.0))
    remainder = draw_uniform(stream, index) - low_mass
    while remainder >= 0 and high_mass > 1e-30:
        high += 1
        high_mass *= mean / high
        remainder -= high_mass
        if remainder >= 0 and low > 0:
            low_mass *= low / mean
            low -= 1
            remainder -= low_mass
            if remainder < 0:
                return low
    return high if remainder < 0 else int(mean)  # rounding can leave the total mass just below 1


def tabulate_poisson_cdf(mean: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return consecutive counts that omit under 1e-20 of the mass, and the distribution function at each."""
    half_width = 10 * mean**0.5 + 40
    counts = np.arange(max(0, int(mean - half_width)), int(mean + half_width), dtype=np.int64)
    cumulative = np.cumsum(np.cumprod(np.append(1.0, mean / counts[1:])))
    return counts, cumulative / cumulative[-1]


def compute_poisson_quantiles(mean: float, levels: NDArray[np.float64]) -> NDArray[np.int64]:
    """Map each of `levels`, in [0, 1), to a count. Uniform levels give Poisson counts."""
    counts, cdf = tabulate_poisson_cdf(mean)
    return counts[np.searchsorted(cdf, levels, side="right")]
