"""A literal implementation of population dynamics, one member at a time: the reference for the kernels."""

import math

import numpy as np

from randsat_ray.kernels.compiler import kernel


@kernel
def _multiply_members(population, count):
    product = 1.0
    for _ in range(count):
        product *= population[int(np.random.random() * population.size)]
    return product


@kernel
def _multiply_clauses(population, k, d, strength):
    product = 1.0
    for _ in range(np.random.poisson(d / 2)):
        product *= 1 - strength * _multiply_members(population, k - 1)
    return product


@kernel
def _compute_bethe_functionals(k, d, strength, uses_surveys, size, iterations, seed):
    np.random.seed(seed)
    old, new, functionals = np.full(size, 0.5), np.empty(size), np.zeros(iterations)
    for iteration in range(iterations):
        for i in range(size):
            a, b = _multiply_clauses(old, k, d, strength), _multiply_clauses(old, k, d, strength)
            intersection = a * b if uses_surveys else 0.0
            new[i] = (a - intersection) / (a + b - intersection)
            clause_term = math.log(1 - strength * _multiply_members(old, k))
            functionals[iteration] += (math.log(a + b - intersection) - d * (k - 1) / k * clause_term) / size
        old, new = new, old
    return functionals, old


def compute_complexities(k, d, size, iterations, seed):
    """Return the complexity at each iteration of survey propagation."""
    return _compute_bethe_functionals(k, float(d), 1.0, True, size, iterations, seed)[0]


def compute_soft_entropies(k, d, beta, size, iterations, seed):
    """Return the entropy at each iteration of belief propagation, and the last marginals."""
    return _compute_bethe_functionals(k, float(d), -math.expm1(-beta), False, size, iterations, seed)
