"""Statistics of other quantities, joint histograms, infinite options, and options that few points use."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from randsat_ray import compute
from randsat_ray.errors import InputError
from randsat_ray.statistics import moments
from support import query_store, run_in_process

GAMMA_STUDY = {"experiment": "toy.gamma", "method": "instances"}


def test_moments_match_scipy():
    values = np.random.default_rng(0).gamma(3, size=50) + 1e6
    assert moments.estimate_variance(values).value == pytest.approx(values.var(ddof=1))
    assert moments.estimate_skewness(values).value == pytest.approx(stats.skew(values, bias=False))
    assert moments.estimate_kurtosis(values).value == pytest.approx(stats.kurtosis(values, bias=False))


@pytest.mark.parametrize(("shape", "count"), [(1e9, 5), (1e9, 30), (1e9, 1000), (50, 100), (20, 3000)])
def test_moment_intervals_have_nominal_coverage(shape, count):
    draws = np.random.default_rng(count).gamma(shape, size=(600, count))
    true_values = {
        moments.estimate_variance: shape,
        moments.estimate_skewness: 2 / shape**0.5,
        moments.estimate_kurtosis: 6 / shape,
    }
    for statistic, true_value in true_values.items():
        intervals = [statistic(values) for values in draws]
        coverage = np.mean([interval.ci_low <= true_value <= interval.ci_high for interval in intervals])
        assert coverage > 0.95 - 3 * math.sqrt(0.95 * 0.05 / len(intervals)), statistic
        spread = np.std([interval.value for interval in intervals])
        assert np.mean([interval.stderr for interval in intervals]) < 1.3 * spread


def test_moments_handle_few_or_equal_samples():
    for statistic, min_count in (
        (moments.estimate_variance, 2),
        (moments.estimate_skewness, 3),
        (moments.estimate_kurtosis, 4),
    ):
        assert statistic(np.arange(min_count - 1.0) ** 2).value is None
        assert math.isfinite(statistic(np.arange(float(min_count)) ** 2).ci_high)
    assert moments.estimate_variance(np.full(9, 0.1)) == (0, 0, 0, 0)
    assert moments.estimate_skewness(np.full(9, 0.1)).value is None


def test_stored_derived_quantities_match_theory(db):
    run_in_process(db, {**GAMMA_STUDY, "method": ["theory", "instances"], "d": 4, "samples": 20000})
    z = {row["quantity"]: row["z"] for row in query_store(db, "SELECT * FROM agreement")}
    assert z.keys() == {"variance", "skewness"}
    assert all(abs(score) < 4 for score in z.values())
    for row in query_store(db, "SELECT * FROM histograms WHERE quantity = 'around'"):
        expected = stats.gamma(4).cdf(4 + row["high"]) - stats.gamma(4).cdf(4 + row["low"])
        assert row["second_low"] is None
        assert row["share"] == pytest.approx(expected, abs=0.015)
    cells = query_store(
        db, "SELECT low, second_low, share FROM histograms WHERE quantity = 'pair' ORDER BY bin"
    )
    assert [tuple(cell.values()) for cell in cells] == [(0, 0, 0), (0, 1, 1), (1, 0, 0), (1, 1, 0)]


def test_variance_supports_stopping_rule_and_search():
    until = {"quantity": "variance", "stderr": 0.1, "max_samples": 10**5}
    variance = compute(**GAMMA_STUDY, d=4, until=until).set_index("quantity").loc["variance"]
    assert 0.06 < variance["stderr"] <= 0.1
    block = {**GAMMA_STUDY, "d": {"between": [1, 9]}, "quantity": "variance", "level": 3, "stderr": 0.05}
    run_in_process("s.db", {**GAMMA_STUDY, "d": 1, "samples": 1}, threshold=[block])
    (row,) = query_store("s.db", "SELECT * FROM thresholds")
    assert row["status"] == "done"
    assert abs(row["value"] - 3) < 4 * row["stderr"]


def test_infinite_option_has_one_normal_form(db):
    study = {**GAMMA_STUDY, "d": 1, "samples": 2}
    run_in_process(db, study, study | {"cap": math.inf}, study | {"cap": ["inf", 2]})
    rows = query_store(db, "SELECT options FROM results WHERE quantity = 'draw'")
    assert sorted(str(json.loads(row["options"])["cap"]) for row in rows) == ["2.0", "inf"]
    for invalid_value in (math.nan, -math.inf):
        with pytest.raises(InputError, match="cap"):
            compute(**study, cap=invalid_value)


def test_point_omits_unused_options():
    study = {**GAMMA_STUDY, "d": 1, "samples": 2}
    rows = compute(**study, algorithm=["plain", "shifted"], shift=[1, 2]).drop_duplicates("point_id")
    shifts = [json.loads(options).get("shift") for options in rows["options"]]
    assert shifts == [None, 1, 2]
    assert compute(**study, algorithm="shifted")["point_id"][0] == rows["point_id"].iloc[1]
    with pytest.raises(InputError, match="none of these points uses 'shift'"):
        compute(**study, algorithm="plain", shift=1)
