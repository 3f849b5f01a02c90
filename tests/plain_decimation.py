"""The population equations of decimated k-SAT implemented literally: one member and one clause at a time."""

import math

import numpy as np

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.poisson import draw_poisson
from randsat_ray.kernels.random import derive_substream, draw_uniform, open_stream

P, NOT_P, PS, PV, X = range(5)
ENTROPY, CORRELATION, FORCED, MARGINAL_ENTROPY = range(4)
MAX_CLAUSE_COUNT = 400  # of one sign


@kernel(_nrt=False)
def draw_clause(k, members, inputs, stream):
    """Return 1 - q, 1 - qS, 1 - qV and 1 - y."""
    q = q_s = q_v = y = 1.0
    not_all_v = 0.0
    for j in range(k - 1):
        inputs[j] = i = int(draw_uniform(stream, j) * len(members))
        not_all_v += q * members[i, NOT_P]
        q *= members[i, P]
        q_s *= members[i, PV] if draw_uniform(stream, k + j) < members[i, P] else members[i, PS]
        y *= members[i, P] * members[i, X]
    # The first S input is j with weight p_1 ... p_(j-1) (1 - p_j), and the later ones are unconditioned.
    remainder, weight = draw_uniform(stream, 3 * k) * not_all_v, 1.0
    for j in range(k - 1):
        i = inputs[j]
        if remainder < 0:
            is_v = draw_uniform(stream, 2 * k + j) < members[i, P]
        else:
            remainder -= weight * members[i, NOT_P]
            weight *= members[i, P]
            is_v = remainder >= 0 and j < k - 2
        q_v *= members[i, PV] if is_v else members[i, PS]
    return not_all_v, 1 - q_s, 1 - q_v, 1 - y


@kernel(_nrt=False)
def multiply_clauses(k, d, members, inputs, factors, stream):
    """Return the number of clauses of one sign, and the products of their four messages."""
    count, a, a_s, a_v, unforced = draw_poisson(d / 2, stream, 0), 1.0, 1.0, 1.0, 1.0
    for c in range(count):
        prior, factors[0, c], factors[1, c], not_y = draw_clause(
            k, members, inputs, derive_substream(stream, c)
        )
        a, a_s, a_v, unforced = a * prior, a_s * factors[0, c], a_v * factors[1, c], unforced * not_y
    return count, a, a_s, a_v, unforced


@kernel(_nrt=False)
def compute_site_entropy(k, w, w_factors, other, other_factors, suffix):
    """Return ln z_i - (k - 1)/k Σ ln(z_i / z_i without a clause), for z_i = w + other · ∏ other_factors."""
    suffix[len(other_factors)] = other
    for c in range(len(other_factors) - 1, -1, -1):
        suffix[c] = suffix[c + 1] * other_factors[c]
    z, ratios, prefix = w + suffix[0], 1.0, 1.0
    for factor in w_factors:
        ratios *= z / (w / factor + suffix[0])
    for c, factor in enumerate(other_factors):
        ratios *= z / (w + prefix * suffix[c + 1])
        prefix *= factor
    return math.log(z) - (k - 1) / k * math.log(ratios)


@kernel
def run_iteration(k, d, theta, old, new, sums, key):
    inputs, suffix = np.empty(k, np.int64), np.empty(MAX_CLAUSE_COUNT)
    same, opposite = np.empty((2, MAX_CLAUSE_COUNT)), np.empty((2, MAX_CLAUSE_COUNT))
    for i in range(len(new)):
        stream = derive_substream(open_stream(key), i)
        same_count, a, a_s, a_v, _ = multiply_clauses(k, d, old, inputs, same, derive_substream(stream, 0))
        opposite_count, b, b_s, b_v, unforced = multiply_clauses(
            k, d, old, inputs, opposite, derive_substream(stream, 1)
        )
        p, is_fixed, is_v = (
            a / (a + b),
            draw_uniform(stream, 0) < theta,
            draw_uniform(stream, 1) < a / (a + b),
        )
        p_s, p_v = (0.0, 1.0) if is_fixed else (a_s / (a_s + b_v), a_v / (a_v + b_s))
        new[i] = p, b / (a + b), p_s, p_v, 1 - (1 - theta) * unforced

        if is_v:
            w, other, w_factors, other_factors = a_v, b_s, same[1, :same_count], opposite[0, :opposite_count]
        else:
            w, other, w_factors, other_factors = b_v, a_s, opposite[1, :opposite_count], same[0, :same_count]
        sums[ENTROPY] += compute_site_entropy(
            k, w, w_factors, 0.0 if is_fixed else 1.0, other_factors, suffix
        )
        sums[CORRELATION] += p * (2 * p_v - 1) + (1 - p) * (1 - 2 * p_s) - (2 * p - 1) ** 2
        sums[FORCED] += 2 * p * new[i, X]
        sums[MARGINAL_ENTROPY] -= math.log(w / (w + other))


def run_population(k, d, theta, size, iterations, seed, x=0.0):
    """Return the four means over the last half of the iterations, from the informed start and the given x.

    The first eighth of the iterations equilibrates p.
    """
    keys = np.random.default_rng(seed).integers(2**64, size=(iterations, 2), dtype=np.uint64)
    old, new, sums = np.full((size, 5), 0.5), np.empty((size, 5)), np.zeros((iterations, 4))
    for index in range(iterations):
        if index == iterations // 8:
            old[:, PS], old[:, PV], old[:, X] = 0, 1, x
        run_iteration(k, float(d), float(theta), old, new, sums[index], keys[index])
        old, new = new, old
    return sums[iterations // 2 :].mean(axis=0) / size
