"""The complexity of k-SAT, by a method that shares no kernel and no estimator with `sat.clustering`.

    PYTHONPATH=tests python verification/condensation.py K ALPHA

By the chain rule, a cluster's entropy is the integral over theta of the entropy of a marginal on the
informed branch. The tests' reference population computes the integrand. This takes minutes.
"""

import itertools
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import plain_decimation

from randsat_ray import compute

NODE_COUNT, REPLICA_COUNT, POPULATION_SIZE, ITERATIONS = 6, 10, 10_000, 120


def measure_marginal_entropy(k, alpha, theta, seed):
    means = plain_decimation.run_population(k, k * alpha, theta, POPULATION_SIZE, ITERATIONS, seed)
    return means[plain_decimation.MARGINAL_ENTROPY]


def estimate_complexities(k, alpha):
    """Return independent estimates. With theta = u², the nodes are dense where the integrand is steep."""
    nodes, weights = np.polynomial.legendre.leggauss(NODE_COUNT)
    u = (nodes + 1) / 2
    with ProcessPoolExecutor() as pool:
        arguments = (
            itertools.repeat(k),
            itertools.repeat(alpha),
            np.tile(u**2, REPLICA_COUNT),
            itertools.count(),
        )
        integrands = np.reshape(
            list(pool.map(measure_marginal_entropy, *arguments)), (REPLICA_COUNT, NODE_COUNT)
        )
    rows = compute("sat.entropy", method="theory", k=k, alpha=alpha)
    (total_entropy,) = rows.query("quantity == 'entropy'")["value"]
    return total_entropy - integrands @ (weights * u)


if __name__ == "__main__":
    estimates = estimate_complexities(int(sys.argv[1]), float(sys.argv[2]))
    print(f"complexity {estimates.mean():.2e} ± {estimates.std(ddof=1) / REPLICA_COUNT**0.5:.1e}")
