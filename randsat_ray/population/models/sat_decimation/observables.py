"""The observables of a population of decimated k-SAT messages.

ln z_i is the log of the weight w of the reference value, less the log of its marginal. The first is a sum
over the variable's clauses, so it moves to the clause term, where most of its noise cancels:

    entropy = -E ln(marginal) + d/k E[Σ over V inputs j of ln z_j - (k - 1) ln z_a]

Here z_j is z_a without the input j. Given the messages, the reference solution is drawn from their
marginals, so each mark is replaced by its probability. docs/methods/decimation.md has the derivation.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.kernels.arrays import allocate_aligned
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import ONE, ZERO, Floats, compute_negative_log
from randsat_ray.kernels.random import Key, Stream, derive_substream, open_stream
from randsat_ray.population.models.sat_decimation.clauses import (
    IF_SATISFIED,
    IF_VIOLATED,
    LANE_COUNT,
    PRIOR,
    TreeParameters,
    batch_kernel,
    compute_union,
    draw_inputs,
    draw_marks,
    get_uniform,
    inline_kernel,
)
from randsat_ray.population.models.sat_decimation.iteration import MIN_PRODUCT

# The flags of `reduction_kernel`, and as in `batch_kernel` no reference counting.
_batch_reduction_kernel = kernel(fastmath={"reassoc", "contract"}, _nrt=False)


class WholeClauses(NamedTuple):
    """A batch of clauses with all k inputs. Each number is a probability of satisfying the clause."""

    prefix_priors: Floats  # (k, LANE_COUNT): by the inputs up to j, before decimation
    inputs: Floats  # (k, LANE_COUNT): 1 - pS or 1 - pV
    cavities: Floats  # (k, LANE_COUNT): z_j
    accumulator: Floats  # (LANE_COUNT,): by the inputs processed so far; finally z_a


def allocate_whole_clauses(k: int) -> WholeClauses:
    prefix_priors, inputs, cavities = (allocate_aligned(k, LANE_COUNT) for _ in range(3))
    return WholeClauses(prefix_priors, inputs, cavities, allocate_aligned(LANE_COUNT))


@inline_kernel
def reverse_index(index: int, length: int) -> int:
    """Return length - 1 - index. If LLVM detects a descending loop over rows, it does not vectorise them."""
    return (-1 - index) % length


@inline_kernel
def clear_accumulator(accumulator: Floats) -> None:
    for i in range(LANE_COUNT):
        accumulator[i] = ZERO


@batch_kernel
def mark_inputs(members: Floats, offset: int, clauses: WholeClauses, stream: Stream) -> None:
    """Draw the inputs, and mark them from last to first, given that not all are V."""
    prefix_priors, inputs, _, accumulator = clauses
    k = len(inputs)
    clear_accumulator(accumulator)
    for j in range(k):
        sign, start = draw_inputs(members, offset, j, k, stream)
        for i in range(LANE_COUNT):
            accumulator[i] = prefix_priors[j, i] = compute_union(
                accumulator[i], members[PRIOR, sign, start + np.uint64(i)]
            )
    clear_accumulator(accumulator)  # from here on it is 1 once an input is S, which removes the condition
    for step in range(k):
        j = reverse_index(step, k)
        (sign, start), marks = draw_inputs(members, offset, j, k, stream), draw_marks(j, stream)
        for i in range(LANE_COUNT):
            member = start + np.uint64(i)
            uniform = get_uniform(marks, i) * max(accumulator[i], prefix_priors[j, i])
            if_v, if_s = members[IF_VIOLATED, sign, member], members[IF_SATISFIED, sign, member]
            inputs[j, i], accumulator[i] = (
                (if_s, ONE) if uniform < members[PRIOR, sign, member] else (if_v, accumulator[i])
            )


@batch_kernel
def compute_cavities(clauses: WholeClauses) -> None:
    """Set each z_j from a prefix and a suffix, since dividing an input out could divide by 0. Set z_a."""
    _, inputs, cavities, accumulator = clauses
    clear_accumulator(accumulator)
    for step in range(len(inputs)):
        j = reverse_index(step, len(inputs))
        for i in range(LANE_COUNT):
            cavities[j, i], accumulator[i] = accumulator[i], compute_union(accumulator[i], inputs[j, i])
    clear_accumulator(accumulator)
    for j in range(len(inputs)):
        for i in range(LANE_COUNT):
            cavities[j, i], accumulator[i] = (
                compute_union(accumulator[i], cavities[j, i]),
                compute_union(accumulator[i], inputs[j, i]),
            )


@inline_kernel
def compute_surprisal(probability: np.float32) -> np.float32:
    return compute_negative_log(max(probability, MIN_PRODUCT), ONE - probability)


@_batch_reduction_kernel
def sum_clause_terms(clauses: WholeClauses) -> float:
    _, inputs, cavities, z_a = clauses
    clause_sum = input_sum = ZERO
    for i in range(LANE_COUNT):
        clause_sum += compute_surprisal(z_a[i])
    for j in range(len(inputs)):
        for i in range(LANE_COUNT):
            violation_probability = (ONE - inputs[j, i]) * cavities[j, i] / max(z_a[i], MIN_PRODUCT)
            input_sum += violation_probability * compute_surprisal(cavities[j, i])
    return (len(inputs) - 1) * np.float64(clause_sum) - np.float64(input_sum)


@_batch_reduction_kernel
def measure_marginal_entropy(members: Floats) -> float:
    """Return the mean entropy of a variable's marginal, which is 0 for a fixed variable."""
    size, total = members.shape[2] - LANE_COUNT, 0.0
    for sign in range(2):
        for start in range(0, size, LANE_COUNT):  # in chunks, for accuracy in single precision
            subtotal = ZERO
            for i in range(LANE_COUNT):
                member = np.uint64(start + i)
                p, not_p = members[IF_SATISFIED, sign, member], members[IF_VIOLATED, 1 - sign, member]
                entropy = p * compute_surprisal(p) + not_p * compute_surprisal(not_p)
                subtotal += members[PRIOR, sign, member] * entropy
            total += np.float64(subtotal)
    return float(total / size)


@batch_kernel
def measure_entropy(
    parameters: TreeParameters, members: Floats, clauses: WholeClauses, key: Key, index: int
) -> float:
    """Estimate the Bethe entropy from as many clauses as there are members. `clauses` is scratch space."""
    size, stream, total = (
        members.shape[2] - LANE_COUNT,
        derive_substream(open_stream(key), 2 * index + 1),
        0.0,
    )
    for start in range(0, size, LANE_COUNT):
        mark_inputs(members, start, clauses, derive_substream(stream, start))
        compute_cavities(clauses)
        total += sum_clause_terms(clauses)
    return float(measure_marginal_entropy(members) + parameters.d / parameters.k * total / size)


@_batch_reduction_kernel
def measure_distance(priors: Floats, first: Floats, second: Floats) -> float:
    """Return 4 E (difference of two messages)², given each as 1 - pS, in shape (2, size + LANE_COUNT).

    If one has a superset of the other's information, this is the difference of their correlations.
    """
    size, total = priors.shape[1] - LANE_COUNT, 0.0
    for sign in range(2):
        for start in range(0, size, LANE_COUNT):
            subtotal = ZERO
            for i in range(LANE_COUNT):
                member = np.uint64(start + i)
                difference = first[sign, member] - second[sign, member]
                subtotal += priors[sign, member] * difference * difference
            total += np.float64(subtotal)
    return float(4 * total / size)
