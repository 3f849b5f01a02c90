import numpy as np
import pytest
from scipy import stats

from randsat_ray.kernels.poisson import compute_poisson_quantiles, draw_poisson, tabulate_poisson_cdf
from randsat_ray.kernels.random import Stream


@pytest.mark.parametrize("mean", [0, 1e-3, 2.5, 170, 1e6])
def test_cdf_and_quantiles_match_scipy(mean):
    counts, cdf = tabulate_poisson_cdf(mean)
    assert cdf == pytest.approx(stats.poisson.cdf(counts, mean), abs=1e-9)
    levels = np.random.default_rng(0).random(1000)
    assert np.array_equal(compute_poisson_quantiles(mean, levels), stats.poisson.ppf(levels, mean))


@pytest.mark.parametrize("mean", [0.3, 7, 3000])
def test_single_draws_follow_the_distribution(mean):
    stream, draw_count = Stream(np.uint64(1), np.uint64(2)), 20_000
    draws = np.sort([draw_poisson(float(mean), stream, index) for index in range(draw_count)])
    counts = np.arange(draws[-1] + 1)
    empirical = np.searchsorted(draws, counts, side="right") / draw_count
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, this is exceeded with a probability below 0.001.
    assert np.abs(empirical - stats.poisson.cdf(counts, mean)).max() < 2 / draw_count**0.5
