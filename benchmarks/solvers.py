"""The solvers of sat.solve through `compute`, which verifies every solution.

sp-1.4 and yalsat are not run here. Their rates are quoted, so those ratios are approximate.
"""

from benchmarks.measurement import BenchmarkResult, compare_rates, measure_best_rates, time_compute

QUOTED_SP_SECONDS = 0.9
QUOTED_YALSAT_FLIP_RATE = 4.5e6


def _time_solver(quantity, **keys):
    return time_compute("sat.solve", quantity, method="instances", k=3, **keys)


def benchmark_greedy_solvers():
    for algorithm, alpha in (("pure_literal", 1.5), ("unit_clause", 2), ("guc", 2.3)):
        _time_solver("success", algorithm=algorithm, alpha=1, n=100, samples=4)  # compiles
        for n in (10**4, 10**6):
            (rate,) = measure_best_rates(_make_rate_function(algorithm, alpha, n), repeat_count=2)
            yield BenchmarkResult(f"{algorithm}, k=3 alpha={alpha} n={n:.0e}", rate / 1e6, " M variables/s")


def _make_rate_function(algorithm, alpha, n):
    samples = 2 * 10**6 // n

    def measure_variable_rate(seed):
        row, seconds = _time_solver(
            "success", algorithm=algorithm, alpha=alpha, n=n, samples=samples, seed=seed
        )
        assert row["status"] == "done"
        return n * samples / seconds

    return measure_variable_rate


def benchmark_local_search():
    n, samples = 10**4, 8
    _time_solver("success", algorithm="walksat", alpha=1, n=100, samples=1)

    def measure_flip_rate(seed):
        row, seconds = _time_solver("steps", algorithm="walksat", alpha=4.1, n=n, samples=samples, seed=seed)
        assert row["samples"] == samples  # all are solved
        return row["value"] * n * samples / seconds

    (rate,) = measure_best_rates(measure_flip_rate)
    yield compare_rates(
        "WalkSAT flips against yalsat's quoted, alpha=4.1 n=1e4", rate, QUOTED_YALSAT_FLIP_RATE, None
    )


def benchmark_survey_decimation():
    samples = 10
    _time_solver("success", algorithm="sid", alpha=4.15, n=2000, samples=4)

    def measure_formula_rate(seed):
        row, seconds = _time_solver(
            "success", algorithm="sid", alpha=4.15, n=10**4, samples=samples, seed=seed
        )
        assert row["value"] > 0.5
        return samples / seconds

    (rate,) = measure_best_rates(measure_formula_rate)
    label = "survey-inspired decimation against sp-1.4's quoted, alpha=4.15 n=1e4"
    yield compare_rates(label, rate, 1 / QUOTED_SP_SECONDS, None)
