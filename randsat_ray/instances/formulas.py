"""The random formula of a key: m independent clauses, each of k distinct variables with unbiased signs."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.poisson import compute_poisson_quantiles
from randsat_ray.kernels.random import Key, Stream, derive_substream, draw_uniform, draw_word, open_stream

MAX_K = 64
MAX_VARIABLES = 2**30  # a literal fits an int32
MAX_EDGES = 2**31  # k * m
CLAUSE_BLOCK_SIZE = 512  # clauses drawn at a time, to stay in the first-level cache; no formula depends on it

# Substreams of a formula's key. Position j of the clauses has the label _FIRST_POSITION_LABEL + j.
_CLAUSE_COUNT_LABEL, _FIRST_POSITION_LABEL = range(2)

# Shape (k, clauses), so that loops over clauses vectorise for any k. A literal is 2 * variable + negated.
Literals = NDArray[np.uint32]


class Formula(NamedTuple):
    """In k-SAT a clause needs a true literal; in k-XORSAT it needs an odd number of them."""

    n: int
    variables: NDArray[np.int32]  # shape (m, k), from 0 to n - 1
    negated: NDArray[np.bool_]  # shape (m, k)

    @property
    def m(self) -> int:
        return int(self.variables.shape[0])

    @property
    def k(self) -> int:
        return int(self.variables.shape[1])

    @property
    def right_hand_sides(self) -> NDArray[np.bool_]:
        """The required XOR of each clause's variables in k-XORSAT, with shape (m,)."""
        return np.asarray(~np.logical_xor.reduce(self.negated, axis=1))


def draw_formula(k: int, n: int, m: int, key: Key) -> Formula:
    """Return the formula of a key. A larger m adds clauses and keeps the earlier ones.

    Args:
        key: Two uint64 words.

    Raises:
        ValueError: If k, n or m is out of range, or the key is malformed.
    """
    check_sizes(k, n, m)
    key = validate_keys(np.asarray(key)[np.newaxis])[0]
    formula = Formula(int(n), np.empty((m, k), np.int32), np.empty((m, k), np.bool_))
    _fill_formula(formula, key, np.empty((k, CLAUSE_BLOCK_SIZE), np.uint32))
    return formula


def draw_poisson_clause_counts(mean: float, keys: Key) -> NDArray[np.int64]:
    """Return a Poisson m for each of the formula keys, of shape (samples, 2), independent of the clauses."""
    if not 0 <= mean <= MAX_EDGES:
        raise ValueError(f"the mean number of clauses must be from 0 to {MAX_EDGES}, not {mean}")
    return compute_poisson_quantiles(mean, _draw_count_levels(validate_keys(keys)))


def check_sizes(k: int, n: int, m: int) -> None:
    """Raise a ValueError unless formulas of these sizes can be drawn."""
    if not all(isinstance(size, Integral) for size in (k, n, m)):
        raise ValueError(f"k, n and m must be integers, not {k!r}, {n!r} and {m!r}")
    if not 2 <= k <= MAX_K:
        raise ValueError(f"k must be from 2 to {MAX_K}, not {k}")
    if not k <= n <= MAX_VARIABLES:
        raise ValueError(f"n must be from k = {k} to {MAX_VARIABLES}, not {n}")
    if not 0 <= m <= MAX_EDGES // int(k):
        raise ValueError(f"m must be from 0 to {MAX_EDGES // int(k)} for k = {k}, not {m}")


def check_formula(formula: Formula) -> None:
    """Raise a ValueError unless `formula` is a possible result of `draw_formula`."""
    check_literals(formula)
    check_sizes(formula.k, formula.n, formula.m)
    invalid_clauses = np.flatnonzero(np.any(np.diff(np.sort(formula.variables)) == 0, axis=1))
    if len(invalid_clauses):
        raise ValueError(f"clause {invalid_clauses[0]} repeats a variable")


def check_literals(formula: Formula) -> None:
    """Raise a ValueError if a kernel would read out of bounds on `formula`."""
    n, variables, negated = formula
    if variables.ndim != 2 or variables.shape != negated.shape:
        shapes = f"{variables.shape} and {negated.shape}"
        raise ValueError(f"variables and negated must both have shape (m, k), not {shapes}")
    if variables.dtype.kind not in "iu" or (
        variables.size and not 0 <= variables.min() <= variables.max() < n
    ):
        raise ValueError(f"variables must be integers from 0 to n - 1 = {n - 1}")
    if negated.dtype != np.bool_ and np.any((negated != 0) & (negated != 1)):
        raise ValueError("negated must hold only true and false")


def validate_keys(keys: Key) -> Key:
    """Return a C-contiguous copy of uint64 keys of shape (samples, 2), or raise a ValueError."""
    keys = np.array(keys, order="C")
    if keys.dtype != np.uint64 or keys.shape[1:] != (2,):
        raise ValueError(f"keys must be uint64, two words a sample, not {keys.dtype} of shape {keys.shape}")
    return keys


@kernel(_nrt=False)
def draw_clauses(stream: Stream, n: int, first: int, count: int, literals: Literals) -> None:
    """Write clauses first, ..., first + count - 1 of the stream's formula to the first columns."""
    # A variant of Floyd's sampling, which never redraws. Each position has one more variable to choose
    # from than the last; an earlier position that holds the chosen variable takes the new one instead.
    k = len(literals)
    for j in range(k):
        position_stream, newest = derive_substream(stream, _FIRST_POSITION_LABEL + j), n - k + j
        for a in range(count):
            literals[j, a] = scale_to_range(draw_word(position_stream, first + a), 2 * (newest + 1))
        for i in range(j):
            for a in range(count):
                earlier = literals[i, a]
                is_duplicate = np.uint32(earlier ^ literals[j, a]) < 2
                literals[i, a] = np.uint32(2 * newest + (earlier & 1)) if is_duplicate else earlier


@kernel(inline="always")
def scale_to_range(word: uint64, bound: int) -> uint64:
    """Return floor(bound * word / 2^64). Using 32 bits would bias some literals by 5% at n = 1e8."""
    shift, scale = uint64(32), uint64(np.uint32(bound))
    return ((word >> shift) * scale + (uint64(np.uint32(word)) * scale >> shift)) >> shift


@kernel
def draw_index(count: int, stream: Stream, word_index: int) -> np.uint32:
    """Return one of 0, ..., count - 1, uniformly. It is unsigned, to avoid numba's negative-index check."""
    return np.uint32(scale_to_range(draw_word(stream, word_index), count))


@kernel
def _fill_formula(formula: Formula, key: Key, literals: Literals) -> None:
    m, k = formula.variables.shape
    for first in range(0, m, CLAUSE_BLOCK_SIZE):
        count = min(CLAUSE_BLOCK_SIZE, m - first)
        draw_clauses(open_stream(key), formula.n, first, count, literals)
        for a in range(count):
            for j in range(k):
                formula.variables[first + a, j] = literals[j, a] >> 1
                formula.negated[first + a, j] = literals[j, a] & 1


@kernel
def _draw_count_levels(keys: Key) -> NDArray[np.float64]:
    levels = np.empty(len(keys))
    for sample in range(len(keys)):
        levels[sample] = draw_uniform(derive_substream(open_stream(keys[sample]), _CLAUSE_COUNT_LABEL), 0)
    return levels
