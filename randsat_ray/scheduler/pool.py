"""The scheduler's interface to a pool of workers. Ray implements it; tests and benchmarks simulate it."""

from typing import NamedTuple, Protocol

from randsat_ray.sweep.evaluation import Batch, Outcome


class Node(NamedTuple):
    identifier: str
    host: str
    memory: float  # bytes available to all of its workers together


class WorkerJoined(NamedTuple):
    worker_id: int
    node: Node


class BatchFinished(NamedTuple):
    worker_id: int
    batch_id: int
    outcomes: list[Outcome]


class WorkerLost(NamedTuple):
    worker_id: int
    cause: str


type Event = WorkerJoined | BatchFinished | WorkerLost


class Pool(Protocol):
    def get_worker_limit(self) -> int:
        """Return how many workers to request at most, including those that would wait for a CPU."""

    def get_max_node_memory(self) -> float:
        """Return the memory of the largest node, in bytes."""

    def start_worker(self, worker_id: int, memory: float = 0) -> None:
        """Request a worker on a node with `memory` bytes. WorkerJoined follows if it ever starts."""

    def stop_worker(self, worker_id: int) -> None:
        """Stop a worker, or cancel its request. It causes no further events."""

    def submit_batch(self, worker_id: int, batch_id: int, batch: Batch) -> None:
        """Queue a batch. A worker evaluates its batches in order."""

    def wait_for_events(self, timeout_seconds: float) -> list[Event]:
        """Return the pending events, waiting up to `timeout_seconds` for the first."""
