"""Searches on built-in experiments with known answers. `make verify` repeats them over many seeds."""

import pytest

from support import query_store, run_in_process

COMPLETE = {"experiment": "sat.solve", "algorithm": "complete", "quantity": "success", "level": 0.5}
TWOSAT = COMPLETE | {"k": 2, "alpha": {"between": [0.8, 2.2]}, "n": [100, 200, 400, 800, 1600]}
THREESAT = COMPLETE | {"k": 3, "alpha": {"between": [3.5, 5.5]}, "n": [20, 30, 50, 75, 100]}
ONSET = {
    "experiment": "xorsat.solutions",
    "method": "instances",
    "k": 3,
    "n": 1000,
    "exact": False,
    "find": "onset",
}
CORE_ONSET = 0.8097  # where half of the formulas with n = 1000 have a core


def search_last_row(block, seed=0):
    run_in_process(f"{seed}.db", threshold=[block], seed=seed)
    return query_store(f"{seed}.db", "SELECT * FROM thresholds ORDER BY n IS NULL, n")[-1]


@pytest.mark.parametrize(
    ("block", "threshold"),
    [(TWOSAT | {"exponent": 1 / 3}, 1), (TWOSAT, 1), (THREESAT, 4.2668)],
    ids=["2-SAT with exponent", "2-SAT", "3-SAT"],
)
def test_limit_from_small_sizes_covers_the_threshold(block, threshold):
    limit = search_last_row(block | {"max_samples": 12_000})
    assert limit["ci_low"] <= threshold <= limit["ci_high"]
    assert limit["stderr"] < 0.15


@pytest.mark.parametrize(
    "keys",
    [
        {"quantity": "has_core", "alpha": {"between": [0.7, 0.95]}},
        {"quantity": "has_core", "alpha": {"between": [0.77, 0.95]}},
        {"quantity": "core_variables", "level": 0.01, "alpha": {"between": [0.79, 0.95]}},
    ],
)
def test_core_onset_does_not_depend_on_the_range(keys):
    for seed in range(5):
        row = search_last_row(ONSET | keys, seed)
        assert row["status"] == "done"
        assert abs(row["value"] - CORE_ONSET) < 4 * row["stderr"] < 0.005


def test_search_along_an_option_allows_for_shared_formulas():
    walksat = {"experiment": "sat.solve", "algorithm": "walksat", "k": 3, "alpha": 4.2, "n": 30}
    block = walksat | {
        "quantity": "success",
        "level": 0.6,
        "budget": {"between": [1, 200]},
        "max_samples": 20_000,
    }
    row = search_last_row(block, seed=4)
    assert row["ci_low"] <= 10 <= row["ci_high"]
