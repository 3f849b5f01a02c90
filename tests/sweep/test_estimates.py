import signal

import numpy as np
import pytest
from scipy import stats

from randsat_ray import compute
from randsat_ray.declaration import Probability, Reading, Size, catalogue
from randsat_ray.declaration.readings import build_record_dtype, pack_records
from randsat_ray.statistics import estimators

RECORD_DTYPE = build_record_dtype({"p": ()}, with_error=False)


def compute_coin(**keys):
    return compute("toy.coin", method="instances", **keys).set_index("quantity")


def compute_faulty(fault):
    return compute("toy.faulty", fault=fault, samples=200).set_index("quantity")


@pytest.mark.parametrize("trial_count", [1, 2, 5, 16, 100])
def test_probability_interval_covers_every_true_value(trial_count):
    intervals = [
        estimators.estimate_probability(success_count, trial_count - success_count)
        for success_count in range(trial_count + 1)
    ]
    for true_value in np.linspace(0, 1, 201):
        covering = [
            success_count
            for success_count, interval in enumerate(intervals)
            if interval.ci_low <= true_value <= interval.ci_high
        ]
        assert stats.binom.pmf(covering, trial_count, true_value).sum() >= 0.95


def test_intervals_match_scipy():
    exact = stats.binomtest(3, 20).proportion_ci()
    assert estimators.estimate_probability(3, 17)[2:] == pytest.approx(exact)
    values = np.array([-2.5, -1, 0.5, 2, 3.5])  # with no skew
    assert estimators.estimate_mean(values)[2:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_estimates_handle_degenerate_samples():
    no_heads, all_heads, single = (
        compute_coin(theta=0, samples=50),
        compute_coin(theta=1, samples=50),
        compute_coin(samples=1),
    )
    assert no_heads.loc["heads", ["value", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [0, 0, 1 - 0.025**0.02]
    )
    assert all_heads.loc["heads", ["value", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [1, 0.025**0.02, 1]
    )
    assert np.isnan(no_heads.loc["height_of_heads", "value"])
    assert no_heads.loc["height_of_heads", ["samples", "status"]].tolist() == [0, "done"]
    assert single.loc["height", ["stderr", "ci_low", "ci_high"]].isna().all()


def test_until_stops_at_first_scheduled_count_below_stderr():
    row = compute_coin(until={"quantity": "height", "stderr": 0.05}).loc["height"]
    assert row["samples"] in (256, 512, 1024)
    assert row["stderr"] <= 0.05 < compute_coin(samples=row["samples"] // 2).loc["height", "stderr"]
    assert row["value"] == compute_coin(samples=row["samples"]).loc["height", "value"]


def test_until_stops_at_max_samples():
    assert (
        compute_coin(until={"quantity": "height", "stderr": 1e-9, "max_samples": 100}).loc[
            "height", "samples"
        ]
        == 100
    )


def test_until_continues_after_few_equal_samples():
    assert compute_coin(theta=0, until={"quantity": "heads", "stderr": 1e-3}).loc["heads", "samples"] == 1024


def test_until_counts_only_samples_in_which_the_quantity_is_defined():
    rows = compute_coin(theta=0.01, until={"quantity": "height_of_heads", "stderr": 10})
    assert rows.loc["height_of_heads", "samples"] >= 16


def test_undecided_samples_widen_probability_and_mark_mean_unconverged():
    rows = compute_faulty("undecided")
    undecided = rows.loc["p", "undecided"]
    assert 30 < undecided == 200 - rows.loc["p", "samples"]
    assert rows.loc["p", "ci_low"] < 1 - undecided / 200
    assert rows.loc["p", "ci_high"] == 1
    assert rows["status"].to_dict() == {"p": "unconverged", "x": "unconverged"}
    assert "Raise `budget`" in rows.loc["p", "reason"]


@pytest.mark.parametrize(("undecided_count", "status"), [(2, "done"), (20, "unconverged")])
def test_probability_is_done_only_while_sampling_error_outweighs_undecided_samples(undecided_count, status):
    records = np.frombuffer(
        pack_records(
            {"p": Reading(np.arange(100) % 2, decided=np.arange(100) >= undecided_count)},
            RECORD_DTYPE,
            (100,),
        ),
        RECORD_DTYPE,
    )
    assert Probability("").estimate_column(records["p"]).status == status


def test_unconverged_sample_marks_only_its_quantity():
    assert compute_faulty("unsettled")["status"].to_dict() == {"p": "done", "x": "unconverged"}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("nan", "x is not finite"),
        ("inf", "x is not finite"),
        ("raise", r"ZeroDivisionError: as told \(toys.py, line"),
        ("missing", "must return the quantities"),
        ("fraction", "must be true or false"),
    ],
)
def test_invalid_sample_fails_only_its_point(fault, message):
    with pytest.warns(RuntimeWarning, match=message):
        rows = compute("toy.faulty", fault=[fault, "none"])
    is_bad = rows["options"].str.contains(fault)
    assert set(rows[is_bad]["status"]) == {"failed"}
    assert rows[is_bad]["value"].isna().all()
    assert set(rows[~is_bad]["status"]) == {"done"}


@pytest.mark.parametrize("distribution", [stats.lognorm(1), stats.bernoulli(0.03)], ids=["long tail", "rare"])
def test_skewed_mean_is_covered(distribution):
    draws = distribution.rvs((4000, 100), random_state=np.random.default_rng(1)).astype(float)
    covered = [
        interval.ci_low <= distribution.mean() <= interval.ci_high
        for interval in map(estimators.estimate_mean, draws)
    ]
    assert np.mean(covered) > 0.93  # Student's interval covers 91% and 80%


@pytest.mark.parametrize("count", [4, 8, 16])
@pytest.mark.parametrize(
    "distribution",
    [stats.norm(5), stats.expon(), stats.lognorm(1)],
    ids=["normal", "exponential", "lognormal"],
)
def test_mean_of_few_samples_is_covered(distribution, count):
    draws = distribution.rvs((4000, count), random_state=np.random.default_rng(1))
    covered = [
        interval.ci_low <= distribution.mean() <= interval.ci_high
        for interval in map(estimators.estimate_mean, draws)
    ]
    assert 0.93 < np.mean(covered) < 0.99


def test_rare_value_bound_equals_clopper_and_pearson_for_binary_samples():
    values = np.repeat([0.0, 1.0], [17, 3])
    degenerate = estimators.Interval(0.15, 0, 0.15, 0.15)
    interval = estimators.widen_for_rare_values(degenerate, values, 0, 1)
    assert interval[2:] == pytest.approx(estimators.estimate_probability(3, 17)[2:])


@pytest.mark.parametrize("probability", [0.002, 0.02, 0.1, 0.9])
def test_size_of_rare_core_is_covered(probability):
    generator = np.random.default_rng(1)
    sizes = (generator.random((2000, 30)) < probability) * generator.uniform(0.3, 0.5, (2000, 30))
    columns = (
        np.frombuffer(pack_records({"p": row}, RECORD_DTYPE, (30,)), RECORD_DTYPE)["p"] for row in sizes
    )
    intervals = [estimators.clip_interval(Size("").estimate_column(column), 0, 1) for column in columns]
    assert (
        np.mean([interval.ci_low <= 0.4 * probability <= interval.ci_high for interval in intervals]) > 0.93
    )
    assert min(interval.ci_low for interval in intervals) >= 0


def test_rounding_error_does_not_count_as_variance():
    # With two clauses among 1000 variables, nearly every formula has the same count.
    keys = {"method": "instances", "d": 0.004, "n": 1000}
    few = compute("twosat.variance", samples=8, **keys).set_index("quantity")
    assert few.loc["variance", "value"] == 0
    assert np.isnan(few.loc["skewness", "value"])
    assert estimators.estimate_mean(np.array([0.3, 0.1 + 0.2, 0.3])) == (0.3, 0, 0.3, 0.3)


def test_interval_of_equal_samples_covers_rare_deviation():
    keys = {"method": "instances", "k": 3, "d": 1, "n": 50}
    few, many = (
        compute("xorsat.solutions", samples=samples, **keys).set_index("quantity").loc["nullity"]
        for samples in (16, 50_000)
    )
    assert few.stderr == 0
    assert few.value < many.ci_low < many.ci_high < few.ci_high < few.value + 1 / 50


def test_shared_error_does_not_satisfy_until_on_equal_samples(monkeypatch):
    monkeypatch.setattr(catalogue.find_experiment("toy.faulty").methods["instances"], "least_error", 1e-7)
    monkeypatch.setattr("randsat_user_toys.Keys.generator", lambda keys: np.random.default_rng(1))
    rule = {"quantity": "x", "stderr": 0.01}
    row = compute("toy.faulty", fault="none", until=rule).set_index("quantity").loc["x"]
    assert row.samples == 128
    assert row.ci_high - row.value == pytest.approx(1.96e-7, rel=1e-3)


def test_only_second_sigint_interrupts_running_sample(monkeypatch):
    def interrupt_twice(point, keys):
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)
            reached.append(True)

    reached, previous_handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    compute("toy.faulty", fault="none", samples=1)
    monkeypatch.setattr(
        catalogue.find_experiment("toy.faulty").methods["instances"], "function", interrupt_twice
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            compute("toy.faulty", fault="none", samples=1)
        assert reached == [True]
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous_handler)
