"""The threshold of GUC, from the differential equations of its clause counts, without code of randsat."""

from scipy.optimize import brentq

STEP_COUNT = 20_000


def compute_peak_branching(k, alpha):
    """Return the maximum of 2-clauses per free variable during a run. From 1 on, unit clauses accumulate."""
    densities = [0.0] * k + [alpha, 0.0]  # clauses per variable, by clause length
    peak = 0.0
    for step in range(STEP_COUNT * 9 // 10):
        affected = [length * density / (STEP_COUNT - step) for length, density in enumerate(densities)]
        assignments = 1 / STEP_COUNT  # each assignment satisfies one of the shortest clauses
        for length in range(1, k + 1):
            # Half of the clauses that contain the variable are satisfied, and half are shortened.
            densities[length] += affected[length + 1] / 2 - affected[length]
            selected = min(assignments, densities[length])
            densities[length], assignments = densities[length] - selected, assignments - selected
        peak = max(peak, densities[2] / (1 - (step + 1) / STEP_COUNT))
    return peak


def compute_guc_limit(k):
    """Return the threshold in alpha."""
    return brentq(lambda alpha: compute_peak_branching(k, alpha) - 1, 1, 2**k / 2, xtol=1e-5)
