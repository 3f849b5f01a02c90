"""The `instances` method of sat.entropy, through the public interface."""

import itertools
import math

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.errors import InputError
from support import query_store, run_in_process


def compute_rows(**keys):
    return compute("sat.entropy", method="instances", **keys).set_index("quantity")


def test_entropy_matches_enumeration_of_all_small_formulas():
    # Four clauses on two variables: each forbids one of the four assignments.
    counts = [4 - len(set(forbidden)) for forbidden in itertools.product(range(4), repeat=4)]
    rows = compute_rows(k=2, d=4, n=2, samples=3000)
    expected = {"satisfiable": 1 - 24 / 256, "entropy": np.mean([math.log(z) / 2 for z in counts if z])}
    for name, value in expected.items():
        assert abs(rows.value[name] - value) < 4 * rows.stderr[name]


@pytest.mark.parametrize(("k", "d", "counter"), [(2, 1, "exact"), (2, 1.5, "exact"), (3, 6, "bethe")])
def test_entropy_and_marginals_agree_with_theory(k, d, counter):
    db = "randsat.db"
    study = {"experiment": "sat.entropy", "method": ["theory", "instances"], "k": k, "d": d}
    run_in_process(db, study | {"n": 1000, "samples": 160, "counter": counter})
    (agreement,) = query_store(db, "SELECT z FROM agreement WHERE quantity = 'entropy'")
    assert abs(agreement["z"]) < 4
    sql = "SELECT share, stderr FROM histograms WHERE method = :method AND quantity = :name ORDER BY bin"
    measured = query_store(db, sql, method="instances", name="bp_marginals")
    limit = query_store(db, sql, method="theory", name="marginals")
    assert {row["stderr"] for row in limit} == {1e-3}
    assert len(measured) == 41
    for measured_bin, limit_bin in zip(measured, limit, strict=True):
        assert abs(measured_bin["share"] - limit_bin["share"]) < 5 * measured_bin["stderr"] + 1e-4


def test_both_counters_use_same_formulas():
    exact, bethe = (
        compute_rows(k=2, d=1.99, n=200, samples=60, counter=counter) for counter in ("exact", "bethe")
    )
    assert 0 < exact.value["satisfiable"] == bethe.value["satisfiable"] < 1
    assert exact.samples["entropy"] == bethe.samples["entropy"] == round(60 * exact.value["satisfiable"])


@pytest.mark.parametrize("counter", ["exact", "bethe"])
@pytest.mark.parametrize("k", [2, 3, 64])
def test_entropy_without_clauses_is_ln_2(k, counter):
    rows = compute_rows(k=k, d=0, n=70, samples=2, counter=counter)
    assert rows.value["entropy"] == pytest.approx(math.log(2))
    assert rows.samples["satisfiable"] == (0 if k > 2 and counter == "bethe" else 2)


def test_count_over_budget_is_undecided():
    twosat, threesat = (
        compute_rows(k=k, d=d, n=n, samples=5, budget=0) for k, d, n in ((2, 1.5, 999), (3, 9, 40))
    )
    for rows in (twosat, threesat):
        assert (rows.undecided["entropy"], rows.status["entropy"]) == (5, "unconverged")
    assert (twosat.undecided["satisfiable"], twosat.value["satisfiable"]) == (0, 1)
    assert threesat.undecided["satisfiable"] == 5


def test_entropy_has_no_value_far_above_threshold():
    exact, bethe = (
        compute_rows(k=3, d=30, n=60, samples=4, counter=counter) for counter in ("exact", "bethe")
    )
    assert (exact.value["satisfiable"], exact.samples["entropy"]) == (0, 0)
    assert bethe.status["entropy"] == "out_of_domain"


@pytest.mark.parametrize("keys", [{"budget": -1}, {"counter": "guess"}])
def test_invalid_option_is_named_in_error(keys):
    with pytest.raises(InputError, match=next(iter(keys))):
        compute_rows(k=2, d=1, n=10, **keys)


def test_histogram_reports_sample_count_and_bp_convergence():
    study = {"experiment": "sat.entropy", "method": "instances", "samples": 40}
    run_in_process("a.db", study | {"k": 2, "d": 2.5, "n": 60}, study | {"k": 3, "alpha": 4.2, "n": 30})
    sql = "SELECT DISTINCT k, samples, status FROM {} ORDER BY k"
    result_rows = query_store("a.db", sql.format("results WHERE quantity = 'entropy'"))
    histogram_rows = query_store("a.db", sql.format("histograms WHERE quantity = 'bp_marginals'"))
    assert all(
        0 < result_row["samples"] == histogram_row["samples"] < 40
        for result_row, histogram_row in zip(result_rows, histogram_rows, strict=True)
    )
    assert (result_rows[1]["status"], histogram_rows[1]["status"]) == ("done", "unconverged")
