import math

import numpy as np
import pytest
from scipy import stats

from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.cnf import from_formula, to_clauses
from randsat_ray.instances.counting.budget import BudgetExceededError
from randsat_ray.instances.formulas import Formula, draw_formula
from randsat_ray.instances.message_passing.block_schedule import TOLERANCE
from randsat_ray.instances.message_passing.clause_blocks import extract_open_clauses
from randsat_ray.instances.message_passing.guided_decimation import BeliefDecimation, ExactDecimation
from randsat_ray.instances.propagation.components import extract_residual_formula
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.simd import VECTOR_WIDTH, load_vector, store_vector, vector_exp2, vector_log2_ratio
from small_cnfs import enumerate_solutions


def draw_inputs(k, alpha, n, seed):
    formula = draw_formula(k, n, round(alpha * n), np.array([seed, 31], np.uint64))
    return formula, np.random.default_rng(seed).random(n)


@kernel
def compute_powers_and_logs(x, y):
    powers, logs = np.empty_like(x), np.empty_like(x)
    for first in range(0, len(x), VECTOR_WIDTH):
        store_vector(powers, first, vector_exp2(load_vector(x, first)))
        store_vector(logs, first, vector_log2_ratio(load_vector(powers, first), load_vector(y, first)))
    return powers, logs


def test_vector_exp2_and_log2_ratio_are_accurate():
    x, y = np.random.default_rng(1).uniform(-100, 80, (2, 100 * VECTOR_WIDTH)).astype(np.float32)
    y = np.exp2(np.where(y < 0, x + y / 1000, y))
    powers, logs = compute_powers_and_logs(x, y)
    np.testing.assert_allclose(powers, np.exp2(x.astype(float)), rtol=5e-6)
    np.testing.assert_allclose(logs, np.log2(powers.astype(float) / y), rtol=1e-6, atol=1e-7)


def compute_max_change(cnf, logs):
    """Return the largest change of a message in one parallel update of all clauses."""
    log_weights = np.bincount(cnf.literals, logs, 2 * cnf.n)
    log_false_probabilities = -np.logaddexp(
        0, log_weights[cnf.literals ^ 1] - log_weights[cnf.literals] + logs
    )
    clause_sums = np.repeat(np.add.reduceat(log_false_probabilities, cnf.starts[:-1]), np.diff(cnf.starts))
    return np.abs(-np.expm1(clause_sums - log_false_probabilities) - np.exp(logs)).max()


# In the first two cases the updates stay local to each assigned variable.
@pytest.mark.parametrize(
    ("k", "alpha", "n", "damping"), [(2, 0.7, 6000, 0), (3, 1, 12000, 0), (4, 7, 400, 0), (7, 20, 150, 0.2)]
)
def test_every_step_ends_at_fixed_point_of_residual_formula(k, alpha, n, damping):
    run = BeliefDecimation(*draw_inputs(k, alpha, n, 1), damping=damping)
    for step_count in range(0, n // 2, n // 30):
        run.advance_to(step_count)
        assert run.is_alive
        assert run.converged
        cnf, logs = extract_open_clauses(run.schedule.blocks)
        # After an iteration with changes below TOLERANCE, those of the next can be slightly larger.
        assert compute_max_change(cnf, logs) < 2 * TOLERANCE
    residual, is_free = extract_residual_formula(run.partial), ~run.partial.is_true.reshape(n, 2).any(axis=1)
    new_numbers = np.cumsum(np.append(0, is_free))
    open_clauses = [sorted(np.sign(x) * new_numbers[abs(x)] for x in clause) for clause in to_clauses(cnf)]
    assert sorted(open_clauses) == sorted(map(sorted, to_clauses(residual)))
    expected = beliefs(residual)
    assert run.compute_log_count() == pytest.approx(expected.log_count, abs=1e-5 * n)
    marginals = 1 / (1 + np.exp2(-run.schedule.blocks.log_odds[:n][is_free]))
    np.testing.assert_allclose(marginals, expected.marginals, atol=5 * TOLERANCE)


def test_belief_decimation_matches_exact_decimation_on_tree():
    variables = np.array([[0, 1, 2], [2, 3, 4], [2, 5, 6], [6, 7, 8]], np.int32)
    formula = Formula(9, variables, variables % 3 == np.arange(4)[:, None] % 3)
    for random_values in np.random.default_rng(1).random((40, 9)):
        assert np.array_equal(
            BeliefDecimation(formula, random_values).run_to_completion(),
            ExactDecimation(formula, random_values).run_to_completion(),
        )


def test_inspecting_run_does_not_change_its_result():
    for seed in range(4):
        inspected, uninspected = (BeliefDecimation(*draw_inputs(4, 8, 80, seed)) for _ in range(2))
        for step_count in range(80):
            inspected.advance_to(step_count)
            inspected.compute_log_count()
        assert np.array_equal(inspected.run_to_completion(), uninspected.run_to_completion())
        assert inspected.step_count == uninspected.step_count


def test_conflict_ends_run_at_its_step():
    variables, negated = np.array([[2, 3]] * 4, np.int32), np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    run = BeliefDecimation(Formula(5, variables, negated), np.full(5, 0.5))
    assert (run.run_to_completion(), run.step_count) == (None, 2)


def test_invalid_solution_raises_error():
    run = BeliefDecimation(*draw_inputs(3, 2, 50, 1))
    assert run.run_to_completion() is not None
    run.partial.is_true[:] = False
    with pytest.raises(RuntimeError, match="not at a solution"):
        run.run_to_completion()


def test_exact_decimation_succeeds_only_on_satisfiable_formulas():
    outcomes = set()
    for seed in range(40):
        formula, random_values = draw_inputs(2 + seed % 2, 1.5 + 3 * (seed % 2), 10, seed)
        run, solutions = ExactDecimation(formula, random_values), enumerate_solutions(from_formula(formula))
        run.advance_to(3)
        if len(solutions):
            agreeing = (solutions[:, :3] == run.partial.is_true[:6:2]).all(axis=1)
            assert run.compute_log_count() == pytest.approx(math.log(agreeing.sum()))
        assert (run.run_to_completion() is not None) == (len(solutions) > 0)
        outcomes.add(run.step_count)
    assert outcomes == {0, 10}


def test_exact_decimation_samples_uniformly():
    formula, _ = draw_inputs(3, 2.5, 7, 2)
    solutions = enumerate_solutions(from_formula(formula))
    samples = [
        ExactDecimation(formula, random_values).run_to_completion()
        for random_values in np.random.default_rng(1).random((600, 7))
    ]
    counts = (np.array(samples)[:, None] == solutions).all(axis=2).sum(axis=0)
    assert len(solutions) > 5
    assert stats.chisquare(counts).pvalue > 1e-3


def test_exact_decimation_raises_when_budget_is_exceeded():
    with pytest.raises(BudgetExceededError):
        ExactDecimation(*draw_inputs(3, 2, 30, 1), budget=1)
