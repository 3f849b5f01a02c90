"""[[threshold]] blocks, through the real scheduler and store."""

import json
import math
import random
from pathlib import Path

import pytest

from randsat_ray.declaration.settings import format_toml_value
from randsat_ray.errors import InputError
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.sweep_run import run_sweep
from randsat_ray.scheduler.worker_manager import WorkerManager
from randsat_ray.store.database import Database
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.reader import read_sweep
from randsat_ray.sweep.searches import SearchState
from randsat_ray.sweep.shards import Shard
from randsat_ray.theory import xorsat
from support import TIMEOUT_SECONDS, CancelAfterBatches, FakePool, query_store, read_rows, run_in_process

STEP = {
    "experiment": "toy.step",
    "method": "instances",
    "k": 3,
    "d": {"between": [1, 3]},
    "n": [200, 400, 800, 1600],
    "level": 0.5,
    "stderr": 0.01,
}


def write_search_sweep(*blocks, study=None):
    tables = [("threshold", block) for block in blocks] + ([("study", study)] if study else [])
    Path("s.toml").write_text(
        "".join(
            f"[[{kind}]]\n"
            + "".join(
                f"{key} = {format_toml_value(value)}\n" for key, value in table.items() if value is not None
            )
            for kind, table in tables
        )
    )
    return Path("s.toml")


def read_thresholds(db):
    return query_store(db, "SELECT * FROM thresholds ORDER BY k, theta, n NULLS LAST")


def test_search_locates_each_size_and_the_limit(db, cli):
    assert run_in_process(db, write_search_sweep(STEP)).outcome == "done"
    locations = read_thresholds(db)
    assert [row["n"] for row in locations] == [*STEP["n"], None]
    for row in locations:
        assert (row["status"], row["axis"], row["d"]) == ("done", "d", row["value"])
        assert abs(row["value"] - 2 - 20 / (row["n"] or float("inf"))) < 4 * row["stderr"] <= 0.04
    assert 0 < locations[-1]["fit_p"] <= 1
    assert "limit" in cli("thresholds", "--db", db).out
    assert "limit" in cli("run", "s.toml", "--db", db).out


def test_probes_have_integer_clause_counts():
    run_in_process("a.db", write_search_sweep(STEP | {"d": None, "alpha": {"between": [0.5, 0.9]}, "n": 333}))
    assert [row["n"] for row in read_thresholds("a.db")] == [333]
    for row in read_rows("a.db"):
        assert row["alpha"] * 333 == pytest.approx(round(row["alpha"] * 333), abs=1e-9)


def test_search_is_identical_after_cancellation_and_crashes(db):
    path = write_search_sweep(
        STEP, study={**STEP, "d": [1, 2], "n": 300, "level": None, "stderr": None, "samples": 5}
    )
    run_in_process("undisturbed.db", path)
    fault_rng = random.Random(0)
    for batch_count in (5, 30, 60, 10**9):
        pool = FakePool(workers=3, fault_rng=fault_rng, crash_count=2)
        report = run_in_process(db, path, pool=pool, cancellation=CancelAfterBatches(pool, batch_count))
        if batch_count == 30:
            assert report.outcome == "stopped"
            assert {row["status"] for row in read_thresholds(db)} == {"partial"}
            assert query_store(db, "SELECT searches_left FROM progress") == [{"searches_left": 1}]
    pool = FakePool()
    assert run_in_process(db, path, pool=pool).outcome == "done"
    assert not pool.started_count
    assert (read_rows(db), read_thresholds(db)) == (
        read_rows("undisturbed.db"),
        read_thresholds("undisturbed.db"),
    )
    assert query_store(db, "SELECT points_left, searches_left FROM progress") == [
        {"points_left": 0, "searches_left": 0}
    ]


def test_changed_stderr_reuses_stored_samples():
    first = run_in_process("a.db", write_search_sweep(STEP | {"n": 400})).sample_count
    loose_rows = read_rows("a.db"), read_thresholds("a.db")
    second = run_in_process("a.db", write_search_sweep(STEP | {"n": 400, "stderr": 0.002})).sample_count
    assert first + second == run_in_process("b.db", Path("s.toml")).sample_count
    assert read_thresholds("a.db") == read_thresholds("b.db")
    assert run_in_process("a.db", write_search_sweep(STEP | {"n": 400})).sample_count == 0
    assert (read_rows("a.db"), read_thresholds("a.db")) == loose_rows


def test_list_on_another_axis_traces_a_boundary():
    run_in_process(
        "a.db",
        write_search_sweep(
            STEP | {"method": "theory", "k": None, "n": None, "theta": [0.1, 0.7], "stderr": None}
        ),
    )
    assert [(row["theta"], row["d"]) for row in read_thresholds("a.db")] == [
        (t, pytest.approx(2 + t)) for t in (0.1, 0.7)
    ]


def test_curve_axis_is_searched_on_shared_formulas():
    block = {"experiment": "toy.ramp", "theta": {"between": [0, 1]}, "level": 0.3, "stderr": 0.005}
    run_in_process("a.db", write_search_sweep(block))
    (row,) = read_thresholds("a.db")
    assert abs(row["theta"] - 0.3) < 4 * row["stderr"] <= 0.02


def test_range_without_crossing_is_not_bracketed(db, cli):
    assert run_in_process(db, write_search_sweep(STEP | {"d": {"between": [0.2, 1]}})).outcome == "done"
    assert {(row["status"], row["value"], row["d"], row["stderr"]) for row in read_thresholds(db)} == {
        ("not_bracketed", None, None, None)
    }
    assert "not_bracketed" in cli("thresholds", "--db", db, "--format=latex").out.replace("\\", "")


def test_failed_probe_fails_only_its_search():
    assert run_in_process("a.db", write_search_sweep(STEP | {"k": [3, 13], "n": 400})).outcome == "failed"
    assert [row["status"] for row in read_thresholds("a.db")] == ["done", "failed"]


def test_sharded_searches_merge_to_the_whole(db, cli):
    path = write_search_sweep(STEP | {"n": 400, "cases": [{"level": 0.2}, {"level": 0.5}, {"k": 4}]})
    run_in_process("whole.db", path)
    for shard_index in range(2):
        run_in_process(f"{shard_index}.db", path, shard=f"{shard_index}/2")
    assert [len(read_thresholds(f"{shard_index}.db")) for shard_index in range(2)] == [2, 1]
    cli("merge", "0.db", "1.db", "0.db", "--db", db)
    assert read_rows(db) == read_rows("whole.db")
    assert sorted(read_thresholds(db), key=str) == sorted(read_thresholds("whole.db"), key=str)
    assert run_in_process(db, path).sample_count == 0


def test_published_values_are_in_the_units_of_the_axis():
    block = {"experiment": "xorsat.bpgd", "method": "theory", "k": [3, 6], "level": 0.5, "compare": "core"}
    cases = [{"d": {"between": [0, 2]}}, {"alpha": {"between": [0, 1]}}]
    searches = read_sweep(write_search_sweep(block | {"cases": cases})).searches
    assert [search.published and search.published[0] for search in searches] == [2.45541, None, 0.81847, None]


def test_plan_forecasts_searches(cli):
    (row,) = json.loads(cli("plan", write_search_sweep(STEP | {"max_samples": 8000}), "--format=json").out)
    assert (row["points"], row["stored"], row["samples_left"]) == (1, 0, 8000)


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"d": 2}, "exactly one axis"),
        ({"d": {"between": [3, 1]}}, "from low to high"),
        ({"d": {"between": [1]}}, "between = [low, high]"),
        ({"d": {"between": [-1, 1]}}, "d = -1"),
        ({"d": 2, "k": {"between": [3, 5]}}, "k cannot be searched"),
        ({"level": None}, "level = 0 cannot be crossed"),
        ({"levl": 1}, "Did you mean 'level'"),
        ({"samples": 10}, "Did you mean 'max_samples'"),
        ({"find": "start"}, '"onset" or "jump"'),
        ({"quantity": "passed"}, "Did you mean 'past'"),
        ({"n": 200, "exponent": 1}, "at least two sizes"),
        ({"n": [2, 200]}, "at least k"),
        ({"n": None}, "needs the key 'n'"),
        ({"compare": "clustering"}, "names no value"),
        ({"stderr": -1}, "stderr = -1"),
    ],
)
def test_invalid_threshold_block_is_refused(cli, changes, expected_text):
    message = cli("run", write_search_sweep(STEP | changes), expect=2).err
    assert message.startswith("s.toml: threshold 1: ")
    assert expected_text in message
    assert not Path("randsat.db").exists()


def test_search_with_insufficient_max_samples_is_unconverged():
    run_in_process("a.db", write_search_sweep(STEP | {"n": 100, "max_samples": 2}))
    assert [(row["status"], row["value"]) for row in read_thresholds("a.db")] == [("unconverged", None)]
    assert query_store("a.db", "SELECT searches_left FROM progress") == [{"searches_left": 0}]


def test_probes_are_not_listed_as_thresholds(cli):
    block = {
        "experiment": "xorsat.boundaries",
        "k": 3,
        "d": {"between": [2.1, 2.7]},
        "quantity": "theta_condensation",
    }
    run_in_process(
        "randsat.db",
        write_search_sweep(block | {"cases": [{"level": 0.0874929092999}, {"level": 0.0391458237057}]}),
    )
    assert sorted(row["d"] for row in read_thresholds("randsat.db")) == pytest.approx([2.4, 2.6])
    assert "level" in cli("thresholds").out


@pytest.mark.parametrize("experiment", ["sat.entropy", "twosat.variance"])
def test_twosat_threshold_has_its_own_source(experiment):
    block = {"experiment": experiment, "method": "instances", "k": 2, "n": 30, "counter": "bethe"}
    block |= {"d": {"between": [1, 6]}, "quantity": "satisfiable", "level": 0.5, "stderr": 0.3}
    run_in_process("a.db", threshold=[block | {"compare": "satisfiability"}])
    assert query_store("a.db", "SELECT published, source FROM thresholds") == [
        {"published": 2, "source": "Chvátal and Reed 1992; Goerdt 1996"}
    ]


def locate_threshold(**block):
    run_in_process("a.db", threshold=[block])
    return read_thresholds("a.db")[-1]


def test_subextensive_frozen_count_is_not_an_onset():
    block = {"experiment": "xorsat.decimation", "quantity": "bp_error", "find": "onset", "k": 3, "d": 2.4}
    limit = locate_threshold(
        **block, method="theory", theta={"between": [0, 1]}
    )  # the first scan misses the bump
    at_size = locate_threshold(
        **block, method="instances", theta={"between": [0, 0.12]}, n=20_000, stderr=0.002
    )
    assert limit["value"] == pytest.approx(xorsat.compute_boundaries(3, 2.4).condensation.value)
    assert abs(at_size["value"] - limit["value"]) < 4 * at_size["stderr"]


def test_quadratic_onset_is_within_its_error():
    core = {"experiment": "sat.pure_literal", "method": "theory", "quantity": "core_clauses", "k": 2}
    start = locate_threshold(**core, find="onset", d={"between": [0, 5]})
    assert abs(start["value"] - 2) < 3 * start["stderr"] < 1e-7


def test_infinite_range_is_refused():
    block = {"experiment": "sat.entropy", "method": "theory", "quantity": "entropy", "k": 3, "d": 6}
    with pytest.raises(InputError, match="both finite"):
        read_sweep({"threshold": [block | {"beta": {"between": [0, math.inf]}}]})


def test_search_finishes_while_another_waits_for_its_first_probe():
    def is_blocked(batch):
        return batch.experiment == "toy.ramp" and "done" not in {
            row["status"] for row in read_thresholds("a.db")
        }

    class BlockingPool(FakePool):
        def list_runnable_workers(self):
            return [
                worker
                for worker in super().list_runnable_workers()
                if not is_blocked(self.queues[worker][0][1])
            ]

    ramp = {"experiment": "toy.ramp", "theta": {"between": [0, 1]}, "level": 0.3, "stderr": 0.005}
    path = write_search_sweep(STEP | {"n": 400}, ramp)
    # In common rounds, the first search could not finish, and the time limit would pass.
    report = run_in_process(
        "a.db", path, pool=BlockingPool(workers=1000), cancellation=CancellationToken(TIMEOUT_SECONDS)
    )
    assert report.outcome == "done"
    run_in_process("undisturbed.db", path)
    assert (read_rows("a.db"), read_thresholds("a.db")) == (
        read_rows("undisturbed.db"),
        read_thresholds("undisturbed.db"),
    )


@pytest.mark.parametrize("seed", range(4))
def test_searches_that_share_probes_give_the_results_of_separate_runs(seed):
    blocks = [STEP | {"name": f"level {level}", "n": 400, "level": level} for level in (0.2, 0.5, 0.52)]
    study = STEP | {"d": [1.5, 3], "n": 400, "level": None, "stderr": None, "samples": 3}
    pool = FakePool(workers=7, fault_rng=random.Random(seed), crash_count=2)
    report = run_in_process("a.db", write_search_sweep(*blocks, study=study), pool=pool)
    (progress,) = query_store("a.db", "SELECT * FROM progress")
    assert (report.outcome, progress["points_left"], progress["points_done"]) == (
        "done",
        0,
        report.point_count,
    )
    assert report.sample_count == progress["samples_done"]
    for index, block in enumerate(blocks):
        run_in_process(f"{index}.db", write_search_sweep(block))
        assert read_thresholds(f"{index}.db")[0] in read_thresholds("a.db")


def test_time_limit_during_a_search_step_leaves_the_run_resumable(monkeypatch):
    class ManualDeadline(CancellationToken):
        is_past_deadline = False

    def advance_past_deadline(state, load_chunks):
        ManualDeadline.is_past_deadline = has_advanced = advance(state, load_chunks)
        return has_advanced

    advance, cancellation = SearchState.advance, ManualDeadline()
    monkeypatch.setattr(SearchState, "advance", advance_past_deadline)
    with Database(DatabaseUrl.from_argument("a.db"), cancellation.is_cancelled) as database:
        sweep = read_sweep({"threshold": [STEP]})
        report = run_sweep(sweep, Shard(), database, WorkerManager(FakePool()), cancellation)
    assert (report.outcome, report.failures) == ("stopped", [])
