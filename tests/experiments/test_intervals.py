"""Intervals and statuses of the built-in quantities under rare values, censoring and mixed branches."""

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.declaration import catalogue


def compute_row(experiment, quantity, **keys):
    return compute(experiment, **keys).set_index("quantity").loc[quantity]


def estimate_from_runs(experiment, quantity, point, **columns):
    """Return the estimate from converged population runs that have the values in `columns`."""
    method = catalogue.find_experiment(experiment).methods["population"]
    records = np.zeros(len(columns[quantity]), method.record_dtype)
    for name, values in columns.items():
        records[name]["value"] = values
        for flag in ("converged", "defined", "decided"):
            records[name][flag] = True
    return method.estimate_quantity(quantity, records, method.parameters(**point))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("experiment", "quantity", "keys", "expected"),
    [
        ("xorsat.decimation", "locked", {"alpha": 0.77, "theta": 0}, 0.0050),
        ("xorsat.solutions", "core_variables", {"alpha": 0.755}, 1.8e-4),
    ],
)
def test_interval_covers_rare_large_values(experiment, quantity, keys, expected, seed):
    row = compute_row(experiment, quantity, method="instances", k=3, n=1000, exact=False, seed=seed, **keys)
    assert row["status"] == "done"
    assert 0 <= row["ci_low"] <= expected <= row["ci_high"]


@pytest.mark.parametrize(
    ("experiment", "quantity", "keys"),
    [
        ("xorsat.decimation", "locked", {"d": 2.4, "theta": 0.4}),
        ("xorsat.decimation", "locked", {"d": 2.7, "theta": 0}),
        ("xorsat.decimation", "implied", {"d": 2.4, "theta": 0}),
        ("xorsat.decimation", "frozen", {"d": 1.5, "theta": 0.1}),
        ("xorsat.solutions", "core_variables", {"d": 2.7}),
        ("sat.pure_literal", "core_clauses", {"d": 5.5, "literals": 0}),
    ],
)
def test_interval_is_tight_far_from_a_jump(experiment, quantity, keys):
    row = compute_row(experiment, quantity, method="instances", k=3, n=10_000, samples=30, **keys)
    assert row["ci_high"] - row["ci_low"] < 0.02


def test_closure_size_allows_for_a_closure_of_order_n_only_near_the_threshold():
    keys = {"method": "instances", "k": 3, "n": 2000, "samples": 50}
    near_row, far_row = (compute_row("sat.pure_literal", "pulp_size", d=d, **keys) for d in (4.6, 2))
    assert near_row["ci_high"] > 2000 / 50
    assert far_row["ci_high"] < 5


@pytest.mark.parametrize(("quantity", "high"), [("frozen", 1), ("steps", np.inf)])
def test_interval_of_two_samples_stays_in_range(quantity, high):
    row = compute_row("sat.solve", quantity, algorithm="complete", k=3, alpha=3.8, n=20, samples=2)
    assert 0 <= row["ci_low"] <= row["ci_high"] <= high


@pytest.mark.parametrize(("alpha", "expected"), [(4.5, 3.8), (6, 1.5)])
def test_steps_of_complete_solver_count_refutations(alpha, expected):
    row = compute_row("sat.solve", "steps", algorithm="complete", k=3, alpha=alpha, n=100)
    assert (row["status"], row["samples"]) == ("done", 100)
    assert abs(row["value"] - expected) < 4 * row["stderr"] + 0.05  # `expected` has one decimal


@pytest.mark.parametrize("algorithm", ["walksat", "fms", "annealing", "sid"])
def test_failed_runs_censor_steps(algorithm):
    keys = {"algorithm": algorithm, "k": 3, "n": 30, "budget": 200, "samples": 40}
    rows = compute("sat.solve", alpha=4.4, **keys).set_index("quantity")
    assert rows.loc["success", "status"] == "done"
    assert rows.loc["steps", "status"] == "unconverged"
    assert 0 < rows.loc["steps", "undecided"] == round(40 * (1 - rows.loc["success", "value"])) < 40
    assert compute_row("sat.solve", "steps", alpha=1, **keys)["status"] == "done"


def test_undecided_samples_leave_success_unconverged():
    row = compute_row("sat.solve", "success", algorithm="complete", k=4, alpha=10, n=90, samples=12)
    assert row["status"] == "unconverged"
    assert row["ci_low"] < 0.5 < row["ci_high"]


@pytest.mark.parametrize(("gaps", "expected"), [([0.01, -0.03], 0.1), ([0.03, -0.01], 0.11)])
def test_entropy_is_that_of_initial_condition_with_larger_mean(gaps, expected):
    point, entropies = {"k": 4, "d": 37.2, "theta": 0.02}, 0.1 + np.maximum(gaps, 0)
    estimate = estimate_from_runs("sat.decimation", "entropy", point, entropy=entropies, entropy_gap=gaps)
    assert (estimate.value, estimate.status) == (pytest.approx(expected), "done")


@pytest.mark.parametrize(
    ("experiment", "quantity", "point", "other_branch"),
    [
        ("sat.clustering", "correlation", {"k": 4, "d": 37.5}, 0),
        ("sat.clustering", "complexity", {"k": 4, "d": 37.5}, 0),
        ("sat.survey", "complexity", {"k": 3, "d": 11.8}, 0),
        ("sat.uniqueness", "influence", {"k": 4, "d": 4.65}, 0),
        ("sat.decimation", "implied", {"k": 4, "d": 34, "theta": 0.3}, 0.8),
        ("xorsat.decimation", "locked", {"k": 3, "d": 2.4, "theta": 0.02}, 0.02),
    ],
)
def test_runs_on_different_branches_are_unconverged(experiment, quantity, point, other_branch):
    for last_value, expected in ((0.41, "done"), (other_branch, "unconverged")):
        estimate = estimate_from_runs(experiment, quantity, point, **{quantity: [0.4, 0.39, last_value]})
        assert estimate.status == expected


@pytest.mark.parametrize(
    ("experiment", "quantity", "point", "value", "measured_bias"),
    [
        ("twosat.overlap", "overlap", {"d": 1.75, "t": 0.95, "population_size": 8192}, 0.2426, 2.5e-4),
        ("twosat.variance", "variance", {"d": 1.75, "population_size": 8192}, 0.0488, 4.5e-5),
        ("sat.uniqueness", "influence", {"k": 3, "d": 3.25, "population_size": 4096}, 0.1399, -8.4e-4),
    ],
)
def test_interval_includes_population_bias(experiment, quantity, point, value, measured_bias):
    runs = value + measured_bias + np.array([-1e-9, 0, 1e-9])
    estimate = estimate_from_runs(experiment, quantity, point, **{quantity: runs})
    assert estimate.ci_low < value < estimate.ci_high < value + 4 * abs(measured_bias)


@pytest.mark.parametrize(
    ("k", "alpha", "theta", "expected"),
    [
        (3, 3.8, 0.21, True),
        (4, 8.2, 0.35, True),
        (5, 20, 0.39, True),
        (4, 7, 0.41, False),
        (4, 8.4, 0.1, False),
    ],
)
def test_implied_may_jump_only_near_the_jump_of_the_population(k, alpha, theta, expected):
    method = catalogue.find_experiment("sat.decimation").methods["instances"]
    point = method.parameters(k=k, d=k * alpha, theta=theta, n=3000)
    assert method.scalar_quantities["implied"].may_jump(point) == expected
