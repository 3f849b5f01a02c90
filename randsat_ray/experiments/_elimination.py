"""Parameters and cost estimates of the XORSAT methods that use Gaussian elimination."""

import math
from typing import NamedTuple

from pydantic import Field

from randsat_ray.declaration import Formulas
from randsat_ray.experiments._xorsat import XorsatParameters
from randsat_ray.instances.gf2 import elimination
from randsat_ray.theory import xorsat
from randsat_ray.theory.xorsat import limits


class DenseMatrixSize(NamedTuple):
    row_count: float
    column_count: float


class EliminationFormulas(XorsatParameters, Formulas):
    exact: bool = Field(True, description="whether to compute the quantities that need Gaussian elimination")

    def memory(self) -> float:
        m = self.max_clause_count
        if not self.exact:
            return 40 * (self.n + m) + 8 * self.k * m + 1e6
        return elimination.estimate_memory(self.n, m, self.k * m, *self.estimate_dense_size())

    def work(self) -> float:
        if not self.exact:
            return super().work()
        row_count, column_count = self.estimate_dense_size()
        # One evaluation of the circuit per 512 columns, plus the dense elimination.
        return (
            super().work() * (3 + column_count / 4000)
            + min(row_count, column_count) ** 2 * column_count / 4e4
        )

    def estimate_dense_size(self) -> DenseMatrixSize:
        """Return upper estimates of the size of the matrix that sparse elimination leaves."""
        return self._estimate_dense_size_at(0.0)

    def _estimate_dense_size_at(self, theta: float) -> DenseMatrixSize:
        # Allow for finite-size fluctuations: a larger effective d, and an effective theta on either side.
        k, margin = self.k, 3 / math.sqrt(self.n)
        d, low_theta, high_theta = self.d * (1 + margin), max(theta - margin, 0), min(theta + margin, 1)
        guess_fraction = max(
            limits.compute_random_guess_fraction(k, d, low_theta),
            limits.compute_random_guess_fraction(k, d, high_theta),
        )
        # Measured for k = 3 to 20: selected guesses need at most this multiple of the random guesses.
        column_fraction = (1 - 1.5 / k) * guess_fraction + margin
        # There is one row per guess, plus one per clause in excess of the locked variables.
        lower_potential, upper_potential = (
            xorsat.compute_potential(k, d, high_theta, z)
            for z in xorsat.find_outer_fixed_points(k, d, high_theta)
        )
        row_fraction = max(column_fraction + (upper_potential - lower_potential), 0) + margin
        return DenseMatrixSize(self.n * row_fraction, self.n * column_fraction)
