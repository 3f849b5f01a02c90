"""Population doubling, windows and jumps on synthetic runs: coverage, statuses, and the number of runs."""

import numpy as np
import pytest
from synthetic_populations import (
    JUMP,
    ONSET,
    POPULATION,
    make_condensation_sampler,
    make_jump_sampler,
    make_onset_sampler,
    make_two_branch_sampler,
    make_window_sampler,
)
from synthetic_transitions import (
    compute_ramp,
    get_final_sample_counts,
    make_bernoulli_sampler,
    make_gaussian_sampler,
    make_probe,
    run_synthetic_search,
)

from randsat_ray.search.specification import PopulationDoubling

TRIAL_COUNT = 60
GUIDED = POPULATION | {"has_guide": True}
EXACT = {"quantity_kind": "exact", "level": 0.0, "base_sample_count": 1, "max_samples": 200, "stderr": 1e-9}


def make_smooth_sampler(width):
    return make_two_branch_sampler(2, lambda x: 0.3 * x + 0.3 * np.tanh((x - 0.43) / width), lambda x: 0)


def draw_unconverged_where_steep(size, x, rng, count):
    return make_smooth_sampler(0.02)(size, x, rng, count)._replace(converged=abs(x - 0.43) > 0.01)


def make_complexity_sampler(root):
    """Return a sampler for a curve that jumps up from zero, and then falls through zero at `root`."""
    return make_window_sampler(root - 0.05, 2, lambda x: -0.1 * (x - root) * (1 + x - root), edge_width=0.004)


def make_exact_sampler(curve, guide=None):
    def draw_samples(n, x, rng, count):
        guide_probe = guide and make_exact_sampler(guide)(n, x, rng, count)
        return make_probe(np.full(count, float(curve(x))), guide=guide_probe)

    return draw_samples


# A function from the true location to a sampler; overrides of the specification; the target error; the
# maximum of the median number of runs.
LOCATED_CASES = {
    "onset, unconverged": (
        lambda location: make_onset_sampler(location, bias=-0.015, scatter=0.01, unconverged_width=0.02),
        ONSET,
        0.02,
        80,
    ),
    "onset, scattered": (lambda location: make_onset_sampler(location, scatter=0.01), ONSET, 0.01, 80),
    "onset of a probability": (
        lambda location: make_two_branch_sampler(
            location, lambda x: 0.0, lambda x: 1.0, scatter=0.01, noise=0
        ),
        ONSET | {"quantity_kind": "probability"},
        0.01,
        80,
    ),
    "onset, noisy": (
        lambda location: make_gaussian_sampler(lambda n, x: compute_ramp(x - location), 0.005),
        ONSET,
        0.02,
        120,
    ),
    "jump, unconverged": (
        lambda location: make_jump_sampler(location, bias=0.002, scatter=0.002, unconverged_width=0.002),
        JUMP,
        0.005,
        100,
    ),
    "window": (
        lambda location: make_condensation_sampler(location, 0.014, edge_width=5e-4),
        GUIDED,
        5e-4,
        100,
    ),
    "window, narrow": (
        lambda location: make_condensation_sampler(location, 0.006, edge_width=5e-4),
        GUIDED,
        1e-3,
        120,
    ),
    "window, unguided": (
        lambda location: make_condensation_sampler(location, 0.014, edge_width=5e-4),
        POPULATION,
        1e-3,
        120,
    ),
    "window, open": (make_complexity_sampler, POPULATION, 2e-3, 50),
}


@pytest.mark.parametrize("name", LOCATED_CASES)
def test_intervals_cover_the_location_after_few_runs(name):
    make_sampler, overrides, stderr, max_median_runs = LOCATED_CASES[name]
    locations = np.random.default_rng(0).uniform(0.3, 0.7, TRIAL_COUNT)
    trials = [
        (location, run_synthetic_search(make_sampler(location), seed, stderr=stderr, **overrides)[0])
        for seed, location in enumerate(locations)
    ]
    assert {estimate.status for _, estimate in trials} == {"done"}
    # Three standard errors below 95%.
    is_covered = [estimate.ci_low <= location <= estimate.ci_high for location, estimate in trials]
    assert np.mean(is_covered) >= 0.865
    z_scores = np.array([(estimate.value - location) / estimate.stderr for location, estimate in trials])
    assert 0.3 < np.sqrt(np.mean(z_scores**2)) < 1.3
    assert np.median([estimate.samples for _, estimate in trials]) <= max_median_runs


def test_doubling_without_a_shift_runs_only_the_ends_of_the_bracket():
    rounds = []
    (estimate,) = run_synthetic_search(make_onset_sampler(0.43), rounds=rounds, stderr=0.005, **ONSET)
    assert (estimate.status, estimate.shift) == ("done", 0)
    counts = get_final_sample_counts(rounds)
    doubled_counts = {(size, x): count for (size, x), count in counts.items() if size > 1}
    assert doubled_counts == {(2, estimate.ci_low): 4, (2, estimate.ci_high): 4}
    assert estimate.samples < 50


def test_doubling_includes_its_shift_in_the_error():
    (estimate,) = run_synthetic_search(make_onset_sampler(0.43, bias=-0.04), stderr=0.04, **ONSET)
    assert estimate.status == "done"
    assert estimate.value == pytest.approx(0.42, abs=0.016)
    assert estimate.stderr > estimate.shift == pytest.approx(0.03, abs=0.016)
    assert estimate.ci_low < estimate.value - 1.7 * estimate.shift


@pytest.mark.parametrize("overrides", [ONSET, JUMP])
@pytest.mark.parametrize(
    ("limits", "status", "max_size"),
    [
        ({"stderr": 0.01}, "done", 4),
        ({"stderr": 0.003}, "done", 8),
        ({"stderr": 0.001}, "unconverged", 8),
        ({"stderr": 0.003, "size_plan": PopulationDoubling(1)}, "unconverged", 2),
        ({"stderr": 0.003, "max_samples": 200}, "unconverged", 4),
    ],
)
def test_large_shift_doubles_again_within_the_limits(overrides, limits, status, max_size):
    rounds, overrides = [], overrides | limits
    (estimate,) = run_synthetic_search(make_onset_sampler(0.43, bias=-0.04), rounds=rounds, **overrides)
    assert estimate.status == status
    assert abs(estimate.value - 0.43) < 3 * estimate.stderr
    counts = get_final_sample_counts(rounds)
    assert max(size for size, _ in counts) <= max_size
    assert sum(size**2 * count for (size, _), count in counts.items()) <= overrides["max_samples"]


def test_location_without_a_doubling_is_unconverged():
    (estimate,) = run_synthetic_search(make_onset_sampler(0.43), stderr=0.02, **ONSET | {"max_samples": 38})
    assert (estimate.status, estimate.shift) == ("unconverged", None)
    assert estimate.stderr < 0.02


@pytest.mark.parametrize(
    "base_sampler", [make_onset_sampler(0.43), make_gaussian_sampler(lambda n, x: 1.0 * (x > 0.43), 0.01)]
)
@pytest.mark.parametrize(("stderr", "status"), [(0.03, "done"), (0.005, "unconverged")])
def test_unconverged_probes_are_inside_the_interval(base_sampler, stderr, status):
    def draw_samples(size, x, rng, count):
        samples = base_sampler(size, x, rng, count)
        return make_probe(getattr(samples, "values", samples), not 0.4 < x < 0.45)

    (estimate,) = run_synthetic_search(draw_samples, stderr=stderr, **ONSET)
    assert estimate.status == status
    assert estimate.ci_low <= 0.4 < 0.45 <= estimate.ci_high


UNLOCATED_CASES = {
    "never leaves zero": (make_onset_sampler(2), ONSET, "not_bracketed", 20),
    "is never zero": (make_onset_sampler(-1), ONSET, "not_bracketed", 50),
    "is unconverged at the end": (make_onset_sampler(1.01, unconverged_width=0.05), ONSET, "unconverged", 20),
    "a gentle rise": (make_smooth_sampler(0.1), JUMP, "absent", 60),
    "a steep rise": (make_smooth_sampler(0.005), JUMP, "absent", 90),
    "a square root": (make_jump_sampler(0.43, height=0), JUMP, "absent", 60),
    "no window": (
        make_window_sampler(2, 3, lambda x: 1, guide=make_smooth_sampler(0.05)),
        GUIDED,
        "absent",
        70,
    ),
    "no window, unguided": (make_window_sampler(2, 3, lambda x: 1), POPULATION, "absent", 140),
    "steep and unconverged": (
        make_window_sampler(2, 3, lambda x: 1, guide=draw_unconverged_where_steep),
        GUIDED,
        "unconverged",
        100,
    ),
    "one sign": (make_window_sampler(0.43, 0.48, lambda x: x - 0.42, edge_width=5e-4), GUIDED, "absent", 80),
    "one sign from the start": (
        make_window_sampler(-1, 0.02, lambda x: 0.002 + x, edge_width=5e-4),
        GUIDED,
        "not_bracketed",
        40,
    ),
    "continuous edge": (
        make_window_sampler(0.43, 2, lambda x: -0.2 * (x - 0.43) ** 3, edge_width=0.01),
        POPULATION,
        "not_bracketed",
        90,
    ),
}


@pytest.mark.parametrize("name", UNLOCATED_CASES)
@pytest.mark.parametrize("seed", range(3))
def test_missing_transition_gives_no_value_after_few_runs(name, seed):
    sampler, overrides, status, max_runs = UNLOCATED_CASES[name]
    (estimate,) = run_synthetic_search(sampler, seed, stderr=0.005, **overrides)
    assert (estimate.status, estimate.value) == (status, None)
    assert estimate.samples <= max_runs


@pytest.mark.parametrize("width", [1e-3, 1e-7])
def test_window_narrower_than_stderr_is_the_location(width):
    (estimate,) = run_synthetic_search(
        make_condensation_sampler(0.43, width, edge_width=width / 3), stderr=0.002, **GUIDED
    )
    assert estimate.status == "done"
    assert estimate.ci_low <= 0.43 <= estimate.ci_high


def test_window_is_located_from_an_unconverged_end_of_the_range():
    (estimate,) = run_synthetic_search(
        make_window_sampler(5e-4, 0.02, lambda x: x - 0.011, edge_width=2e-3), stderr=5e-4, **GUIDED
    )
    assert estimate.status == "done"
    assert abs(estimate.value - 0.011) < 3 * estimate.stderr


def test_collapsed_runs_are_not_fitted():
    def draw_samples(size, x, rng, count):
        offsets, errors = rng.standard_normal((count, 2)).T
        return (0.3 < x < 0.6) * (offsets < 1) * (x - 0.43 + 1e-3 * errors)

    (estimate,) = run_synthetic_search(draw_samples, stderr=3e-4, **POPULATION)
    assert estimate.status == "done"
    assert abs(estimate.value - 0.43) < 3 * estimate.stderr
    assert estimate.samples < 200


@pytest.mark.parametrize(
    ("sampler", "overrides"),
    [
        (make_exact_sampler(lambda x: (x > 0.41) * (0.43 - x)), EXACT),
        (make_exact_sampler(lambda x: (0.42 < x < 0.435) * (x - 0.43)), EXACT),
        (
            make_exact_sampler(
                lambda x: (abs(x - 0.43) < 1e-6) * (x - 0.43), lambda x: x + (x > 0.43 - 1e-6)
            ),
            EXACT | {"has_guide": True},
        ),
        (make_exact_sampler(lambda x: np.sin(3 * x) + 0.1 * (x > 0.43)), EXACT | {"find": "jump"}),
        (make_jump_sampler(0.43, height=-0.1), JUMP),
        (make_jump_sampler(0.43, noise=0.05), JUMP),
        (make_bernoulli_sampler(lambda n, x: 0.2 + 0.6 * (x > 0.43)), {"find": "jump", "level": 0.0}),
    ],
)
def test_exact_noisy_and_binary_curves_are_located(sampler, overrides):
    (estimate,) = run_synthetic_search(sampler, **overrides)
    assert estimate.status == "done"
    assert estimate.ci_low <= 0.43 <= estimate.ci_high


@pytest.mark.parametrize("overrides", [ONSET, JUMP, GUIDED, POPULATION, EXACT | {"find": "jump"}, EXACT])
@pytest.mark.parametrize("budget", [0, 1, 7, 15, 30, 45, 60])
def test_population_search_does_not_exceed_max_samples(overrides, budget):
    sampler = (
        make_onset_sampler(0.43, unconverged_width=0.01)
        if overrides is ONSET
        else make_condensation_sampler(0.43, 0.014, edge_width=5e-4, noise=1e-3)
    )
    sampler = make_jump_sampler(0.43, unconverged_width=0.01) if overrides.get("find") == "jump" else sampler
    (estimate,) = run_synthetic_search(sampler, **overrides | {"max_samples": budget, "stderr": 1e-30})
    assert estimate.status == "unconverged"
    assert estimate.samples <= budget


@pytest.mark.parametrize("overrides", [ONSET, JUMP, GUIDED])
@pytest.mark.parametrize(("value", "converged"), [(np.nan, True), (0.0, False), (1.0, False)])
def test_undefined_or_unconverged_runs_give_no_value(overrides, value, converged):
    (estimate,) = run_synthetic_search(
        lambda n, x, rng, count: make_probe(np.full(count, value), converged), **overrides
    )
    assert estimate.value is None
    assert estimate.status in ("unconverged", "not_bracketed")
