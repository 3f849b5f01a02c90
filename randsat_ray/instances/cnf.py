"""Formulas in conjunctive normal form, whose clauses may differ in length."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Formula, check_literals
from randsat_ray.kernels.compiler import kernel

Indices = NDArray[np.uint32]  # unsigned, so that numba omits its check for negative indices
Assignment = NDArray[np.bool_]  # the value of each variable


class Cnf(NamedTuple):
    """Clause a is `literals[starts[a] : starts[a + 1]]`. It repeats no variable, and may be empty.

    A literal is 2 * variable + negated, so `literal ^ 1` is its negation.
    """

    n: int
    starts: Indices
    literals: Indices


class Occurrences(NamedTuple):
    """Literal l is in the clauses `clauses[starts[l] : starts[l + 1]]`, in ascending order."""

    starts: Indices
    clauses: Indices


def from_formula(formula: Formula) -> Cnf:
    """Convert a k-SAT formula.

    Repeated literals and tautologies are dropped, so a short clause may be padded by repeating a literal.

    Raises:
        ValueError: If the arrays of `formula` are invalid.
    """
    n, variables, negated = formula
    check_literals(formula)
    literals = (2 * variables.astype(np.uint32) + negated.astype(np.bool_, copy=False)).ravel()
    if _has_repeated_variable(literals, formula.k):
        return from_flat_clauses(n, decode_literals(literals), np.full(formula.m, formula.k))
    return Cnf(n, formula.k * np.arange(formula.m + 1, dtype=np.uint32), literals)


@kernel(_nrt=False)
def _has_repeated_variable(literals: Indices, k: int) -> bool:
    for first in range(0, len(literals), k):
        for edge in range(first + 1, first + k):
            for earlier_edge in range(first, edge):
                if literals[np.uint64(edge)] ^ literals[np.uint64(earlier_edge)] < 2:
                    return True
    return False


def from_clauses(n: int, clauses: Iterable[Iterable[int]]) -> Cnf:
    """Convert clauses of DIMACS numbers. Repeated literals and tautologies are dropped.

    Raises:
        ValueError: If a number is not from ±1 to ±n.
    """
    clause_lists = [list(clause) for clause in clauses]
    numbers = np.fromiter(itertools.chain.from_iterable(clause_lists), np.int64)
    return from_flat_clauses(n, numbers, np.fromiter(map(len, clause_lists), np.int64))


def from_flat_clauses(n: int, numbers: NDArray[np.int64], lengths: NDArray[np.int64]) -> Cnf:
    """Like `from_clauses`, for the concatenated `numbers` of clauses with the given `lengths`."""
    for number in numbers[(numbers == 0) | (np.abs(numbers) > n)][:1]:
        raise ValueError(f"a literal must be from ±1 to ±n = ±{n}, not {number}")
    literals, clauses = encode_literals(numbers), np.repeat(np.arange(len(lengths)), lengths)
    edges, indices = np.unique(2 * n * clauses + literals, return_index=True)
    is_kept = np.ones(len(lengths), bool)
    is_kept[clauses[indices[1:][edges[1:] ^ edges[:-1] == 1]]] = False
    indices = np.sort(indices[is_kept[clauses[indices]]])
    lengths = np.bincount(clauses[indices], minlength=len(lengths))[is_kept]
    return Cnf(n, np.r_[0, np.cumsum(lengths)].astype(np.uint32), literals[indices].astype(np.uint32))


def add_unit_clauses(cnf: Cnf, units: NDArray[np.integer]) -> Cnf:
    """Return `cnf` with a unit clause appended for each literal of `units`."""
    ends = cnf.starts[-1] + np.arange(1, len(units) + 1, dtype=np.uint32)
    return Cnf(cnf.n, np.r_[cnf.starts, ends], np.r_[cnf.literals, units.astype(np.uint32)])


def concatenate_clauses(first: Cnf, second: Cnf) -> Cnf:
    """Return the clauses of `first`, followed by those of `second`. The result may alias their arrays."""
    n = max(first.n, second.n)
    if len(second.starts) == 1:
        return first._replace(n=n)
    starts = np.concatenate([first.starts, first.starts[-1] + second.starts[1:]])
    return Cnf(n, starts, np.concatenate([first.literals, second.literals]))


def slice_clauses(cnf: Cnf, start: int, stop: int) -> Cnf:
    """Return the clauses with indices in `range(start, stop)`. The result aliases the arrays of `cnf`."""
    starts = cnf.starts[start : stop + 1]
    return Cnf(cnf.n, starts - starts[0] if start else starts, cnf.literals[starts[0] : starts[-1]])


def encode_literals(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Convert DIMACS numbers to literals."""
    return np.asarray(2 * (np.abs(numbers) - 1) + (numbers < 0))


def decode_literals(literals: Indices | NDArray[np.int64]) -> NDArray[np.int64]:
    """Convert literals to DIMACS numbers."""
    signed = literals.astype(np.int64)
    return (signed // 2 + 1) * (1 - 2 * (signed % 2))


def to_clauses(cnf: Cnf) -> list[list[int]]:
    """Return the clauses as DIMACS numbers."""
    numbers, starts = decode_literals(cnf.literals).tolist(), cnf.starts.tolist()
    return [numbers[start:end] for start, end in itertools.pairwise(starts)]


@kernel
def build_occurrences(cnf: Cnf) -> Occurrences:
    starts = np.zeros(2 * cnf.n + 2, np.uint32)
    for literal in cnf.literals:
        starts[literal + 2] += 1
    for literal in range(2 * cnf.n):
        starts[literal + 2] += starts[literal + 1]
    # starts[l + 1] is the write cursor of literal l, and ends as the start of literal l + 1.
    clauses = np.empty(len(cnf.literals), np.uint32)
    for a in range(len(cnf.starts) - 1):
        for edge in range(cnf.starts[a], cnf.starts[a + 1]):
            cursor = cnf.literals[edge] + 1
            clauses[starts[cursor]] = a
            starts[cursor] += 1
    return Occurrences(starts[:-1], clauses)
