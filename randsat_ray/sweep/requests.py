"""A point together with its sampling target."""

from dataclasses import dataclass

from randsat_ray.declaration import Method
from randsat_ray.declaration.settings import Scalar
from randsat_ray.sweep.blocks import make_point
from randsat_ray.sweep.points import Point
from randsat_ray.sweep.targets import SamplingTarget


@dataclass(slots=True)
class Request:
    """A point, how many samples a sweep needs of it, and how many are stored."""

    point: Point
    sampling_target: SamplingTarget
    work: float  # the relative cost of one sample
    memory: float  # bytes for one sample
    is_probe: bool = False  # requested only by a search
    # Set when the request is registered in a store:
    point_row: int = 0
    stored_sample_count: int = 0  # a sample in overlapping chunks counts once for each
    estimate_sample_count: int = 0  # of the estimate in `results`

    @classmethod
    def from_parameters(
        cls, method: Method, parameter_values: dict[str, Scalar], seed: int, sampling_target: SamplingTarget
    ) -> Request:
        """Build the request. Raise InputError if `parameter_values` are invalid for `method`."""
        point, parameters = make_point(method, parameter_values, seed)
        return cls(point, sampling_target, parameters.work(), parameters.memory())
