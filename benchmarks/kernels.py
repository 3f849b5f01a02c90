"""The numerics through `compute`, on one core, against the C baselines. Each checks that both agree."""

import math

from benchmarks.measurement import (
    BenchmarkResult,
    compare_costs,
    compare_rates,
    compute_error_cost,
    measure_best_rates,
    run_baseline,
    time_compute,
)


def _time_entropy(**keys):
    return time_compute("sat.entropy", "entropy", **keys)


def benchmark_population_updates():
    _time_entropy(method="population", k=3, d=1, samples=1)  # compiles
    for k, d in ((2, 1.5), (3, 9), (4, 28)):
        for size, iterations, samples in ((10**4, 500, 20), (10**6, 50, 2)):
            rates = _measure_update_rates(k, d, size, iterations, samples)
            yield compare_rates(f"population updates, k={k} d={d} size={size:.0e}", *rates, at_least=8)


def _measure_update_rates(k, d, size, iterations, samples):
    expected = _time_entropy(method="theory", k=k, d=d)[0]["value"]

    def measure_ours(seed):
        options = {"population_size": size, "iterations": iterations, "samples": samples}
        row, seconds = _time_entropy(method="population", k=k, d=d, seed=seed, **options)
        assert abs(row["value"] - expected) < 2e-4
        return size * iterations * samples / seconds

    def measure_peer(seed):
        output = run_baseline("population", k, d, size, iterations, seed)
        assert abs(output["entropy"] - expected) < 1e-2
        return output["updates_per_second"]

    return measure_best_rates(measure_ours, measure_peer)


def benchmark_entropy_error():
    expected = _time_entropy(method="theory", k=3, d=9)[0]["value"]
    _time_entropy(method="population", k=3, d=9, samples=1)
    our_runs, peer_runs = [], []
    for seed in range(24):
        row, seconds = _time_entropy(method="population", k=3, d=9, seed=seed)
        our_runs.append((row["value"], seconds))
        output = run_baseline("population", 3, 9, 10**5, 125, seed)
        peer_runs.append((output["entropy"], output["seconds"]))
    costs = compute_error_cost(our_runs, expected), compute_error_cost(peer_runs, expected)
    yield compare_costs("entropy by population, squared error x CPU s, k=3 d=9", *costs, at_least=100)


def benchmark_entropy_theory():
    for k, degrees in ((2, (0.7, 1.5, 1.9)), (3, (2, 9, 12.5)), (4, (5, 28, 39))):
        runs = [_time_entropy(method="theory", k=k, d=d) for d in degrees]
        assert all(row["stderr"] <= 1e-6 and row["status"] == "done" for row, _ in runs)
        label = f"entropy by theory to 1e-6, k={k}, slowest of d={degrees}"
        yield BenchmarkResult(label, max(seconds for _, seconds in runs), " s", at_most=1)


def benchmark_xorsat_propagation():
    time_compute("xorsat.bpgd", "success", method="instances", k=3, d=1, n=10, samples=1)
    for k, d in ((3, 1.5), (5, 2)):
        for n in (10**3, 10**4, 10**5, 10**6):
            yield compare_rates(
                f"XORSAT draw and propagate, k={k} d={d} n={n:.0e}",
                *_measure_formula_rates(k, d, n),
                at_least=2,
            )


def _measure_formula_rates(k, d, n):
    samples, success_rates = 3 * 10**7 // n, []

    def measure_ours(seed):
        keys = {"k": k, "d": d, "n": n, "samples": samples, "seed": seed}
        row, seconds = time_compute("xorsat.bpgd", "success", method="instances", **keys)
        success_rates.append(row["value"])
        return samples / seconds

    def measure_peer(seed):
        output = run_baseline("xorsat_ucp", k, d, n, samples, seed)
        assert abs(output["success"] - success_rates[-1]) < 4 * math.sqrt(0.5 / samples)
        return output["samples_per_second"]

    return measure_best_rates(measure_ours, measure_peer)
