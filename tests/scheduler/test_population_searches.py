"""Repeats, windows and jumps, through the real scheduler, store and figures."""

import json
import random
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import randsat_ray
from support import CancelAfterBatches, FakePool, query_store, read_rows, run_in_process

TOY = {"experiment": "toy.branches", "method": "population"}
ONSET = TOY | {"quantity": "memory", "find": "onset", "d": {"between": [1.1, 2.5]}, "stderr": 0.012}
LINE = TOY | {"quantity": "gap", "d": [1, 1.5, 2, 3], "theta": {"between": [0, 1]}, "stderr": 5e-4}
JUMP = LINE | {"quantity": "order", "find": "jump", "d": [1, 3]}


@pytest.fixture(scope="module", autouse=True)
def _load_toy_experiment():
    randsat_ray.load(Path(__file__).with_name("toy_branches.py"))


def run_searches(db, *blocks, **options):
    return run_in_process(db, TOY | {"d": 1, "samples": 2}, threshold=list(blocks), **options)


def read_thresholds(db):
    return query_store(db, "SELECT * FROM thresholds ORDER BY name, d")


def draw_figure(figure, **selection):
    axes = Figure().add_subplot()
    randsat_ray.plot("sweep", axes, figure=figure, **selection)
    return axes


def test_onset_is_repeated_with_larger_populations():
    run_searches("randsat.db", ONSET)
    (row,) = read_thresholds("randsat.db")
    assert row["status"] == "done"
    assert row["ci_low"] <= 2 <= row["ci_high"]
    assert 0 < row["shift"] < row["stderr"] <= 0.012
    options = {tuple(json.loads(result["options"]).values()) for result in read_rows("randsat.db")}
    assert options == {(100, 1000), (200, 2000), (400, 4000)}
    labels = [text.get_text() for text in draw_figure("memory_crossing").get_legend().get_texts()]
    assert sum("population" in label for label in labels) == 3


def test_repeat_respects_the_option_limits():
    with pytest.raises(ValueError, match=r"repeats with twice .* iterations = 120000"):
        run_searches("a.db", ONSET | {"iterations": 60_000})
    run_searches("a.db", ONSET | {"iterations": 40_000, "stderr": 1e-12})
    assert [row["status"] for row in read_thresholds("a.db")] == ["unconverged"]
    assert max(json.loads(result["options"])["iterations"] for result in read_rows("a.db")) == 80_000


@pytest.mark.parametrize(("method", "stderr"), [("population", 5e-4), ("theory", 1e-9)])
def test_crossing_and_jump_are_traced_from_the_whole_range(method, stderr):
    run_searches("a.db", *(block | {"method": method, "stderr": stderr} for block in (LINE, JUMP)))
    expected_values = [None, 0.2, 0.15, 0.1, None, 0.09]
    for row, expected in zip(read_thresholds("a.db"), expected_values, strict=True):
        if expected is None:
            assert (row["status"], row["value"]) == ("absent", None)
        else:
            assert row["status"] == "done"
            assert abs(row["theta"] - expected) < 3 * row["stderr"] <= 3 * stderr


def test_narrow_window_has_its_own_figure():
    run_searches("randsat.db", LINE | {"d": 3})
    low, high = draw_figure("gap_window").get_xlim()
    assert 0.05 < low < 0.09 < 0.11 < high < 0.15


def test_population_searches_are_identical_after_cancellation(db):
    blocks = ONSET, LINE | {"d": [1, 3]}, JUMP
    run_searches("undisturbed.db", *blocks)
    fault_rng = random.Random(0)
    for batch_count in (5, 20, 60, 10**9):
        pool = FakePool(workers=3, fault_rng=fault_rng, crash_count=2)
        report = run_searches(db, *blocks, pool=pool, cancellation=CancelAfterBatches(pool, batch_count))
        assert report.outcome == "stopped" or batch_count >= 60  # the size of a batch depends on timing
    assert report.outcome == "done"
    assert run_searches(db, *blocks).sample_count == 0
    assert (read_rows(db), read_thresholds(db)) == (
        read_rows("undisturbed.db"),
        read_thresholds("undisturbed.db"),
    )


def test_jump_refuses_a_level():
    with pytest.raises(ValueError, match="a jump has no 'level'"):
        run_searches("a.db", JUMP | {"level": 0.5})
