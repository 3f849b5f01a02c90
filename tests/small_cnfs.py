"""A Hypothesis strategy for small CNFs, and brute-force enumeration of their solutions."""

import numpy as np
from hypothesis import strategies as st

from randsat_ray.instances.cnf import from_clauses, to_clauses


@st.composite
def cnfs(draw, max_variables=10, lengths=(1, 4), max_clauses=25):
    """Generate CNFs whose clauses have from `lengths[0]` to `lengths[1]` literals, with repetition."""
    n = draw(st.integers(1, max_variables))
    literal = st.integers(-n, n).filter(bool)
    clause = st.lists(literal, min_size=lengths[0], max_size=lengths[1])
    return from_clauses(n, draw(st.lists(clause, max_size=max_clauses)))


def enumerate_solutions(cnf):
    """Return the solutions of `cnf` as booleans of shape (Z, n)."""
    assignments = (np.arange(2**cnf.n)[:, None] >> np.arange(cnf.n) & 1).astype(bool)
    for clause in to_clauses(cnf):
        dimacs_literals = np.array(clause, int)
        assignments = assignments[
            (assignments[:, abs(dimacs_literals) - 1] == (dimacs_literals > 0)).any(axis=1)
        ]
    return assignments
