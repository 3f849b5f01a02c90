"""Detecting hung workers. A long sample sends no reply either, so CPU usage distinguishes the two."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from randsat_ray.kernels.stopwatch import Times
from randsat_ray.scheduler.ray.actor import WorkerInfo

IDLE_CPU_FRACTION = 0.03  # Ray's own threads in a blocked worker use less
CHECKS_PER_TIMEOUT = 4


class CpuUsage(NamedTuple):
    times: Times
    is_runnable: bool  # on an overloaded machine a runnable process may get almost no CPU time


@dataclass
class _WorkerActivity:
    info: WorkerInfo
    pending_batch_count: int = 0
    last_message_at: float = 0.0
    last_active_times: Times | None = None


class Watchdog:
    def __init__(self, timeout_seconds: float) -> None:
        """A worker is hung if it has a pending batch, and is blocked for `timeout_seconds`."""
        self._timeout_seconds, self._next_check = timeout_seconds, 0.0
        self._workers: dict[int, _WorkerActivity] = {}
        self._queries: dict[
            str, tuple[float, Future[dict[int, CpuUsage]]]
        ] = {}  # by node, with the send time
        self._remote_query: Any = ray.remote(num_cpus=0, max_retries=0)(measure_cpu_usage)

    def add_worker(self, worker_id: int, info: WorkerInfo) -> None:
        self._workers[worker_id] = _WorkerActivity(info)

    def remove_worker(self, worker_id: int) -> None:
        self._workers.pop(worker_id, None)

    def record_activity(self, worker_id: int, batch_count_change: int) -> None:
        """Count a batch that was sent (+1) or answered (-1)."""
        activity = self._workers[worker_id]
        activity.pending_batch_count += batch_count_change
        activity.last_message_at, activity.last_active_times = time.monotonic(), None

    def find_hung_workers(self) -> list[int]:
        now, interval = time.monotonic(), self._timeout_seconds / CHECKS_PER_TIMEOUT
        if now < self._next_check:
            return []
        self._next_check = now + interval
        hung_workers = list(self._process_replies())
        process_ids_by_node: dict[str, dict[int, int]] = defaultdict(dict)
        for worker_id, activity in self._workers.items():
            if activity.pending_batch_count and now - activity.last_message_at > interval:
                process_ids_by_node[activity.info.node_id][worker_id] = activity.info.process_id
        for node in process_ids_by_node.keys() - self._queries.keys():
            query = self._remote_query.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)
            )
            self._queries[node] = now, query.remote(process_ids_by_node[node]).future()
        return hung_workers

    def _process_replies(self) -> Iterator[int]:
        """Yield the hung workers. A node that never replies is left to Ray, which declares it dead."""
        for node in [node for node, (_, reply) in self._queries.items() if reply.done()]:
            sent_at, reply = self._queries.pop(node)
            for worker_id, (times, is_runnable) in ({} if reply.exception() else reply.result()).items():
                activity = self._workers.get(worker_id)
                if activity is None or activity.last_message_at > sent_at:
                    continue
                elapsed = times.subtract_times(activity.last_active_times or times)
                has_used_cpu = abs(elapsed.cpu) > IDLE_CPU_FRACTION * self._timeout_seconds
                if is_runnable or has_used_cpu or not activity.last_active_times:
                    activity.last_active_times = times
                elif elapsed.wall >= self._timeout_seconds:
                    yield worker_id


def measure_cpu_usage(process_ids: dict[int, int]) -> dict[int, CpuUsage]:
    """Return the usage of each worker and its child processes, by worker id. This runs on their node."""
    usage = {}
    for worker_id, process_id in process_ids.items():
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(process_id)
            processes = [root, *root.children(recursive=True)]
            cpu_seconds = sum(sum(process.cpu_times()[:4]) for process in processes)
            is_runnable = any(process.status() == psutil.STATUS_RUNNING for process in processes)
            usage[worker_id] = CpuUsage(Times(time.monotonic(), cpu_seconds), is_runnable)
    return usage
