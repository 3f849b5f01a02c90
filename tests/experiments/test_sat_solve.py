import json
import sys

import numpy as np
import pytest

from randsat_ray import compute
from randsat_ray.errors import InputError
from randsat_ray.solvers import SolverResult
from randsat_ray.solvers.walksat import WalkSat
from support import query_store, run_in_process

INCOMPLETE_ALGORITHMS = ["pure_literal", "unit_clause", "guc", "walksat", "fms", "annealing", "sid"]


def compute_rows(quantity, **keys):
    rows = compute("sat.solve", **keys)
    return rows[rows["quantity"] == quantity]


def compute_row(quantity, **keys):
    return compute_rows(quantity, **keys).iloc[0]


def test_point_has_only_options_of_its_algorithm():
    rows = compute_rows(
        "success", k=3, alpha=1, n=10, samples=1, algorithm=["guc", "walksat"], noise=[0.5, 0.57]
    )
    assert sorted(map(json.loads, rows["options"]), key=lambda options: options.get("noise", 0)) == [
        {"clauses": "fixed"},
        {"budget": 1e4, "clauses": "fixed", "noise": 0.5},
        {"budget": 1e4, "clauses": "fixed", "noise": 0.57},
    ]
    default_row = compute_row("success", k=3, alpha=1, n=10, samples=1, algorithm="walksat")
    assert default_row["point_id"] in set(rows["point_id"])


def test_complete_solver_requires_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pysat", None)
    with pytest.raises(InputError, match=r"install randsat-ray\[solvers\]"):
        compute("sat.solve", k=3, alpha=1, n=10, algorithm="complete")


def test_exhausted_budget_fails_local_search_and_leaves_complete_solver_undecided():
    keys = {"k": 3, "alpha": 4.2, "n": 200, "budget": 0.02, "samples": 8}
    walk, complete = (compute_row("success", algorithm=name, **keys) for name in ("walksat", "complete"))
    assert (walk["value"], walk["undecided"], walk["status"]) == (0, 0, "done")
    assert (complete["undecided"], complete["ci_low"], complete["ci_high"]) == (8, 0, 1)
    assert compute_row("frozen", algorithm="complete", **keys)["status"] == "unconverged"


def test_wrong_solution_fails_point(monkeypatch):
    monkeypatch.setattr(
        WalkSat, "solve", lambda self, cnf, key: SolverResult("solved", 1, np.ones(cnf.n, bool))
    )
    with pytest.warns(RuntimeWarning, match="claimed solution violates"):
        rows = compute("sat.solve", k=3, alpha=4, n=100, algorithm="walksat", samples=1)
    assert set(rows["status"]) == {"failed"}


def test_long_local_searches_solve_exactly_the_satisfiable_formulas():
    keys = {"k": 3, "alpha": [4, 5, 6], "n": 10, "samples": 100, "budget": 500}
    rows = compute_rows("success", algorithm=["walksat", "fms", "complete"], **keys)
    successes = rows.groupby("alpha")["value"]
    assert successes.nunique().tolist() == [1, 1, 1]
    assert successes.first().between(0.05, 0.95).all()


def test_all_solvers_handle_empty_and_overconstrained_formulas():
    keys = {
        "k": 3,
        "alpha": [0, 300],
        "n": [3, 20],
        "clauses": ["fixed", "poisson"],
        "samples": 2,
        "budget": 5,
    }
    rows = compute_rows("success", algorithm=[*INCOMPLETE_ALGORITHMS, "complete"], **keys)
    assert (rows["status"] == "done").all()
    assert (rows["value"] == (rows["alpha"] == 0)).all()


def integrate_guc_branching(k, alpha, dt=2e-4):
    """Integrate the flow between clause lengths. The steps go to the shortest clauses that there are."""
    clauses, lengths, peak = np.append(np.zeros(k), alpha), np.arange(k + 1), 0
    for t in np.arange(0, 0.9, dt):
        outflow = lengths * clauses * dt / (1 - t)
        clauses += np.append(outflow[1:], 0) / 2 - outflow
        clauses[1:] = np.diff(np.maximum(np.cumsum(clauses[1:]) - dt, 0), prepend=0)
        peak = max(peak, clauses[2] / (1 - t))
    return peak


@pytest.mark.parametrize(
    ("algorithm", "k", "alpha"), [("unit_clause", 3, 8 / 3), ("unit_clause", 4, 4.5), ("guc", 4, 5.56)]
)
def test_branching_follows_the_differential_equations(algorithm, k, alpha):
    limit, n = integrate_guc_branching(k, alpha) if algorithm == "guc" else 1, 30_000
    row = compute_row("branching", algorithm=algorithm, k=k, alpha=alpha, n=n, samples=16)
    # Noise lifts a peak by a few times n^(-2/3).
    assert -4 * row["stderr"] < row["value"] - limit < 4 * row["stderr"] + 5 * n ** (-2 / 3)
    assert row["stderr"] < 0.005


def test_searches_find_the_thresholds_of_the_greedy_algorithms(tmp_path):
    db = tmp_path / "randsat.db"
    search = {"experiment": "sat.solve", "k": 3, "n": [500, 4000], "exponent": 2 / 3, "stderr": 0.01}
    pure = {"algorithm": "pure_literal", "quantity": "success", "level": 0.5, "alpha": {"between": [1.3, 2]}}
    unit = {"algorithm": "unit_clause", "quantity": "branching", "level": 1, "alpha": {"between": [2, 3.2]}}
    run_in_process(
        db,
        {"experiment": "sat.solve", "k": 3, "n": 3, "d": 0, "algorithm": "guc"},
        threshold=[search | pure, search | unit],
    )
    limits = query_store(
        db, "SELECT value, stderr, status FROM thresholds WHERE n IS NULL ORDER BY algorithm"
    )
    for row, expected in zip(limits, (4.91081496457 / 3, 8 / 3), strict=True):
        assert row["status"] == "done"
        assert abs(row["value"] - expected) < 4 * row["stderr"]


def test_sid_solves_most_formulas_close_to_the_threshold():
    assert compute_row("success", algorithm="sid", k=3, alpha=4.15, n=10_000, samples=6)["value"] > 0.5


def test_surveys_converge_on_2sat_with_implication_cycles():
    keys = {"algorithm": ["sid", "walksat"], "k": 2, "d": 1.5, "n": 3000, "samples": 40}
    sid_success, walksat_success = compute("sat.solve", **keys).query("quantity == 'success'")["value"]
    assert sid_success == walksat_success == 1
