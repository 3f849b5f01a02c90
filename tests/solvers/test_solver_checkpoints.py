"""A run that is suspended after every slice equals an uninterrupted one."""

import numpy as np
import pytest

from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.solvers import SOLVERS
from randsat_ray.solvers.core import local_search, survey_decimation
from support import run_with_checkpoints

KEY = np.array([3, 4], np.uint64)


def make_solver(name, k=3, **options):
    solver_class = SOLVERS.find_class(name)
    return solver_class(**{**solver_class.get_default_options(k), **options})


def draw_cnf(k, n, alpha):
    return from_formula(draw_formula(k, n, round(alpha * n), KEY))


def summarize_result(result):
    assignment = None if result.assignment is None else result.assignment.tolist()
    return result.status, result.steps, result.violated_count, assignment


def set_slice_updates(monkeypatch, slice_updates):
    for module in (local_search, survey_decimation):
        monkeypatch.setattr(module, "SLICE_UPDATES", slice_updates)


def run_whole_and_sliced(monkeypatch, solver, cnf, slice_updates):
    """Assert that both runs have the same result. Return its status, and the checkpoints."""
    set_slice_updates(monkeypatch, 2**60)
    expected = solver.solve(cnf, KEY)
    set_slice_updates(monkeypatch, slice_updates)
    result, checkpoints = run_with_checkpoints(lambda: solver.solve(cnf, KEY))
    assert summarize_result(result) == summarize_result(expected)
    return result.status, checkpoints


@pytest.mark.parametrize("name", ["walksat", "fms", "annealing"])
@pytest.mark.parametrize(("alpha", "expected_status"), [(3.4, "solved"), (5, "censored")])
def test_local_search_resumes_with_identical_result(monkeypatch, name, alpha, expected_status):
    solver = make_solver(name, budget=500 if expected_status == "solved" else 20)
    slice_updates = 4000 if name == "annealing" else 400
    status, checkpoints = run_whole_and_sliced(monkeypatch, solver, draw_cnf(3, 301, alpha), slice_updates)
    assert status == expected_status
    assert len(checkpoints) >= 5


def test_local_search_checkpoint_is_much_smaller_than_formula(monkeypatch):
    cnf = draw_cnf(3, 20_000, 4.5)
    _, checkpoints = run_whole_and_sliced(monkeypatch, make_solver("walksat", budget=5), cnf, 300_000)
    assert 0 < max(map(len, checkpoints)) < cnf.literals.nbytes / 50


@pytest.mark.parametrize(
    ("k", "alpha", "options", "expected_status"),
    [
        (3, 4.1, {"fraction": 0.02}, "solved"),
        (3, 4.1, {"fraction": 0.02, "budget": 0.5}, "censored"),
        (3, 4.3, {}, "censored"),
        (3, 4.6, {"sweeps": 150}, "censored"),  # the first round does not converge
    ],
)
def test_sid_resumes_with_identical_result(monkeypatch, k, alpha, options, expected_status):
    solver = make_solver("sid", k, **options)
    status, checkpoints = run_whole_and_sliced(monkeypatch, solver, draw_cnf(k, 2001, alpha), 50_000)
    assert status == expected_status
    assert len(checkpoints) >= 5
