"""Whitening, the walker, CDCL and survey-inspired decimation, against reference implementations."""

import numpy as np
import pytest
from hypothesis import given, settings

from randsat_ray.instances.cdcl import decide
from randsat_ray.instances.cnf import build_occurrences, from_clauses, from_formula, to_clauses
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.instances.propagation.unit_propagation import assign_literal, create_empty_assignment
from randsat_ray.instances.propagation.whitening import find_frozen_variables
from randsat_ray.solvers.core.survey_decimation import TRIVIAL_WARNING_PROBABILITY
from randsat_ray.solvers.core.walker import create_walker, flip_variable
from randsat_ray.solvers.sid import SurveyInspiredDecimation
from small_cnfs import cnfs, enumerate_solutions


def draw_3sat_formula(n, alpha, seed):
    return draw_formula(
        3, n, round(alpha * n), np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64)
    )


def find_frozen_by_definition(cnf, assignment):
    clauses, frozen_set = to_clauses(cnf), set(range(1, cnf.n + 1))

    def is_unconstrained_by(clause, v):
        others = [literal for literal in clause if abs(literal) != v]
        return others == clause or any(
            abs(x) not in frozen_set or assignment[abs(x) - 1] == (x > 0) for x in others
        )

    while freed := {v for v in frozen_set if all(is_unconstrained_by(clause, v) for clause in clauses)}:
        frozen_set -= freed
    return [v in frozen_set for v in range(1, cnf.n + 1)]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(cnfs(max_variables=7, lengths=(1, 3), max_clauses=14))
def test_whitening_and_cdcl_match_enumeration(cnf):
    all_solutions = enumerate_solutions(cnf)
    for assignment in all_solutions[:8]:
        assert find_frozen_variables(
            cnf, build_occurrences(cnf), assignment
        ).tolist() == find_frozen_by_definition(cnf, assignment)
    decided, solution, _ = decide(cnf, 1000)
    assert decided
    assert solution.tolist() in all_solutions.tolist() if len(all_solutions) else solution is None


def test_whitening_matches_definition_on_nontrivial_cores():
    core_count = 0
    for seed in range(60):
        cnf = from_formula(draw_3sat_formula(12, 4.2, seed))
        for assignment in enumerate_solutions(cnf)[:2]:
            frozen = find_frozen_variables(cnf, build_occurrences(cnf), assignment)
            assert frozen.tolist() == find_frozen_by_definition(cnf, assignment)
            core_count += 0 < frozen.sum() < cnf.n
    assert core_count > 5


def test_whitening_rejects_non_solution():
    cnf = from_clauses(2, [[1, 2], [-1, -2]])
    with pytest.raises(ValueError, match="violates clause 1"):
        find_frozen_variables(cnf, build_occurrences(cnf), np.array([True, True]))


@pytest.mark.parametrize(
    ("n", "alpha"), [(64, 6), (65_534, 1), (65_536, 2)]
)  # both dtypes, at their boundary
def test_walker_counters_match_recount_after_flips(n, alpha):
    formula, generator = draw_3sat_formula(n, alpha, 1), np.random.default_rng(2)
    cnf, assignment = from_formula(formula), generator.random(n) < 0.5
    walker, energy = create_walker(cnf, build_occurrences(cnf), assignment, with_make_counts=True)
    for variable in n - 1 - generator.integers(min(n, 500), size=2000, dtype=np.uint32):
        energy = flip_variable(walker, variable, energy)
    is_true = assignment[formula.variables] != formula.negated
    true_counts = is_true.sum(axis=1)
    assert sorted(walker.violated[:energy]) == np.flatnonzero(true_counts == 0).tolist()
    assert (
        walker.make_counts[:n] == np.bincount(formula.variables[true_counts == 0].ravel(), minlength=n)
    ).all()
    assert (
        walker.break_counts[:n]
        == np.bincount(formula.variables[is_true & (true_counts == 1)[:, None]], minlength=n)
    ).all()


def decimate_by_reference(formula, fraction):
    """Return the literals that are true when the surveys vanish, or None after a conflict."""
    literals, partial = (
        2 * formula.variables + formula.negated,
        create_empty_assignment(from_formula(formula)),
    )
    surveys = np.full(literals.shape, 0.25)
    while True:
        is_false = partial.is_true[literals ^ 1]
        is_open = ~is_false & ~partial.is_true[literals].any(axis=1, keepdims=True)
        for _ in range(10_000):
            surveys = surveys * is_open
            products = np.exp(np.bincount(literals.ravel(), np.log1p(-surveys).ravel(), 2 * formula.n))
            p, q = products[literals] / (1 - surveys), products[literals ^ 1]
            rho = np.where(is_false, 1, p * (1 - q) / (p + q - p * q))
            change = is_open * np.roll(rho, 1, axis=1) * np.roll(rho, 2, axis=1) - surveys
            surveys += 0.8 * change
            if np.abs(change).max() < 1e-7:
                break
        free = np.flatnonzero(~partial.is_true.reshape(-1, 2).any(axis=1))
        p, q = products[2 * free], products[2 * free + 1]
        if np.mean(1 - p * q) <= TRIVIAL_WARNING_PROBABILITY:
            return partial.is_true.tolist()
        to_true, to_false = (1 - p) * q / (p + q - p * q), (1 - q) * p / (p + q - p * q)
        for i in np.argsort(-np.abs(to_true - to_false))[: int(fraction * len(free) + 0.5)]:
            literal = int(2 * free[i] + (to_false[i] > to_true[i]))
            if not partial.is_true[literal ^ 1] and not assign_literal(partial, literal):
                return None


def test_survey_decimation_matches_reference():
    solver = SurveyInspiredDecimation(noise=0.5, fraction=0.04, tolerance=1e-7, sweeps=500)
    long_run_count = 0
    for seed in range(6):
        formula = draw_3sat_formula(1000, 4.1, seed)
        if partial := solver.decimate_formula(from_formula(formula)):
            assert partial.is_true.tolist() == decimate_by_reference(formula, 0.04)
            long_run_count += partial.trail_length[0] > 100
    assert long_run_count >= 3
