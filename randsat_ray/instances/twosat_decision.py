"""Satisfiability of a 2-SAT formula, in linear time."""

import numpy as np

from randsat_ray.instances.cnf import Cnf


def is_satisfiable(cnf: Cnf) -> bool:
    """Return whether no literal is strongly connected to its negation in the implication graph.

    Raises:
        ValueError: A clause has more than 2 literals.
    """
    from scipy.sparse import csgraph, csr_array

    n, starts, literals = cnf
    lengths = np.diff(starts)
    if lengths.max(initial=0) > 2:
        raise ValueError(f"a clause of a 2-SAT formula has at most 2 literals, not {lengths.max()}")
    if not (len(lengths) and lengths.all()):
        return bool(lengths.all())
    first_literals, last_literals = literals[starts[:-1]], literals[starts[1:] - 1]
    premises = np.concatenate((first_literals, last_literals)) ^ 1
    conclusions = np.concatenate((last_literals, first_literals))
    implications = csr_array((np.ones(len(premises)), (premises, conclusions)), shape=(2 * n, 2 * n))
    _, labels = csgraph.connected_components(implications, connection="strong")
    return not np.any(labels[::2] == labels[1::2])
