"""sat.decimation and sat.clustering by population dynamics, through the public interface."""

import csv
import math

import pytest

from randsat_ray import compute
from randsat_ray.errors import InputError
from support import ROOT

with (ROOT / "tests/reference.csv").open() as file:
    REFERENCE = [row for row in csv.DictReader(file) if row["experiment"] == "sat.decimation"]

SMALL_POPULATION = {"population_size": 8192, "iterations": 80}


def compute_rows(experiment, method="population", **keys):
    return compute(experiment, method=method, **keys).set_index("quantity")


def assert_near(row, value, error=0.0):
    assert row["status"] == "done"
    assert abs(row["value"] - value) <= 4 * math.hypot(row["stderr"], error)


def assert_exactly_zero(rows, *quantities):
    for name in quantities:
        assert tuple(rows.loc[name, ["value", "stderr", "status"]]) == (0, 0, "done")


@pytest.mark.parametrize("theta", sorted({row["theta"] for row in REFERENCE}))
def test_decimation_matches_reference_at_default_settings(theta):
    rows = compute_rows("sat.decimation", k=4, d=28, theta=float(theta), samples=2)
    for row in (row for row in REFERENCE if row["theta"] == theta):
        assert rows.loc[row["quantity"], "status"] == "done"
        assert abs(rows.loc[row["quantity"], "value"] - float(row["value"])) < float(row["tolerance"])
    assert_exactly_zero(rows, "entropy_gap")


# theta = 0 delegates to sat.entropy, so a slightly positive theta tests the decimated recursion.
@pytest.mark.parametrize(("k", "d", "theta"), [(2, 1.5, 1e-9), (3, 9, 1e-9), (4, 34, 1e-9), (4, 34, 0)])
def test_entropy_at_theta_0_equals_undecimated_entropy(k, d, theta):
    rows = compute_rows("sat.decimation", k=k, d=d, theta=theta, **SMALL_POPULATION)
    assert_near(rows.loc["entropy"], compute_rows("sat.entropy", "theory", k=k, d=d).loc["entropy", "value"])


def test_entropy_at_theta_1_is_zero():
    rows = compute_rows("sat.decimation", k=4, d=36, theta=1, samples=2, **SMALL_POPULATION)
    assert_exactly_zero(rows, "entropy", "entropy_gap")
    assert rows.loc["implied", "value"] == pytest.approx(1, abs=1e-6)


def test_only_fixed_variables_are_implied_without_clauses():
    rows = compute_rows("sat.decimation", k=3, d=0, theta=0.3, samples=2, **SMALL_POPULATION)["value"]
    assert list(rows[["entropy", "implied", "correlation"]]) == pytest.approx(
        [0.7 * math.log(2), 0.3, 0.3], 1e-3
    )


def test_entropy_gap_changes_sign_inside_narrow_window():
    def compute_gap(theta, samples):
        keys = {"k": 4, "alpha": 9.3, "population_size": 32768, "iterations": 160}
        return compute_rows("sat.decimation", theta=theta, samples=samples, **keys).loc[["entropy_gap"]]

    for theta in (0.008, 0.034):
        assert_exactly_zero(compute_gap(theta, 2), "entropy_gap")
    for theta, sign in ((0.017, -1), (0.025, 1)):
        row = compute_gap(theta, 4).loc["entropy_gap"]
        assert sign * row["value"] > 3 * row["stderr"]


@pytest.mark.parametrize(("k", "alpha"), [(2, 0.9), (3, 3.75), (4, 9.3), (5, 19)])
def test_clustering_quantities_are_zero_below_threshold(k, alpha):
    rows = compute_rows("sat.clustering", k=k, alpha=alpha, samples=2)
    assert_exactly_zero(rows, "correlation", "complexity", "rigid")


@pytest.mark.parametrize(("alpha", "complexity"), [(9.4, 0.0048), (9.7, -0.0061)])
def test_complexity_of_4_sat_matches_reference(alpha, complexity):
    rows = compute_rows("sat.clustering", k=4, alpha=alpha, samples=2)
    assert_near(rows.loc["complexity"], complexity, error=3e-4)


def test_correlation_is_unconverged_at_clustering_threshold():
    rows = compute_rows("sat.clustering", k=4, alpha=9.38, samples=8, **SMALL_POPULATION)
    assert rows.loc["correlation", "status"] == "unconverged"


@pytest.mark.parametrize(("k", "d"), [(2, 2), (2, 3), (3, 15), (3, 500)])
def test_no_quantity_is_done_without_fixed_point(k, d):
    for experiment, keys in (("sat.clustering", {}), ("sat.decimation", {"theta": 0.2})):
        statuses = compute_rows(experiment, k=k, d=d, samples=1, **keys, **SMALL_POPULATION)["status"]
        for quantity, status in statuses.items():
            assert status == (
                "out_of_domain" if quantity in ("entropy", "implied", "rigid") else "unconverged"
            )


@pytest.mark.parametrize("invalid_keys", [{"k": 11}, {"d": 2e4}, {"theta": 1.1}, {"population_size": 1000}])
def test_out_of_range_parameter_is_named_in_error(invalid_keys):
    with pytest.raises(InputError, match=next(iter(invalid_keys))):
        compute_rows("sat.decimation", **{"k": 4, "d": 28, "theta": 0.1} | invalid_keys)
