"""What the benchmarks share: the result type, the C baselines, timing, and the formulas of samples."""

import functools
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from randsat_ray import compute
from randsat_ray.declaration import Keys
from randsat_ray.sweep.points import KeySource
from randsat_ray.sweep.reader import read_sweep

REPEAT_COUNT = 3
TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory(prefix="randsat-bench-")


class BenchmarkResult(NamedTuple):
    label: str
    value: float
    unit: str
    at_least: float | None = None  # the target's bounds on `value`
    at_most: float | None = None
    ours: str = ""  # the measurements from which `value` is derived
    peer: str = ""

    @property
    def meets_target(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or self.value)

    def format_cells(self):
        bounds = ((">=", self.at_least), ("<=", self.at_most))
        target = "".join(f"{sign} {bound:g}{self.unit}" for sign, bound in bounds if bound)
        verdict = "" if not target else "met" if self.meets_target else "MISSED"
        return self.label, self.ours, self.peer, f"{float(f'{self.value:.3g}'):g}{self.unit}", target, verdict


def compare_rates(label, our_rate, peer_rate, at_least):
    """Return the speedup as a result. Both rates are per second."""
    return BenchmarkResult(
        label, our_rate / peer_rate, "x", at_least, ours=f"{our_rate:.3g}/s", peer=f"{peer_rate:.3g}/s"
    )


def compare_costs(label, our_cost, peer_cost, at_least):
    """Return as a result the factor by which our cost is lower."""
    return BenchmarkResult(
        label, peer_cost / our_cost, "x", at_least, ours=f"{our_cost:.2g}", peer=f"{peer_cost:.2g}"
    )


def compute_error_cost(runs, expected):
    """Return the mean squared error of `runs`, which are (value, seconds), times their shortest time."""
    values, seconds = zip(*runs, strict=True)
    return statistics.fmean((value - expected) ** 2 for value in values) * min(seconds)


@functools.cache
def compile_baseline(name):
    """Compile baselines/`name`.c, and return the path of the executable."""
    executable = Path(TEMPORARY_DIRECTORY.name, name)
    source = Path(__file__).with_name("baselines") / f"{name}.c"
    subprocess.run(["cc", "-O3", "-march=native", "-o", executable, source, "-lm"], check=True)
    return executable


def run_baseline(name, *arguments):
    """Return the numbers that a C baseline prints, by name. It measures its own CPU time."""
    tokens = subprocess.check_output([compile_baseline(name), *map(str, arguments)], text=True).split()
    return dict(zip(tokens[::2], map(float, tokens[1::2]), strict=True))


def time_call(function, *arguments, **keywords):
    """Return the result of the call, and its CPU seconds."""
    started_at = time.process_time()
    return function(*arguments, **keywords), time.process_time() - started_at


def time_compute(experiment, quantity, **keys):
    """Return the row of `quantity`, and the CPU seconds of the whole call of `compute`."""
    started_at = time.process_time()
    results = compute(experiment, **keys)
    return results.set_index("quantity").loc[quantity], time.process_time() - started_at


def measure_best_rates(*rate_functions, repeat_count=REPEAT_COUNT):
    """Return the highest rate from each function of a seed. Calls alternate, so that noise affects all."""
    rounds = [[measure_rate(seed) for measure_rate in rate_functions] for seed in range(repeat_count)]
    return [max(rates) for rates in zip(*rounds, strict=True)]


def read_peak_memory(pid):
    """Return a process's peak resident bytes. getrusage would include its parent's from before exec."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def draw_sample_formulas(experiment, samples, **keys):
    """Return the formulas that `compute` draws for one point of the method `instances`, at seed 0."""
    study = {"experiment": experiment, "method": "instances", "samples": samples, **keys}
    (request,) = read_sweep({"name": "formulas", "study": [study]}).requests.values()
    parameters, key_arrays = request.point.build_parameters(), KeySource(request.point, 0).take_keys(samples)
    return [parameters.formula(Keys(*sample_keys)) for sample_keys in zip(*key_arrays, strict=True)]
