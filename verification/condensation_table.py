"""Write randsat_ray/theory/sat/condensation.csv, the thresholds at which several domains end.

    python verification/condensation_table.py

It uses no published value. `check_table` recomputes the entries with another seed.
"""

import math
from collections.abc import Iterator

import numpy as np

from randsat_ray.population.models.sat_decimation import EquilibratedTree, StartComparison
from randsat_ray.theory.sat.condensation import TABLE_PATH, read_condensation_table
from randsat_ray.theory.sat.survey import MAX_K, compute_d_sat

TABLE_SEED, CHECK_SEED = 1, 2
TABLE_RUN_COUNT, CHECK_RUN_COUNT = 16, 6
POPULATION_SIZES = {3: 32768, 4: 65536, 5: 65536, 6: 16384, 7: 16384}
LARGEST_SAMPLED_K = max(POPULATION_SIZES)
ITERATIONS, BURN_IN = 128, 40
TOLERANCE_IN_STDERRS = 4


def measure_kesten_stigum(k: int, alpha: float, seed: int, run: int) -> float:
    """Return the log of the factor by which one iteration of BP multiplies a perturbation's variance."""
    generator, size = np.random.default_rng([seed, run]), POPULATION_SIZES[k]
    p, variances, log_factors = np.full(size, 0.5), np.ones(size), []
    for _ in range(BURN_IN + ITERATIONS):
        targets = generator.integers(size, size=generator.poisson(k * alpha * size))
        parents = generator.integers(size, size=(k - 1, len(targets)))
        q, signs = p[parents].prod(axis=0), 2 * generator.integers(2, size=len(targets)) - 1
        incoming = ((1 - p) ** 2 * variances)[parents].sum(axis=0)
        variances = np.bincount(targets, (q / (1 - q)) ** 2 * incoming, size)
        p = 1 / (1 + np.exp(np.bincount(targets, signs * np.log1p(-q), size)))
        log_factors.append(math.log(variances.mean()))
        variances /= variances.mean()
    return float(np.mean(log_factors[BURN_IN:]))


def measure_entropy_gap(k: int, alpha: float, seed: int, run: int) -> float:
    """Return minus the `complexity` of one run of `sat.clustering`."""
    tree = EquilibratedTree(
        k, k * alpha, 0.0, POPULATION_SIZES[k], ITERATIONS, np.array([seed, run], np.uint64)
    )
    gap = StartComparison(tree).estimate_entropy_gap()
    if gap.value == 0:
        raise RuntimeError(f"k = {k}, alpha = {alpha} is below the clustering threshold")
    return gap.value


def locate_threshold(k: int, seed: int, run_count: int) -> tuple[float, float]:
    """Return d and its standard error: a secant step below d_sat, and a Newton step from `run_count` runs."""
    measure = measure_kesten_stigum if k == 3 else measure_entropy_gap
    half_width = 0.1 if k <= 5 else 0.5
    centre = compute_d_sat(k).value / k - 0.35
    low, high = (measure(k, centre + offset, seed, run_count) for offset in (-half_width, half_width))
    slope = (high - low) / (2 * half_width)
    alpha = centre - (low + high) / 2 / slope
    values = np.array([measure(k, alpha, seed, run) for run in range(run_count)])
    step = -values.mean() / slope
    # The slope is from one pair of runs, so a quarter of the step counts as error.
    error = math.hypot(values.std(ddof=1) / math.sqrt(run_count) / slope, step / 4)
    return k * (alpha + step), k * error


def extrapolate_threshold(k: int, last_d: float, last_error: float) -> tuple[float, float]:
    """Return a lower estimate of d and its error, from the entry for LARGEST_SAMPLED_K.

    The gap to satisfiability in alpha decreases with k toward ln 2 - 1/2, which bounds the error.
    """
    gap = (compute_d_sat(LARGEST_SAMPLED_K).value - last_d) / LARGEST_SAMPLED_K
    gap_error = max(abs(gap - (math.log(2) - 0.5)), last_error / LARGEST_SAMPLED_K)
    return compute_d_sat(k).value - k * gap, k * gap_error + compute_d_sat(k).error


def generate_rows() -> Iterator[tuple[int, float, float, str]]:
    yield 2, 2.0, 0.0, "exact"
    for k in POPULATION_SIZES:
        d, error = locate_threshold(k, TABLE_SEED, TABLE_RUN_COUNT)
        yield k, d, error, "kesten_stigum" if k == 3 else "complexity"
    for k in range(LARGEST_SAMPLED_K + 1, MAX_K + 1):
        yield k, *extrapolate_threshold(k, d, error), "d_sat minus gap"


def check_table() -> Iterator[tuple[str, float, float, float, float]]:
    """Yield (label, value, stderr, expected, tolerance) in d, where `expected` is the table's entry."""
    table = read_condensation_table()
    for k in POPULATION_SIZES:
        d, error = locate_threshold(k, CHECK_SEED, CHECK_RUN_COUNT)
        tolerance = TOLERANCE_IN_STDERRS * math.hypot(error, table[k].error)
        yield f"condensation table (d), k={k}", d, error, table[k].value, tolerance
    last_entry = table[LARGEST_SAMPLED_K]
    for k in range(LARGEST_SAMPLED_K + 1, MAX_K + 1):
        d, _ = extrapolate_threshold(k, last_entry.value, last_entry.error)
        error = compute_d_sat(k).error
        tolerance = error + k * 1e-4  # entries are rounded to four decimals
        yield f"condensation table (d), k={k}", d, error, table[k].value, tolerance


def write_table() -> None:
    lines = ["k,d,error,source"]
    for k, d, error, source in generate_rows():
        lines.append(f"{k},{d:.4f},{error:.4f},{source}")
        print(lines[-1], flush=True)
    TABLE_PATH.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_table()
