"""The CPUs and memory that this process may use. Ray alone ignores Slurm, affinity and nested cgroups."""

import math
import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from randsat_ray.scheduler.ray import private_api
from randsat_ray.sweep.reader import Sweep

USABLE_MEMORY_FRACTION = 0.85  # the rest is for the driver, Ray and the workers' own code
# Python and numba alone take about this much, so a smaller sample is not worth importing Ray to check.
SMALL_SAMPLE_BYTES = 300e6
CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def get_cpu_count() -> int:
    slurm_limit = _parse_limit(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE"))
    quotas = filter(None, map(private_api.read_cpu_quota, _list_cgroups("cpu")))
    # The affinity mask, which process_cpu_count reads, already reflects any cpuset.
    return max(int(min(os.process_cpu_count() or 1, slurm_limit, *quotas)), 1)


def get_usable_memory() -> float:
    """Return the bytes available to all concurrent samples together."""
    per_node, per_cpu = (_parse_limit(os.environ.get(f"SLURM_MEM_PER_{unit}")) for unit in ("NODE", "CPU"))
    cgroup_limits = map(private_api.read_memory_limit, _list_cgroups("memory"))
    return USABLE_MEMORY_FRACTION * min(per_node * 2**20, per_cpu * 2**20 * get_cpu_count(), *cgroup_limits)


def check_memory(sweeps: Iterable[Sweep]) -> None:
    """Raise InputError if one sample of a sweep does not fit in the usable memory."""
    for sweep in sweeps:
        if sweep.largest_request.memory > SMALL_SAMPLE_BYTES:
            sweep.require_memory(get_usable_memory())


def _list_cgroups(controller: str) -> list[Path]:
    """Return the directories of this process's cgroup and of its ancestors, in versions 1 and 2."""
    directories = [CGROUP_ROOT, CGROUP_ROOT / controller]
    for line in CGROUP_MEMBERSHIP.read_text().splitlines() if CGROUP_MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, group = CGROUP_ROOT / (controllers and controller), PurePosixPath(name.lstrip("/"))
            directories += [mount / ancestor for ancestor in (group, *group.parents)]
    return directories


def _parse_limit(text: str | None) -> float:
    """Return one of Slurm's limits, or infinity if it is absent or 0."""
    return int(text) if text and text.isdigit() and int(text) else math.inf
