"""Belief propagation for k-SAT, on batches of messages.

A variable sends p, its probability of violating the clause. A clause sends u = -ln(1 - q), with q a product
of k - 1 such p. A variable's field is h = ln(B/A), a sum of u with random signs, and p = 1/(1 + e^h).

A member encodes p as its offset from the nearer endpoint: p itself below 1/2, and p - 1 above. Both p and
1 - p then stay accurate, and a change of sign swaps them.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats, compute_negative_exp, compute_negative_log
from randsat_ray.kernels.random import Stream
from randsat_ray.population.parents import RUN_LENGTH, draw_run
from randsat_ray.population.poisson_sums import BATCH_SIZE
from randsat_ray.population.results import Doubles


class ClauseBatch(NamedTuple):
    """Both arrays have the same length, a multiple of RUN_LENGTH."""

    violated: Floats  # the product of p over the inputs so far
    satisfied: Floats  # 1 - violated


def allocate_clause_batch() -> ClauseBatch:
    return ClauseBatch(allocate_aligned(BATCH_SIZE), allocate_aligned(BATCH_SIZE))


@kernel
def clear_inputs(
    clauses: ClauseBatch, count: int, strength: np.float32 = ONE, slack: np.float32 = ZERO
) -> None:
    """Reset the first `count` clauses. `strength` = 1 - e^-β and `slack` = e^-β act as one more input."""
    for i in range(count):
        clauses.violated[i], clauses.satisfied[i] = strength, slack


@kernel(fastmath={"contract"})
def add_input(
    clauses: ClauseBatch, count: int, population: Floats, stream: Stream, is_symmetric: bool = True
) -> None:
    """Give each of the first `count` clauses one more input from the padded `population`."""
    violated, satisfied = clauses
    for run in range((count + RUN_LENGTH - 1) // RUN_LENGTH):
        # The sign makes the distribution of inputs exactly symmetric, as that of beliefs is. Surveys are not.
        start, sign = draw_run(stream, run, population.size - RUN_LENGTH)
        sign = sign if is_symmetric else ONE
        for i in range(RUN_LENGTH):
            clause = np.uint64(run * RUN_LENGTH + i)
            member = sign * population[start + np.uint64(i)]
            p = member if member > ZERO else ONE + member
            not_p = ONE - member if member > ZERO else -member
            satisfied[clause] += violated[clause] * not_p
            violated[clause] *= p


@kernel
def compute_clause_messages(clauses: ClauseBatch, count: int, u: Floats) -> None:
    for i in range(count):
        u[i] = compute_negative_log(clauses.satisfied[i], clauses.violated[i])


@kernel
def compute_variable_messages(fields: Floats, members: Floats, contrasts: Floats) -> None:
    """Convert fields to members. `contrasts` gets 1 - exp(-|h|), which saves the entropy an exponential."""
    for i in range(fields.size):
        odds, contrasts[i] = compute_negative_exp(abs(fields[i]))
        offset = odds / (ONE + odds)
        members[i] = offset if fields[i] >= ZERO else -offset


def compute_marginal_histogram(members: Floats, bin_count: int) -> Doubles:
    """Return the fractions of p and 1 - p in equal bins of [0, 1].

    On a Poisson tree, marginals have the distribution of messages.
    """
    counts = np.zeros(bin_count)
    for chunk in np.array_split(members, 1 + members.size // 2**14):  # in chunks, to bound the memory
        offsets = np.abs(chunk).astype(np.float64)
        for p in (offsets, 1 - offsets):
            bin_indices = np.minimum((p * bin_count).astype(np.intp), bin_count - 1)
            counts += np.bincount(bin_indices, minlength=bin_count)
    return counts / (2 * members.size)
