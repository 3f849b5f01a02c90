"""Exact counting against enumeration, closed forms and reference counts."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings

import randsat_ray
from randsat_ray.instances.cnf import from_clauses, from_formula, to_clauses
from randsat_ray.instances.counting import bitset_counter, count, log_count, twosat_branching
from randsat_ray.instances.counting.budget import StepBudget
from randsat_ray.instances.formulas import Formula, draw_formula
from randsat_ray.instances.twosat_decision import is_satisfiable
from small_cnfs import cnfs, enumerate_solutions

hypothesis_settings = settings(derandomize=True, deadline=None, max_examples=150)


def draw_random_cnf(k, d, n, seed):
    return from_formula(draw_formula(k, n, round(d * n / k), np.array([seed, 1], np.uint64)))


def draw_planted_cnf(n, lengths, seed):
    """Return a CNF with the clause lengths `lengths`, which a planted assignment satisfies."""
    generator = np.random.default_rng(seed)
    planted_signs, clauses = generator.choice([1, -1], n), []
    for length in lengths:
        variables, signs = generator.choice(n, length, replace=False), generator.choice([1, 1, -1], length)
        signs[0] = 1
        clauses.append(((variables + 1) * planted_signs[variables] * signs).tolist())
    return from_clauses(n, clauses)


def build_disjoint_union(*formulas):
    offsets = list(itertools.accumulate((cnf.n for cnf in formulas), initial=0))
    clauses = [
        [literal + int(math.copysign(offset, literal)) for literal in clause]
        for cnf, offset in zip(formulas, offsets, strict=False)
        for clause in to_clauses(cnf)
    ]
    return from_clauses(offsets[-1], clauses)


def assert_solution_count(cnf, expected):
    assert count(cnf) == expected
    assert log_count(cnf) == pytest.approx(
        math.log(expected) if expected else -math.inf, rel=1e-14, abs=1e-14
    )


@hypothesis_settings
@given(cnfs(lengths=(1, 5)))
def test_count_matches_enumeration_on_small_formulas(cnf):
    expected = len(enumerate_solutions(cnf))
    assert_solution_count(cnf, expected)
    assert_solution_count(cnf._replace(n=cnf.n + 70), expected << 70)  # n > 63 forces a split into components


@hypothesis_settings
@given(cnfs(lengths=(2, 2)))
def test_twosat_count_and_decision_match_enumeration(cnf):
    assert_solution_count(cnf, len(enumerate_solutions(cnf)))
    assert is_satisfiable(cnf) == bool(len(enumerate_solutions(cnf)))


@pytest.mark.parametrize(
    ("n", "clauses", "expected"),
    [
        (0, [], 1),
        (0, [[]], 0),
        (3000, [], 2**3000),
        (3, [[1, 2, 3], []], 0),
        (3, [[1, 2], []], 0),
        (2, [[1], [-2]], 1),
        (63, [range(1, 64)], 2**63 - 1),
        (64, [range(1, 65)], 2**64 - 1),
        (63, [[1, 2, 3]], 7 * 2**60),
        (150, [range(1, 151), range(-150, 0)], 2**150 - 2),
    ],
    ids=range(10),
)
def test_count_handles_edge_cases(n, clauses, expected):
    assert_solution_count(from_clauses(n, clauses), expected)


def test_is_satisfiable_accepts_only_twosat():
    assert is_satisfiable(from_clauses(0, []))
    assert not is_satisfiable(from_clauses(2, [[1, 2], []]))
    with pytest.raises(ValueError, match="at most 2 literals"):
        is_satisfiable(from_clauses(3, [[1, 2, 3]]))


def test_twosat_count_matches_enumeration_on_dense_kernels(monkeypatch):
    for seed, max_entries in itertools.product(range(30), (1024, 4)):
        monkeypatch.setattr(twosat_branching, "MAX_ENTRIES_PER_VARIABLE", max_entries)
        cnf = (
            draw_planted_cnf(13, [2] * (16 + 2 * seed), seed)
            if seed % 3
            else draw_random_cnf(2, 3.5, 13, seed)
        )
        assert_solution_count(cnf, len(enumerate_solutions(cnf)))


def test_bitset_search_matches_enumeration():
    for seed in range(6):
        cnf = draw_planted_cnf(18, [2, 3, 3, 4, 5] * (2 + 2 * seed), seed)
        assert_solution_count(cnf, len(enumerate_solutions(cnf)))


def test_twosat_counter_matches_bitset_counter():
    for seed in range(20):
        cnf = draw_planted_cnf(63, [2] * (50 + 8 * seed), seed)
        assert_solution_count(cnf, bitset_counter.count_solutions(cnf, StepBudget(1e9)))


# The expected counts are from Ganak.
@pytest.mark.parametrize(
    ("k", "d", "n", "expected"),
    [
        (
            2,
            1.5,
            1000,
            int(
                "27915091394264273209528152709284429485282212012367453385463344301224045623136516420147"
                "62968174999614734686878194252186597667275784292016224422530281134838424615185890784241"
                "82469206579609600000000000000000"
            ),
        ),
        (2, 1.9, 400, 10823187586002594494649485196005988737441484030306926530512241557504000),
        (2, 2.3, 200, 114992032716634518182380437504),
        (3, 3, 45, 62669236440),
        (3, 6, 38, 17828854),
        (4, 20, 26, 9144),
    ],
)
def test_count_matches_ganak_on_random_formulas(k, d, n, expected):
    assert_solution_count(draw_random_cnf(k, d, n, seed=1), expected)


def test_count_beyond_64_variables_matches_ganak():
    assert_solution_count(draw_planted_cnf(80, [3] * 230 + [2] * 70, seed=1), 160559314488)


def test_count_of_large_kernel_is_invariant_under_renumbering():
    cnf = draw_random_cnf(2, 1.9, 1000, seed=2)
    renumbered = cnf._replace(literals=(2 * cnf.n - 1 - cnf.literals)[::-1].copy())
    assert log_count(cnf, budget=3 * 10**6) is None
    assert_solution_count(renumbered, count(cnf))


def test_count_is_product_over_components():
    formulas = [draw_random_cnf(2, 1.8, 500, seed) for seed in range(4)]
    formulas += [draw_planted_cnf(40, [3] * 100 + [1], seed) for seed in range(3)]
    assert_solution_count(build_disjoint_union(*formulas), math.prod(map(count, formulas)))


@pytest.mark.parametrize(("row_count", "column_count"), [(1, 5000), (2, 3000), (4, 500)])
def test_count_matches_transfer_matrix_on_grids(row_count, column_count):
    cells = np.arange(1, row_count * column_count + 1).reshape(column_count, row_count)
    pairs = [*zip(cells[1:].flat, cells[:-1].flat, strict=True)]
    pairs += zip(cells[:, 1:].flat, cells[:, :-1].flat, strict=True)
    # Solution counts, by the mask of the false variables in the last column.
    totals = {mask: 1 for mask in range(2**row_count) if not mask & mask >> 1}
    for _ in range(column_count - 1):
        totals = {
            mask: sum(totals[previous] for previous in totals if not previous & mask) for mask in totals
        }
    assert_solution_count(from_clauses(cells.size, pairs), sum(totals.values()))


def test_count_handles_weights_outside_float_range():
    leaves = range(2, 2002)
    star = [[1, leaf] for leaf in leaves]
    assert_solution_count(from_clauses(4001, star + [[-1, leaf + 2000] for leaf in leaves]), 2**2001)
    assert_solution_count(from_clauses(2002, [*star, [-1, 2002], [-1, -2002]]), 2)


def test_subcritical_twosat_count_consumes_no_steps():
    cnf = draw_random_cnf(2, 0.9, 10**5, seed=1)
    assert log_count(cnf, budget=0) == pytest.approx(math.log(count(cnf, budget=0)), rel=1e-14)


@pytest.mark.parametrize("n", [40, 50_000])
def test_unsatisfiable_twosat_is_decided_on_any_budget(n):
    cnf = draw_random_cnf(2, 5, n, seed=1)
    assert (count(cnf, budget=0), log_count(cnf, budget=0)) == (0, -math.inf)


@pytest.mark.parametrize(("k", "d", "n"), [(2, 1.8, 800), (3, 9, 50), (3, 12, 70)])
def test_decided_count_is_independent_of_budget(k, d, n):
    cnf = draw_random_cnf(k, d, n, seed=3)
    budgets = [10**power for power in range(3, 11)]
    counts = [count(cnf, budget) for budget in budgets]
    undecided_count = counts.count(None)
    assert 0 < undecided_count < len(budgets)
    assert counts[undecided_count:] == [count(cnf)] * (len(budgets) - undecided_count)
    assert [log_count(cnf, budget) is None for budget in budgets] == [result is None for result in counts]


@pytest.mark.parametrize(("k", "d", "n"), [(2, 1.6, 10**4), (2, 1.9, 10**5), (3, 9, 1000), (3, 9, 10**5)])
def test_count_is_undecided_on_intractable_formulas(k, d, n):
    cnf = draw_random_cnf(k, d, n, seed=1)
    assert log_count(cnf, budget=10**9) is None
    assert count(cnf, budget=10**9) is None


def test_large_component_is_undecided_and_does_not_fail_its_point():
    assert count(from_clauses(100, [[v, v + 1, v + 2] for v in range(1, 99)])) is None
    results = randsat_ray.compute("sat.entropy", method="instances", k=3, alpha=1, n=300, samples=2)
    assert results[["undecided", "status"]].to_numpy().tolist()[0] == [2, "unconverged"]


@pytest.mark.parametrize("seed", range(20))
def test_count_accepts_repeated_variables_in_a_clause(seed):
    rng = np.random.default_rng(seed)
    variables, negated = rng.integers(8, size=(12, 3)), rng.integers(2, size=(12, 3))
    values = np.arange(2**8)[:, None] >> np.arange(8) & 1
    expected = (values[:, variables] ^ negated).any(axis=2).all(axis=1).sum()
    assert count(from_formula(Formula(70, variables, negated))) == int(expected) << 62


def test_cnf_constructors_reject_out_of_range_variables():
    for variable in (-1, 3):
        with pytest.raises(ValueError, match="from 0 to n - 1"):
            from_formula(Formula(3, np.array([[0, variable]]), np.zeros((1, 2), bool)))
    for literal in (0, -4):
        with pytest.raises(ValueError, match=f"not {literal}"):
            from_clauses(3, [[1, literal]])


def test_count_handles_wide_clauses_by_inclusion_exclusion():
    assert count(from_clauses(300, [range(1, 301)])) == 2**300 - 1
    chain = [[-v, v + 1] for v in range(1, 300)]  # each solution is a false prefix and a true suffix
    assert count(from_clauses(300, [*chain, range(1, 101), range(-80, -30)])) == 100 - 31
    overlapping = [range(1, 201), range(101, 301), range(-300, -150)]
    assert count(from_clauses(300, overlapping)) == 2**300 - 2**100 - 2**100 - 2**150 + 1
