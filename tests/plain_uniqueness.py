"""A literal implementation of the biased boundary's recursion, one member at a time in double precision."""

import math

import numpy as np
from numba import njit


@njit(error_model="numpy")
def compute_plain_influence(k, d, size, iterations, rng):
    """Return E σ(η) - 1/2 after each iteration from η = +∞."""
    marginals, trace = np.ones(size), np.zeros(iterations)
    for iteration in range(iterations):
        old = marginals.copy()
        for i in range(size):
            eta = 0.0
            for _ in range(rng.poisson(d)):
                sign, product = 1 if rng.random() < 0.5 else -1, 1.0
                for _ in range(k - 1):
                    parent = old[int(rng.random() * size)]
                    product *= parent if sign > 0 else 1 - parent
                eta -= sign * math.log(1 - product)
            marginals[i] = 1 / (1 + math.exp(-eta))
        trace[iteration] = marginals.mean() - 0.5
    return trace


@njit(error_model="numpy")
def compute_plain_contraction(k, d, size, burn_in_length, iterations, rng):
    """Equilibrate η from 0, give each member δ = 1, and return the growth of E δ per further iteration."""
    marginals, deltas, growth = np.full(size, 0.5), np.ones(size), np.zeros(iterations)
    for iteration in range(-burn_in_length, iterations):
        old, old_deltas = marginals.copy(), deltas.copy()
        for i in range(size):
            eta = delta = 0.0
            for _ in range(rng.poisson(d)):
                sign, product, input_delta = 1 if rng.random() < 0.5 else -1, 1.0, 0.0
                for _ in range(k - 1):
                    parent = int(rng.random() * size)
                    p = old[parent] if sign > 0 else 1 - old[parent]
                    product *= p
                    input_delta += (1 - p) * old_deltas[parent]
                eta -= sign * math.log(1 - product)
                delta += input_delta * product / (1 - product)
            marginals[i], deltas[i] = 1 / (1 + math.exp(-eta)), delta if iteration >= 0 else 1.0
        if iteration >= 0:
            growth[iteration] = deltas.mean() / old_deltas.mean()
    return growth
