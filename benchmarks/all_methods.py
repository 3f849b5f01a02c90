"""Every method and every command, on a small and a tenfold input that were not used for tuning."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from benchmarks.measurement import BenchmarkResult, read_peak_memory, time_call
from benchmarks.sweeps import CHEAP_SWEEP, create_sweep_directory, query_first_row, time_command
from randsat_ray import compute
from randsat_ray.declaration import catalogue
from randsat_ray.declaration.settings import format_toml_value

# Each method of the experiment gets those of the keys that it accepts.
CASES = [
    ("xorsat.thresholds", {"k": 9}),
    ("xorsat.boundaries", {"k": 6, "d": 5.1}),
    ("xorsat.potential", {"k": 6, "d": 5.1, "theta": 0.13, "z": 0.37}),
    ("xorsat.decimation", {"k": 4, "d": 3.3, "theta": 0.11, "n": 5003}),
    ("xorsat.bpgd", {"k": 4, "d": 2.2, "n": 70001}),
    ("xorsat.solutions", {"k": 4, "d": 3.89, "n": 5003}),
    ("twosat.overlap", {"d": 1.73, "t": 0.37, "n": 20011}),
    ("twosat.variance", {"d": 0.93, "n": 20011}),
    ("sat.entropy", {"k": 5, "d": 77, "n": 701, "counter": "bethe"}),
    ("sat.thresholds", {"k": 8}),
    ("sat.uniqueness", {"k": 6, "d": 6.9}),
    ("sat.pure_literal", {"k": 4, "d": 6.1, "n": 20011}),
    ("sat.decimation", {"k": 5, "alpha": 14.3, "theta": 0.17, "n": 211}),
    ("sat.clustering", {"k": 6, "alpha": 39}),
    ("sat.survey", {"k": 6, "alpha": 42.7}),
    ("sat.bpgd", {"k": 3, "alpha": 3.3, "n": 701}),
    *(
        ("sat.solve", {"algorithm": name, "k": 4, "alpha": alpha, "n": n})
        for name, alpha, n in [
            ("pure_literal", 1.5, 20011),
            ("unit_clause", 4.3, 20011),
            ("guc", 5.3, 20011),
            ("walksat", 8.7, 2003),
            ("fms", 9.1, 2003),
            ("annealing", 8.3, 2003),
            ("sid", 9.4, 2003),
            ("complete", 3.7, 2003),
        ]
    ),
]
SAMPLE_COUNTS = {"instances": 4, "population": 2}


def generate_studies():
    """Yield a label, a small study and a tenfold study for each method."""
    assert {name for name, _ in CASES} == set(catalogue.list_experiment_names())
    for name, keys in CASES:
        for method in catalogue.find_experiment(name).methods.values():
            small = {"experiment": name, "method": method.name}
            small |= {key: value for key, value in keys.items() if key in (*method.settings, "alpha")}
            if method.name == "instances":
                tenfold_keys = {"n": 10 * keys["n"]}
            elif method.name == "population":
                small["population_size"] = method.settings["population_size"].default
                tenfold_keys = {"population_size": 10 * small["population_size"]}
            elif axis := next((key for key in ("d", "alpha") if key in small), None):
                tenfold_keys = {axis: {"from": 0.991 * small[axis], "to": small[axis], "points": 10}}
            else:
                tenfold_keys = {"k": {"from": 3, "to": 12, "step": 1}}
            if method.is_sampled:
                small["samples"] = SAMPLE_COUNTS[method.name]
            yield f"{method} {keys.get('algorithm', '')}".strip(), small, small | tenfold_keys


class StudyCost(NamedTuple):
    sample_seconds: float
    call_seconds: float  # including imports and compilation
    peak_bytes: int


def _measure_study(study):
    results, call_seconds = time_call(compute, **study)
    assert "failed" not in set(results["status"]), study
    sample_seconds = results.drop_duplicates("point_id")["cpu_seconds"].sum()
    return StudyCost(sample_seconds, call_seconds, read_peak_memory("self"))


def benchmark_methods():
    for label, *studies in generate_studies():
        # A new process, so that the caches and the peak memory are those of this method alone.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            small, large = pool.map(_measure_study, studies)
        details = (
            f"{small.sample_seconds:.2g} s, then {large.sample_seconds:.2g} s; "
            f"{small.peak_bytes / 1e9:.2f}, then {large.peak_bytes / 1e9:.2f} GB; "
            f"first call {small.call_seconds:.2g} s"
        )
        yield BenchmarkResult(
            f"{label}, tenfold", large.sample_seconds / small.sample_seconds, "x", ours=details
        )


def benchmark_run_overhead():
    """Measure the time that Ray and the store add, with all methods in one sweep."""
    _, small_studies, tenfold_studies = zip(*generate_studies(), strict=True)
    for size, studies in (("small", small_studies), ("tenfold", tenfold_studies)):
        directory = create_sweep_directory("".join(map(_format_study, studies)))
        wall_seconds = time_command(directory, "run", "s.toml", "--workers=1")
        sample_seconds = query_first_row(directory, "SELECT cpu_seconds FROM runs")["cpu_seconds"]
        label = f"overhead of run on all {size} inputs"
        yield BenchmarkResult(label, wall_seconds - sample_seconds, " s", ours=f"{wall_seconds:.0f} s")


def _format_study(study):
    return "[[study]]\n" + "".join(f"{key} = {format_toml_value(value)}\n" for key, value in study.items())


def benchmark_commands():
    small, large = (_time_commands(scale) for scale in (1, 10))
    for name, seconds in small.items():
        max_seconds = {"--help": 0.3}.get(name)
        yield BenchmarkResult(
            f"randsat {name}", seconds, " s", at_most=max_seconds, ours=f"tenfold: {large[name]:.2g} s"
        )


def _time_commands(scale):
    """Time each command on a store of 1,000 points and a formula of 20,000 variables, times `scale`."""
    study = {"experiment": "sat.pure_literal", "method": "instances", "k": 2, "d": 0.9, "n": 20011 * scale}
    directory = create_sweep_directory(
        CHEAP_SWEEP.format(points_per_curve=20 * scale) + _format_study(study | {"samples": 2})
    )
    time_command(directory, "run", "s.toml")
    point_id = query_first_row(directory, "SELECT point_id FROM results WHERE n > 0")["point_id"]
    commands = {
        "--help": [],
        "experiments": [],
        "new": ["sat.entropy"],
        "run": ["s.toml"],
        "plan": ["s.toml"],
        "status": [],
        "sql": ["SELECT * FROM results"],
        "thresholds": [],
        "samples": [point_id],
        "replay": [point_id, "1", "--dimacs=f.cnf"],
        "formula": ["f.cnf"],
        "plot": ["s.toml"],
        "report": ["s.toml"],
        "merge": ["randsat.db", "--db=merged.db"],
    }
    return {
        name: min(time_command(directory, name, *arguments) for _ in range(2))
        for name, arguments in commands.items()
    }
