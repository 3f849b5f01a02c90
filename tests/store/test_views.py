import json

import pytest

import randsat_ray
from randsat_ray.store import queries
from randsat_ray.store.database import Database
from randsat_ray.store.points import read_point
from randsat_ray.store.reader import Reader
from randsat_ray.store.registration import SweepRegistration
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.reader import read_sweep
from support import make_coin_study, query_store, read_rows, run_in_process


def test_axis_columns_equal_the_decimals_of_the_sweep(db):
    alphas = {"from": 3.9, "to": 4.3, "step": 0.1}
    bpgd = {"experiment": "xorsat.bpgd", "method": "theory", "k": [3, 7], "alpha": alphas}
    run_in_process(db, bpgd, make_coin_study(method="theory", theta={"from": 0, "to": 1, "step": 0.1}))
    assert len(query_store(db, "SELECT * FROM results WHERE theta = 0.3")) == 3
    assert [row["d"] for row in query_store(db, "SELECT d FROM results WHERE alpha = 4.2 ORDER BY k")] == [
        12.6,
        29.4,
    ]


def test_options_hold_the_remaining_parameters_with_defaults(db):
    run_in_process(
        db, {"experiment": "xorsat.bpgd", "method": "instances", "k": 3, "d": 1, "n": 1e2, "samples": 2}
    )
    row = read_rows(db)[0]
    assert (row["n"], row["theta"], json.loads(row["options"])) == (100, None, {"clauses": "fixed"})


def test_largest_seed_is_stored(db):
    run_in_process(db, make_coin_study(samples=2), seed=2**63 - 1)
    assert read_rows(db)[0]["seed"] == 2**63 - 1


def test_thresholds_view_has_all_axes_and_published_values(db):
    boundaries = {"experiment": "xorsat.boundaries", "k": 3, "d": [1.9, 2.4]}
    run_in_process(db, {"experiment": "xorsat.thresholds", "k": [3, 6]}, boundaries)
    rows = {
        (row["name"], row["k"], row["axis"] == "theta" and row["d"]): row
        for row in read_rows(db, "thresholds")
    }
    assert len(rows) == 12
    sat, boundary = rows["d_sat", 3, False], rows["theta_condensation", 3, 2.4]
    assert (sat["d"], sat["alpha"], sat["status"]) == (sat["value"], sat["value"] / 3, "done")
    assert sat["published"] == pytest.approx(sat["value"], abs=3e-5)
    assert "Table 4.1" in sat["source"]
    assert rows["d_sat", 6, False]["published"] is None
    assert (boundary["theta"], boundary["alpha"]) == (boundary["value"], 0.8)
    assert rows["theta_condensation", 3, 1.9]["status"] == "absent"


def test_agreement_joins_theory_from_any_sweep(db):
    run_in_process(db, make_coin_study(d=2, theta=0, seconds=[0, 1e-9], samples=50), name="sampled", seed=3)
    run_in_process(db, make_coin_study(method="theory", d=[1, 2], theta=0), name="theory")
    rows = read_rows(db, "agreement")
    assert len(rows) == 6
    for row in rows:
        if row["quantity"] == "height":
            assert (row["theory"], row["z"]) == (2, pytest.approx((row["value"] - 2) / row["stderr"]))
        else:
            assert row["z"] is None


def test_histograms_of_both_methods_agree(db):
    run_in_process(
        db, {"experiment": "sat.entropy", "method": ["theory", "population"], "k": 3, "d": 4, "samples": 4}
    )
    rows = query_store(db, "SELECT * FROM histograms ORDER BY method, bin")
    population, theory = ([row["share"] for row in half] for half in (rows[:41], rows[41:]))
    assert sum(population) == pytest.approx(1)
    assert population == pytest.approx(theory, abs=0.01)
    assert (rows[0]["low"], rows[40]["high"]) == (0, 1)


def test_progress_and_runs_record_counts_and_provenance(db):
    run_in_process(db, make_coin_study(samples=7), {"experiment": "toy.faulty", "fault": "raise"})
    (progress,), (run,) = query_store(db, "SELECT * FROM progress"), query_store(db, "SELECT * FROM runs")
    assert [progress[f"points{part}"] for part in ("", "_done", "_left", "_failed")] == [2, 1, 0, 1]
    assert (progress["samples_done"], progress["last_run"]) == (7, "failed")
    assert "toy.faulty" in run["sweep_text"]
    assert {"randsat-ray", "numba", "ray", "source"} <= json.loads(run["versions"]).keys()
    assert json.loads(run["worker_hosts"]) == ["host0"]
    assert run["started_at"] < run["updated_at"]


def test_individual_samples_can_be_read(db, cli):
    run_in_process(db, make_coin_study(samples=40))
    result = {row["quantity"]: row for row in read_rows(db)}["height_of_heads"]
    samples = randsat_ray.samples(result["point_id"], db)
    assert samples["sample"].tolist() == list(range(40))
    assert samples["height_of_heads"].count() == samples["heads"].sum() == result["samples"]
    assert samples["height_of_heads"].mean() == pytest.approx(result["value"])
    assert len(cli("samples", result["point_id"], "--db", db).out.splitlines()) == 41


def test_summary_queries_describe_one_sweep(db):
    run_in_process(db, make_coin_study(method=["theory", "instances"], d=2, samples=5), name="studies")
    search = {"experiment": "toy.step", "method": "instances", "k": 3, "n": 100, "level": 0.5, "stderr": 0.05}
    run_in_process(db, threshold=[search | {"alpha": {"between": [0.3, 1]}}], name="search")
    reader = Reader(DatabaseUrl.from_argument(db))
    rows = queries.read_results_with_theory(reader, "studies", max_rows=100).to_records()
    theory = {row["quantity"]: row["theory"] for row in rows if row["method"] == "instances"}
    assert theory == {"heads": 0.5, "height": 2, "height_of_heads": 2}
    assert len(queries.read_results_with_theory(reader, "studies", max_rows=2).rows) == 2
    assert not queries.read_results_with_theory(reader, "search", max_rows=100).rows
    for name, expected in (("studies", False), ("search", True)):
        assert queries.has_searches(reader, name) == queries.is_in_alpha(reader, name) == expected


def test_stored_point_with_axis_t_is_rebuilt(db):
    sweep = read_sweep({"study": [{"experiment": "twosat.overlap", "method": "theory", "d": 1, "t": 0.25}]})
    url = DatabaseUrl.from_argument(db)
    with Database(url) as database:
        SweepRegistration(database, sweep, is_shard=False).replace_requests(sweep.requests)
    ((point_id, request),) = sweep.requests.items()
    assert read_point(Reader(url), point_id) == request.point
