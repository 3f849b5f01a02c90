"""Exact 2-SAT counts through `compute`, against d4 and Ganak on the same formulas."""

import json
import math
import signal
import statistics
import subprocess
from pathlib import Path

from benchmarks.measurement import REPEAT_COUNT, BenchmarkResult, draw_sample_formulas, time_compute
from randsat_ray.instances.cnf import from_formula, to_clauses
from randsat_ray.instances.counting import count

PEER_PYTHON = Path(__file__).parents[1] / ".venv/peers/bin/python"  # created by `make bench`
# A peer runs in a subprocess, which SIGPROF terminates at the CPU timeout. Start-up is not timed.
PEER_PROGRAM = """
import json, signal, sys, time, {module}
n, clauses, timeout_seconds = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_PROF, timeout_seconds)
started_at = time.process_time()
{statement}
print("\\n", solutions, time.process_time() - started_at, file=sys.stderr)
"""
PEER_STATEMENTS = {
    "py_d4": "solutions = py_d4.Solver(clauses, n).count().getResult()",
    "pyganak": "c = pyganak.Counter(); c.new_vars(n); c.add_clauses(clauses); solutions = c.count()",
}


def benchmark_twosat_counts():
    _time_entropy(d=1.9, n=1000, samples=8)  # compiles
    yield _compare_with_peers(d=1.5, n=1000, samples=40, timeout_seconds=2, at_least=10)
    yield _compare_with_peers(d=1.5, n=2000, samples=4, timeout_seconds=6, at_least=2)
    yield _compare_with_peers(d=1.9, n=1000, samples=4, timeout_seconds=6, at_least=2)
    for d, n in ((1.5, 2000), (1.9, 1000)):
        row, seconds = _time_entropy(d=d, n=n, samples=100)
        label = f"2-SAT counts left undecided by the default budget, d={d} n={n}"
        yield BenchmarkResult(label, row["undecided"], "%", at_most=5, ours=f"{100 / seconds:.3g}/s")
    for d, n, samples in ((1, 1000, 10**4), (0.9, 10**6, 1)):
        # Repeated, because a rare formula may compile another kernel.
        row, seconds = _time_entropy(d=d, n=n, samples=samples, repeat_count=2)
        assert row["status"] == "done"
        label = f"exact 2-SAT counts, d={d} n={n:.0e} samples={samples}"
        yield BenchmarkResult(label, seconds, " s", at_most=5)


def _time_entropy(repeat_count=1, **keys):
    """Return the row and the CPU seconds of the fastest of `repeat_count` runs."""
    runs = (
        time_compute("sat.entropy", "entropy", method="instances", k=2, **keys) for _ in range(repeat_count)
    )
    return min(runs, key=lambda run: run[1])


def _compare_with_peers(d, n, samples, timeout_seconds, at_least):
    row, our_seconds = _time_entropy(d=d, n=n, samples=samples, repeat_count=REPEAT_COUNT)
    cnfs = [from_formula(formula) for formula in draw_sample_formulas("sat.entropy", samples, k=2, d=d, n=n)]
    solution_counts = [count(cnf) for cnf in cnfs]
    assert math.isclose(row["value"], statistics.fmean(math.log(z) / n for z in solution_counts if z))
    # The faster peer is scored on each formula, so the first peer's time is the second's timeout.
    peer_times = [timeout_seconds] * samples
    for module in PEER_STATEMENTS:
        peer_times = [
            _time_peer(module, *task) for task in zip(cnfs, solution_counts, peer_times, strict=True)
        ]
    label, peer_seconds = f"exact 2-SAT count, d={d} n={n}", sum(peer_times)
    if timeout_count := peer_times.count(timeout_seconds):
        label += f", a lower bound: peers timed out on {timeout_count} of {samples}"
    details = {"ours": f"{our_seconds / samples:.3g} s", "peer": f"{peer_seconds / samples:.3g} s"}
    return BenchmarkResult(label, peer_seconds / our_seconds, "x", at_least, **details)


def _time_peer(module, cnf, expected_count, timeout_seconds):
    program = PEER_PROGRAM.format(module=module, statement=PEER_STATEMENTS[module])
    task = json.dumps([cnf.n, to_clauses(cnf), timeout_seconds])
    process = subprocess.run([PEER_PYTHON, "-c", program], input=task, text=True, capture_output=True)
    if process.returncode == -signal.SIGPROF:
        return timeout_seconds
    assert process.returncode == 0, process.stderr
    solution_count, seconds = process.stderr.split()[-2:]
    assert int(solution_count) == expected_count
    return float(seconds)
