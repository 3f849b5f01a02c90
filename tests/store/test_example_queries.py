"""Each query of db/queries, on both databases."""

import json

import pytest

from support import ROOT, query_store, run_in_process

STUDIES = [
    {"experiment": "xorsat.thresholds", "k": [3, 4]},
    {"experiment": "xorsat.boundaries", "k": 3, "d": [1.5, 2.4]},
    {"experiment": "xorsat.bpgd", "method": ["theory", "instances"], "k": 3, "d": 2, "n": [100, 1000]},
]


def test_example_queries_return_expected_rows(db, cli):
    run_in_process(db, *STUDIES)
    results = {
        path.stem: json.loads(cli("sql", path, "--db", db, "--format=json").out)
        for path in (ROOT / "db/queries").glob("*.sql")
    }
    (boundaries,) = results.pop("phase_diagram")
    assert list(boundaries.values()) == pytest.approx([3, 2.4, 0.0275313, 0.0874929, 0.1312488], abs=1e-6)

    table = results.pop("threshold_table")
    assert [row["k"] for row in table] == [3, 4] * 3
    assert [row["published"] for row in table if row["name"] == "d_core"] == [2.45541, 3.08912]

    # At d = d_min the limit is 0, and formulas approach it slowly.
    assert [(row["n"], row["covered"]) for row in results.pop("theory_against_simulation")] == [
        (100, 0),
        (1000, 0),
    ]
    small, large = results.pop("size_dependence")
    assert (small["shrinkage"], large["shrinkage"]) == (None, small["difference"] / large["difference"])

    hours = sum(row["core_hours"] for row in results.pop("cost"))
    assert 3600 * hours == pytest.approx(query_store(db, "SELECT cpu_seconds FROM runs")[0]["cpu_seconds"])
    assert results == {"sat_degrees": []}  # test_docs.py holds it to the README
