"""A user's domains and formula parameters, through the real scheduler and store."""

from pathlib import Path

import pytest

import randsat_ray
from randsat_ray.declaration import catalogue
from randsat_ray.sweep.points import KeySource
from randsat_ray.sweep.reader import read_sweep
from support import query_store, run_in_process

SOURCE = """
from randsat_ray.declaration import Domain, Experiment, Formulas, Keys, Mean, Parameters

BELOW_TWO = Domain("for d below 2", lambda point: point.d < 2, alternative="Use `continued`.")
line = Experiment(
    "mine.line",
    "",
    quantities={"height": Mean("", domain=BELOW_TWO), "continued": Mean("", same_as="height")},
)

class Line(Parameters):
    d: float

@line.theory(version=1)
def compute_height(point: Line):
    return {"height": point.d}

class Biased(Formulas):
    p: float = 0.5
    formula_parameters = (*Formulas.formula_parameters, "p")

@line.instances(version=1)
def sample_height(point: Biased, keys: Keys):
    return {"height": point.d + 0.1 * keys.generator().normal()}
"""
THEORY = {"experiment": "mine.line", "method": "theory"}
FORMULAS = {"experiment": "mine.line", "method": "instances", "k": 2, "n": 10**6}


def load_source(text=SOURCE):
    Path("mine.py").write_text(text)
    randsat_ray.load("mine.py")


@pytest.fixture(autouse=True)
def _load_and_unload(monkeypatch):
    monkeypatch.setattr(catalogue, "_loaded_experiments", dict(catalogue._loaded_experiments))
    load_source()


def test_value_outside_its_domain_is_null_with_a_reason(db):
    run_in_process(db, THEORY | {"d": [1, 3]})
    stored = query_store(db, "SELECT value, status, reason FROM results ORDER BY d, quantity")
    assert [tuple(row.values()) for row in stored] == [
        *[(1, "done", None)] * 2,
        (3, "done", None),
        (None, "out_of_domain", "`height` holds only for d below 2. Use `continued`."),
    ]
    computed = randsat_ray.compute(**THEORY, d=[1, 3])
    assert computed["reason"].tolist() == [row["reason"] for row in stored]


def test_stopping_rule_ends_outside_the_domain():
    results = randsat_ray.compute(**FORMULAS, d=3, until={"quantity": "height", "stderr": 1e-9})
    assert results["samples"].tolist() == [16, 0]


def test_edited_domain_is_applied_to_stored_samples():
    study = FORMULAS | {"d": 1.5, "samples": 5}
    run_in_process("a.db", study)
    load_source(SOURCE.replace("point.d < 2", "point.d < 1"))
    assert run_in_process("a.db", study).sample_count == 0
    assert query_store("a.db", "SELECT status FROM results WHERE quantity = 'height'") == [
        {"status": "out_of_domain"}
    ]


def test_domain_that_raises_fails_only_its_point():
    load_source(SOURCE.replace("point.d < 2", "1 / point.d > 0"))
    run_in_process("a.db", THEORY | {"d": [0, 1]})
    failed, done = query_store(
        "a.db", "SELECT status, reason FROM results WHERE quantity = 'height' ORDER BY d"
    )
    assert (failed["status"], done["status"]) == ("failed", "done")
    assert "the domain of height raised ZeroDivisionError" in failed["reason"]


@pytest.mark.parametrize("keys", [THEORY, FORMULAS], ids=["theory", "instances"])
@pytest.mark.parametrize(
    ("bounds", "level", "status"),
    [([0, 100], 1.9, "done"), ([0, 5], 3, "not_bracketed"), ([2.5, 5], 3, "out_of_domain")],
)
def test_search_is_restricted_to_the_domain(keys, bounds, level, status):
    run_in_process(
        "a.db", threshold=[keys | {"quantity": "height", "d": {"between": bounds}, "level": level}]
    )
    (row,) = query_store("a.db", "SELECT * FROM thresholds")
    assert row["status"] == status
    if status == "done":
        assert abs(row["value"] - level) <= 4 * row["stderr"]
    else:
        assert row["value"] is None
        assert "for d below 2" in row["reason"]


def test_declared_formula_parameter_seeds_the_formulas():
    def count_distinct_keys():
        requests = read_sweep({"study": [FORMULAS | {"d": 1, "p": [0.1, 0.9]}]}).requests.values()
        return len({KeySource(request.point, 0).take_keys(1).formula.tobytes() for request in requests})

    def has_shared_formulas():
        block = FORMULAS | {"d": 1, "p": {"between": [0, 1]}, "quantity": "height"}
        return read_sweep({"threshold": [block]}).searches[0].specification.shared_samples

    assert (count_distinct_keys(), has_shared_formulas()) == (2, False)
    load_source(SOURCE.replace(', "p")', ",)"))
    assert (count_distinct_keys(), has_shared_formulas()) == (1, True)


def test_added_parameter_keeps_the_results_of_other_sweeps():
    run_in_process("a.db", FORMULAS | {"d": 1, "samples": 5}, name="first")
    first = "SELECT * FROM results WHERE sweep = 'first'"
    expected = query_store("a.db", first)
    load_source(SOURCE.replace("    p: float = 0.5", "    p: float = 0.5\n    q: float = 1"))
    run_in_process("a.db", FORMULAS | {"d": 1, "samples": 5}, name="second")
    assert query_store("a.db", first) == expected


def test_stopping_rule_is_checked_against_refreshed_estimates():
    study = FORMULAS | {"d": 1, "until": {"quantity": "height", "stderr": 0.05}}
    assert run_in_process("a.db", study).sample_count == 16
    load_source(SOURCE.replace("domain=BELOW_TWO", "between=(0, 10), may_jump=lambda point: True"))
    assert run_in_process("a.db", study).sample_count == 256 - 16


@pytest.mark.parametrize("stderr", [0.005, 0.1])
def test_search_includes_the_error_that_all_samples_share(stderr):
    load_source(SOURCE.replace("instances(version=1", "instances(least_error=0.05, version=1"))
    block = FORMULAS | {"quantity": "height", "d": {"between": [0, 1.9]}, "level": 1, "stderr": stderr}
    assert run_in_process("a.db", threshold=[block]).sample_count < 10**4
    (row,) = query_store("a.db", "SELECT * FROM thresholds")
    assert row["ci_low"] < 0.95 < 1.05 < row["ci_high"]
    assert row["status"] == ("done" if stderr > 0.05 else "unconverged")
