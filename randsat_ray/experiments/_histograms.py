"""Histograms of marginals: their bin count, and the discretisation error of density evolution."""

from dataclasses import dataclass

from randsat_ray.declaration import Histogram
from randsat_ray.declaration.quantities import Bin
from randsat_ray.declaration.readings import Records

MARGINAL_BIN_COUNT = 41  # a prime, so that no bin edge coincides with the atoms at 1/2, 1/3, 2/5, ...


@dataclass(frozen=True, kw_only=True)
class GridHistogram(Histogram):
    """A histogram whose `theory` method reports `grid_error` as the standard error of each bin."""

    grid_error: float

    def estimate_bins(self, column: Records) -> list[Bin]:
        bins = super().estimate_bins(column)
        is_theory = "error" in (column.dtype.names or ())
        return [bin_estimate._replace(stderr=self.grid_error) for bin_estimate in bins] if is_theory else bins
