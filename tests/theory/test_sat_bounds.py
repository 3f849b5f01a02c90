"""Threshold bounds against their defining equations, evaluated to 50 digits."""

from decimal import Decimal, localcontext

import numpy as np
import pytest

from randsat_ray.theory.sat import bounds, pure_literal

ONE = Decimal(1)
EQUATIONS = {
    "d_ms": lambda k, d: d * (k - 1) * (1 - (-d / 2).exp() / 4) * (1 - (-d / 2).exp() / 2) ** (k - 2) - 1,
    "d_con": lambda k, d: d * (k - 1) / 2 * (1 - (-d / 2).exp() / 2) ** (k - 2) - 1,
    "d_first_moment": lambda k, d: (2 * ONE).ln() + d / k * (1 - ONE / 2**k).ln(),
    "d_kirousis": lambda k, d: d / k * (1 - ONE / 2**k).ln() + (2 - (-d / (2**k - 1)).exp()).ln(),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_root_is_within_reported_error(name):
    for k in range(2, 21):
        value, error = map(Decimal, getattr(bounds, f"compute_{name}")(k)[:2])
        with localcontext(prec=50):
            assert EQUATIONS[name](k, value - error) * EQUATIONS[name](k, value + error) < 0
        assert 0 < error < value / 10**13


def test_closed_form_bounds_match_known_values():
    assert [bounds.compute_d_unit_clause(k).value for k in (2, 3, 4)] == [2, 8, 18]
    assert [bounds.compute_d_shortest_clause(k).value for k in (4, 5)] == [9, 64 / 3]
    assert bounds.compute_d_second_moment(5).value == pytest.approx(80 * np.log(2) - 10)


@pytest.mark.parametrize(("k", "d"), [(2, 0), (2, 1.5), (2, 2.5), (2, 1e4), (3, 4.8), (3, 5), (7, 8.2)])
def test_pure_literal_core_matches_fixed_point_iteration(k, d):
    x = 1.0
    for _ in range(1000):
        x = 1 - np.exp(-d / 2 * x ** (k - 1))
    assert pure_literal.compute_core_limits(k, d).core_clauses.value == pytest.approx(
        d / k * x**k, rel=1e-12, abs=1e-14
    )
