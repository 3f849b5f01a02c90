"""The fluctuations of 2-SAT through `compute`, on one core. Each checks its results."""

import math
import time

from benchmarks.measurement import BenchmarkResult, compare_rates, measure_best_rates, time_compute
from tests.plain_twosat import compute_plain_overlap


def _time_overlap(**keys):
    return time_compute("twosat.overlap", "overlap", **keys)


def benchmark_pair_updates():
    _time_overlap(method="population", d=1, t=0.5, samples=1)  # compiles
    compute_plain_overlap(1, 0.5, 100, 5, 0)
    for d, t, size, iterations in ((0.5, 0.9, 16384, 200), (1.5, 0.5, 65536, 170), (1, 0.1, 2**20, 20)):
        rates = _measure_update_rates(d, t, size, iterations)
        yield compare_rates(f"2-SAT pair updates, d={d} t={t} size={size}", *rates, at_least=4)


def _measure_update_rates(d, t, size, iterations):
    expected, samples = _time_overlap(method="theory", d=d, t=t)[0]["value"], 8

    def measure_ours(seed):
        options = {"population_size": size, "iterations": iterations, "samples": samples, "seed": seed}
        row, seconds = _time_overlap(method="population", d=d, t=t, **options)
        assert abs(row["value"] - expected) < 5e-4
        return size * iterations * samples / seconds  # additional burn-in iterations are not credited

    def measure_peer(seed):
        started_at = time.process_time()
        overlap, _ = compute_plain_overlap(d, t, size, iterations, seed)
        assert abs(overlap - expected) < 2e-3
        return size * iterations / (time.process_time() - started_at)

    return measure_best_rates(measure_ours, measure_peer, repeat_count=2)


def benchmark_variance_theory():
    for d, max_error, max_seconds in ((1.5, 1e-7, 3), (1.95, 1e-5, 30)):
        row, seconds = time_compute("twosat.variance", "variance", method="theory", d=d)
        assert row["status"] == "done"
        assert row["stderr"] <= max_error
        yield BenchmarkResult(
            f"2-SAT variance by theory to {max_error:g}, d={d}", seconds, " s", at_most=max_seconds
        )


def benchmark_variance_counting():
    keys = {"method": "instances", "d": 1, "n": 1000}
    time_compute("twosat.variance", "variance", samples=4, **keys)
    row, seconds = time_compute("twosat.variance", "variance", samples=10_000, **keys)
    assert abs(row["value"] - 0.0172242) < 4 * row["stderr"]
    yield BenchmarkResult("2-SAT variance from 10,000 exact counts, d=1 n=1000", seconds, " s")


def benchmark_pruning():
    # Above the threshold and without `prune` no count is needed, so this times drawing and propagation.
    def measure_seconds_per_variable(n):
        samples = 2 * 10**6 // n
        row, seconds = time_compute(
            "twosat.variance", "satisfiable", method="instances", d=3, n=n, samples=samples
        )
        assert row["value"] == 0
        return seconds / (samples * n)

    time_compute("twosat.variance", "satisfiable", method="instances", d=3, n=100, samples=1)
    small_seconds, large_seconds = measure_seconds_per_variable(10**4), measure_seconds_per_variable(10**6)
    label = "pessimistic unit clause propagation, d=3: exponent of n from 1e4 to 1e6"
    yield BenchmarkResult(
        label,
        1 + math.log(large_seconds / small_seconds, 100),
        "",
        at_most=1.5,
        ours=f"{1e9 * large_seconds:.0f} ns/variable",
    )
