"""The real scheduler and store, on a pool that needs no Ray."""

import random
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest

import randsat_ray
from randsat_ray.declaration import catalogue
from randsat_ray.formats.frames import build_results_frame
from randsat_ray.scheduler import backlog, work_queue, worker_manager
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.pool import WorkerLost
from randsat_ray.scheduler.sweep_run import run_sweep
from randsat_ray.store.database import Database
from randsat_ray.store.reader import Reader
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.reader import read_sweep
from randsat_ray.sweep.shards import Shard
from support import CancelAfterBatches, FakePool, make_coin_study, query_store, read_rows, run_in_process

MIXED = [
    make_coin_study(method=["theory", "instances"], d=[0, 1], theta=[0, 0.3], samples=100),
    make_coin_study(d=[1, 2], theta=0.3, until={"quantity": "height", "stderr": 0.07}),
    {"experiment": "toy.ramp", "theta": [0.1, 0.5, 0.9], "until": {"quantity": "below", "stderr": 0.02}},
]


@pytest.mark.parametrize("seed", range(5))
def test_rows_do_not_depend_on_order_batching_crashes_or_cancellation(db, seed):
    run_in_process("undisturbed.db", *MIXED)
    fault_rng = random.Random(seed)
    for batch_count in (7, 20, 40, 10**9):
        pool = FakePool(workers=5, fault_rng=fault_rng, crash_count=2)
        report = run_in_process(db, *MIXED, pool=pool, cancellation=CancelAfterBatches(pool, batch_count))
        assert report.outcome == "stopped" or batch_count > 7
    assert report.outcome == "done"
    assert read_rows(db) == read_rows("undisturbed.db")


def test_compute_returns_the_rows_of_run(db):
    study = make_coin_study(method=["theory", "instances"], theta=[0, 0.3], samples=30)
    run_in_process(db, study, name="compute", seed=4)
    stored = build_results_frame(Reader(DatabaseUrl.from_argument(db)).read_results("compute"))
    computed = randsat_ray.compute(seed=4, **study)
    pd.testing.assert_frame_equal(
        *(frame.drop(columns="cpu_seconds") for frame in (stored, computed)), check_exact=True
    )
    assert list(stored) == list(query_store(db, "SELECT * FROM results")[0])


@pytest.mark.parametrize(("samples", "computed"), [(40, 0), (80, 80), (20, 0)])
def test_edited_sweep_computes_only_missing_samples(db, samples, computed):
    run_in_process(db, make_coin_study(d=[1, 2], samples=40))
    edited = make_coin_study(d=[1, 2, 3], samples=samples)
    assert run_in_process(db, edited).sample_count == computed + samples
    run_in_process("fresh.db", edited)
    assert read_rows(db) == read_rows("fresh.db")


def test_rerun_starts_no_worker(db):
    run_in_process(db, *MIXED)
    for name in ("sweep", "other"):
        pool = FakePool()
        assert run_in_process(db, *MIXED, pool=pool, name=name).outcome == "done"
        assert not pool.started_count


def test_each_sweep_shows_its_own_sample_count(db):
    run_in_process(db, make_coin_study(samples=10), make_coin_study(samples=30), name="twice")
    run_in_process(db, make_coin_study(samples=20), name="once")
    rows = query_store(db, "SELECT sweep, samples FROM results WHERE quantity = 'heads' ORDER BY sweep")
    assert rows == [{"sweep": "once", "samples": 20}, {"sweep": "twice", "samples": 30}]


def test_removed_points_stay_stored(db, capsys):
    run_in_process(db, make_coin_study(d=[1, 2, 3], samples=5))
    run_in_process(db, make_coin_study(d=1, samples=5))
    assert "2 left the sweep" in capsys.readouterr().err
    assert {row["d"] for row in read_rows(db)} == {1}
    assert {(row["d"], row["status"]) for row in read_rows(db, "stored_results")} == {
        (d, "done") for d in (1, 2, 3)
    }


def test_new_method_version_reuses_no_sample(db, monkeypatch):
    run_in_process(db, make_coin_study(samples=5))
    monkeypatch.setattr(catalogue.find_experiment("toy.coin").methods["instances"], "version", 2)
    assert run_in_process(db, make_coin_study(samples=5)).sample_count == 5
    assert {row["version"] for row in read_rows(db)} == {2}
    assert {row["version"] for row in read_rows(db, "stored_results")} == {1, 2}


def test_partial_estimate_uses_the_first_samples(db):
    pool = FakePool(workers=4, fault_rng=random.Random(1))
    run_in_process(db, make_coin_study(samples=100_000), pool=pool, cancellation=CancelAfterBatches(pool, 40))
    (partial,) = query_store(db, "SELECT * FROM results WHERE quantity = 'height'")
    expected = (
        randsat_ray.compute(**make_coin_study(samples=partial["samples"])).set_index("quantity").loc["height"]
    )
    assert (partial["status"], partial["value"]) == ("partial", expected["value"])


def test_missing_points_of_a_curve_are_computed_together(tmp_path):
    ramp = {"experiment": "toy.ramp", "log": str(tmp_path)}
    run_in_process("a.db", ramp | {"theta": [0.1, 0.2], "samples": 50})
    (log,) = tmp_path.glob("*.log")
    log.unlink()
    run_in_process("a.db", ramp | {"theta": [0.1, 0.2, 0.3, 0.4], "samples": 80})
    sample_counts = {}
    for count, thetas in (line.split(" ", 1) for line in log.read_text().splitlines()):
        sample_counts[thetas] = sample_counts.get(thetas, 0) + int(count)
    assert sample_counts == {"0.3 0.4": 50, "0.1 0.2 0.3 0.4": 30}


def test_failing_point_does_not_fail_its_curve():
    run_in_process("a.db", {"experiment": "toy.ramp", "d": -1, "theta": [0.4, 0.5, 0.6]})
    assert {row["theta"]: row["status"] for row in read_rows("a.db")} == {
        0.4: "done",
        0.5: "failed",
        0.6: "done",
    }


def test_failed_point_is_retried_by_the_next_run(db, tmp_path):
    study = {"experiment": "toy.faulty", "fault": "raise", "flag": str(tmp_path / "fixed")}
    assert run_in_process(db, study).outcome == "failed"
    assert "as told" in query_store(db, "SELECT cause FROM failures")[0]["cause"]
    Path("fixed").touch()
    assert run_in_process(db, study).outcome == "done"
    assert query_store(db, "SELECT * FROM failures") == []


def test_crashing_point_does_not_fail_its_batch():
    class CrashingPool(FakePool):
        crashes_seen = 0

        def wait_for_events(self, timeout_seconds):
            for worker_id, queue in self.queues.items():
                if queue and any(task.points[0][0] == 17 for task in queue[0][1].tasks):
                    self.crashes_seen += 1
                    return [WorkerLost(worker_id, "poison")]
            return super().wait_for_events(timeout_seconds)

    pool = CrashingPool(workers=2)
    report = run_in_process("a.db", make_coin_study(method="theory", d=list(range(50))), pool=pool)
    assert (report.done_count, report.failed_count, pool.crashes_seen) == (49, 1, 3)
    assert query_store("a.db", "SELECT d FROM failures") == [{"d": 17}]


def test_cheap_points_share_batches_and_expensive_points_are_split():
    cheap, expensive = FakePool(), FakePool(workers=2)
    run_in_process("a.db", make_coin_study(method="theory", d=list(range(2000))), pool=cheap)
    run_in_process("b.db", make_coin_study(seconds=0.01, samples=60), pool=expensive)
    assert len(cheap.batches) < 200
    assert 2 < len(expensive.batches) < 60


def test_concurrent_samples_fit_the_node_memory():
    class ConcurrencyCountingPool(FakePool):
        max_concurrency = 0

        def submit_batch(self, *arguments):
            super().submit_batch(*arguments)
            self.max_concurrency = max(self.max_concurrency, sum(map(bool, self.queues.values())))

    pool = ConcurrencyCountingPool(workers=4, nodes=[1e9])
    assert (
        run_in_process("a.db", make_coin_study(d=list(range(8)), megabytes=400, samples=3), pool=pool).outcome
        == "done"
    )
    assert pool.max_concurrency == 2


def test_large_sample_moves_to_a_larger_node_or_fails():
    report = run_in_process(
        "a.db", make_coin_study(megabytes=[1, 2000, 9000], samples=3), pool=FakePool(nodes=[1e9, 4e9])
    )
    assert (report.done_count, report.failed_count) == (2, 1)
    assert "needs 9 GB; the largest node has 4 GB" in report.failures[0]


def test_curve_needs_the_memory_of_its_largest_point():
    study = {"experiment": "toy.ramp", "theta": [0.1, 0.9], "megabytes": 1000}
    run_in_process("a.db", study, pool=FakePool(nodes=[1e9]))
    assert {row["theta"]: row["status"] for row in read_rows("a.db")} == {0.1: "done", 0.9: "failed"}


def test_pool_grows_with_the_backlog_and_idle_workers_stop(monkeypatch):
    monkeypatch.setattr(worker_manager, "IDLE_SECONDS", 0)
    pool = FakePool(workers=100)
    workers = worker_manager.WorkerManager(pool)
    remaining_work = backlog.Backlog()
    remaining_work.add_requests(read_sweep({"study": [make_coin_study(samples=6)]}).requests.values())
    workers.resize_pool(remaining_work)
    assert len(pool.queues) == 6
    while workers.busy_count or not remaining_work.is_empty:
        workers.dispatch_batches(remaining_work)
        workers.process_events(0)
    workers.resize_pool(remaining_work)
    assert pool.queues == {}


def test_time_limit_without_a_sample_is_a_failure():
    class UnresponsivePool(FakePool):
        def wait_for_events(self, timeout_seconds):
            events, self.events = self.events, []
            return events

    report = run_in_process(
        "a.db",
        make_coin_study(d=[7, 8], samples=1),
        pool=UnresponsivePool(),
        cancellation=CancellationToken(1),
    )
    assert report.outcome == "failed"
    assert "d = 7" in report.failures[0]


def test_time_limit_before_dispatch_is_a_failure():
    cancellation = CancellationToken(0)
    with Database(DatabaseUrl.from_argument("a.db"), cancellation.is_cancelled) as database:
        report = run_sweep(
            read_sweep({"study": [make_coin_study()]}),
            Shard(),
            database,
            worker_manager.WorkerManager(FakePool()),
            cancellation,
        )
    assert report.outcome == "failed"


def test_stored_samples_are_loaded_in_pages(monkeypatch):
    monkeypatch.setattr(work_queue, "MAX_LOADED_SAMPLES", 1000)
    monkeypatch.setattr(backlog, "PAGE_SAMPLES", 1000)
    study = {"experiment": "toy.ramp", "theta": 0.5, "d": list(range(100))}
    run_in_process("a.db", study | {"samples": 50_000})
    tracemalloc.start()
    report = run_in_process("a.db", study | {"samples": 100})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (report.outcome, report.sample_count) == ("done", 0)
    assert peak < 100 * 50_000 * 11 / 5
