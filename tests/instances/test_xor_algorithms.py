"""GF(2) elimination and XORSAT message passing against enumeration and reference implementations."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from randsat_ray.instances import xorsat_freezing, xorsat_solutions
from randsat_ray.instances.formulas import draw_formula
from randsat_ray.instances.gf2.decimation import compute_decimation_counts
from randsat_ray.instances.xor_peeling import two_core
from randsat_ray.instances.xor_systems import FREE, System, as_system, draw_system, from_rows
from randsat_ray.instances.xorsat_beliefs import belief_propagation, bp_guided_decimation
from randsat_ray.instances.xorsat_freezing import frozen_variables
from randsat_ray.instances.xorsat_propagation import propagate
from randsat_ray.instances.xorsat_solutions import compute_solution_statistics, decimation_process, solve
from randsat_ray.instances.xorsat_warnings import Mark, warning_propagation

hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def make_key(seed):
    return np.random.default_rng(seed).integers(2**64, size=2, dtype=np.uint64)


def list_rows(system):
    return [system.variables[start:stop].tolist() for start, stop in itertools.pairwise(system.starts)]


@st.composite
def systems(draw):
    n = draw(st.integers(1, 10))
    rows = draw(st.lists(st.lists(st.integers(0, n - 1), max_size=5), max_size=12))
    return from_rows(n, rows, [draw(st.booleans()) for _ in rows])


@st.composite
def formulas(draw, max_variables=10):
    k = draw(st.integers(3, 5))
    n = draw(st.integers(k, max_variables))
    return draw_formula(k, n, draw(st.integers(0, n + 2)), make_key(draw(st.integers(0, 10**6))))


def enumerate_solutions(system, parities):
    assignments = np.array(list(itertools.product([0, 1], repeat=system.n)))
    for row, parity in zip(list_rows(system), parities, strict=True):
        assignments = assignments[assignments[:, row].sum(axis=1) % 2 == parity]
    return assignments


def compute_reference_echelon_form(rows):
    """Return the reduced echelon form of `rows`, which are bit masks, keyed by bit length."""
    basis = {}
    for row in rows:
        while row and row.bit_length() in basis:
            row ^= basis[row.bit_length()]
        if row:
            basis[row.bit_length()] = row
    for low, high in itertools.combinations(sorted(basis), 2):
        if basis[high] >> (low - 1) & 1:
            basis[high] ^= basis[low]
    return basis


def compute_reference_marks(system, fixed):
    """Iterate synchronous updates. With u < f < n, a clause sends a minimum and a variable a maximum."""
    rows = list_rows(system)
    edges = [(a, v) for a, row in enumerate(rows) for v in row]
    to_clause = to_variable = dict.fromkeys(edges, Mark.FROZEN)

    def combine_messages(v, excluded_row=None):
        prior = Mark.NULL if v < fixed else Mark.UNIFORM
        return max([prior, *(to_variable[a, w] for a, w in edges if w == v and a != excluded_row)])

    while True:
        updated = (
            {(a, v): combine_messages(v, excluded_row=a) for a, v in edges},
            {(a, v): min([Mark.NULL, *(to_clause[a, w] for w in rows[a] if w != v)]) for a, v in edges},
        )
        if updated == (to_clause, to_variable):
            return [combine_messages(v) for v in range(system.n)]
        to_clause, to_variable = updated


@hypothesis_settings
@given(systems() | formulas().map(as_system), st.data())
def test_solutions_frozen_variables_and_marks_match_references(system, data):
    fixed = data.draw(st.integers(0, system.n))
    solutions = enumerate_solutions(system, system.parities)
    null_space = enumerate_solutions(system, [0] * len(system.parities))
    result = solve(system)
    assert (2**result.nullity, result.rank + result.nullity) == (len(null_space), system.n)
    assert result.example.tolist() in solutions.tolist() if len(solutions) else result.example is None
    consistent = null_space[~null_space[:, :fixed].any(axis=1)]
    assert frozen_variables(system, fixed).tolist() == (~consistent.any(axis=0)).tolist()
    assert warning_propagation(system, fixed).tolist() == compute_reference_marks(system, fixed)


@hypothesis_settings
@given(systems() | formulas(30).map(as_system))
def test_two_core_matches_repeated_leaf_removal(system):
    rows = dict(enumerate(list_rows(system)))
    for _ in range(len(rows) + 1):
        degrees = Counter(v for row in rows.values() for v in row)
        rows = {a: row for a, row in rows.items() if all(degrees[v] > 1 for v in row)}
    core = two_core(system)
    assert (core.variables.tolist(), core.clauses.tolist()) == (sorted(degrees), list(rows))


@pytest.mark.parametrize(
    ("k", "d", "n"),
    [(3, 2.4, 2500), (3, 2.75, 2000), (3, 10, 1000), (4, 3.8, 1500), (9, 9.1, 1800), (4, 30, 700)],
)
def test_decimation_counts_match_reference_elimination_and_single_points(k, d, n):
    m = round(d * n / k)
    system, fixed = (
        as_system(draw_formula(k, n, m, make_key(n))),
        np.array([9, 0, 100, 2, 5, 9, 14, 55, 1]) * n // 100,
    )
    curve = compute_decimation_counts(system, fixed, exact=True)
    rows = [sum(1 << v for v in row) for row in list_rows(system)]
    for i, t in enumerate(fixed.tolist()):
        single_point = compute_decimation_counts(system, fixed[i : i + 1], exact=True)
        assert {name: counts[i] for name, counts in curve.items()} == {
            name: counts[0] for name, counts in single_point.items()
        }
        if t <= n // 20:
            basis = compute_reference_echelon_form([row >> t for row in rows])
            assert curve["nullity"][i] == n - t - len(basis)
            assert curve["frozen"][i] == t + sum(row.bit_count() == 1 for row in basis.values())


def test_solution_statistics_match_the_formula_of_each_key():
    keys, counts = np.array([make_key(seed) for seed in range(80)]), np.arange(100, 260, 2)
    exact_statistics, core_statistics = (
        compute_solution_statistics(3, 200, counts, keys, exact) for exact in (True, False)
    )
    assert np.array_equal(exact_statistics[:2], core_statistics[:2])
    for i, (m, key) in enumerate(zip(counts.tolist(), keys, strict=True)):
        system = as_system(draw_formula(3, 200, m, key))
        assert all(map(np.array_equal, system, draw_system(3, 200, m, key), strict=False))
        rows = [
            sum(2 << v for v in row) + int(b)
            for row, b in zip(list_rows(system), system.parities, strict=True)
        ]
        pivots = compute_reference_echelon_form(rows).keys()
        expected = *map(len, two_core(system)), 200 - len(pivots - {1}), 1 not in pivots
        assert tuple(column[i] for column in exact_statistics) == expected


@hypothesis_settings
@given(formulas(60), st.integers(0, 10**6))
def test_bpgd_matches_unit_clause_propagation(formula, seed):
    coins = np.random.default_rng(seed).integers(2, size=formula.n)
    bp_outcome, unit_outcome = bp_guided_decimation(formula, coins), propagate(formula, coins)
    assert (bp_outcome.assignment.tolist(), bp_outcome.halting_turn) == (
        unit_outcome.assignment.tolist(),
        unit_outcome.halting_turn,
    )
    if bp_outcome.halting_turn < 0:
        assert decimation_process(formula, coins).tolist() == bp_outcome.assignment.tolist()
        fixed = formula.n // 3
        marginals = belief_propagation(
            formula, np.where(np.arange(formula.n) < fixed, bp_outcome.assignment, FREE)
        )
        implied = warning_propagation(formula, fixed) == Mark.NULL
        assert marginals.tolist() == np.where(implied, bp_outcome.assignment, 0.5).tolist()


def test_decimation_process_samples_solutions_uniformly():
    system = as_system(draw_formula(3, 12, 8, make_key(1)))
    solutions = list(map(tuple, enumerate_solutions(system, system.parities)))
    coins = np.random.default_rng(0).integers(2, size=(50 * len(solutions), 12))
    frequencies = Counter(tuple(decimation_process(system, sample_coins)) for sample_coins in coins)
    assert frequencies.keys() == set(solutions)
    assert stats.chisquare(list(frequencies.values())).pvalue > 1e-3


def test_results_are_independent_of_window_size(monkeypatch):
    formula, coins = draw_formula(3, 600, 520, make_key(2)), np.random.default_rng(0).integers(2, size=600)

    def compute_results():
        counts = compute_decimation_counts(as_system(formula), np.arange(0, 90, 3), exact=True)
        return decimation_process(formula, coins).tolist(), np.array([*counts.values()]).tolist()

    expected = compute_results()
    for module in (xorsat_freezing, xorsat_solutions):
        monkeypatch.setattr(module, "compute_window_size", lambda n: 11)
    assert compute_results() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_rows(3, [[0, 3]], [1]), "from 0 to n - 1"),
        (lambda: from_rows(3, [[0, 1]], [1, 0]), "parities"),
        (lambda: solve(System(3, [0, 2], [1, 1], [0])), "repeats"),
        (lambda: solve(System(3, [0, 3], [0, 1], [0])), "starts"),
        (lambda: solve([[0, 1]]), "Formula or a System"),
        (lambda: frozen_variables(from_rows(3, [], []), 4), "fixed"),
        (lambda: decimation_process(from_rows(1, [[0], [0]], [0, 1]), [0]), "no solution"),
        (lambda: bp_guided_decimation(from_rows(2, [], []), [0, 2]), "coins"),
        (lambda: belief_propagation(from_rows(2, [[0, 1]], [1]), [1, 1]), "contradiction"),
    ],
)
def test_invalid_input_raises_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()
