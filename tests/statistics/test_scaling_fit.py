"""The extrapolation of locations to infinite size."""

import numpy as np
import pytest

from randsat_ray.statistics.scaling import extrapolate_limit

SIZES = (500, 1000, 2000, 4000)


def extrapolate_exact_locations(compute_locations, exponent=None, error=1e-6):
    n = np.array(SIZES, float)
    return extrapolate_limit(n, compute_locations(n), np.full(4, error), n**-0.5, exponent)


def test_precise_locations_give_the_exponent():
    limit = extrapolate_exact_locations(lambda n: 0.8 + 2 * n ** (-2 / 3))
    assert limit.exponent == pytest.approx(2 / 3, abs=0.1)
    assert abs(limit.value - 0.8) < 2 * limit.stderr < 0.01


@pytest.mark.parametrize("exponent", [None, 1 / 3])
@pytest.mark.parametrize("error", [1e-6, 1e-3])
def test_limit_allows_for_a_correction_to_scaling(exponent, error):
    limit = extrapolate_exact_locations(lambda n: 1 + n ** (-1 / 3) + 3 * n ** (-2 / 3), exponent, error)
    assert abs(limit.value - 1) < 2 * limit.stderr < 0.1


def test_exponent_that_the_data_reject_is_fitted_instead():
    limit = extrapolate_exact_locations(lambda n: 1 + 500 * n**-1.5, exponent=0.5, error=1e-4)
    assert limit.exponent != 0.5
    assert abs(limit.value - 1) < 2 * limit.stderr
