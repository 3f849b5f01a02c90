"""A literal implementation of population dynamics for two correlated 2-SAT formulas."""

import math

import numba
import numpy as np


@numba.njit
def compute_sigmoid(x):
    return 1 / (1 + math.exp(-x))


@numba.njit
def draw_literal(population, rng):
    """Return the probabilities, in the two formulas, that a random literal is false."""
    member, negated = divmod(int(rng.random() * 2 * len(population)), 2)
    first, second = population[member, 0], population[member, 1]
    return (
        (compute_sigmoid(-first), compute_sigmoid(-second))
        if negated
        else (compute_sigmoid(first), compute_sigmoid(second))
    )


@numba.njit
def draw_term(population, rng):
    """Return a member's log-odds with a random sign r, and a random sign s."""
    member, signs = divmod(int(rng.random() * 4 * len(population)), 4)
    r, s = 1 - 2 * (signs & 1), 1 - (signs & 2)
    return r * population[member, 0], r * population[member, 1], s


@numba.njit
def run_iteration(population, d, t, rng):
    updated = np.zeros_like(population)
    for i in range(len(updated)):
        for _ in range(rng.poisson(t * d)):
            first, second, s = draw_term(population, rng)
            updated[i, 0] += s * math.log(compute_sigmoid(first))
            updated[i, 1] += s * math.log(compute_sigmoid(second))
        for formula in range(2):
            for _ in range(rng.poisson((1 - t) * d)):
                first, second, s = draw_term(population, rng)
                updated[i, formula] += s * math.log(compute_sigmoid(second if formula else first))
    return updated


@numba.njit
def measure_overlap(population, rng):
    total = 0.0
    for _ in range(len(population)):
        p, q = draw_literal(population, rng), draw_literal(population, rng)
        total += math.log(1 - p[0] * q[0]) * math.log(1 - p[1] * q[1])
    return total / len(population)


def compute_plain_overlap(d, t, size, iterations, seed):
    """Return the overlap, and the last marginals with shape (size, 2). The first fifth is burn-in."""
    rng, population, overlaps = np.random.default_rng(seed), np.zeros((size, 2)), []
    for index in range(iterations):
        population = run_iteration(population, float(d), float(t), rng)
        if index >= iterations // 5:
            overlaps.append(measure_overlap(population, rng))
    return float(np.mean(overlaps)), 1 / (1 + np.exp(-population))
