"""Measure how often the 95% intervals cover known values, on the built-in experiments.

    python verification/calibration.py [--seeds N] [WORD...]

Each case runs with seeds 0 to N - 1, through the code that `randsat run` uses, but with no store.
If words are given, only the cases whose names contain one of them run.
"""

import argparse
import math
import multiprocessing
import statistics
import sys
import time
from collections import defaultdict
from typing import NamedTuple

import randsat_ray
from randsat_ray.formats.tables import Table, format_text
from randsat_ray.sweep.accumulator import Chunk
from randsat_ray.sweep.evaluation import evaluate_range
from randsat_ray.sweep.reader import read_sweep
from randsat_ray.sweep.searches import SearchState
from randsat_ray.theory import xorsat
from randsat_ray.theory.sat import pure_literal

SEED_COUNT = 40
MIN_POOLED_COVERAGE, MIN_COVERAGE = 0.93, 0.85


class Case(NamedTuple):
    keys: dict  # of a [[threshold]] block; or of a study, with `quantity`
    expected: float | None  # None if it is measured by `reference`
    reference: dict | None = None  # keys that make the case far more precise; it runs with another seed


class Outcome(NamedTuple):
    low: float | None
    high: float | None
    value: float | None
    status: str
    cpu_seconds: float


def make_range(low, high):
    return {"between": [low, high]}


SOLVE = {"experiment": "sat.solve", "quantity": "success", "level": 0.5}
TWOSAT = SOLVE | {
    "algorithm": "complete",
    "k": 2,
    "alpha": make_range(0.8, 2.2),
    "n": [100, 200, 400, 800, 1600],
}
XORSAT = {"experiment": "xorsat.solutions", "method": "instances", "k": 3}
CORE = XORSAT | {"exact": False, "quantity": "has_core"}
ONSET = CORE | {"find": "onset", "n": 1000}
CORE_SIZE_ONSET = ONSET | {"quantity": "core_variables"}
DECIMATION = {"experiment": "xorsat.decimation", "method": "instances", "k": 3, "exact": False}
PRECISE_ONSET = {"stderr": 6e-5}
MANY_SAMPLES = {"samples": 400_000}
GREEDY_SIZES = [250, 1000, 4000]

CASES = {
    "2-SAT threshold, exponent 1/3": Case(TWOSAT | {"exponent": 1 / 3, "max_samples": 20_000}, 1),
    "2-SAT threshold, no exponent": Case(TWOSAT | {"max_samples": 10_000}, 1),
    "3-XORSAT satisfiability": Case(
        XORSAT
        | {
            "quantity": "satisfiable",
            "level": 0.5,
            "alpha": make_range(0.85, 0.98),
            "n": [250, 500, 1000, 2000],
            "stderr": 2e-3,
            "max_samples": 30_000,
        },
        xorsat.compute_d_sat(3).value / 3,
    ),
    "3-XORSAT core": Case(
        CORE
        | {
            "level": 0.5,
            "alpha": make_range(0.75, 0.88),
            "n": [500, 2000, 8000],
            "stderr": 2e-3,
            "max_samples": 50_000,
        },
        xorsat.compute_d_core(3).value / 3,
    ),
    "pure literal, 3-SAT": Case(
        SOLVE
        | {
            "algorithm": "pure_literal",
            "k": 3,
            "alpha": make_range(1.4, 1.9),
            "n": GREEDY_SIZES,
            "max_samples": 5000,
        },
        pure_literal.compute_d_pure(3).value / 3,
    ),
    "unit clause, 3-SAT, exponent 2/3": Case(
        SOLVE
        | {
            "algorithm": "unit_clause",
            "quantity": "branching",
            "level": 1,
            "k": 3,
            "alpha": make_range(2, 2.9),
            "n": GREEDY_SIZES,
            "exponent": 2 / 3,
        },
        8 / 3,
    ),
    "onset of has_core from 0.70": Case(ONSET | {"alpha": make_range(0.7, 0.95)}, None, PRECISE_ONSET),
    "onset of has_core from 0.77": Case(ONSET | {"alpha": make_range(0.77, 0.95)}, None, PRECISE_ONSET),
    "onset of core_variables from 0.79, level 0.01": Case(
        CORE_SIZE_ONSET | {"alpha": make_range(0.79, 0.95), "level": 0.01}, None, PRECISE_ONSET
    ),
    "onset of core_variables from 0.50 to 0.83": Case(
        CORE_SIZE_ONSET | {"alpha": make_range(0.5, 0.83)}, None, PRECISE_ONSET
    ),
    "WalkSAT's budget for success 0.6": Case(
        SOLVE
        | {
            "algorithm": "walksat",
            "k": 3,
            "alpha": 4.2,
            "n": 30,
            "budget": make_range(1, 200),
            "max_samples": 20_000,
            "level": 0.6,
        },
        None,
        {"budget": make_range(5, 20), "stderr": 0.1, "max_samples": 10**6},
    ),
    "theta at which implied is 0.5": Case(
        DECIMATION | {"quantity": "implied", "level": 0.5, "d": 2.4, "n": 1000, "theta": make_range(0, 0.5)},
        None,
        {"stderr": 2e-4},
    ),
    "mean of locked below its jump": Case(
        DECIMATION | {"quantity": "locked", "alpha": 0.77, "theta": 0, "n": 1000}, None, {"samples": 100_000}
    ),
    "mean of locked above its jump": Case(
        DECIMATION | {"quantity": "locked", "alpha": 0.85, "theta": 0, "n": 1000}, None, {"samples": 20_000}
    ),
    "mean of core_variables below its jump": Case(
        CORE | {"quantity": "core_variables", "alpha": 0.755, "n": 1000}, None, MANY_SAMPLES
    ),
    "mean of MiniSat's steps, 16 samples": Case(
        {
            "experiment": "sat.solve",
            "algorithm": "complete",
            "quantity": "steps",
            "k": 3,
            "alpha": 3.8,
            "n": 60,
            "samples": 16,
        },
        None,
        {"samples": 10_000},
    ),
}


def run_search(keys, seed):
    """Return the last estimate of a search: its limit, if it has several sizes."""
    (search,) = read_sweep({"seed": seed, "threshold": [keys]}).searches
    search_state, chunks = SearchState(search, None), defaultdict(list)
    while search_state.state == "partial":
        for position, count in search_state.pending_requests.items():
            point = search.make_probe_request(position, count).point
            point_chunks = chunks[point.compute_identifier()]
            if (first_index := sum(chunk.sample_count for chunk in point_chunks)) < count:
                records = evaluate_range(point, first_index, count - first_index)
                point_chunks.append(Chunk(first_index, count - first_index, 0.0, records))
        search_state.advance(lambda identifiers: chunks)
    return search_state.estimates[-1]


def run_case(keys, seed):
    started = time.process_time()
    if any(isinstance(value, dict) for value in keys.values()):
        result = run_search(keys, seed)
    else:
        rows = randsat_ray.compute(seed=seed, **{key: keys[key] for key in keys.keys() - {"quantity"}})
        result = rows.set_index("quantity").loc[keys["quantity"]]
    return Outcome(result.ci_low, result.ci_high, result.value, result.status, time.process_time() - started)


def measure_coverage(names, seed_count=SEED_COUNT):
    """Print the coverage of the named cases. Return whether all targets are met."""
    rows, pooled = [], []
    with multiprocessing.Pool() as pool:
        for name in names:
            keys, expected, reference = CASES[name]
            tasks = [(keys | reference, 2**32)] if reference else []
            outcomes = pool.starmap(run_case, tasks + [(keys, seed) for seed in range(seed_count)], 1)
            expected = outcomes.pop(0).value if reference else expected
            # A run without an interval counts as a miss.
            covered = [
                outcome.value is not None and outcome.low <= expected <= outcome.high for outcome in outcomes
            ]
            widths = [
                math.inf if outcome.value is None else outcome.high - outcome.low for outcome in outcomes
            ]
            done_count = sum(outcome.status == "done" for outcome in outcomes)
            seconds = statistics.fmean(outcome.cpu_seconds for outcome in outcomes)
            rounded = (float(f"{number:.2g}") for number in (statistics.median(widths), seconds))
            rows.append((name, float(f"{expected:.5g}"), sum(covered), done_count, *rounded))
            pooled += covered
            for seed in (seed for seed, is_covered in enumerate(covered) if not is_covered):
                print(f"  seed {seed} misses: {outcomes[seed]}", file=sys.stderr)
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    print(
        format_text(
            Table(
                ["case", "expected", f"covered of {seed_count}", "done", "median width", "CPU seconds"],
                rows,
            )
        )
    )
    print(f"Pooled coverage: {statistics.fmean(pooled):.1%} of {len(pooled)}")
    is_every_case_covered = all(row[2] >= MIN_COVERAGE * seed_count for row in rows)
    return is_every_case_covered and statistics.fmean(pooled) >= MIN_POOLED_COVERAGE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--seeds", type=int, default=SEED_COUNT)
    arguments = parser.parse_args()
    selected = [name for name in CASES if any(word in name for word in arguments.words)]
    sys.exit(0 if measure_coverage(selected, arguments.seeds) else 1)
