"""The option `beta` of sat.entropy, against a reference population and the limits beta = 0 and inf."""

import math

import numpy as np
import pytest
from plain_populations import compute_soft_entropies

from randsat_ray import compute
from randsat_ray.errors import InputError
from randsat_ray.population.models import sat_entropy as dynamics
from randsat_ray.theory.sat.entropy import compute_entropy

BIN_COUNT = 41


def compute_rows(method, k, d, beta, **keys):
    return compute("sat.entropy", method=method, k=k, d=d, beta=beta, **keys).set_index("quantity")


@pytest.mark.parametrize(("k", "d", "beta"), [(2, 3, 1.5), (3, 15, 2), (4, 12, 0.7)])
def test_both_methods_agree_with_reference_population(k, d, beta):
    size, burn_in = 30_000, 20
    entropies, marginals = compute_soft_entropies(k, d, beta, size, 60, seed=k)
    measured, histogram = entropies[burn_in:], np.histogram(marginals, BIN_COUNT, (0, 1))[0] / size
    theory = compute_entropy(k, d, BIN_COUNT, beta)
    assert abs(theory.entropy.value - measured.mean()) < 4 * measured.std() / math.sqrt(measured.size)
    sampled = dynamics.estimate_entropy(k, d, 2**18, 40, BIN_COUNT, np.array([1, 2], np.uint64), beta)
    for fractions in (theory.marginals, sampled.marginals):
        assert np.all(abs(fractions - histogram) < 5 * np.sqrt((fractions + 1 / size) / size))


@pytest.mark.parametrize(
    ("k", "d", "beta"),
    [(2, 1, 0.01), (2, 2, 3), (2, 4, 8), (3, 9, 1), (3, 20, 4), (3, 9, 500), (6, 300, 2)],
)
def test_population_is_unbiased(k, d, beta):
    theory = compute_rows("theory", k, d, beta).loc["rs_entropy"]
    population = compute_rows("population", k, d, beta, population_size=16384).loc["rs_entropy"]
    assert population["status"] == theory["status"] == "done"
    assert abs(population["value"] - theory["value"]) < 4 * population["stderr"] < 2e-3


def test_population_is_accurate_for_fields_beyond_single_precision():
    theory, population = (
        compute_rows(method, 2, 20, 12).loc["rs_entropy"] for method in ("theory", "population")
    )
    assert population["status"] == theory["status"] == "done"
    assert abs(population["value"] - theory["value"]) < 4 * population["stderr"] < abs(theory["value"]) / 1000


@pytest.mark.parametrize(("k", "d", "beta"), [(2, 3, 0.1), (3, 10, 0.15), (4, 40, 0.2)])
def test_entropy_matches_small_beta_expansion(k, d, beta):
    # Each of the d²/2 pairs of clauses on a variable multiplies Z by 1 ± ε², relative to a disjoint pair.
    strength = -math.expm1(-beta)
    epsilon = strength / (2**k - strength)
    values = compute_rows("theory", k, d, beta)["value"]
    assert values["first_moment"] == pytest.approx(math.log(2) + d / k * math.log(1 - strength / 2**k))
    assert values["first_moment"] - values["entropy"] == pytest.approx(d**2 * epsilon**4 / 4, rel=0.02)


@pytest.mark.parametrize(("k", "d"), [(2, 1.5), (3, 9)])
def test_entropy_decreases_to_hard_clause_limit(k, d):
    values = [
        compute_entropy(k, d, BIN_COUNT, beta).entropy.value for beta in (2, 5, 10, 60, 1e300, math.inf)
    ]
    assert values[0] > values[1] > values[2] > values[3]
    assert values[3:5] == pytest.approx([values[5]] * 2, abs=1e-10)


@pytest.mark.parametrize("method", ["theory", "population"])
def test_entropy_at_beta_0_is_ln_2(method):
    row = compute_rows(method, 3, 50, 0).loc["entropy"]
    assert (row["value"], row["status"]) == (pytest.approx(math.log(2), abs=1e-12), "done")


def test_second_moment_is_null_at_finite_beta():
    assert [
        compute_rows("theory", 3, 2, beta)["value"].isna()["second_moment"] for beta in (9, math.inf)
    ] == [1, 0]


def test_negative_beta_is_rejected():
    with pytest.raises(InputError, match="beta"):
        compute_rows("theory", 3, 2, -1)


def test_both_methods_agree_near_twosat_threshold():
    theory, population = (
        compute_rows(method, 2, 1.95, math.inf).loc["entropy"] for method in ("theory", "population")
    )
    assert population["status"] == theory["status"] == "done"
    assert abs(population["value"] - theory["value"]) < 4 * population["stderr"]
