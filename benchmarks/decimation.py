"""Decimated k-SAT and clustering through `compute`, against the tests' compiled reference implementation.

The reference runs one initialization for exactly ITERATIONS iterations. Ours is credited with no more than
that, although it runs both initializations and may add iterations.
"""

import math
import statistics

from benchmarks.measurement import compare_costs, compare_rates, measure_best_rates, time_call, time_compute
from tests import plain_decimation

POINTS = (
    ("sat.decimation", {"k": 4, "d": 28, "theta": 0.3}),
    ("sat.clustering", {"k": 4, "d": 38.8}),
    ("sat.clustering", {"k": 5, "d": 102}),
)
POPULATION_SIZE, ITERATIONS = 8192, 128
PEER_POPULATION_SIZE = 2048  # fits in the cache, which improves the reference's rate and its error cost
RUN_COUNT = 12


def benchmark_decimation_updates():
    _compile_kernels()
    for experiment, point in POINTS:
        label = f"{experiment} updates, {_format_point(point)}"
        yield compare_rates(label, *_measure_update_rates(experiment, point), at_least=4)


def benchmark_clustering_error():
    """Correlated members raise the variance of an iteration, which the update rate does not show."""
    _compile_kernels()
    experiment, point = POINTS[1]
    pairs = [(_time_ours(experiment, point, seed), _time_peer(point, seed)) for seed in range(RUN_COUNT)]
    our_runs, peer_runs = zip(*pairs, strict=True)
    our_mean, our_variance, our_seconds = _summarize_runs(our_runs)
    peer_mean, peer_variance, peer_seconds = _summarize_runs(peer_runs)
    assert abs(our_mean - peer_mean) < 4 * math.sqrt((our_variance + peer_variance) / RUN_COUNT)
    label = f"correlation by population, squared error x CPU s, {_format_point(point)}"
    yield compare_costs(label, our_variance * our_seconds, peer_variance * peer_seconds, at_least=4)


def _time_ours(experiment, point, seed):
    """Return one run's correlation, and its CPU seconds."""
    options = {"population_size": POPULATION_SIZE, "iterations": ITERATIONS, "samples": 1}
    row, seconds = time_compute(experiment, "correlation", method="population", seed=seed, **point, **options)
    assert row["status"] == "done"
    return row["value"], seconds


def _time_peer(point, seed, size=PEER_POPULATION_SIZE):
    k, d, theta = point["k"], point["d"], point.get("theta", 0)
    means, seconds = time_call(plain_decimation.run_population, k, d, theta, size, ITERATIONS, seed)
    return means[plain_decimation.CORRELATION], seconds


def _compile_kernels():
    for experiment, point in POINTS:
        _time_ours(experiment, point, 0)
    _time_peer(POINTS[0][1], 0, size=100)


def _measure_update_rates(experiment, point):
    expected = _time_ours(experiment, point, 0)[0]

    def compute_rate(size, correlation, seconds):
        assert abs(correlation - expected) < 0.02
        return size * ITERATIONS / seconds

    return measure_best_rates(
        lambda seed: compute_rate(POPULATION_SIZE, *_time_ours(experiment, point, seed)),
        lambda seed: compute_rate(PEER_POPULATION_SIZE, *_time_peer(point, seed)),
    )


def _summarize_runs(runs):
    values, seconds = zip(*runs, strict=True)
    return statistics.fmean(values), statistics.variance(values), statistics.median(seconds)


def _format_point(point):
    return " ".join(f"{axis}={value}" for axis, value in point.items())
