"""Whole sweeps through the command line: the scheduler, Ray and the store."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna
import psutil

from benchmarks.measurement import (
    TEMPORARY_DIRECTORY,
    BenchmarkResult,
    compare_rates,
    measure_best_rates,
    read_peak_memory,
    time_compute,
)
from randsat_ray.scheduler import allocation
from randsat_ray.theory.xorsat.bpgd import compute_success_probability

RANDSAT_COMMAND = [sys.executable, "-m", "randsat_ray"]
DISCARD_OUTPUT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

CHEAP_SWEEP = """
[[study]]
experiment = "xorsat.bpgd"
method = "theory"
k = {{ from = 3, to = 52, step = 1 }}
d = {{ from = 0.001, to = 1.99, points = {points_per_curve} }}
"""
MIXED_SWEEP = """
[[study]]
experiment = "xorsat.bpgd"
method = "instances"
k = [3, 4]
d = {{ from = 0.5, to = 2.3, step = 0.2 }}
cases = [{{ n = 2e3, samples = {small_samples} }}, {{ n = 2e5, samples = {large_samples} }}]

[[study]]
experiment = "sat.entropy"
method = "population"
k = 3
d = {{ from = 1, to = 10, step = 1 }}
samples = {population_samples}
"""


def create_sweep_directory(text):
    """Return a new directory whose file s.toml contains `text`."""
    directory = Path(tempfile.mkdtemp(dir=TEMPORARY_DIRECTORY.name))
    (directory / "s.toml").write_text(text)
    return directory


def time_command(directory, *arguments, **options):
    started_at = time.monotonic()
    subprocess.run([*RANDSAT_COMMAND, *arguments], cwd=directory, check=True, **DISCARD_OUTPUT, **options)
    return time.monotonic() - started_at


def query_first_row(directory, query):
    output = subprocess.check_output([*RANDSAT_COMMAND, "sql", query, "--format=json"], cwd=directory)
    return json.loads(output)[0]


def benchmark_cheap_points():
    """Ours is wall time on one core, Ray's start included. Optuna's is CPU time, without its disk waits."""
    one_core, point_count, trial_count = {min(os.sched_getaffinity(0))}, 200_000, 500
    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def measure_ours(_):
        directory = create_sweep_directory(CHEAP_SWEEP.format(points_per_curve=point_count // 50))
        seconds = time_command(
            directory, "run", "s.toml", preexec_fn=lambda: os.sched_setaffinity(0, one_core)
        )
        assert query_first_row(directory, "SELECT points_done FROM progress")["points_done"] == point_count
        return point_count / seconds

    def evaluate_trial(trial):
        return compute_success_probability(
            trial.suggest_int("k", 3, 52), trial.suggest_float("d", 0.001, 1.99)
        ).value

    def measure_peer(seed):
        storage = f"sqlite:///{create_sweep_directory('')}/optuna.db"
        study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(seed))
        started_at = time.process_time()
        study.optimize(evaluate_trial, n_trials=trial_count)
        return trial_count / (time.process_time() - started_at)

    yield compare_rates(
        "cheap points computed and stored, against Optuna",
        *measure_best_rates(measure_ours, measure_peer, repeat_count=2),
        20,
    )


def benchmark_worker_utilization():
    workers = allocation.get_cpu_count()
    part_seconds = 20 * workers  # CPU seconds for each third of a one-minute sweep
    bpgd = {"experiment": "xorsat.bpgd", "quantity": "success", "method": "instances", "k": 4, "d": 1.3}
    entropy = {"experiment": "sat.entropy", "quantity": "entropy", "method": "population", "k": 3, "d": 5}
    # The CPU seconds of one sample at each of a part's points: 20 for xorsat.bpgd, and 10 for sat.entropy.
    sample_seconds = {
        "small_samples": 20 * time_compute(**bpgd, n=2e3, samples=4000)[0]["cpu_seconds"] / 4000,
        "large_samples": 20 * time_compute(**bpgd, n=2e5, samples=40)[0]["cpu_seconds"] / 40,
        "population_samples": 10 * time_compute(**entropy)[0]["cpu_seconds"] / 16,
    }
    sample_counts = {name: round(part_seconds / seconds) for name, seconds in sample_seconds.items()}
    directory = create_sweep_directory(MIXED_SWEEP.format(**sample_counts))
    started_at = time.monotonic()
    driver = psutil.Popen([*RANDSAT_COMMAND, "run", "s.toml"], cwd=directory, **DISCARD_OUTPUT)
    while driver.poll() is None and not _has_actor(driver):
        time.sleep(0.1)
    first_actor_at = time.monotonic()
    assert driver.wait() == 0
    ended_at = time.monotonic()
    busy_seconds = query_first_row(directory, "SELECT cpu_seconds FROM runs")["cpu_seconds"] / workers
    yield BenchmarkResult(
        "worker time in kernels, from the first actor on",
        100 * busy_seconds / (ended_at - first_actor_at),
        "%",
        90,
    )
    yield BenchmarkResult(
        f"the same, of the whole command's {ended_at - started_at:.0f} s",
        100 * busy_seconds / (ended_at - started_at),
        "%",
    )


def _has_actor(driver):
    with contextlib.suppress(psutil.Error):
        return any(
            "RandsatWorker" in "".join(child.cmdline()[:1]) for child in driver.children(recursive=True)
        )


def benchmark_million_points():
    directory = create_sweep_directory(CHEAP_SWEEP.format(points_per_curve=20_000))
    started_at = time.monotonic()
    driver = subprocess.Popen([*RANDSAT_COMMAND, "run", "s.toml"], cwd=directory, **DISCARD_OUTPUT)
    peak_bytes = 0
    while driver.poll() is None:
        with contextlib.suppress(TypeError):  # the process has just exited
            peak_bytes = read_peak_memory(driver.pid)
        time.sleep(0.1)
    seconds = time.monotonic() - started_at
    assert driver.returncode == 0
    assert query_first_row(directory, "SELECT points_done FROM progress")["points_done"] == 10**6
    yield BenchmarkResult(
        "a million cheap points: the driver's peak memory", peak_bytes / 1e9, " GB", at_most=1
    )
    yield BenchmarkResult("a million cheap points: the run", seconds, " s")
    yield BenchmarkResult("a million cheap points: a rerun", time_command(directory, "run", "s.toml"), " s")
    short_curve_query = (
        "SELECT k, value FROM results WHERE sweep = 's' AND quantity = 'success' AND d = 0.001 ORDER BY k"
    )
    long_curve_query = (
        "SELECT d, value FROM results WHERE sweep = 's' AND quantity = 'success' AND k = 7 ORDER BY d"
    )
    commands = {
        "status": ["status"],
        "a curve of 50": ["sql", short_curve_query],
        "a curve of 20,000": ["sql", long_curve_query],
    }
    for name, command in commands.items():
        best_seconds = min(time_command(directory, *command) for _ in range(3))
        yield BenchmarkResult(f"a million cheap points: {name}", best_seconds, " s", at_most=1)
