"""BP-guided decimation of 4-SAT through `compute`, against the C baseline.

A formula on which BP stops converging takes tens of times longer than the rest, so this needs many formulas.
"""

import math

from benchmarks.measurement import BenchmarkResult, run_baseline, time_compute

SEED_COUNT = 8


def benchmark_sat_bpgd():
    time_compute("sat.bpgd", "success", k=4, alpha=1, n=10, samples=1)  # compiles
    yield _compare_with_baseline(alpha=8, n=1000, our_samples=12, peer_samples=4, at_least=3)
    # More samples give a stricter check of the success rate.
    yield _compare_with_baseline(alpha=8.5, n=100, our_samples=250, peer_samples=125)


def _compare_with_baseline(alpha, n, our_samples, peer_samples, at_least=None):
    """Compare the seconds per formula. The sample counts are per seed."""
    our_success = peer_success = our_seconds = peer_seconds = 0
    for seed in range(SEED_COUNT):
        row, seconds = time_compute(
            "sat.bpgd", "success", k=4, alpha=alpha, n=n, samples=our_samples, seed=seed
        )
        our_success += row["value"] / SEED_COUNT
        our_seconds += seconds / our_samples / SEED_COUNT
        output = run_baseline("sat_bpgd", 4, alpha, n, peer_samples, seed)
        peer_success += output["success"] / SEED_COUNT
        peer_seconds += output["seconds_per_sample"] / SEED_COUNT
    stderr = math.sqrt(our_success * (1 - our_success) * (1 / our_samples + 1 / peer_samples) / SEED_COUNT)
    assert abs(our_success - peer_success) < 3 * stderr
    return BenchmarkResult(
        f"BPGD on 4-SAT, alpha={alpha} n={n}",
        peer_seconds / our_seconds,
        "x",
        at_least,
        ours=f"{our_seconds:.3g} s, solves {our_success:.3f} of {our_samples * SEED_COUNT}",
        peer=f"{peer_seconds:.3g} s, solves {peer_success:.3f} of {peer_samples * SEED_COUNT}",
    )
