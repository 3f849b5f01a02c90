"""The experiments through the public interface, against independent values."""

import csv

import numpy as np
import pytest
from scipy import stats

from randsat_ray import compute
from randsat_ray.declaration import catalogue
from support import ROOT

with (ROOT / "tests/reference.csv").open() as file:
    REFERENCE = list(csv.DictReader(file))


def has_theory(row):
    return "theory" in catalogue.find_experiment(row["experiment"]).methods


def compute_reference_point(row, method, **keys):
    settings = catalogue.find_experiment(row["experiment"]).methods[method].settings
    axes = {axis: float(row[axis]) for axis in ("k", "d", "theta", "t") if row[axis] and axis in settings}
    return (
        compute(row["experiment"], method=method, **axes, **keys).set_index("quantity").loc[row["quantity"]]
    )


def format_case_id(row):
    return "-".join(filter(None, list(row.values())[:6]))


def assert_coverage(sampled, expected, max_coverage):
    covered_count = int(((sampled["ci_low"] <= expected) & (expected <= sampled["ci_high"])).sum())
    assert stats.binom.cdf(covered_count, len(sampled), 0.95) > 1e-3
    assert stats.binom.sf(covered_count - 1, len(sampled), max_coverage) > 1e-3


@pytest.mark.parametrize("row", list(filter(has_theory, REFERENCE)), ids=format_case_id)
def test_theory_matches_reference_value(row):
    result = compute_reference_point(row, "theory")
    assert result["status"] == "done"
    assert result["value"] == pytest.approx(float(row["value"]), rel=0, abs=float(row["tolerance"]))


@pytest.mark.parametrize(
    "row", [row for row in REFERENCE if row["experiment"] == "sat.entropy"], ids=format_case_id
)
def test_population_is_unbiased_at_default_settings(row):
    result = compute_reference_point(row, "population")
    assert result["status"] == "done"
    assert abs(result["value"] - float(row["value"])) < 4 * result["stderr"] + float(row["tolerance"])


def test_population_intervals_have_nominal_coverage():
    point = {"k": 3, "d": 9}
    expected = compute("sat.entropy", method="theory", **point).set_index("quantity").loc["entropy", "value"]
    small_population = {"population_size": 16384, "iterations": 100, "samples": 4}
    results = [
        compute("sat.entropy", method="population", seed=seed, **point, **small_population)
        for seed in range(300)
    ]
    entropies = [frame.query("quantity == 'entropy'").to_records() for frame in results]
    assert_coverage(np.concatenate(entropies), expected, max_coverage=0.95)


def test_instance_intervals_have_nominal_coverage():
    # Neighbouring points have independent streams, and at this size the drift is far below the error.
    grid = {"k": 3, "d": {"from": 1, "to": 1.5, "points": 400}}
    expected = compute("xorsat.bpgd", method="theory", **grid)["value"].to_numpy()
    results = compute("xorsat.bpgd", method="instances", n=3000, samples=200, **grid).query(
        "quantity == 'success'"
    )
    assert_coverage(results, expected, max_coverage=0.97)  # an exact interval for a count is conservative
    z = (results["value"].to_numpy() - expected) / np.sqrt(expected * (1 - expected) / 200)
    assert abs(z.mean()) < 4 / np.sqrt(len(z))


def test_poisson_clause_count_has_same_limit():
    keys = {
        "method": ["theory", "instances"],
        "k": 3,
        "d": 1,
        "n": 5000,
        "clauses": "poisson",
        "samples": 5000,
    }
    sampled, theory = compute("xorsat.bpgd", **keys).query("quantity == 'success'").itertuples()
    assert abs(sampled.value - theory.value) < 4 * sampled.stderr


def test_entropy_statuses_report_missing_fixed_point():
    results = compute("sat.entropy", method=["theory", "population"], k=2, d=2.5, samples=2)
    assert set(results.query("quantity == 'entropy'")["status"]) == {"out_of_domain"}
    assert set(results.query("quantity == 'rs_entropy'")["status"]) == {"unconverged"}
