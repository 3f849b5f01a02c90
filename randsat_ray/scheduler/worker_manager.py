"""The workers of a run: how many to request, and which one gets which batch."""

import itertools
import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field

from randsat_ray.checkpoints import CheckpointPolicy
from randsat_ray.formats.units import format_gigabytes
from randsat_ray.scheduler.backlog import Backlog
from randsat_ray.scheduler.pool import BatchFinished, Event, Node, Pool, WorkerJoined, WorkerLost
from randsat_ray.scheduler.work_queue import Assignment, BatchLimits

logger = logging.getLogger(__name__)

BATCH_SECONDS = 1.0
MIN_BATCH_SECONDS = 0.05
TARGET_BATCHES_PER_SECOND = 200  # over all workers; batches grow longer with the number of workers
MAX_BATCHES_PER_SECOND = 1200
IDLE_SECONDS = 10  # before an idle worker is stopped, since a stopping rule may soon request more samples


@dataclass
class Worker:
    node: Node
    assignments: dict[int, Assignment] = field(default_factory=dict)  # by batch id, oldest first
    reserved_memory: float = 0


class WorkerManager:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._ids = itertools.count()
        self._starting: dict[int, None] = {}  # this and `_with_free_slot` are ordered sets of worker ids
        self._with_free_slot: dict[int, None] = {}  # running one routine batch
        self._idle_since: dict[int, float] = {}
        self._reserved_memory: dict[str, float] = defaultdict(float)  # by node
        self._large_worker_id: int | None = None  # requested on a node with more memory
        self.workers: dict[int, Worker] = {}
        self.hosts: set[str] = set()
        self.seconds_in_flight = 0.0

    @property
    def busy_count(self) -> int:
        return len(self.workers) - len(self._idle_since)

    def resize_pool(self, backlog: Backlog) -> None:
        """Request as many workers as the backlog can use, and stop the others."""
        target_count = self.busy_count
        if backlog.has_work():
            seconds, sample_count = backlog.remaining_seconds, backlog.remaining_sample_count
            batch_count = sample_count if seconds is None else min(int(seconds / BATCH_SECONDS), sample_count)
            target_count = min(target_count + max(batch_count, 1), self._pool.get_worker_limit())
            for _ in range(target_count - len(self.workers) - len(self._starting)):
                self._start_worker()
        # Keep up to `2 * target_count + 1` pending requests, because demand fluctuates.
        pending = [worker_id for worker_id in self._starting if worker_id != self._large_worker_id]
        now = time.monotonic()
        expired = [worker_id for worker_id, since in self._idle_since.items() if now - since > IDLE_SECONDS]
        for worker_id in pending[2 * target_count + 1 :] + expired:
            if worker_id in self._starting or len(self.workers) > target_count:
                self._stop_worker(worker_id)

    def dispatch_batches(self, backlog: Backlog, checkpoint_policy: CheckpointPolicy | None = None) -> None:
        """Give a batch to each idle worker, then a second one, which hides the driver's latency."""
        limits = BatchLimits(self._compute_batch_seconds(backlog), checkpoint_policy=checkpoint_policy)
        full_nodes = set()
        for worker_id in list(self._idle_since) if backlog.has_work() else ():
            node = self.workers[worker_id].node.identifier
            if node not in full_nodes and not self._assign_batch(worker_id, backlog, limits):
                full_nodes.add(node)
        while self._with_free_slot and self._assign_batch(next(iter(self._with_free_slot)), backlog, limits):
            pass
        if self.workers and not self.busy_count and self._large_worker_id not in self._starting:
            self._request_larger_node(backlog)

    def process_events(self, timeout_seconds: float) -> None:
        for event in self._pool.wait_for_events(timeout_seconds):
            self._handle_event(event)

    def list_assignments(self) -> list[Assignment]:
        return [assignment for worker in self.workers.values() for assignment in worker.assignments.values()]

    def _handle_event(self, event: Event) -> None:
        match event:
            case WorkerJoined(worker_id, node) if worker_id in self._starting:
                del self._starting[worker_id]
                self.workers[worker_id] = Worker(node)
                self.hosts.add(node.host)
                self._update_worker_state(worker_id)
            case BatchFinished(worker_id, batch_id, outcomes) if worker_id in self.workers:
                assignment = self._remove_assignment(worker_id, batch_id)
                assignment.queue.accept_outcomes(assignment.ranges, outcomes)
            case WorkerLost(worker_id, cause) if worker_id in self.workers:
                self._handle_lost_worker(worker_id, cause)
            case WorkerLost(worker_id):
                self._starting.pop(worker_id, None)

    def _compute_batch_seconds(self, backlog: Backlog) -> float:
        worker_count = max(len(self.workers), 1)
        max_seconds = max(BATCH_SECONDS, worker_count / TARGET_BATCHES_PER_SECOND)
        if (queued_seconds := backlog.remaining_seconds) is None:
            return max_seconds
        # Shorter batches toward the end let all workers finish together.
        min_seconds = max(MIN_BATCH_SECONDS, worker_count / MAX_BATCHES_PER_SECOND)
        return min(
            max_seconds, max((queued_seconds + self.seconds_in_flight) / (3 * worker_count), min_seconds)
        )

    def _assign_batch(self, worker_id: int, backlog: Backlog, limits: BatchLimits) -> bool:
        worker = self.workers[worker_id]
        reserved_by_others = self._reserved_memory[worker.node.identifier] - worker.reserved_memory
        taken = backlog.take_batch(
            limits._replace(
                available_memory=worker.node.memory - reserved_by_others,
                routine_only=bool(worker.assignments),
            )
        )
        if taken is None:
            return False
        (assignment, batch), batch_id = taken, next(self._ids)
        worker.assignments[batch_id] = assignment
        self.seconds_in_flight += assignment.seconds
        self._update_worker_state(worker_id)
        self._pool.submit_batch(worker_id, batch_id, batch)
        return True

    def _remove_assignment(self, worker_id: int, batch_id: int) -> Assignment:
        assignment = self.workers[worker_id].assignments.pop(batch_id)
        self.seconds_in_flight -= assignment.seconds
        self._update_worker_state(worker_id)
        return assignment

    def _update_worker_state(self, worker_id: int) -> None:
        """Bring the memory reservation and the sets of idle and available workers up to date."""
        worker = self.workers[worker_id]
        assignments = list(worker.assignments.values())
        memory = max((round(assignment.memory) for assignment in assignments), default=0)
        self._reserved_memory[worker.node.identifier] += memory - worker.reserved_memory
        worker.reserved_memory = memory
        self._idle_since.pop(worker_id, None)
        self._with_free_slot.pop(worker_id, None)
        if not assignments:
            self._idle_since[worker_id] = time.monotonic()
        elif len(assignments) == 1 and assignments[0].is_routine:
            self._with_free_slot[worker_id] = None

    def _handle_lost_worker(self, worker_id: int, cause: str) -> None:
        worker = self.workers[worker_id]
        logger.warning(f"Lost a worker on {worker.node.host}: {cause}")
        assignments = [self._remove_assignment(worker_id, batch_id) for batch_id in list(worker.assignments)]
        for queued in assignments[1:]:
            queued.queue.requeue_ranges(queued.ranges)
        for running in assignments[:1]:
            running.queue.handle_crash(running.ranges, cause)
        self._stop_worker(worker_id)

    def _request_larger_node(self, backlog: Backlog) -> None:
        """Handle samples that fit on no node with a worker. They fail if the cluster has no larger node."""
        available_memory = max(worker.node.memory for worker in self.workers.values())
        for queue in backlog.queues:
            while (head := queue.peek_range()) and head.memory > available_memory:
                max_memory = self._pool.get_max_node_memory()
                if head.memory <= max_memory:
                    self._stop_worker(next(iter(self._idle_since)))
                    self._large_worker_id = self._start_worker(head.memory)
                    return
                required, largest = format_gigabytes(head.memory), format_gigabytes(max_memory)
                queue.reject_next_range(f"one sample needs {required}; the largest node has {largest}")

    def _start_worker(self, memory: float = 0) -> int:
        worker_id = next(self._ids)
        self._starting[worker_id] = None
        self._pool.start_worker(worker_id, memory)
        return worker_id

    def _stop_worker(self, worker_id: int) -> None:
        for group in (self._starting, self._idle_since, self.workers):
            group.pop(worker_id, None)
        self._pool.stop_worker(worker_id)
