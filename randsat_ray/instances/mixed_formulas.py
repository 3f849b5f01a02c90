"""Formulas with both OR clauses and XOR clauses: an equivalent CNF, and the core."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import (
    Cnf,
    Indices,
    add_unit_clauses,
    concatenate_clauses,
    from_clauses,
    from_flat_clauses,
)
from randsat_ray.instances.propagation import pure_literals
from randsat_ray.instances.xor_peeling import two_core
from randsat_ray.instances.xor_systems import System, from_rows

_MAX_EXPANDED_LENGTH = 4  # an XOR of this many variables expands to 8 clauses

FlatClauses = tuple[NDArray[np.int64], NDArray[np.int64]]  # concatenated DIMACS numbers, and clause lengths


class MixedFormula(NamedTuple):
    ors: Cnf
    xors: System  # on the same variables


def from_dimacs_clauses(n: int, ors: FlatClauses, xors: FlatClauses) -> MixedFormula:
    """Convert DIMACS numbers. An XOR clause needs an odd number of true literals."""
    numbers, ends = xors[0].tolist(), np.cumsum(xors[1]).tolist()
    rows = [numbers[start:end] for start, end in itertools.pairwise([0, *ends])]
    parities = [sum(number < 0 for number in row) % 2 == 0 for row in rows]
    variables = ([abs(number) - 1 for number in row] for row in rows)
    return MixedFormula(from_flat_clauses(n, *ors), from_rows(n, variables, parities))


def convert_to_cnf(formula: MixedFormula) -> Cnf:
    """Return a CNF with the same solution count. Its auxiliary variables are partial sums of long XORs."""
    ors, xors = formula
    n, clauses, numbers = ors.n, [], (xors.variables.astype(np.int64) + 1).tolist()
    for (start, end), parity in zip(itertools.pairwise(xors.starts.tolist()), xors.parities, strict=True):
        row = numbers[start:end]
        while len(row) > _MAX_EXPANDED_LENGTH:
            n += 1
            clauses += _expand_xor([n, *(row.pop() for _ in range(_MAX_EXPANDED_LENGTH - 1))], False)
            row.append(n)
        clauses += _expand_xor(row, bool(parity))
    return concatenate_clauses(ors, from_clauses(n, clauses))


def compute_core_size(formula: MixedFormula) -> tuple[int, int]:
    """Return the numbers of variables and clauses that remain after peeling.

    Peeling repeatedly removes an OR clause with a pure literal, or an XOR clause with a variable of degree 1.
    """
    ors, xors = formula
    is_or_kept, is_xor_kept = np.ones(len(ors.starts) - 1, bool), np.ones(len(xors.parities), bool)
    clause_count = None
    while clause_count != (clause_count := int(is_or_kept.sum() + is_xor_kept.sum())):
        # Each clause type is peeled separately. Two unit clauses pin each variable of the other type.
        if is_or_kept.any():
            pinned = np.unique(xors.variables[is_xor_kept[_list_edge_clauses(xors.starts)]])
            cnf = add_unit_clauses(ors, np.r_[2 * pinned, 2 * pinned + 1])
            is_or_kept = pure_literals.eliminate_pure_literals(cnf).core[: len(is_or_kept)]
        pinned = np.unique(ors.literals[is_or_kept[_list_edge_clauses(ors.starts)]] >> 1)
        if is_xor_kept.any():
            _, starts, variables = add_unit_clauses(Cnf(*xors[:3]), np.r_[pinned, pinned])
            rows = two_core(System(xors.n, starts, variables, np.zeros(len(starts) - 1, bool))).clauses
            is_xor_kept = np.isin(np.arange(len(is_xor_kept)), rows)
    return len(np.union1d(pinned, xors.variables[is_xor_kept[_list_edge_clauses(xors.starts)]])), clause_count


def _list_edge_clauses(starts: Indices) -> NDArray[np.int64]:
    """Return the index of the clause of each edge."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _expand_xor(row: list[int], parity: bool) -> list[list[int]]:
    """Return one clause for each assignment of the wrong parity, which excludes it."""
    return [
        [-number if value else number for number, value in zip(row, values, strict=True)]
        for values in itertools.product((False, True), repeat=len(row))
        if sum(values) % 2 != parity
    ]
