"""Partitioning a sweep among the tasks of a job array."""

import re
from typing import NamedTuple, Self

from randsat_ray.errors import InputError
from randsat_ray.sweep.accumulator import group_by_curve
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.searches import ThresholdSearch


class Shard(NamedTuple):
    shard_index: int = 0
    shard_count: int = 1

    @classmethod
    def from_text(cls, text: str | None) -> Self:
        """Parse the value of `--shard`, "I/N", or None for the whole sweep. Raise InputError if invalid."""
        match = re.fullmatch(r"(\d+)/(\d+)", "0/1" if text is None else text.strip())
        if not match or int(match[1]) >= int(match[2]):
            raise InputError(f"--shard {text} is not I/N with I from 0 to N - 1, such as 0/8")
        return cls(int(match[1]), int(match[2]))

    def select_requests(self, sweep: Sweep) -> dict[str, Request]:
        """Return this shard's requests by identifier. Curves are assigned round-robin, costliest first."""
        if self.shard_count == 1:
            return sweep.requests
        curves = sorted(group_by_curve(sweep.requests.values()), key=_make_sort_key)
        selected_ids = {
            id(request) for curve in curves[self.shard_index :: self.shard_count] for request in curve
        }
        return {
            point_id: request for point_id, request in sweep.requests.items() if id(request) in selected_ids
        }

    def select_searches(self, sweep: Sweep) -> list[ThresholdSearch]:
        return sweep.searches[self.shard_index :: self.shard_count]


def _make_sort_key(curve: list[Request]) -> tuple[str, float]:
    return str(curve[0].point.method), -curve[0].work * curve[0].sampling_target.min_sample_count
