"""The nullity of random XORSAT, against `ldpc` (PyPI) and M4RI (Debian's libm4ri-dev), in CPU seconds.

Our time includes drawing the formula and all of `compute`; a peer's time is that of its rank call alone.
"""

import ctypes
import ctypes.util
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import sparse

from benchmarks.measurement import BenchmarkResult, draw_sample_formulas, read_peak_memory, time_call
from randsat_ray import compute


def benchmark_elimination():
    best_seconds = _time_nullity(k=3, d=2.7, n=30_000, repeat_count=2)
    yield BenchmarkResult(
        "XORSAT nullity, k=3 d=2.7 n=3e4",
        min(best_seconds["m4ri"], best_seconds["ldpc"]) / best_seconds["randsat"],
        "x",
        at_least=20,
        ours=f"{best_seconds['randsat']:.2g} s",
        peer=f"M4RI {best_seconds['m4ri']:.2g} s, ldpc {best_seconds['ldpc']:.2g} s",
    )
    # A new process, so that the peak memory is that of this computation alone.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, peak_bytes = pool.submit(_measure_freezing, k=3, d=2.7, n=10**6).result()
    yield BenchmarkResult("nullity and frozen variables, n=1e6: memory", peak_bytes / 1e9, " GB", at_most=4)
    yield BenchmarkResult("nullity and frozen variables, n=1e6: time", seconds, " s", at_most=60)
    speedup = _measure_curve_speedup(n=10**5, thetas=np.linspace(0, 0.2, 41).tolist())
    yield BenchmarkResult("a curve of 41 thetas, against its single points, n=1e5", speedup, "x")


def _time_nullity(k, d, n, repeat_count):
    """Return by name the shortest time of each program on the same formula."""
    (formula,) = draw_sample_formulas("xorsat.solutions", 1, k=k, d=d, n=n)
    peers = {"ldpc": _time_ldpc_rank, "m4ri": _time_m4ri_rank}
    best_seconds = dict.fromkeys(["randsat", *peers], np.inf)
    _time_sample("xorsat.solutions", k=k, d=d, n=100)  # compiles
    for _ in range(repeat_count):
        values, seconds = _time_sample("xorsat.solutions", k=k, d=d, n=n)
        best_seconds["randsat"] = min(best_seconds["randsat"], seconds)
        for name, time_rank in peers.items():
            rank, seconds = time_rank(formula)
            if n - rank != round(n * values["nullity"]):
                raise RuntimeError(f"{name} computes nullity {n - rank}, expected {n * values['nullity']}")
            best_seconds[name] = min(best_seconds[name], seconds)
    return best_seconds


def _measure_freezing(k, d, n):
    """Return the seconds for the nullity and the frozen variables, and this process's peak memory."""
    point = {"k": k, "d": d, "theta": 0}
    _time_sample("xorsat.decimation", n=100, **point)  # compiles
    values, seconds = _time_sample("xorsat.decimation", n=n, **point)
    limits = compute("xorsat.decimation", method="theory", **point).set_index("quantity")["value"]
    if any(abs(values[name] - limits[name]) > 10 / n**0.5 for name in ("nullity", "frozen")):
        raise RuntimeError(f"{values} differs from the theory by more than 10 / sqrt(n)")
    return seconds, read_peak_memory("self")


def _measure_curve_speedup(n, thetas):
    """Return the time for each of `thetas` separately, over that for all as one curve, at k = 3, d = 2.4."""

    def compute_values(theta):
        rows = compute("xorsat.decimation", method="instances", k=3, d=2.4, n=n, theta=theta, samples=4)
        return list(rows.sort_values(["theta", "quantity"])["value"])

    compute_values(0)  # compiles
    curve_values, curve_seconds = time_call(compute_values, thetas)
    point_values, point_seconds = time_call(
        lambda: [value for theta in thetas for value in compute_values(theta)]
    )
    if curve_values != point_values:
        raise RuntimeError("the values of the curve differ from those of its single points")
    return point_seconds / curve_seconds


def _time_ldpc_rank(formula):
    from ldpc import mod2

    columns, row_starts = formula.variables.ravel(), formula.k * np.arange(formula.m + 1)
    matrix = sparse.csr_matrix((np.ones(len(columns), np.uint8), columns, row_starts), (formula.m, formula.n))
    return time_call(mod2.rank, matrix)


def _time_m4ri_rank(formula):
    """Return the rank, and the seconds of the faster of M4RI's two eliminations."""
    if (path := ctypes.util.find_library("m4ri")) is None:
        raise RuntimeError("M4RI is missing: install libm4ri-dev")
    library = ctypes.CDLL(path)
    library.mzd_from_str.restype = ctypes.c_void_p
    digits = np.full((formula.m, formula.n), ord("0"), np.uint8)
    np.put_along_axis(digits, formula.variables, ord("1"), axis=1)

    def time_elimination(echelonize):
        matrix = ctypes.c_void_p(
            library.mzd_from_str(formula.m, formula.n, ctypes.c_void_p(digits.ctypes.data))
        )
        result = time_call(echelonize, matrix, 0, 0)  # not fully reduced; default table size, if any
        library.mzd_free(matrix)
        return result

    return min(time_elimination(library.mzd_echelonize_m4ri), time_elimination(library.mzd_echelonize_pluq))


def _time_sample(experiment, **keys):
    """Return the values of sample 0 by quantity, and the CPU seconds."""
    rows, seconds = time_call(compute, experiment, method="instances", samples=1, **keys)
    return dict(zip(rows["quantity"], rows["value"], strict=True)), seconds
