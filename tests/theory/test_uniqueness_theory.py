"""The uniqueness threshold, which is found by continuation, against direct iteration at fixed d."""

import math

import pytest

from randsat_ray.theory.sat import bounds
from randsat_ray.theory.sat.boundary_evolution import BoundaryEvolution
from randsat_ray.theory.sat.evolution import create_coarse_grid
from randsat_ray.theory.sat.pure_literal import compute_d_pure
from randsat_ray.theory.sat.uniqueness import BiasedBranch, compute_influence, find_onset


def compute_influence_trace(k, d, iteration_count, grid=None):
    """Return the influence after each iteration from η = +∞."""
    evolution = BoundaryEvolution(k, grid or create_coarse_grid(1 / 2, 24))
    eta, trace = evolution.create_boundary_distribution(), []
    for _ in range(iteration_count):
        eta = evolution.apply_recursion(eta, d)
        trace.append(evolution.compute_influence(eta))
    return trace


@pytest.mark.parametrize("k", [3, 4, 5, 6, 7, 20])
def test_onset_lies_between_proved_bounds(k):
    d, error, converged = find_onset(k).d
    assert converged
    assert 0 < error < 1e-6
    assert bounds.compute_d_con(k).value < d < compute_d_pure(k).value


@pytest.mark.parametrize("k", [4, 7])
def test_influence_vanishes_below_fold_and_exceeds_jump_above_it(k):
    (d, _, _), jump = find_onset(k)
    assert abs(compute_influence_trace(k, d - 2e-3, 1200 if k == 4 else 300)[-1]) < 1e-3
    assert jump < compute_influence_trace(k, d + 2e-3, 600)[-1] < jump + 0.02


def test_onset_at_k_3_is_where_small_influence_is_marginally_stable():
    (d, _, _), jump = find_onset(3)
    assert jump == 0
    evolution = BoundaryEvolution(3, create_coarse_grid(1 / 2, 32))
    eta = evolution.create_boundary_distribution()
    for _ in range(25):
        eta = evolution.apply_recursion(eta, 2.0)
    trace = []
    for _ in range(30):
        eta = evolution.apply_recursion(eta, d)
        trace.append(evolution.compute_influence(eta))
    assert 0 < trace[-1] < 1e-4
    assert trace[-1] / trace[-2] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("k", [3, 4])
def test_onset_error_covers_finer_and_wider_grid(k):
    (d, error, _), jump = find_onset(k)
    fine_branch = BiasedBranch(BoundaryEvolution(k, create_coarse_grid(1 / 4, 48)), k)
    assert abs(fine_branch.find_degree(max(-math.log1p(-2 * jump), 1e-4)) - d) <= error


@pytest.mark.parametrize(("k", "d"), [(3, 4.2), (3, 4.9108), (3, 4.9109), (6, 12)])
def test_influence_error_covers_iteration_on_finer_and_wider_grid(k, d):
    value, error, converged = compute_influence(k, d)
    assert converged
    assert abs(compute_influence_trace(k, d, 50, create_coarse_grid(1 / 4, 48))[-1] - value) <= error < 1e-6


@pytest.mark.parametrize("d", [3, 6])
def test_top_node_reproduces_exact_atom_at_k_2(d):
    assert compute_influence_trace(2, d, 80, create_coarse_grid(1 / 2, 64))[-1] == pytest.approx(
        compute_influence(2, d).value, abs=1e-9
    )


@pytest.mark.parametrize("k", [2, 3, 5])
def test_influence_is_zero_below_onset_and_positive_above(k):
    d = find_onset(k).d.value
    assert compute_influence(k, 0) == compute_influence(k, d - 1e-5) == (0, 0, True)
    value, error, _ = compute_influence(k, d + 1e-4)
    assert value > 10 * error


def test_influence_error_covers_jump_at_fold():
    (d, _, _), jump = find_onset(5)
    value, error, converged = compute_influence(5, d)
    assert not converged
    assert value - error <= 0 < jump <= value + error
