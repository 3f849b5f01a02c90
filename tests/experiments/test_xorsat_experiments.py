"""The XORSAT experiments through the public interface."""

import csv
from pathlib import Path

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.errors import InputError
from randsat_ray.experiments.xorsat_decimation import DecimatedFormulas
from randsat_ray.instances.gf2.elimination import eliminate_system
from randsat_ray.instances.xor_peeling import peel_system
from randsat_ray.instances.xor_systems import FREE, draw_system, substitute_values


def compute_rows(experiment, method, **keys):
    results = compute(f"xorsat.{experiment}", method=method, **keys)
    assert (results.status == "done").all()
    return results.set_index(["theta", "quantity"] if experiment == "decimation" else "quantity").sort_index()


def test_decimation_theory_matches_reference():
    with (Path(__file__).parents[1] / "reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["experiment"] == "xorsat.decimation"]
    assert rows
    for row in rows:
        point = {axis: float(row[axis]) for axis in ("k", "d", "theta")}
        value = compute_rows("decimation", "theory", **point).value[point["theta"], row["quantity"]]
        assert value == pytest.approx(float(row["value"]), abs=float(row["tolerance"]))


def test_formulas_agree_with_theory_in_all_four_phases():
    n, point = 100_000, {"k": 3, "d": 2.4, "theta": [0.01, 0.06, 0.1, 0.2]}
    limit, measured = (
        compute_rows("decimation", "theory", **point),
        compute_rows("decimation", "instances", n=n, samples=32, **point),
    )
    # Short cycles lock or freeze a number of variables that stays bounded as n grows. Where the limit is 0
    # they are the only contribution and are nonnegative, so no multiple of the standard error covers them.
    tolerance = 4 * measured.stderr + np.where(limit.value == 0, 10 / n, 0)
    assert (abs(measured.value - limit.value) <= tolerance).all()
    assert measured.value[0.1, "bp_error"] > 0.6


@pytest.mark.parametrize("d", [2.2, 2.6, 3])
def test_solutions_agree_with_theory(d):
    limit = compute_rows("solutions", "theory", k=3, d=d)
    measured = compute_rows("solutions", "instances", k=3, d=d, n=30000, samples=32, clauses="poisson")
    assert (abs(measured.value - limit.value) <= 4 * measured.stderr).all()


def test_point_has_same_values_alone_and_on_curve():
    keys = {"k": 3, "d": 2.5, "n": 3000, "samples": 5, "clauses": "poisson"}
    curve = compute_rows("decimation", "instances", theta=[0.1, 0, 1, 0.05, 0.07], **keys)
    for theta in (0.05, 0.1):
        assert (
            compute_rows("decimation", "instances", theta=theta, **keys)
            .value[theta]
            .equals(curve.value[theta])
        )
    without_elimination = compute_rows("decimation", "instances", theta=0.1, exact=False, **keys).value[0.1]
    assert without_elimination.dropna().equals(curve.value[0.1][["implied", "locked"]])


def test_fixed_count_rounds_half_up_in_decimal():
    assert DecimatedFormulas(k=3, d=1, n=100, theta=0.145).fixed_count == 15  # 0.145 * 100 < 14.5 in binary


def test_potential_at_fixed_point_equals_nullity():
    values = compute_rows("potential", "theory", k=3, d=2.4, theta=0.1, z=0.822613105273).value
    assert values.to_dict() == pytest.approx({"map": 0.822613105273, "potential": 0.110798910704}, abs=1e-9)


@pytest.mark.parametrize(
    ("k", "d", "theta"), [(3, 2.5, 0), (3, 2.4, 0.09), (3, 10, 0), (5, 4.9, 0), (7, 4, 0.3)]
)
def test_dense_matrix_size_is_within_estimate(k, d, theta):
    point = DecimatedFormulas(k=k, d=d, theta=theta, n=40000)
    values = np.where(np.arange(point.n) < point.fixed_count, 0, FREE).astype(np.int8)
    system = substitute_values(draw_system(k, point.n, point.m, np.array([1, 2], np.uint64)), values)
    checks = eliminate_system(system, peel_system(system, np.zeros(1, np.int64)), 0).checks
    estimate = point._estimate_dense_size_at(theta)
    assert checks.row_count <= estimate.row_count
    assert checks.column_count <= estimate.column_count


def test_n_too_large_for_elimination_is_rejected():
    with pytest.raises(InputError):
        compute("xorsat.solutions", method="instances", k=5, d=4.9, n=10**8)
