"""The kernels that population models have in common, each against its definition."""

import numpy as np
import pytest
from scipy import linalg, stats

from randsat_ray.kernels.fast_math import compute_negative_exp, compute_negative_log
from randsat_ray.kernels.poisson import draw_poisson
from randsat_ray.kernels.random import Stream
from randsat_ray.population.models.bethe_functional import (
    HIGH_ORDERS,
    SERIES_ORDER,
    measure_high_moments,
    measure_moments,
)
from randsat_ray.population.models.sat_messages import ClauseBatch, add_input, clear_inputs
from randsat_ray.population.parents import RUN_LENGTH, copy_wraparound_padding
from randsat_ray.population.poisson_sums import MAX_TILE_LENGTH, choose_tiling, collect_sums

STREAM = Stream(np.uint64(1), np.uint64(2))


def test_negative_log_is_accurate_near_0_and_1():
    for small in np.geomspace(1e-35, 0.5, 500, dtype=np.float32):
        large = np.float32(1) - small
        assert compute_negative_log(small, large) == pytest.approx(-np.log(float(small)), rel=3e-7, abs=0)
        assert compute_negative_log(large, small) == pytest.approx(-np.log1p(-float(small)), rel=3e-7, abs=0)


def test_negative_exp_and_its_complement_are_accurate():
    for x in np.geomspace(1e-30, 80, 1000, dtype=np.float32):
        value, complement = compute_negative_exp(x)
        assert value == pytest.approx(np.exp(-float(x)), rel=2e-7 * (1 + float(x)), abs=0)
        assert complement == pytest.approx(-np.expm1(-float(x)), rel=3e-7, abs=0)
    assert compute_negative_exp(np.float32(0)) == (1, 0)
    assert compute_negative_exp(np.float32(1e9)) == compute_negative_exp(np.float32(80))


@pytest.mark.parametrize("mean", [0.3, 4.5, 2304.0, 1e6])
def test_draw_poisson_has_the_poisson_distribution(mean):
    draws = [draw_poisson(mean, STREAM, i) for i in range(20_000)]
    edges = np.unique(stats.poisson.ppf([0.002, *np.linspace(0.05, 0.95, 19), 0.998], mean))
    counts = np.bincount(np.searchsorted(edges, draws), minlength=edges.size + 1)
    probabilities = np.diff([0, *stats.poisson.cdf(edges, mean), 1])
    assert stats.chisquare(counts, probabilities * len(draws)).pvalue > 1e-4


@pytest.mark.parametrize("d", [0, 1.5, 9, 615, 1e5])
@pytest.mark.parametrize("size", [8192, 10_001, 65_536, 10**7 + 1])
def test_tiling_covers_the_size_and_keeps_runs_independent(d, size):
    tile_count, tile_length, row_count = choose_tiling(d, size)
    assert size <= tile_count * tile_length <= 1.25 * size
    assert row_count * RUN_LENGTH <= tile_length <= MAX_TILE_LENGTH


@pytest.mark.parametrize("row_count", [1, 2, 32])
def test_collect_sums_is_a_hadamard_transform_of_each_column(row_count):
    totals = np.random.default_rng(0).integers(100, size=4096).astype(np.float32)
    expected = linalg.hadamard(row_count) @ (totals[:2048] - totals[2048:]).reshape(row_count, -1)
    sums = np.empty(2048, np.float32)
    collect_sums(totals, row_count, sums)
    assert np.array_equal(sums, expected.ravel())
    assert not totals.any()


def test_add_input_draws_members_and_complements_uniformly():
    size, count = 101, 2000 * RUN_LENGTH
    population = np.zeros(size + RUN_LENGTH, np.float32)
    population[:size] = np.arange(1, size + 1) / 256
    copy_wraparound_padding(population)
    clauses = ClauseBatch(np.empty(count, np.float32), np.empty(count, np.float32))
    clear_inputs(clauses, count)
    add_input(clauses, count, population, STREAM)
    assert np.array_equal(clauses.violated, 1 - clauses.satisfied)
    for run_offset in (0, RUN_LENGTH - 1):
        values, counts = np.unique(clauses.violated[run_offset::RUN_LENGTH], return_counts=True)
        assert np.array_equal(values, np.union1d(population, 1 - population))
        assert stats.chisquare(counts).pvalue > 1e-4


def test_moments_count_each_member_and_its_complement():
    members = np.random.default_rng(0).uniform(-0.5, 0.5, 8192).astype(np.float32)
    p = np.concatenate([abs(members.astype(float)), 1 - abs(members.astype(float))])
    low, high = np.zeros(SERIES_ORDER), np.zeros(len(HIGH_ORDERS))
    measure_moments(members, low)
    measure_high_moments(members, high)
    assert low == pytest.approx([np.mean(p**n) for n in range(1, SERIES_ORDER + 1)], rel=3e-7)
    assert high == pytest.approx([np.mean(p**n) for n in HIGH_ORDERS], rel=2**-12)
