"""Degenerate data, budgets, lattices, and the reproducibility of a search's requests."""

import numpy as np
import pytest
from scipy import special
from synthetic_transitions import (
    compute_ramp,
    get_final_sample_counts,
    is_within_three_errors,
    make_bernoulli_sampler,
    make_gaussian_sampler,
    make_logistic_sampler,
    make_noiseless_sampler,
    run_synthetic_search,
)

from randsat_ray.search.specification import FixedSize, FormulaSizes, Probe

SIZES = (500, 1000, 2000, 4000)
SMOOTH_SAMPLER = make_logistic_sampler(lambda n: 0.43, 0.02)
SPECIFICATIONS = [
    {
        "quantity_kind": quantity_kind,
        "find": find,
        "level": 0.5 if find == "crossing" else 0.0,
        "size_plan": size_plan,
    }
    for quantity_kind in ("probability", "mean", "exact")
    for find in ("crossing", "onset")
    for size_plan in (FixedSize(), FormulaSizes(SIZES))
]


@pytest.mark.parametrize("overrides", SPECIFICATIONS)
@pytest.mark.parametrize("value", [0.0, 1.0, np.nan])
def test_constant_curve_is_not_bracketed(overrides, value):
    estimates = run_synthetic_search(make_noiseless_sampler(lambda n, x: value), **overrides)
    assert {(estimate.status, estimate.value) for estimate in estimates} == {("not_bracketed", None)}
    assert estimates[-1].samples < 10**4


@pytest.mark.parametrize("overrides", SPECIFICATIONS)
def test_noiseless_step_is_located(overrides):
    estimate = run_synthetic_search(make_noiseless_sampler(lambda n, x: x > 0.43), **overrides)[-1]
    assert estimate.status == "done"
    assert is_within_three_errors(estimate, 0.43)


@pytest.mark.parametrize("overrides", SPECIFICATIONS)
@pytest.mark.parametrize("budget", [0, 1, 5, 40, 150, 700])
def test_search_does_not_exceed_max_samples(overrides, budget):
    rounds = []
    sampler = (
        make_noiseless_sampler(lambda n, x: x > 0.43)
        if overrides["quantity_kind"] == "exact"
        else SMOOTH_SAMPLER
    )
    estimate = run_synthetic_search(sampler, rounds=rounds, max_samples=budget, stderr=1e-30, **overrides)[-1]
    assert sum(get_final_sample_counts(rounds).values()) == estimate.samples <= budget
    assert estimate.status == "unconverged"


@pytest.mark.parametrize("quantity_kind", ["mean", "exact"])
def test_noiseless_crossing_at_a_probe_is_located(quantity_kind):
    estimate = run_synthetic_search(
        make_noiseless_sampler(lambda n, x: x), quantity_kind=quantity_kind, stderr=1e-6
    )[0]
    assert estimate.status == "done"
    assert is_within_three_errors(estimate, 0.5)


def test_root_very_close_to_an_end_is_located():
    # The other probes are thousands of length scales from the root, so the local fit is singular.
    sampler = make_gaussian_sampler(lambda n, x: x - 0.9999, 1e-5)
    overrides = {"quantity_kind": "mean", "level": 0.0, "stderr": 0.01}
    (estimate,) = run_synthetic_search(sampler, snap_to_axis=lambda n, x: round(x * 40) / 40, **overrides)
    assert estimate.status == "done"
    assert estimate.ci_low <= 0.9999 <= estimate.ci_high


def test_level_reached_only_at_an_end_is_not_bracketed():
    assert run_synthetic_search(make_bernoulli_sampler(lambda n, x: x / 2))[0].status == "not_bracketed"
    exact_sampler = make_noiseless_sampler(lambda n, x: x / 2)
    assert run_synthetic_search(exact_sampler, quantity_kind="exact")[0].status == "not_bracketed"


def test_one_of_several_crossings_is_located():
    estimate = run_synthetic_search(
        make_bernoulli_sampler(lambda n, x: 0.5 - 0.45 * np.cos(3 * np.pi * x)), stderr=3e-3
    )[0]
    assert any(is_within_three_errors(estimate, expected) for expected in (1 / 6, 1 / 2, 5 / 6))


def test_downward_onset_that_returns_to_zero_is_located():
    estimate = run_synthetic_search(
        make_gaussian_sampler(lambda n, x: -1.0 * (0.3 < x < 0.6), 0.05),
        quantity_kind="mean",
        find="onset",
        level=0.0,
    )[0]
    assert is_within_three_errors(estimate, 0.3)


def test_residues_of_an_iteration_count_as_zero():
    def draw_samples(n, x, rng, count):
        return (1e-9 + (x > 0.43) * (0.3 + compute_ramp(x - 0.43))) * rng.uniform(0.9, 1.1, count)

    assert is_within_three_errors(
        run_synthetic_search(draw_samples, quantity_kind="mean", find="onset", level=0.0)[0], 0.43
    )


def test_undefined_region_widens_the_interval():
    estimate = run_synthetic_search(
        make_noiseless_sampler(lambda n, x: np.nan if 0.4 < x < 0.6 else x),
        quantity_kind="mean",
        max_samples=10**4,
    )[0]
    assert estimate.status == "unconverged"
    assert estimate.ci_low <= 0.4 < 0.6 <= estimate.ci_high


def test_undefined_root_ends_a_search_on_shared_formulas():
    sampler = make_gaussian_sampler(lambda n, x: np.nan if 0.3 <= x <= 0.7 else x, 0.05)
    estimate = run_synthetic_search(sampler, quantity_kind="mean", shared_samples=True, max_samples=10**4)[0]
    assert estimate.status == "unconverged"


def test_numerical_error_limits_an_exact_search():
    estimate = run_synthetic_search(
        make_noiseless_sampler(lambda n, x: x, error=0.01), quantity_kind="exact", level=0.43
    )[0]
    assert estimate.status == "unconverged"
    assert 0.41 < estimate.ci_low <= 0.42 < 0.44 <= estimate.ci_high < 0.45


@pytest.mark.parametrize("overrides", SPECIFICATIONS[::2])
def test_jump_between_lattice_points_ends_the_search(overrides):
    rounds = []
    sampler = make_noiseless_sampler(lambda n, x: x > 0.43)
    estimate = run_synthetic_search(
        sampler, rounds=rounds, snap_to_axis=lambda n, x: round(x * 20) / 20, **overrides
    )[0]
    assert estimate.status == "unconverged"
    assert 0.35 < estimate.ci_low <= 0.4 < 0.45 <= estimate.ci_high < 0.5
    assert estimate.samples < 1000
    assert all(x == round(x * 20) / 20 for _, x in get_final_sample_counts(rounds))


def test_smooth_curve_is_interpolated_between_lattice_points():
    estimate = run_synthetic_search(SMOOTH_SAMPLER, snap_to_axis=lambda n, x: round(x * 100) / 100)[0]
    assert estimate.status == "done"
    assert is_within_three_errors(estimate, 0.43)


@pytest.mark.parametrize(("undecided", "converged"), [(0.3, True), (0.0, False)])
def test_unreliable_probes_affect_the_status_only_near_the_location(undecided, converged):
    def get_status_with_faults(low, high):
        def draw_samples(n, x, rng, count):
            values, uniforms = rng.random((count, 2)).T
            is_affected = low <= x <= high
            values = 1.0 * (values < special.expit((x - 0.43) / 0.02))
            return Probe(values, is_affected & (uniforms < undecided), converged or not is_affected)

        return run_synthetic_search(draw_samples)[0].status

    assert (get_status_with_faults(0.4, 0.46), get_status_with_faults(0.9, 1.0)) == ("unconverged", "done")


@pytest.mark.parametrize(
    "overrides", [{}, {"size_plan": FormulaSizes(SIZES)}, {"find": "onset", "level": 0.0}]
)
def test_smaller_stderr_requests_a_superset_of_the_samples(overrides):
    loose_rounds, repeated_rounds, tight_rounds = [], [], []
    expected = run_synthetic_search(SMOOTH_SAMPLER, rounds=loose_rounds, stderr=4e-3, **overrides)
    assert run_synthetic_search(SMOOTH_SAMPLER, rounds=repeated_rounds, stderr=4e-3, **overrides) == expected
    run_synthetic_search(SMOOTH_SAMPLER, rounds=tight_rounds, stderr=1e-3, **overrides)
    counts = get_final_sample_counts(tight_rounds)
    assert all(
        counts.get(position, 0) >= count
        for requests, _ in loose_rounds
        for position, count in requests.items()
    )
    assert len(loose_rounds) < len(tight_rounds) < 60


def test_locations_that_follow_no_power_are_a_poor_fit():
    centres = dict(zip(SIZES, (0.4, 0.5, 0.4, 0.5), strict=True))
    limit = run_synthetic_search(make_logistic_sampler(centres.get, 0.02), size_plan=FormulaSizes(SIZES))[-1]
    assert (limit.status, limit.value) == ("poor_fit", None)


def test_two_sizes_give_a_limit_only_with_an_exponent():
    sampler = make_bernoulli_sampler(lambda n, x: special.expit((x - 0.4 - 20 / n) / 0.01))
    fitted_exponent, given_exponent = (
        run_synthetic_search(sampler, size_plan=FormulaSizes((500, 4000), exponent), stderr=3e-3)[-1]
        for exponent in (None, 1.0)
    )
    assert (fitted_exponent.status, fitted_exponent.value, given_exponent.status) == (
        "unconverged",
        None,
        "done",
    )
    assert "cannot bound the limit" in fitted_exponent.reason
    assert is_within_three_errors(given_exponent, 0.4)
    assert fitted_exponent.samples < 10**4


@pytest.mark.parametrize("ends", [(0, 1), (0.35, 1), (0.39, 0.47)])
@pytest.mark.parametrize("quantity_kind", ["probability", "mean"])
def test_onset_at_finite_size_does_not_depend_on_the_range(ends, quantity_kind):
    overrides = {
        "find": "onset",
        "level": 0.0,
        "quantity_kind": quantity_kind,
        "size_plan": FormulaSizes((1000,)),
        "stderr": 2e-3,
    }
    estimates = [
        run_synthetic_search(SMOOTH_SAMPLER, seed, low=ends[0], high=ends[1], **overrides)[0]
        for seed in range(20)
    ]
    assert (
        sum(estimate.status == "done" and is_within_three_errors(estimate, 0.43) for estimate in estimates)
        >= 19
    )


@pytest.mark.parametrize("ends", [(0, 0.42), (0.44, 1)])
@pytest.mark.parametrize("size_plan", [FixedSize(), FormulaSizes((1000,))])
def test_range_with_part_of_a_rounded_onset_gives_no_done_value(ends, size_plan):
    overrides = {"find": "onset", "level": 0.0, "size_plan": size_plan, "max_samples": 10**5}
    estimates = [
        run_synthetic_search(SMOOTH_SAMPLER, seed, low=ends[0], high=ends[1], **overrides)[0]
        for seed in range(10)
    ]
    assert [estimate for estimate in estimates if estimate.status == "done" or not estimate.reason] == []


@pytest.mark.parametrize("noise", [0.01, 0.06, 0.2])
def test_onset_with_a_level_does_not_depend_on_the_noise(noise):
    sampler = make_gaussian_sampler(lambda n, x: -compute_ramp(x - 0.33), noise)
    estimates = [
        run_synthetic_search(sampler, seed, find="onset", quantity_kind="mean", level=0.1, stderr=5e-3)[0]
        for seed in range(20)
    ]
    assert (
        sum(estimate.status == "done" and is_within_three_errors(estimate, 0.43) for estimate in estimates)
        >= 19
    )


@pytest.mark.parametrize("quantity_kind", ["mean", "exact"])
def test_crossing_is_located_if_an_end_is_undefined(quantity_kind):
    estimate = run_synthetic_search(
        make_noiseless_sampler(lambda n, x: x if x > 0.1 else np.nan),
        quantity_kind=quantity_kind,
        level=0.3,
        stderr=1e-4,
    )[0]
    assert estimate.status == "done"
    assert is_within_three_errors(estimate, 0.3)


def test_onset_median_tolerates_nonzero_samples_at_the_lower_end():
    def draw_samples(n, x, rng, count):
        is_past = rng.random(count) < 0.11 + 0.78 * x
        return is_past * rng.uniform(0.2, 0.4, count)

    overrides = {"quantity_kind": "mean", "find": "onset", "level": 0.0, "stderr": 0.02}
    estimates = [run_synthetic_search(draw_samples, seed=seed, **overrides)[0] for seed in range(20)]
    assert {estimate.status for estimate in estimates} == {"done"}
    assert sum(is_within_three_errors(estimate, 0.5) for estimate in estimates) >= 19
