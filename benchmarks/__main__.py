"""python -m benchmarks [NAME...]. The exit status is 1 if a result misses its target."""

import sys

import psutil
from llvmlite import binding

from benchmarks import (
    all_methods,
    bpgd,
    counting,
    decimation,
    kernels,
    scale,
    solvers,
    survey,
    sweeps,
    twosat,
    uniqueness,
    xorsat_rank,
)
from randsat_ray.formats.tables import Table, format_text

# Each function yields BenchmarkResults. docs/performance.md refers to these names.
BENCHMARKS = {
    "population": kernels.benchmark_population_updates,
    "error": kernels.benchmark_entropy_error,
    "theory": kernels.benchmark_entropy_theory,
    "propagation": kernels.benchmark_xorsat_propagation,
    "rank": xorsat_rank.benchmark_elimination,
    "counts": counting.benchmark_twosat_counts,
    "pairs": twosat.benchmark_pair_updates,
    "variance": twosat.benchmark_variance_theory,
    "gaussian": twosat.benchmark_variance_counting,
    "pruning": twosat.benchmark_pruning,
    "d_sat": survey.benchmark_satisfiability_thresholds,
    "table": uniqueness.benchmark_threshold_table,
    "uniqueness": uniqueness.benchmark_uniqueness_updates,
    "pure": uniqueness.benchmark_pure_literals,
    "survey": survey.benchmark_survey_updates,
    "survey_error": survey.benchmark_complexity_error,
    "decimation": decimation.benchmark_decimation_updates,
    "clustering_error": decimation.benchmark_clustering_error,
    "bpgd": bpgd.benchmark_sat_bpgd,
    "greedy": solvers.benchmark_greedy_solvers,
    "local": solvers.benchmark_local_search,
    "sid": solvers.benchmark_survey_decimation,
    "methods": all_methods.benchmark_methods,
    "runs": all_methods.benchmark_run_overhead,
    "commands": all_methods.benchmark_commands,
    "points": sweeps.benchmark_cheap_points,
    "busy": sweeps.benchmark_worker_utilization,
    "million": sweeps.benchmark_million_points,
    "scale": scale.benchmark_simulated_workers,
}


def main(names):
    if unknown_names := set(names) - BENCHMARKS.keys():
        sys.exit(f"No benchmark {', '.join(unknown_names)}. Choose from: {', '.join(BENCHMARKS)}.")
    results = []
    for name in names or BENCHMARKS:
        for result in BENCHMARKS[name]():
            print(*filter(None, result.format_cells()), sep=" | ", file=sys.stderr, flush=True)
            results.append(result)
    print(f"\n{binding.get_host_cpu_name()}, {psutil.cpu_count()} cores\n")
    columns = ["benchmark", "randsat", "peer", "result", "target", ""]
    print(format_text(Table(columns, [result.format_cells() for result in results])))
    return 0 if all(result.meets_target for result in results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
