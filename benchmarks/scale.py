"""The real scheduler and store, in real time, on a pool that simulates its workers."""

import heapq
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measurement import TEMPORARY_DIRECTORY, BenchmarkResult
from randsat_ray.declaration import catalogue
from randsat_ray.declaration.readings import Reading, pack_records
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.pool import BatchFinished, Node, WorkerJoined
from randsat_ray.scheduler.sweep_run import run_sweep
from randsat_ray.scheduler.worker_manager import WorkerManager
from randsat_ray.store.database import Database
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.evaluation import Outcome
from randsat_ray.sweep.reader import read_sweep
from randsat_ray.sweep.shards import Shard

SWEEP_SECONDS = 40
SAMPLE_SECONDS = 0.01
SAMPLES_PER_POINT = 1000
CALL_SECONDS = 0.0005  # the driver's CPU time for one call through Ray
WORKERS_PER_NODE = 50


class SimulatedPool:
    """Implements `Pool`. A batch returns fixed records after the time that its samples would take."""

    def __init__(self, worker_count):
        self.worker_count, self.busy_seconds, self.call_count = worker_count, 0.0, 0
        self._join_events = []
        self._finish_events = []  # a heap of (time, BatchFinished)
        self._idle_at = {}  # by worker
        self._rng = np.random.default_rng(0)
        success = self._rng.random(SAMPLES_PER_POINT) < 0.5
        values = {
            "success": success,
            "halt_theta": Reading(self._rng.random(len(success)), defined=~success),
        }
        self._record_dtype = catalogue.find_experiment("xorsat.bpgd").methods["instances"].record_dtype
        self._records = pack_records(values, self._record_dtype, success.shape)

    def get_worker_limit(self):
        return self.worker_count

    def get_max_node_memory(self):
        return 1e12

    def start_worker(self, worker_id, memory=0):
        node = f"node{len(self._idle_at) // WORKERS_PER_NODE}"
        self._idle_at[worker_id] = 0.0
        self._join_events.append(WorkerJoined(worker_id, Node(node, node, self.get_max_node_memory())))

    def stop_worker(self, worker_id):
        del self._idle_at[worker_id]

    def submit_batch(self, worker_id, batch_id, batch):
        call_deadline = time.thread_time() + CALL_SECONDS
        seconds_per_sample, outcomes = SAMPLE_SECONDS * self._rng.uniform(0.8, 1.2), []
        for task in batch.tasks:
            records = self._records[: task.sample_count * self._record_dtype.itemsize]
            task_seconds = task.sample_count * seconds_per_sample
            outcomes.append(Outcome(task.sample_count, task_seconds, task_seconds, [records]))
        seconds = sum(outcome.seconds for outcome in outcomes)
        self.busy_seconds += seconds
        self.call_count += 1
        while time.thread_time() < call_deadline:
            pass
        self._idle_at[worker_id] = max(self._idle_at[worker_id], time.monotonic()) + seconds
        heapq.heappush(
            self._finish_events, (self._idle_at[worker_id], BatchFinished(worker_id, batch_id, outcomes))
        )

    def wait_for_events(self, timeout_seconds):
        events, self._join_events = self._join_events, []
        if self._finish_events and not events:
            time.sleep(min(max(self._finish_events[0][0] - time.monotonic(), 0), timeout_seconds))
        while self._finish_events and self._finish_events[0][0] <= time.monotonic():
            events.append(heapq.heappop(self._finish_events)[1])
        return events


def _simulate_sweep(worker_count):
    point_count = round(worker_count * SWEEP_SECONDS / (SAMPLE_SECONDS * SAMPLES_PER_POINT))
    grid = {
        "k": 3,
        "d": {"from": 0.1, "to": 2, "points": point_count},
        "n": 1e5,
        "samples": SAMPLES_PER_POINT,
    }
    sweep = read_sweep({"study": [{"experiment": "xorsat.bpgd", "method": "instances", **grid}]})
    pool, cpu_before = SimulatedPool(worker_count), time.process_time()
    path = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY.name), "scale.db")
    with Database(DatabaseUrl.from_argument(path)) as database:
        report = run_sweep(sweep, Shard(), database, WorkerManager(pool), CancellationToken())
    assert report.outcome == "done"
    driver_cost = (
        f"{time.process_time() - cpu_before:.0f} s of CPU, {pool.call_count * CALL_SECONDS:.0f} s in calls"
    )
    utilization = 100 * pool.busy_seconds / (worker_count * report.seconds)
    return BenchmarkResult(
        f"{worker_count:,} simulated workers, utilization",
        utilization,
        "%",
        90 if worker_count == 1000 else None,
        ours=driver_cost,
    )


def benchmark_simulated_workers():
    return map(_simulate_sweep, (1000, 2000, 4000, 8000))
