"""A pool of actors on the Ray that this process is connected to."""

import contextlib
import queue
import re
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayTaskError

from randsat_ray.declaration.catalogue import Source
from randsat_ray.errors import InputError, RandsatError
from randsat_ray.installation import hash_sources
from randsat_ray.scheduler.pool import BatchFinished, Event, Node, WorkerJoined, WorkerLost
from randsat_ray.scheduler.ray.actor import RandsatWorker, WorkerInfo
from randsat_ray.scheduler.ray.watchdog import Watchdog
from randsat_ray.sweep.evaluation import Batch

MAX_EVENTS_PER_CALL = 200
MAX_FAILED_STARTS = 5  # consecutive, beyond the number of requested workers
NODE_CACHE_SECONDS = 2
MIN_PENDING_ACTORS = 4
MAX_CAUSE_LENGTH = 300
CAUSES_BY_PATTERN = {
    "low on memory": "its node ran out of memory",
    "node.* (died|dead|terminated|drain)": "its node left the cluster",
    "process has died": "its process crashed or was killed, as happens when memory runs out",
    "unavailable": "it is unreachable",
}


class _Reply(NamedTuple):
    worker_id: int
    batch_id: int | None  # None for the reply to `initialize_worker`
    future: Future[Any]


class RayPool:
    def __init__(self, sources: list[Source], worker_count: int | None, timeout_seconds: float) -> None:
        """Without `worker_count`, use every CPU of the cluster and request more from the autoscaler."""
        self._sources, self._worker_count, self._source_hash = sources, worker_count, hash_sources()
        self._actor_class: Any = ray.remote(num_cpus=1)(RandsatWorker)
        self._actors: dict[int, Any] = {}
        self._replies: queue.SimpleQueue[_Reply] = queue.SimpleQueue()
        self._node_resources: dict[str, dict[str, float]] = {}
        self._nodes_read_at = -float("inf")
        self._failed_start_count = 0
        self._watchdog = Watchdog(timeout_seconds)

    def get_worker_limit(self) -> int:
        if self._worker_count:
            return self._worker_count
        cpu_count = int(sum(node.get("CPU", 0) for node in self._get_node_resources().values()))
        # Pending actors make the autoscaler add nodes.
        return cpu_count + max(MIN_PENDING_ACTORS, cpu_count // 2)

    def get_max_node_memory(self) -> float:
        nodes = self._get_node_resources().values()
        return max((node.get("memory", 0) for node in nodes if node.get("CPU")), default=0)

    def start_worker(self, worker_id: int, memory: float = 0) -> None:
        actor = self._actors[worker_id] = self._actor_class.options(memory=int(memory) or None).remote()
        self._watch_reply(worker_id, None, actor.initialize_worker.remote(self._sources))

    def stop_worker(self, worker_id: int) -> None:
        if actor := self._actors.pop(worker_id, None):
            self._watchdog.remove_worker(worker_id)
            ray.kill(actor)

    def submit_batch(self, worker_id: int, batch_id: int, batch: Batch) -> None:
        self._watchdog.record_activity(worker_id, +1)
        self._watch_reply(worker_id, batch_id, self._actors[worker_id].evaluate_batch.remote(batch))

    def wait_for_events(self, timeout_seconds: float) -> list[Event]:
        replies = []
        with contextlib.suppress(queue.Empty):
            replies.append(self._replies.get(timeout=timeout_seconds))
            while len(replies) < MAX_EVENTS_PER_CALL:
                replies.append(self._replies.get_nowait())
        events = [self._handle_reply(reply) for reply in replies if reply.worker_id in self._actors]
        for worker_id in self._watchdog.find_hung_workers():
            self.stop_worker(worker_id)
            events.append(WorkerLost(worker_id, "it hung, using no CPU"))
        return events

    def close(self) -> None:
        for worker_id in list(self._actors):
            self.stop_worker(worker_id)

    def _watch_reply(self, worker_id: int, batch_id: int | None, reference: Any) -> None:
        # A callback, because the time of ray.wait is proportional to the number of calls in flight.
        reference.future().add_done_callback(
            lambda future: self._replies.put(_Reply(worker_id, batch_id, future))
        )

    def _handle_reply(self, reply: _Reply) -> Event:
        worker_id, batch_id, future = reply
        if error := future.exception():
            self.stop_worker(worker_id)
            cause = _summarize_error(error)
            if batch_id is None:
                self._count_failed_start(cause)
            return WorkerLost(worker_id, cause)
        if batch_id is None:
            return self._register_worker(worker_id, future.result())
        self._watchdog.record_activity(worker_id, -1)
        return BatchFinished(worker_id, batch_id, future.result())

    def _count_failed_start(self, cause: str) -> None:
        self._failed_start_count += 1
        if self._failed_start_count > MAX_FAILED_STARTS + len(self._actors):
            is_import_error = re.search("ImportError|ModuleNotFoundError|No module named", cause)
            hint = " Install the same version of randsat, and of its libraries, on each node."
            raise RandsatError(f"workers cannot start: {cause}.{hint if is_import_error else ''}")

    def _register_worker(self, worker_id: int, info: WorkerInfo) -> WorkerJoined:
        if info.source_hash != self._source_hash:
            raise InputError(
                f"the worker on {info.host} has another version of randsat (its sources hash to "
                f"{info.source_hash}, the driver's to {self._source_hash}). Install the same one "
                "on every node."
            )
        self._failed_start_count = 0
        self._watchdog.add_worker(worker_id, info)
        nodes = self._get_node_resources(force_refresh=info.node_id not in self._node_resources)
        return WorkerJoined(
            worker_id, Node(info.node_id, info.host, nodes.get(info.node_id, {}).get("memory", 0))
        )

    def _get_node_resources(self, force_refresh: bool = False) -> dict[str, dict[str, float]]:
        """Return the resources of each live node, by node id."""
        if force_refresh or time.monotonic() - self._nodes_read_at > NODE_CACHE_SECONDS:
            self._node_resources = {
                node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]
            }
            self._nodes_read_at = time.monotonic()
        return self._node_resources


def _summarize_error(error: BaseException) -> str:
    """Reduce Ray's long message about a dead actor to its cause."""
    text = str(error)
    if isinstance(error, RayTaskError) or "Traceback" in text:
        return text.strip().splitlines()[-1][:MAX_CAUSE_LENGTH]
    causes = (cause for pattern, cause in CAUSES_BY_PATTERN.items() if re.search(pattern, text))
    return next(causes, " ".join(text.split())[:MAX_CAUSE_LENGTH])
