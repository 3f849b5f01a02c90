"""The 2-SAT experiments through the public interface."""

import math

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.declaration import Keys
from randsat_ray.errors import InputError
from randsat_ray.experiments._equivalences import compute_bp_marginals
from randsat_ray.experiments._histograms import MARGINAL_BIN_COUNT
from randsat_ray.experiments.twosat_overlap import FormulaPair
from randsat_ray.instances.cnf import from_clauses, from_formula, to_clauses
from support import query_store, run_in_process


def compute_rows(experiment, **keys):
    return compute(experiment, **keys).set_index("quantity")


def read_histograms(db):
    bins_by_method = {}
    for row in query_store(db, "SELECT method, share, stderr FROM histograms ORDER BY bin"):
        bins_by_method.setdefault(row["method"], []).append((row["share"], row["stderr"] or 0))
    return {method: np.array(bins).T for method, bins in bins_by_method.items()}


def test_exact_counts_are_gaussian_with_predicted_variance():
    study = {"experiment": "twosat.variance", "d": 1, "n": 500, "samples": 4000}
    run_in_process("store.db", study | {"method": ["theory", "instances"]})
    rows = {row["quantity"]: row for row in query_store("store.db", "SELECT * FROM results WHERE n = 500")}
    assert (rows["variance"]["status"], rows["satisfiable"]["samples"]) == ("done", 4000)
    assert abs(rows["variance"]["value"] - 0.017224) < 4 * rows["variance"]["stderr"] < 2e-3
    histograms = read_histograms("store.db")
    sampled, predicted = histograms["instances"][0], histograms["theory"][0]
    assert predicted.sum() == pytest.approx(1)
    # The skewness is of order 1/√m, and changes a bin's fraction by less than its noise.
    assert np.all(abs(sampled - predicted) < 5 * np.sqrt((predicted + 1 / 4000) / 4000))


def test_all_methods_agree_on_overlap_and_histogram():
    study = {"experiment": "twosat.overlap", "d": 1.1, "t": 0.6, "n": 20_000, "samples": 24}
    run_in_process("store.db", study | {"method": ["theory", "population", "instances"]})
    scores = [row["z"] for row in query_store("store.db", "SELECT z FROM agreement")]
    assert len(scores) == 4
    assert max(map(abs, scores)) < 4
    histograms = read_histograms("store.db")
    for method in ("population", "instances"):
        sampled, errors = histograms[method]
        assert sampled.shape == (MARGINAL_BIN_COUNT**2,)
        assert np.all(abs(sampled - histograms["theory"][0]) < 5 * errors + 2e-4)  # discretisation error


def test_bp_marginals_are_exact_on_cycles_of_equivalent_literals():
    # x1 = not x2 = x3 by two cycles, x1 implies x4, and x5 is true: three solutions.
    cnf = from_clauses(5, [[1, 2], [-1, -2], [2, 3], [-2, -3], [-1, 4], [5]])
    marginals, converged = compute_bp_marginals(cnf)
    assert converged
    assert marginals == pytest.approx([1 / 3, 2 / 3, 1 / 3, 2 / 3, 1])


def test_overlap_on_formulas_is_not_dominated_by_diverging_messages():
    row = compute_rows("twosat.overlap", method="instances", d=1.9, t=0.9, n=300, samples=1000).loc["overlap"]
    assert row["status"] == "done"
    assert row["ci_high"] < 0.5  # the limit is about 0.28; clamped messages give samples above 100


def test_formula_pair_has_independent_poisson_clause_counts():
    point, counts = FormulaPair(d=2e-4, t=0.3, n=10**6, clauses="poisson"), []
    for key in np.random.default_rng(0).integers(2**63, size=(600, 2), dtype=np.uint64):
        first, second = (
            {*map(tuple, to_clauses(from_formula(formula)))}
            for formula in point.draw_all_formulas(Keys(key, key))
        )
        counts.append([len(first & second), len(first - second), len(second - first)])
    means = np.array([30, 70, 70])
    assert np.all(abs(np.mean(counts, axis=0) - means) < 4 * np.sqrt(means / 600))
    assert np.all(
        abs(np.cov(np.transpose(counts) / np.sqrt(means)[:, None]) - np.eye(3)) < 4 * math.sqrt(2 / 600)
    )


def test_variance_and_entropy_use_same_formulas():
    keys = {"method": "instances", "alpha": 0.9, "n": 40, "samples": 60}
    entropy, variance = compute_rows("sat.entropy", k=2, **keys), compute_rows("twosat.variance", **keys)
    assert variance.loc["satisfiable", "value"] == entropy.loc["satisfiable", "value"] < 1
    assert variance.loc["log_count", "value"] == pytest.approx(40 * entropy.loc["entropy", "value"])
    assert variance.loc["log_count", "value"] == pytest.approx(6 * variance.loc["scaled_log_count", "value"])


@pytest.mark.parametrize("counter", ["exact", "bethe"])
def test_pruning_makes_every_sample_defined(counter):
    keys = {"method": "instances", "d": 2.6, "n": 60, "samples": 40, "counter": counter}
    unpruned, pruned = (compute_rows("twosat.variance", prune=prune, **keys) for prune in (False, True))
    assert 0 < unpruned.loc["variance", "samples"] == round(40 * pruned.loc["satisfiable", "value"]) < 40
    assert (pruned.loc["variance", "samples"], unpruned.loc["pruned", "samples"]) == (40, 0)
    assert pruned.loc["pruned", "value"] > 0


def test_count_over_budget_is_undecided():
    rows = compute_rows("twosat.variance", method="instances", d=1.8, n=300, samples=8, budget=0, prune=True)
    assert rows.loc["variance", "status"] == "unconverged"
    assert rows.loc["variance", "undecided"] > 0
    assert rows.loc["satisfiable", "status"] == "done"


@pytest.mark.parametrize(("name", "keys"), [("overlap", {"t": 0.5}), ("variance", {})])
def test_extreme_degrees_give_expected_statuses(name, keys):
    methods = ["theory", "population", "instances"]
    rows = compute(f"twosat.{name}", method=methods, d=[0, 2, 50], n=2, samples=2, **keys)
    limits = rows.query(f"quantity == '{name}' and method != 'instances'")
    assert "failed" not in set(rows["status"])
    assert list(limits["status"] == "done") == list(limits["d"] == 0)


@pytest.mark.parametrize(("key", "value"), [("k", 3), ("clauses", "poisson")])
def test_unsupported_parameter_is_rejected(key, value):
    with pytest.raises(InputError, match=f"{key} = "):
        compute("twosat.variance", method="instances", d=1, n=10, **{key: value})


def test_correlation_interval_contains_1_despite_rounding():
    for d in (0.3, 1.6):
        row = compute_rows("twosat.overlap", method="population", d=d, t=1, samples=4).loc["correlation"]
        assert row.ci_low <= row.value <= 1 <= row.ci_high


def test_population_with_few_clauses_is_unconverged():
    small_population = {"method": "population", "t": 0.37, "population_size": 8192, "iterations": 20}
    statuses = [
        compute_rows("twosat.overlap", d=d, **small_population).status["overlap"] for d in (0, 1e-4, 1e-3)
    ]
    assert statuses == ["done", "unconverged", "done"]
