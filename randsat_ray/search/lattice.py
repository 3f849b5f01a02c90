"""The axis values at which a search may place probes."""

import math

from randsat_ray.search.specification import SearchSpecification

MAX_DEPTH = 48  # halvings of the range
DENSE_AXIS_DEPTH = 24  # an axis whose values are closer than 2^-24 of the range counts as continuous
DEFAULT_SCAN_INTERVALS = 8  # an onset needs a scan, since the quantity may be zero again at the upper end


class Lattice:
    """The dyadic subdivisions of the range, moved to the axis values that are valid at one size.

    Searches with different targets therefore request the same positions, and reuse stored samples.
    """

    def __init__(self, specification: SearchSpecification, size: int) -> None:
        self._specification, self._size = specification, size
        self._span = specification.high - specification.low
        self.low, self.high = self._snap_to_axis(specification.low), self._snap_to_axis(specification.high)

    def find_nearest_point(self, x: float, spacing: float) -> float:
        """Return the point nearest `x` of the coarsest subdivision that is at least as fine as `spacing`."""
        low, span = self._specification.low, self._span
        # The offset keeps a rounding error from halving a spacing that is already dyadic.
        depth = math.ceil(math.log2(span / max(spacing, span / 2**MAX_DEPTH)) - 0.01)
        cell_count = 2 ** max(depth, 0)
        index = min(max(round((x - low) / span * cell_count), 0), cell_count)
        return self.high if index == cell_count else self._snap_to_axis(low + span * index / cell_count)

    def compute_axis_spacing(self, x: float) -> float:
        """Return the distance between valid axis values near `x`, or 0 if the axis is continuous."""
        x = self._snap_to_axis(x)
        direction = 1 if x < (self.low + self.high) / 2 else -1
        for depth in range(DENSE_AXIS_DEPTH, 0, -1):
            if (neighbour := self._snap_to_axis(x + direction * self._span / 2**depth)) != x:
                return abs(neighbour - x) if depth < DENSE_AXIS_DEPTH else 0.0
        return self._span

    def divide_interval(self, low: float, high: float, interval_count: int = 2) -> list[float]:
        """Return the interior points that divide (`low`, `high`) into about `interval_count` intervals.

        The list is empty if no valid axis value lies in between.
        """
        spacing = (high - low) / interval_count
        points = {self.find_nearest_point(low + i * spacing, spacing) for i in range(1, interval_count)}
        if not any(low < x < high for x in points):
            points = {self.find_nearest_point((low + high) / 2, 0)}
        return sorted(x for x in points if low < x < high)

    def divide_range(self, interval_count: int = DEFAULT_SCAN_INTERVALS) -> list[float]:
        """Return the ends of the range, and the points that divide it into `interval_count` intervals."""
        return [self.low, *self.divide_interval(self.low, self.high, interval_count), self.high]

    def _snap_to_axis(self, x: float) -> float:
        return float(self._specification.snap_to_axis(self._size, x))
