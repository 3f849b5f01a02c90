"""Intervals cover known locations, and the search is cheaper than a grid."""

import numpy as np
import pytest
from scipy import special
from synthetic_transitions import (
    compute_gumbel_step,
    compute_ramp,
    make_bernoulli_sampler,
    make_gaussian_sampler,
    run_synthetic_search,
)

from randsat_ray.search.specification import FormulaSizes

TRIAL_COUNT = 200
SIZES = (500, 2000, 8000)
MEAN = {"quantity_kind": "mean", "level": 0.0}
ONSET = {"find": "onset", "level": 0.0}


def make_drifting_step(drift, exponent):
    return lambda n, u: special.ndtr((u - drift * (n / 500) ** -exponent) / (0.05 * (n / 500) ** -0.5))


# The curve as a function of n and of the distance u from the location; its noise, or None for Bernoulli
# samples; overrides of the specification.
CASES = {
    "logistic": (lambda n, u: special.expit(u / 0.02), None, {}),
    "asymmetric, falling": (lambda n, u: 1 - compute_gumbel_step(u / 0.03), None, {}),
    "level 0.1": (lambda n, u: special.ndtr(u / 0.03 + special.ndtri(0.1)), None, {"level": 0.1}),
    "sharp": (lambda n, u: special.expit(u / 0.001), None, {"stderr": 2e-4}),
    "jump": (lambda n, u: 0.2 + 0.6 * (u > 0), None, {}),
    "noisy mean": (lambda n, u: np.tanh(u / 0.04), 1.0, MEAN),
    "fourfold kink": (lambda n, u: np.where(u > 0, 4 * u, u), 0.3, MEAN | {"stderr": 3e-3}),
    "zero slope": (lambda n, u: 10 * u**3, 0.01, MEAN | {"stderr": 0.02}),
    "few runs": (lambda n, u: -np.expm1(2 * u), 0.01, MEAN | {"base_sample_count": 4}),
    "shared": (lambda n, u: compute_gumbel_step(u / 0.03), None, {"shared_samples": True, "stderr": 2e-3}),
    "no drift": (make_drifting_step(0, 1), None, {"size_plan": FormulaSizes(SIZES), "stderr": 5e-3}),
    "drift": (make_drifting_step(0.05, 2 / 3), None, {"size_plan": FormulaSizes(SIZES), "stderr": 0.012}),
    "given exponent": (
        make_drifting_step(0.08, 2 / 3),
        None,
        {"size_plan": FormulaSizes(SIZES, 2 / 3), "stderr": 5e-3},
    ),
    "linear onset": (lambda n, u: compute_ramp(u), 0.02, MEAN | ONSET | {"stderr": 3e-3}),
    "square-root onset": (lambda n, u: compute_ramp(u, 0.5), 0.1, MEAN | ONSET | {"stderr": 2e-3}),
    "jump onset": (lambda n, u: (u > 0) * (0.4 + compute_ramp(u)), 0.1, MEAN | ONSET),
    "rounded onset": (lambda n, u: special.ndtr(u / 0.02), None, ONSET | {"stderr": 2e-3}),
}
# A grid cannot resolve a sharp transition at all, so there is no cost to compare.
GRID_CASES = ["logistic", "asymmetric, falling", "level 0.1", "noisy mean"]


def run_trial(name, seed):
    curve, noise, overrides = CASES[name]
    expected = np.random.default_rng(seed).uniform(0.3, 0.7)

    def evaluate_curve(n, x):
        return curve(n, x - expected)

    sampler = (
        make_bernoulli_sampler(evaluate_curve)
        if noise is None
        else make_gaussian_sampler(evaluate_curve, noise)
    )
    return expected, run_synthetic_search(sampler, seed, **overrides)[-1]


def compute_grid_sample_count(name, expected, stderr):
    """Return the Cramér-Rao bound on the samples of a 21-point grid, given the curve's form.

    Only its location and its width are fitted, so no real analysis of a grid needs fewer.
    """
    curve, noise, _ = CASES[name]
    u = np.linspace(0, 1, 21) - expected
    slope = (curve(None, u + 1e-6) - curve(None, u - 1e-6)) / 2e-6
    variance = curve(None, u) * (1 - curve(None, u)) + 1e-12 if noise is None else noise**2
    gradients = np.stack([slope, u * slope])
    information = (gradients / variance) @ gradients.T / len(u)
    return np.linalg.inv(information)[0, 0] / stderr**2


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_the_location_at_a_lower_cost_than_a_grid(name):
    trials = [run_trial(name, seed) for seed in range(TRIAL_COUNT)]
    located = [(expected, estimate) for expected, estimate in trials if estimate.status == "done"]
    assert (
        sum(estimate.ci_low <= expected <= estimate.ci_high for expected, estimate in located)
        >= 0.9 * TRIAL_COUNT
    )
    # Errors that are too large would also pass the coverage test.
    assert np.std([(estimate.value - expected) / estimate.stderr for expected, estimate in located]) > 0.5
    if name in GRID_CASES:
        cost_ratios = [
            compute_grid_sample_count(name, expected, estimate.stderr) / estimate.samples
            for expected, estimate in located
        ]
        assert np.median(cost_ratios) >= 4
