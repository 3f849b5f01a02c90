"""Running the product as a user does, or on a pool that needs no Ray."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from randsat_ray.checkpoints import CheckpointPolicy, SampleSuspended, enable_checkpoints
from randsat_ray.declaration.settings import format_toml_value
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.pool import BatchFinished, Node, WorkerJoined, WorkerLost
from randsat_ray.scheduler.sweep_run import run_sweep
from randsat_ray.scheduler.worker_manager import WorkerManager
from randsat_ray.store.database import Database
from randsat_ray.store.reader import Reader
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.evaluation import evaluate_batch
from randsat_ray.sweep.reader import read_sweep
from randsat_ray.sweep.shards import Shard

ROOT = Path(__file__).parents[1]
TOYS = Path(__file__).with_name("toys.py")
BIN = Path(sys.executable).parent
TIMEOUT_SECONDS = 240  # after which a test counts as hung; no test measures speed


def start_command(*arguments, env=None, prefix=(), **options):
    return subprocess.Popen(
        [*prefix, BIN / "randsat", *map(str, arguments)],
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_for_exit(process, expect=0):
    try:
        stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert expect is None or process.returncode == expect, stderr
    assert "Traceback" not in stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_command(*arguments, expect=0, **options):
    return wait_for_exit(start_command(*arguments, **options), expect)


def write_sweep(path, *studies, **top_level_keys):
    tables = [top_level_keys, *studies]
    texts = [
        "".join(f"{key} = {format_toml_value(value)}\n" for key, value in table.items()) for table in tables
    ]
    Path(path).write_text("\n[[study]]\n".join(texts), encoding="utf-8")
    return path


def make_coin_study(**keys):
    return {"experiment": "toy.coin", "method": "instances", **keys}


def query_store(db, sql, **parameters):
    return Reader(DatabaseUrl.from_argument(db)).run_query(sql, **parameters).to_records()


def read_rows(db, view="results"):
    """Return a view without the one column that depends on timing, in a fixed order."""
    rows = [{**row, "cpu_seconds": None} for row in query_store(db, f"SELECT * FROM {view}")]
    assert rows
    return sorted(
        rows, key=lambda row: [str(row.get(key)) for key in ("sweep", "point_id", "quantity", "bin")]
    )


def count_done_samples(db):
    try:
        return sum(row["samples_done"] for row in query_store(db, "SELECT samples_done FROM progress"))
    except ValueError:  # the store does not exist yet, or is unreachable
        return 0


def has_two_workers(db):
    """Whether two workers have joined the latest run. Their processes start seconds earlier."""
    return query_store(db, "SELECT workers FROM runs ORDER BY id DESC LIMIT 1") == [{"workers": 2}]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def find_actor_processes(*processes):
    actors = []
    for process in processes:
        for child in psutil.Process(process.pid).children(recursive=True):
            try:
                actors += [child] if "RandsatWorker" in "".join(child.cmdline()[:1]) else []
            except psutil.Error:
                continue
    return actors


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class FakePool:
    """Computes in this process. With `fault_rng`, it reorders, truncates and loses batches."""

    def __init__(self, workers=1, fault_rng=None, crash_count=0, nodes=(1e12,)):
        self.worker_limit, self.fault_rng, self.crash_count = workers, fault_rng, crash_count
        self.nodes = [Node(f"node{i}", f"host{i}", memory) for i, memory in enumerate(nodes)]
        self.queues, self.events, self.batches, self.started_count = {}, [], [], 0

    def get_worker_limit(self):
        return self.worker_limit

    def get_max_node_memory(self):
        return max(node.memory for node in self.nodes)

    def start_worker(self, worker_id, memory=0):
        self.queues[worker_id] = []
        self.started_count += 1
        self.events.append(
            WorkerJoined(worker_id, next(node for node in self.nodes if node.memory >= memory))
        )

    def stop_worker(self, worker_id):
        del self.queues[worker_id]

    def submit_batch(self, worker_id, batch_id, batch):
        self.queues[worker_id].append((batch_id, batch))
        self.batches.append(batch)

    def list_runnable_workers(self):
        return [worker_id for worker_id, queue in self.queues.items() if queue]

    def wait_for_events(self, timeout_seconds):
        events, self.events = self.events, []
        if events or not (runnable := self.list_runnable_workers()):
            return events
        worker_id = self.fault_rng.choice(runnable) if self.fault_rng else runnable[0]
        batch_id, batch = self.queues[worker_id].pop(0)
        if self.crash_count and self.fault_rng.random() < 0.2:
            self.crash_count -= 1
            return [WorkerLost(worker_id, "injected fault")]
        if self.fault_rng:
            batch = batch._replace(seconds=self.fault_rng.choice([0, 1e-4, 1e-3]))
        return [BatchFinished(worker_id, batch_id, evaluate_batch(batch))]


class CancelAfterBatches(CancellationToken):
    def __init__(self, pool, batch_count):
        super().__init__()
        self.pool, self.batch_count = pool, batch_count

    def is_cancelled(self):
        return len(self.pool.batches) >= self.batch_count


def run_in_process(db, *studies, pool=None, cancellation=None, shard=None, **top_level_keys):
    """Run a sweep through the real scheduler and store, without Ray."""
    is_file = studies and isinstance(studies[0], Path)
    sweep = read_sweep(studies[0] if is_file else {**top_level_keys, "study": list(studies)})
    cancellation = cancellation or CancellationToken()
    with Database(DatabaseUrl.from_argument(db), lambda: bool(cancellation.signal)) as database:
        return run_sweep(
            sweep, Shard.from_text(shard), database, WorkerManager(pool or FakePool()), cancellation
        )


def run_with_checkpoints(function):
    """Call `function()`, suspending it after every slice. Return its result and the list of checkpoints."""
    policy, checkpoints = CheckpointPolicy(deadline_seconds=0), []
    while True:
        try:
            with enable_checkpoints(policy, lambda: b"test", checkpoints[-1] if checkpoints else None):
                return function(), checkpoints
        except SampleSuspended as suspension:
            checkpoints.append(suspension.checkpoint)
