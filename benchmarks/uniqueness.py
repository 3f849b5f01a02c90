"""Gibbs uniqueness and pure literals through `compute`, on one core. Each checks its results."""

import time

from numpy.random import SFC64, Generator

from benchmarks.measurement import BenchmarkResult, compare_rates, measure_best_rates, time_compute
from randsat_ray import compute
from randsat_ray.population.models.sat_uniqueness import CONTRACTION_SIZE_DIVISOR
from randsat_ray.theory.sat.survey import compute_d_sat
from randsat_ray.theory.sat.uniqueness import find_onset
from tests.plain_uniqueness import compute_plain_contraction, compute_plain_influence


def benchmark_uniqueness_updates():
    time_compute("sat.uniqueness", "influence", method="population", k=3, d=0, samples=1)  # compiles
    compute_plain_influence(3, 1.0, 10, 1, Generator(SFC64(0)))
    compute_plain_contraction(3, 1.0, 10, 0, 1, Generator(SFC64(0)))
    for k, d, size in ((3, 4.5, 2**14), (7, 8.0, 2**14), (3, 4.5, 2**19)):
        label = f"uniqueness population updates, k={k} d={d} size={size}"
        yield compare_rates(label, *_measure_update_rates(k, d, size), at_least=4)


def _measure_update_rates(k, d, size, iterations=128):
    """Credit only the requested iterations. Both sides update the two populations in equal proportions."""
    expected = time_compute("sat.uniqueness", "influence", method="theory", k=k, d=d)[0]["value"]
    contraction_size = size // CONTRACTION_SIZE_DIVISOR
    samples, peer_iterations = max(2**17 // size, 1), iterations if size < 10**5 else 16

    def measure_ours(seed):
        keys = {"k": k, "d": d, "population_size": size, "iterations": iterations, "samples": samples}
        row, seconds = time_compute("sat.uniqueness", "influence", method="population", seed=seed, **keys)
        assert abs(row["value"] - expected) < 2e-3
        return samples * iterations * (size + contraction_size / 2) / seconds

    def measure_peer(seed):
        rng, started_at = Generator(SFC64(seed)), time.process_time()
        trace = compute_plain_influence(k, d, size, peer_iterations, rng)
        compute_plain_contraction(k, d, contraction_size, 0, peer_iterations // 2, rng)
        assert abs(trace[-1] - expected) < 1e-2
        return peer_iterations * (size + contraction_size / 2) / (time.process_time() - started_at)

    return measure_best_rates(measure_ours, measure_peer)


def benchmark_threshold_table():
    compute_d_sat.cache_clear()
    find_onset.cache_clear()
    started_at = time.process_time()
    rows = compute("sat.thresholds", k=[2, 3, 4, 5, 6, 7])
    assert set(rows["status"]) == {"done"}
    yield BenchmarkResult("thresholds of k-SAT, k=2 to 7", time.process_time() - started_at, " s", at_most=60)


def benchmark_pure_literals():
    time_compute("sat.pure_literal", "core_clauses", method="instances", k=3, d=1, n=10, samples=1)
    for d, literals in ((4, 100), (5.5, 0), (5.5, 10)):
        expected = time_compute("sat.pure_literal", "core_clauses", method="theory", k=3, d=d)[0]["value"]
        keys = {"k": 3, "d": d, "n": 10**6, "literals": literals, "samples": 2}
        row, seconds = time_compute("sat.pure_literal", "core_clauses", method="instances", **keys)
        assert abs(row["value"] - expected) < 1e-2
        yield BenchmarkResult(
            f"pure literals and PULP from {literals} literals, k=3 d={d} n=1e6", seconds / 2, " s"
        )
