"""sat.thresholds, sat.uniqueness and sat.pure_literal through the public interface."""

import math

import pytest

from randsat_ray import compute
from randsat_ray.declaration.settings import format_toml_value
from randsat_ray.errors import InputError
from randsat_ray.theory.sat.uniqueness import find_onset
from support import query_store, run_in_process


def test_thresholds_are_ordered_and_null_where_undefined():
    results = compute("sat.thresholds", k=[2, 3]).pivot(index="quantity", columns="k", values="value")
    assert results[2][["d_con", "d_uniq", "d_pure", "d_unit_clause", "d_sat"]].tolist() == pytest.approx(
        [2] * 5
    )
    assert set(results.index[results[2].isna()]) == {"d_shortest_clause", "d_second_moment"}
    assert set(results.index[results[3].isna()]) == {"d_shortest_clause"}
    ordered_names = ["giant", "ms", "con", "uniq", "pure", "unit_clause", "sat", "kirousis", "first_moment"]
    assert results[3][[f"d_{name}" for name in ordered_names]].is_monotonic_increasing


@pytest.mark.parametrize("method", ["theory", "population"])
def test_search_finds_influence_onset(tmp_path, method):
    search = {"experiment": "sat.uniqueness", "method": method, "quantity": "influence", "find": "onset"}
    search |= {"k": 5, "d": {"between": [4.5, 6.1]}, "stderr": 0.03}
    if method == "population":
        search |= {"population_size": 8192, "iterations": 128}
    lines = ["[[threshold]]", *(f"{key} = {format_toml_value(value)}" for key, value in search.items())]
    (tmp_path / "onset.toml").write_text("\n".join(lines))
    run_in_process(tmp_path / "store.db", tmp_path / "onset.toml")
    (threshold,) = query_store(tmp_path / "store.db", "SELECT * FROM thresholds")
    assert threshold["stderr"] <= 0.03
    assert abs(threshold["value"] - find_onset(5).d.value) < 3 * threshold["stderr"]


@pytest.mark.parametrize(("k", "d"), [(2, 3), (3, 4.5), (3, 5.5), (5, 8)])
def test_pure_literal_core_agrees_with_theory(k, d):
    results = compute(
        "sat.pure_literal", method=["theory", "instances"], k=k, d=d, n=20000, samples=32, literals=0
    )
    for quantity in ("core_clauses", "has_core"):
        rows = results[results["quantity"] == quantity].set_index("method")
        assert abs(rows["value"].diff().iloc[1]) <= 4 * rows.loc["instances", "stderr"]


def test_subcritical_twosat_core_probability_equals_cycle_probability():
    results = compute("sat.pure_literal", method=["theory", "instances"], k=2, d=1.2, n=2000, samples=3000)
    sampled, theory = results.query("quantity == 'has_core'").itertuples()
    assert abs(sampled.value - theory.value) < 4 * sampled.stderr


def test_twosat_closure_size_matches_branching_process():
    keys = {"method": "instances", "k": 2, "d": 1, "n": 2000, "literals": 3, "samples": 1500}
    size = compute("sat.pure_literal", **keys).set_index("quantity").loc["pulp_size"]
    assert abs(size["value"] - 3 / (1 - 1 / 2)) < 4 * size["stderr"]


def test_pulp_handles_extreme_parameters():
    def compute_values(**keys):
        results = compute("sat.pure_literal", method="instances", k=3, n=3, samples=8, **keys)
        return results.set_index("quantity")["value"]

    assert compute_values(d=0, literals=3)["pulp_size"] == 3
    assert compute_values(d=200, literals=0)["pulp_size"] == 0
    assert compute_values(d=200)["pulp_contradiction"] == 1
    assert math.isnan(compute_values(d=200)["pulp_size"])
    with pytest.raises(InputError, match="literals must be at most n = 3"):
        compute_values(d=1, literals=4)


@pytest.mark.parametrize(("k", "d"), [(2, 2.005), (4, 4.65), (5, 5.757)])
def test_population_collapsed_by_noise_is_unconverged(k, d):
    keys = {"method": ["theory", "population"], "k": k, "d": d, "population_size": 4096, "samples": 8}
    results = compute("sat.uniqueness", **keys).query("quantity == 'influence'").set_index("method")
    assert results.loc["population", "value"] < results.loc["theory", "value"]
    assert results.loc["population", "status"] == "unconverged"
