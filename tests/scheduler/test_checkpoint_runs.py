"""Suspending and resuming samples, through the real scheduler and store."""

import random
import tracemalloc
from collections import Counter
from pathlib import Path

import pytest

import randsat_ray
from randsat_ray import checkpoints
from randsat_ray.checkpoints import CheckpointPolicy
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.store.database import Database
from randsat_ray.store.tables import checkpoints as checkpoint_table
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.evaluation import Batch, Task, evaluate_batch
from randsat_ray.sweep.reader import read_sweep
from support import CancelAfterBatches, FakePool, query_store, read_rows, run_in_process

EVERY_STEP = CheckpointPolicy(deadline_seconds=0)


@pytest.fixture
def study(monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_RETAINED_SECONDS", 0)
    return {"experiment": "toy.chain", "theta": [0, 0.5], "samples": 3, "log": str(Path.cwd())}


class SuspendingPool(FakePool):
    def submit_batch(self, worker_id, batch_id, batch):
        policy = batch.checkpoint_policy and EVERY_STEP
        super().submit_batch(worker_id, batch_id, batch._replace(checkpoint_policy=policy))


def take_step_counts():
    """Return how often each distinct step was computed since the last call."""
    counts = Counter(line for log in Path().glob("*.log") for line in log.read_text().splitlines())
    for log in list(Path().glob("*.log")):
        log.unlink()
    return counts


def count_checkpoints(db):
    return query_store(db, "SELECT COUNT(*) AS total FROM checkpoints")[0]["total"]


def run_until_suspended(db, study, batch_count=3):
    pool = SuspendingPool()
    report = run_in_process(db, study, pool=pool, cancellation=CancelAfterBatches(pool, batch_count))
    assert (report.outcome, count_checkpoints(db)) == ("stopped", 1)


def evaluate_sample(study, policy, checkpoint=None, sample_index=0):
    point = next(iter(read_sweep({"study": [study]}).requests.values())).point
    task = Task([point.values], sample_index, 1, 1, checkpoint)
    return evaluate_batch(Batch("toy.chain", "population", 0, [task], 1, policy))[0]


@pytest.mark.parametrize("seed", range(3))
def test_no_step_is_repeated_after_crashes_and_cancellation(db, study, seed):
    run_in_process("undisturbed.db", study)
    expected_steps, fault_rng = take_step_counts(), random.Random(seed)
    assert len(expected_steps) == 3 * 2 * 4
    for batch_count in (4, 5, 6, 10**9):
        pool = SuspendingPool(workers=2, fault_rng=fault_rng, crash_count=2)
        report = run_in_process(db, study, pool=pool, cancellation=CancelAfterBatches(pool, batch_count))
        assert (count_checkpoints(db) > 0) == (batch_count < 10**9)
    assert report.outcome == "done"
    assert take_step_counts() == expected_steps
    assert read_rows(db) == read_rows("undisturbed.db")


def test_crashes_between_checkpoints_do_not_accumulate(study):
    pool = SuspendingPool(fault_rng=random.Random(0), crash_count=10)
    assert run_in_process("a.db", study | {"samples": 1, "steps": 40}, pool=pool).outcome == "done"
    assert pool.crash_count == 0


@pytest.mark.parametrize("damage", ["flipped bit", "truncated", "another sample", "text"])
def test_damaged_or_foreign_checkpoint_restarts_the_sample(db, study, damage):
    study |= {"theta": 0, "samples": 1}
    run_until_suspended(db, study)
    foreign = evaluate_sample(study, EVERY_STEP, sample_index=1).checkpoint

    def damage_checkpoint(connection):
        data = connection.execute(checkpoint_table.select()).one().data
        flipped = data[:200] + bytes([data[200] ^ 1]) + data[201:]
        replacement = {
            "flipped bit": flipped,
            "truncated": data[:-1],
            "another sample": foreign,
            "text": b"x",
        }
        connection.execute(checkpoint_table.update().values(data=replacement[damage]))

    with Database(DatabaseUrl.from_argument(db)) as database:
        database.run_transaction(damage_checkpoint)
    take_step_counts()
    run_in_process(db, study)
    assert len(take_step_counts()) == 2 * 4
    assert read_rows(db)[0]["value"] == randsat_ray.compute(**study)["value"][0]
    assert count_checkpoints(db) == 0


def test_checkpoint_of_a_curve_is_ignored_by_a_different_curve(study):
    run_until_suspended("a.db", study)
    run_in_process("a.db", study | {"theta": [0, 0.25, 0.5]})
    run_in_process("undisturbed.db", study | {"theta": [0, 0.25, 0.5]})
    assert read_rows("a.db") == read_rows("undisturbed.db")
    assert count_checkpoints("a.db") == 0


def test_checkpoint_of_a_curve_does_not_depend_on_the_order_of_its_points(study):
    run_until_suspended("a.db", study)
    run_in_process("a.db", study | {"theta": study["theta"][::-1]})
    assert set(take_step_counts().values()) == {1}


def test_short_runs_of_a_curve_with_a_failing_point_reach_an_end(study):
    study |= {"theta": [-1, 0], "samples": 1}
    outcomes = []
    for _ in range(8):
        pool = SuspendingPool()
        outcomes.append(
            run_in_process("a.db", study, pool=pool, cancellation=CancelAfterBatches(pool, 5)).outcome
        )
    assert outcomes[-1] == "failed"
    assert {row["theta"]: row["status"] for row in read_rows("a.db")} == {-1: "failed", 0: "done"}


def test_cpu_seconds_include_earlier_runs(study):
    study |= {"theta": 0, "samples": 1, "seconds": 0.02}
    run_until_suspended("a.db", study, batch_count=6)
    run_in_process("a.db", study)
    assert query_store("a.db", "SELECT cpu_seconds FROM results")[0]["cpu_seconds"] >= 8 * 0.02


def test_sample_longer_than_the_time_limit_advances_in_each_run(study):
    class ClockAtSuspension(CancellationToken):
        """The last checkpoint is due at once, and the limit passes when it has arrived."""

        def get_seconds_until_suspension(self):
            return 0

        @property
        def is_past_deadline(self):
            return len(pool.batches) > 1

    outcomes = []
    while "done" not in outcomes:
        pool = FakePool()
        outcomes.append(
            run_in_process(
                "a.db", study | {"samples": 1}, pool=pool, cancellation=ClockAtSuspension()
            ).outcome
        )
        assert "failed" not in outcomes
    assert len(outcomes) > 2
    assert set(take_step_counts().values()) == {1}


def test_state_over_the_limit_is_not_saved(study, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINT_BYTES", 10_000)
    assert evaluate_sample(study | {"state_bytes": 9_000}, EVERY_STEP).checkpoint
    outcome = evaluate_sample(study | {"state_bytes": 11_000}, EVERY_STEP)
    assert (outcome.checkpoint, outcome.sample_count) == (None, 1)


def test_state_over_the_limit_is_not_copied(study, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_CHECKPOINT_BYTES", 10_000)
    evaluate_sample(study, EVERY_STEP)
    tracemalloc.start()
    evaluate_sample(study | {"state_bytes": 10**7}, EVERY_STEP)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 1.5 * 10**7


def test_interval_grows_with_the_cost_of_a_checkpoint(study, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORK_PER_OVERHEAD", 1)
    study |= {"seconds": 0.05, "state_bytes": 1000}
    assert evaluate_sample(study, CheckpointPolicy(0.01, bytes_per_second=1e9)).checkpoint
    assert not evaluate_sample(study, CheckpointPolicy(0.01, bytes_per_second=1)).checkpoint
    assert not evaluate_sample(study, CheckpointPolicy(1000, bytes_per_second=1e9)).checkpoint


@pytest.mark.parametrize("seconds", ["0", "1.5", "soon"])
def test_invalid_checkpoint_interval_is_refused(study, monkeypatch, seconds):
    monkeypatch.setenv("RANDSAT_CHECKPOINT_INTERVAL", seconds)
    with pytest.raises(randsat_ray.InputError, match="RANDSAT_CHECKPOINT_INTERVAL"):
        randsat_ray.run({"study": [study]})
