"""The residual formula under a partial assignment, and the connected components of a CNF."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.cnf import Cnf, Indices
from randsat_ray.instances.index_sets import find_root
from randsat_ray.instances.propagation.unit_propagation import PartialAssignment, get_free_mask, simplify_cnf
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int


class Component(NamedTuple):
    cnf: Cnf
    variables: NDArray[np.intp]  # indices in the whole formula, as are `clauses`
    clauses: NDArray[np.intp]


def extract_residual_formula(partial: PartialAssignment) -> Cnf:
    """Return the unsatisfied clauses on the free variables, which are renumbered in ascending order."""
    _, starts, literals = simplify_cnf(partial.cnf, partial.is_true)
    is_free = get_free_mask(partial.is_true)
    return Cnf(int(is_free.sum()), starts, _renumber_literals(literals, is_free.cumsum() - 1))


def split_components(cnf: Cnf, labels: NDArray[np.int64]) -> Iterator[Component]:
    """Yield one formula for each label, in ascending order of size.

    Args:
        cnf: A formula without empty clauses.
        labels: Shape (n,). All variables of a clause must have the same label.
    """
    n, starts, literals = cnf
    if n and labels.min() == labels.max():
        yield Component(cnf, np.arange(n), np.arange(len(starts) - 1))
        return
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    clause_labels = labels[literals[starts[:-1]] >> 1]
    variables, clauses = np.argsort(labels, kind="stable"), np.argsort(clause_labels, kind="stable")
    variable_starts, clause_starts = (
        _compute_starts(sizes),
        _compute_starts(np.bincount(clause_labels, minlength=len(sizes))),
    )
    new_indices = np.argsort(variables) - variable_starts[labels]
    literals = _renumber_literals(literals[np.argsort(labels[literals >> 1], kind="stable")], new_indices)
    starts = _compute_starts(np.diff(starts)[clauses])
    for label in np.argsort(sizes, kind="stable").tolist():
        (v, next_v), (a, next_a) = variable_starts[label : label + 2], clause_starts[label : label + 2]
        component = Cnf(
            int(next_v - v), starts[a : next_a + 1] - starts[a], literals[starts[a] : starts[next_a]]
        )
        yield Component(component, variables[v:next_v], clauses[a:next_a])


@kernel
def label_components(cnf: Cnf) -> NDArray[np.int64]:
    """Return for each variable the smallest variable of its connected component."""
    labels = np.empty(cnf.n, np.int64)
    for v in range(cnf.n):
        labels[v] = v
    for a in range(len(cnf.starts) - 1):
        for edge in range(cnf.starts[a] + 1, cnf.starts[a + 1]):
            u = find_root(labels, as_int(cnf.literals[edge - 1]) >> 1)
            v = find_root(labels, as_int(cnf.literals[edge]) >> 1)
            labels[max(u, v)] = min(u, v)
    for v in range(cnf.n):
        labels[v] = labels[labels[v]]
    return labels


def _compute_starts(lengths: NDArray[np.integer]) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.uint32)
    starts[1:] = lengths.cumsum()
    return starts


def _renumber_literals(literals: Indices, new_indices: NDArray[np.int64]) -> Indices:
    return np.asarray(2 * new_indices[literals >> 1] + (literals & 1), np.uint32)
