"""Density evolution for the log-odds η of the root of a k-SAT tree under its most biased boundary.

    η = Σ u(η₁, ..., η_(k-1)) - Σ u(-η₁, ..., -η_(k-1))        u = -ln(1 - ∏ σ(η_j))

Each sum has Poisson(d/2) independent terms. The distribution is asymmetric. Its upper tail is heavy near
d_pure, and for d >= d_pure it has an atom at +∞. The top node holds all mass beyond the grid, which changes
E σ(η) by about exp(-half_width), so the grid never needs to widen.
"""

import numpy as np
from numpy.typing import NDArray

from randsat_ray.theory.numerics.grid import Array, Grid, compute_mean, negate_variable
from randsat_ray.theory.sat.evolution import build_probability_product, compute_softplus

Spectrum = NDArray[np.complex128]

# Sums use a zero-padded FFT, with exponential damping that reduces any wraparound to the rounding error.
_PADDING = 4
_DAMPING = 30  # e-folds per period of the FFT


class BoundaryEvolution:
    """The recursion at one k, on one grid. Its costly part, `compute_term_spectrum`, is independent of d."""

    def __init__(self, k: int, grid: Grid) -> None:
        self._k, self._grid = k, grid
        self._zeta_to_u = grid.build_projection(compute_softplus(grid.nodes))
        self._false_probability = np.exp(-compute_softplus(grid.nodes))
        self._top_index = grid.size - grid.order // 2 - 1  # the last node that a projection can reach
        self._fft_size = _PADDING * grid.size
        offsets = np.arange(grid.size) - grid.size // 2
        self._fft_indices = offsets % self._fft_size
        self._damping = np.exp(-_DAMPING * offsets / self._fft_size)

    def create_boundary_distribution(self) -> Array:
        """Return the distribution of η = +∞."""
        return self._move_remainder_to_top(np.zeros(self._grid.size), 1.0)

    def compute_influence(self, eta: Array) -> float:
        """Return E σ(η) - 1/2."""
        return 0.5 - compute_mean(eta, self._false_probability)

    def apply_recursion(self, eta: Array, d: float) -> Array:
        """Return the next distribution of η."""
        return self.sum_terms(self.compute_term_spectrum(eta), d)

    def compute_term_spectrum(self, eta: Array) -> Spectrum:
        """Return ĝ - 1, where ĝ is the damped spectrum of one clause's signed term."""
        product = build_probability_product(self._grid)
        positive_term, negative_term = (
            self._zeta_to_u @ product.combine_copies(mass, self._k - 1)
            for mass in (eta, negate_variable(eta))
        )
        term = (positive_term + negate_variable(negative_term)) / 2
        padded = np.zeros(self._fft_size)
        padded[self._fft_indices] = term * self._damping
        return np.asarray(np.fft.rfft(padded) - term.sum())

    def sum_terms(self, term_spectrum: Spectrum, d: float) -> Array:
        """Return the distribution of a sum of Poisson(d) terms."""
        return self._invert_spectrum(np.exp(d * term_spectrum), 1.0)

    def compute_influence_and_slope(self, term_spectrum: Spectrum, d: float) -> tuple[float, float]:
        """Return the influence of `sum_terms(term_spectrum, d)`, and its derivative in d."""
        spectrum = np.exp(d * term_spectrum)
        slope = -compute_mean(self._invert_spectrum(term_spectrum * spectrum, 0.0), self._false_probability)
        return self.compute_influence(self._invert_spectrum(spectrum, 1.0)), slope

    def _invert_spectrum(self, spectrum: Spectrum, total_mass: float) -> Array:
        return self._move_remainder_to_top(
            np.fft.irfft(spectrum)[self._fft_indices] / self._damping, total_mass
        )

    def _move_remainder_to_top(self, mass: Array, total_mass: float) -> Array:
        """Zero both ends of `mass` in place, and set the top node so that the sum is `total_mass`."""
        mass[: self._grid.size - self._top_index] = mass[self._top_index :] = 0.0
        mass[self._top_index] = total_mass - mass.sum()
        return mass
