"""One iteration of a population of decimated k-SAT messages: replace every member.

A member needs two products of Poisson(d/2) clauses. Each is assembled from PART_COUNT entries of a pool of
shorter products, so the distribution is exact while a member costs only d / (2 PART_COUNT) clauses.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats
from randsat_ray.kernels.poisson import tabulate_poisson_cdf
from randsat_ray.kernels.random import Key, Stream, derive_substream, draw_uniform, open_stream
from randsat_ray.population.models.sat_decimation.clauses import (
    IF_SATISFIED,
    IF_VIOLATED,
    LANE_COUNT,
    PRIOR,
    Lattice,
    TreeParameters,
    batch_kernel,
    compute_union,
    draw_lattice,
    fill_batch,
    get_uniform,
    inline_kernel,
    multiply_clauses,
    store_shuffled,
)

PART_COUNT = 4
MIN_PRODUCT = np.float32(1e-36)  # the floor of a product that is positive in exact arithmetic


class Scratch(NamedTuple):
    pool: Floats  # shape (3, size + LANE_COUNT)
    clauses: Floats  # this and the rest: shape (3, LANE_COUNT)
    same: Floats  # products over the clauses of the same sign as the recipient
    opposite: Floats


def create_parameters(k: int, d: float) -> TreeParameters:
    counts, cdf = tabulate_poisson_cdf(d / (2 * PART_COUNT))
    return TreeParameters(int(k), float(d), np.append(np.ones(counts[0]), 1 - cdf))


def allocate_scratch(size: int) -> Scratch:
    return Scratch(
        allocate_aligned(3, size + LANE_COUNT), *(allocate_aligned(3, LANE_COUNT) for _ in range(3))
    )


@batch_kernel
def multiply_parts(pool: Floats, start: int, side: int, products: Floats, stream: Stream) -> None:
    """Fill a batch with products of Poisson(d/2) clauses, for the members from `start` on."""
    size = pool.shape[1] - LANE_COUNT
    fill_batch(products, LANE_COUNT, ONE)
    for part in range(side * PART_COUNT, (side + 1) * PART_COUNT):
        # The shifts differ, and are constant in an iteration: each entry serves 2 PART_COUNT members once.
        spacing = size // (2 * PART_COUNT)
        shift = part * spacing + int(draw_uniform(stream, part) * spacing)
        pool_start = np.uint64((start + shift) % size)
        for row in range(3):
            for i in range(LANE_COUNT):
                products[row, i] *= pool[row, pool_start + np.uint64(i)]


@batch_kernel
def update_priors(same: Floats, opposite: Floats, members: Floats, sign: int, start: int) -> int:
    """Set 1 - p = B/(A + B), and return the number of products that are too small for single precision."""
    saturated_count = np.int32(0)
    for i in range(LANE_COUNT):
        a, b = max(same[PRIOR, i], MIN_PRODUCT), max(opposite[PRIOR, i], MIN_PRODUCT)
        members[PRIOR, sign, np.uint64(start + i)] = b / (a + b)
        saturated_count = np.int32(saturated_count + np.int32(a == MIN_PRODUCT))
    return int(saturated_count)


@batch_kernel
def update_beliefs(
    same: Floats, opposite: Floats, members: Floats, sign: int, start: int, theta: np.float32, fixing: Lattice
) -> None:
    """Set pV = AV/(AV + BS), which is also 1 - pS for a clause of the other sign."""
    for i in range(LANE_COUNT):
        av = max(same[IF_VIOLATED, i], MIN_PRODUCT)
        bs = opposite[IF_SATISFIED, i]
        bs = ZERO if get_uniform(fixing, i) < theta else bs
        members[IF_VIOLATED, sign, np.uint64(start + i)] = bs / (av + bs)
        members[IF_SATISFIED, 1 - sign, np.uint64(start + i)] = av / (av + bs)


@batch_kernel
def update_warnings(opposite: Floats, members: Floats, sign: int, start: int, theta: np.float32) -> None:
    """Set both conditional rows to 1 - p x. The marks are then irrelevant, and qS is y = ∏ p x."""
    for i in range(LANE_COUNT):
        member = np.uint64(start + i)
        unforced = compute_union(members[PRIOR, sign, member], (ONE - theta) * opposite[IF_SATISFIED, i])
        members[IF_VIOLATED, sign, member] = members[IF_SATISFIED, sign, member] = unforced


@inline_kernel
def copy_row_padding(rows: Floats) -> None:
    """Copy the first LANE_COUNT entries of each row to its end."""
    for row in range(len(rows)):
        for i in range(LANE_COUNT):
            rows[row, np.uint64(rows.shape[1] - LANE_COUNT + i)] = rows[row, i]


@batch_kernel
def run_iteration(
    parameters: TreeParameters,
    theta: float,
    uses_warnings: bool,
    members: Floats,
    scratch: Scratch,
    key: Key,
    index: int,
) -> float:
    """Replace `members`, and return the fraction that are saturated.

    With `uses_warnings` they hold x instead of pS and pV. One `key` and `index` give one tree, reference
    solution and set of fixed variables, whatever the members hold.
    """
    pool, clauses, same, opposite = scratch
    size, stream = pool.shape[1] - LANE_COUNT, derive_substream(open_stream(key), 2 * index)
    for start in range(0, size, LANE_COUNT):
        multiply_clauses(parameters, members, start, clauses, same, derive_substream(stream, start))
        store_shuffled(same, pool, start, draw_lattice(stream, start + 2 * PART_COUNT))
    copy_row_padding(pool)

    saturated_count = 0
    for start in range(0, size, LANE_COUNT):
        for side in range(2):
            multiply_parts(pool, start, side, opposite if side else same, stream)
        fixing = draw_lattice(stream, start + 2 * PART_COUNT + 1)
        for sign in range(2):
            saturated_count += update_priors(same, opposite, members, sign, start)
            if uses_warnings:
                update_warnings(opposite, members, sign, start, np.float32(theta))
            else:
                update_beliefs(same, opposite, members, sign, start, np.float32(theta), fixing)
            same, opposite = opposite, same
    for row in range(3):
        copy_row_padding(members[row])
    return float(saturated_count / (2 * size))
