"""The built-in quantities have a value inside their domains, and none outside."""

import math

import pandas as pd
import pytest

from randsat_ray import compute
from randsat_ray.declaration import catalogue
from randsat_ray.sweep.manual import describe_experiment
from randsat_ray.theory.sat.bounds import compute_d_first_moment, compute_d_second_moment
from randsat_ray.theory.sat.condensation import get_condensation_degree, read_condensation_table
from randsat_ray.theory.sat.entropy import compute_second_moment_limit
from support import query_store, run_in_process

THEORY = {"method": "theory"}
POPULATION = {"method": "population", "population_size": 8192, "iterations": 80, "samples": 2}
FORMULAS = {"method": "instances", "n": 20, "samples": 20}


def compute_rows(experiment, **keys):
    return compute(experiment, **keys).set_index("quantity")


@pytest.mark.parametrize(
    ("experiment", "quantities", "keys"),
    [
        ("sat.entropy", ["entropy"], THEORY | {"k": 3, "alpha": 4.55}),
        ("sat.entropy", ["entropy", "second_moment"], THEORY | {"k": 2, "d": 4, "beta": 1}),
        ("sat.entropy", ["entropy"], POPULATION | {"k": 4, "alpha": 9.6}),
        ("sat.entropy", ["entropy"], FORMULAS | {"k": 3, "alpha": 4, "counter": "bethe"}),
        ("sat.entropy", ["second_moment"], THEORY | {"k": 3, "alpha": 3.65}),
        ("sat.decimation", ["entropy", "implied"], POPULATION | {"k": 4, "alpha": 12, "theta": 0}),
        ("sat.decimation", ["entropy"], FORMULAS | {"k": 3, "alpha": 4, "theta": 0.1}),
        ("sat.clustering", ["rigid"], POPULATION | {"k": 4, "alpha": 12}),
        (
            "xorsat.decimation",
            ["frozen", "bp_error", "reconstruction"],
            THEORY | {"k": 4, "d": 4, "theta": 0},
        ),
        ("twosat.overlap", ["overlap", "correlation"], THEORY | {"d": 2, "t": 0.5}),
        ("twosat.variance", ["variance"], POPULATION | {"d": 2.5}),
    ],
)
def test_quantity_has_no_value_outside_its_domain(experiment, quantities, keys):
    rows = compute_rows(experiment, **keys).loc[quantities]
    assert set(rows["status"]) == {"out_of_domain"}
    assert rows["value"].isna().all()
    assert rows["reason"].str.contains("holds only").all()


@pytest.mark.parametrize(
    ("experiment", "quantities", "keys"),
    [
        ("sat.entropy", ["entropy", "second_moment"], THEORY | {"k": 3, "alpha": 2.5}),
        ("sat.entropy", ["rs_entropy", "first_moment"], THEORY | {"k": 3, "alpha": 4.55}),
        ("sat.entropy", ["entropy"], THEORY | {"k": 2, "d": 3, "beta": 1}),
        ("sat.entropy", ["entropy"], FORMULAS | {"k": 3, "alpha": 4.55}),
        ("sat.decimation", ["entropy"], FORMULAS | {"k": 3, "alpha": 4, "theta": 0.1, "guide": "oracle"}),
        ("sat.decimation", ["implied"], FORMULAS | {"k": 3, "alpha": 4, "theta": 0.1}),
        ("sat.clustering", ["complexity", "correlation"], POPULATION | {"k": 4, "alpha": 10}),
        ("xorsat.decimation", ["frozen"], THEORY | {"k": 4, "alpha": 1, "theta": 0.001}),
        ("xorsat.decimation", ["frozen"], THEORY | {"k": 3, "alpha": 1, "theta": 0}),
        ("xorsat.decimation", ["frozen"], FORMULAS | {"k": 4, "alpha": 1, "theta": 0}),
    ],
)
def test_quantity_has_a_value_inside_its_domain(experiment, quantities, keys):
    rows = compute_rows(experiment, **keys).loc[quantities]
    assert set(rows["status"]) == {"done"}
    assert not pd.isna(rows["value"]).any()


def test_rs_entropy_equals_entropy_below_condensation():
    values = compute_rows("sat.entropy", **THEORY, k=3, alpha=3)["value"]
    assert values["rs_entropy"] == values["entropy"]


def test_exact_counter_reports_marginals_only_as_bp_marginals(tmp_path):
    db = tmp_path / "randsat.db"
    run_in_process(db, {"experiment": "sat.entropy", **FORMULAS, "k": 3, "d": 3})
    rows = query_store(
        db, "SELECT quantity, status, SUM(share) AS total FROM histograms GROUP BY quantity, status"
    )
    assert {row["quantity"]: (row["status"], row["total"]) for row in rows} == {
        "bp_marginals": ("done", pytest.approx(1)),
        "marginals": ("out_of_domain", None),
    }


def test_condensation_table_agrees_with_published_values():
    table = read_condensation_table()
    assert list(table) == list(range(2, 21))
    assert table[2].value == 2
    # Montanari, Ricci-Tersenghi and Semerjian 2008, to one unit of the last digit.
    for k, alpha, last_digit in ((3, 3.86, 0.01), (4, 9.547, 0.001), (5, 20.80, 0.01), (6, 43.08, 0.01)):
        assert abs(table[k].value / k - alpha) < last_digit + 4 * table[k].error / k


@pytest.mark.parametrize("k", range(3, 21))
def test_domain_boundaries_are_ordered(k):
    limit = compute_second_moment_limit(k)
    assert (
        compute_d_second_moment(k).value
        < limit
        < get_condensation_degree(k)
        < compute_d_first_moment(k).value
    )


@pytest.mark.parametrize("k", [21, 30, 64])
def test_condensation_degree_extends_beyond_the_table(k):
    assert 0.9999 < get_condensation_degree(k) / (k * 2**k * math.log(2)) < 1


def test_description_shows_domains_and_ranges():
    description = describe_experiment(catalogue.find_experiment("sat.clustering"))
    assert "below the condensation threshold" in description
    assert "0 to 1" in description
