"""Density evolution for two random 2-SAT formulas that have a fraction t of their clauses in common.

    (ξ₁, ξ₂)   a variable's log-odds in the two formulas
    (u₁, u₂)   a clause's messages: u = ln(1 + e^ξ)

Each ξ is a sum of Poisson(d) messages with uniform signs, of which Poisson(td) come in pairs. With g the
characteristic function of (u₁, u₂), that of (ξ₁, ξ₂) is therefore

    exp Re[ d (g(a,0) - 1) + d (g(0,b) - 1) + td (g(a,b) - g(a,0) - g(0,b) + 1) ].

The first two terms are those of one formula, and are computed once for all t. Only the last is iterated:
the *coupling*, a signed measure on the plane of messages whose marginals are zero.
"""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from randsat_ray.theory.numerics.grid import Array, Grid, compute_signed_poisson_sum, subtract_point_mass
from randsat_ray.theory.sat.evolution import compute_softplus

_MIN_OVERLAP_LOG_ODDS = -30.0  # lower log-odds contribute negligibly to the overlap


class PairEvolution:
    """The recursion at one d, on one grid, with every message clipped to at most `cap`.

    A clipped message still forces its variable, unless an opposite message is as large. So the error is
    second order in the mass beyond `cap`, and the grid can be half as wide as the tails.

    `single`, the distribution of ξ in one formula, has shape (grid.size,). `joint`, that of (ξ₁, ξ₂), has
    shape (grid.size, grid.size). `coupling` is square, with one row per message node.
    """

    def __init__(self, d: float, grid: Grid, cap: float) -> None:
        self.d, self.grid, self.cap = d, grid, cap
        self._zero_index = grid.order // 2  # the index of u = 0 among the message nodes
        offsets = np.arange(-self._zero_index, int(cap / grid.step) + self._zero_index + 1)
        self._fft_indices = offsets % grid.size
        self._grid_indices = offsets + grid.size // 2
        clipped_messages = np.minimum(compute_softplus(grid.nodes), cap)
        self._to_messages = grid.build_projection(clipped_messages).tocsr()[self._grid_indices]
        self._to_messages.eliminate_zeros()

    def advance_single(self, single: Array) -> Array:
        """Return the next distribution of ξ in one formula."""
        return compute_signed_poisson_sum(self._compute_single_messages(single), self.d)

    def compute_coupling(self, joint: Array) -> Array:
        """Return the coupling of the messages, given the distribution of (ξ₁, ξ₂)."""
        coupling = np.array(self._to_messages @ (self._to_messages @ joint).T)
        for view in (coupling, coupling.T):
            view[self._zero_index] = 0
            view[self._zero_index] = -view.sum(axis=0)
        return coupling

    def compute_joint(self, single: Array, coupling: Array, t: float) -> Array:
        """Return the distribution of (ξ₁, ξ₂), given that of ξ in one formula and the coupling."""
        size = self.grid.size
        message_mass = subtract_point_mass(self._compute_single_messages(single))
        single_exponent = self.d * scipy.fft.fft(scipy.fft.ifftshift(message_mass)).real
        # Messages occupy a small part of the plane, so transform only the nonzero rows.
        rows = scipy.fft.rfft(self._scatter_rows(coupling), axis=0)
        exponent = t * self.d * scipy.fft.fft(self._scatter_rows(rows.T), axis=0, overwrite_x=True).real
        exponent += single_exponent[:, None]
        exponent += single_exponent[: size // 2 + 1]
        return np.asarray(scipy.fft.fftshift(scipy.fft.irfft2(np.exp(exponent, out=exponent))))

    def compute_overlap(self, joint: Array) -> float:
        """Return E ∏ ln(1 - σ(ξ_h) σ(ξ′_h)) over h = 1, 2, for two independent pairs."""
        first_index = int(np.searchsorted(self.grid.nodes, _MIN_OVERLAP_LOG_ODDS))
        xi = self.grid.nodes[first_index:]
        loss = compute_softplus(xi[:, None] - compute_softplus(xi)) - compute_softplus(xi)[:, None]
        partial_product = np.einsum("ij,jk", loss, joint[first_index:, first_index:])
        return float((partial_product * partial_product.T).sum())  # the joint distribution is symmetric

    def compute_correlation(self, joint: Array) -> float:
        """Return Pearson's correlation of σ(ξ₁) and σ(ξ₂)."""
        bias = np.tanh(self.grid.nodes / 2)
        return float(np.einsum("i,ij,j", bias, joint, bias) / np.einsum("i,ij", bias**2, joint).sum())

    def _compute_single_messages(self, single: Array) -> Array:
        mass = np.zeros(self.grid.size)
        mass[self._grid_indices] = self._to_messages @ single
        return mass

    def _scatter_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Return `rows`, one per message node, zero-padded to grid.size rows in FFT order."""
        scattered = np.zeros((self.grid.size, rows.shape[1]), rows.dtype)
        scattered[self._fft_indices] = rows
        return scattered
