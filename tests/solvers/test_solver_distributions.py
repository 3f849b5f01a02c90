"""On a tiny formula, the runs of literal solver have the exact distribution that its rule implies."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy.stats import chi2

from randsat_ray.instances.cnf import from_clauses
from randsat_ray.solvers import SOLVERS

RUN_COUNT = 12_000
N = 5
# Mixed lengths, a repeated clause, and one solution, so that runs meet every case of literal rule.
CLAUSES = [
    [1, 2, 3],
    [-1, 2],
    [-2, 3, 4],
    [-3, -4, 5],
    [1, -5, -2],
    [-1, -3],
    [4, 5, -2],
    [-4, 1, 3],
    [2, -3, 5],
]
CLAUSES += [[-5, -1, 4], [1, 2, 3], [-5, 2, -4], [4, -5, -3], [-1, -4, -5]]


def assert_distribution(distribution, solver, clauses=CLAUSES):
    cnf = from_clauses(N, clauses)
    keys = np.random.default_rng(1).integers(2**64, size=(RUN_COUNT, 2), dtype=np.uint64)
    results = (solver.solve(cnf, key) for key in keys)
    outcome_counts = Counter(
        (tuple(result.assignment.tolist()), result.steps, result.violated_count, result.branching)
        for result in results
    )
    assert math.fsum(distribution.values()) == pytest.approx(1)
    assert all(distribution[outcome] > 0 for outcome in outcome_counts)
    expected, observed = np.array(
        [(RUN_COUNT * probability, outcome_counts[outcome]) for outcome, probability in distribution.items()]
    ).T
    is_rare = expected < 10
    expected, observed = (
        np.append(counts[~is_rare], counts[is_rare].sum()) for counts in (expected, observed)
    )
    assert len(expected) > 10
    assert chi2.sf(np.sum((observed - expected) ** 2 / np.maximum(expected, 1)), len(expected) - 1) > 1e-4


def list_unit_clause_choices(clauses, free):
    return [clause for clause in clauses if len(clause) == 1] or [[v, -v] for v in free]


def list_guc_choices(clauses, free):
    return [clause for clause in clauses if len(clause) == min(map(len, clauses))]


def compute_greedy_distribution(list_choices, formula):
    distribution = Counter()

    def expand_state(true_literals, probability, branching):
        residual = [
            [literal for literal in clause if -literal not in true_literals]
            for clause in formula
            if not true_literals & {*clause}
        ]
        if not any(residual):
            assignment = tuple(v in true_literals for v in range(1, N + 1))
            distribution[assignment, len(true_literals), len(residual), branching] += probability
            return
        free = [v for v in range(1, N + 1) if not true_literals & {v, -v}]
        branching = max(branching, sum(len(clause) == 2 for clause in residual) / len(free))
        groups = list_choices([clause for clause in residual if clause], free)
        for group in groups:
            for literal in group:
                expand_state(true_literals | {literal}, probability / len(groups) / len(group), branching)

    expand_state(set(), 1.0, 0.0)
    return distribution


@pytest.mark.parametrize("clauses", [CLAUSES, [clause for clause in CLAUSES if len(clause) == 3]])
@pytest.mark.parametrize(
    ("name", "list_choices"), [("unit_clause", list_unit_clause_choices), ("guc", list_guc_choices)]
)
def test_greedy_solver_has_exact_distribution(name, list_choices, clauses):
    assert_distribution(
        compute_greedy_distribution(list_choices, clauses), SOLVERS.find_class(name)(), clauses
    )


def list_violated_clauses(assignment):
    return [
        clause
        for clause in CLAUSES
        if not any(assignment[abs(literal) - 1] == (literal > 0) for literal in clause)
    ]


def flip_variable(assignment, literal):
    return tuple(value != (v == abs(literal)) for v, value in enumerate(assignment, 1))


def compute_energy_change(assignment, literal):
    flipped = flip_variable(assignment, literal)
    return len(list_violated_clauses(flipped)) - len(list_violated_clauses(assignment))


def iterate_walksat_flips(assignment, noise, _):
    violated = list_violated_clauses(assignment)
    for clause in violated:
        breaks = {
            literal: sum(c not in violated for c in list_violated_clauses(flip_variable(assignment, literal)))
            for literal in clause
        }
        best = [literal for literal in clause if breaks[literal] == min(breaks.values())]
        random_probability = noise if min(breaks.values()) else 0
        for literal in clause:
            greedy_probability = (1 - random_probability) * (literal in best) / len(best)
            yield literal, (random_probability / len(clause) + greedy_probability) / len(violated)


def iterate_fms_flips(assignment, noise, _):
    violated = list_violated_clauses(assignment)
    for clause in violated:
        for literal in clause:
            acceptance = min(1, noise ** compute_energy_change(assignment, literal))
            yield literal, acceptance / len(clause) / len(violated)


def iterate_annealing_flips(assignment, temperature, remaining_fraction):
    for v in range(1, N + 1):
        weight = math.exp(-compute_energy_change(assignment, v) / (temperature * remaining_fraction))
        yield v, min(1, weight) / N


@pytest.mark.parametrize(
    ("name", "iterate_flips", "option", "option_value"),
    [
        ("walksat", iterate_walksat_flips, "noise", 0.3),
        ("fms", iterate_fms_flips, "noise", 0.3),
        ("annealing", iterate_annealing_flips, "temperature", 3.0),
    ],
)
def test_local_search_has_exact_distribution(name, iterate_flips, option, option_value):
    budget, distribution = 4, Counter()
    states = dict.fromkeys(product([False, True], repeat=N), 0.5**N)
    for step in range(budget + 1):
        previous_states, states = states, Counter()
        for assignment, probability in previous_states.items():
            if step == budget or not list_violated_clauses(assignment):
                distribution[assignment, step, len(list_violated_clauses(assignment)), None] += probability
                continue
            states[assignment] += probability
            for literal, flip_probability in iterate_flips(assignment, option_value, 1 - step / budget):
                states[flip_variable(assignment, literal)] += probability * flip_probability
                states[assignment] -= probability * flip_probability
    assert_distribution(distribution, SOLVERS.find_class(name)(budget=budget / N, **{option: option_value}))
