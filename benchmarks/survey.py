"""Survey propagation through `compute`, against the tests' compiled reference implementation."""

from benchmarks.measurement import (
    BenchmarkResult,
    compare_costs,
    compare_rates,
    compute_error_cost,
    measure_best_rates,
    time_call,
    time_compute,
)
from randsat_ray.theory.sat.survey import compute_d_sat
from tests.plain_populations import compute_complexities

POINTS = ((3, 12.6), (4, 39.2))


def benchmark_survey_updates():
    _compile_kernels()
    for k, d in POINTS:
        yield compare_rates(f"survey updates, k={k} d={d}", *_measure_update_rates(k, d), at_least=4)


def benchmark_complexity_error():
    _compile_kernels()
    k, d = POINTS[0]
    expected, _ = _time_ours(method="theory", k=k, d=d)
    our_runs, peer_runs = [], []
    for seed in range(16):
        our_runs.append(_time_ours(method="population", k=k, d=d, seed=seed, samples=1))
        peer_runs.append(_time_peer(k, d, 20_000, 100, seed))
    costs = compute_error_cost(our_runs, expected), compute_error_cost(peer_runs, expected)
    yield compare_costs(f"complexity by population, squared error x CPU s, k={k} d={d}", *costs, at_least=4)


def benchmark_satisfiability_thresholds():
    compute_d_sat.cache_clear()
    thresholds, seconds = time_call(lambda: {k: compute_d_sat(k) for k in range(3, 8)})
    assert all(threshold.converged and threshold.error / k <= 1e-5 for k, threshold in thresholds.items())
    yield BenchmarkResult("satisfiability thresholds by theory to 1e-5, k=3 to 7", seconds, " s", at_most=60)


def _time_ours(**keys):
    row, seconds = time_compute("sat.survey", "complexity", **keys)
    return row["value"], seconds


def _time_peer(k, d, size, iterations, seed):
    """Return the mean complexity after a burn-in of a fifth of `iterations`, and the CPU seconds."""
    complexities, seconds = time_call(compute_complexities, k, d, size, iterations, seed)
    return complexities[iterations // 5 :].mean(), seconds


def _compile_kernels():
    _time_ours(method="population", k=3, d=12.6, samples=1)
    _time_peer(3, 12.6, 10, 5, 0)


def _measure_update_rates(k, d, size=65536):
    expected, _ = _time_ours(method="theory", k=k, d=d)

    def measure_ours(seed):
        options = {"population_size": size, "iterations": 400, "samples": 4}
        value, seconds = _time_ours(method="population", k=k, d=d, seed=seed, **options)
        assert abs(value - expected) < 2e-4
        return size * 400 * 4 / seconds  # an update produces two surveys, and is counted once

    def measure_peer(seed):
        value, seconds = _time_peer(k, d, size, 50, seed)
        assert abs(value - expected) < 1e-2
        return size * 50 / seconds

    return measure_best_rates(measure_ours, measure_peer)
