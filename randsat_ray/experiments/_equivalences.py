"""BP marginals of 2-SAT with equivalent literals merged.

On implication cycles BP's messages diverge, and wrongly mark variables as frozen. Merging each strongly
connected component preserves the exact marginals, and leaves an acyclic implication graph.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.cnf import Cnf


def compute_bp_marginals(cnf: Cnf) -> tuple[NDArray[np.float64], bool]:
    """Return the marginals, with shape (cnf.n,), and whether BP converged.

    `cnf` must be satisfiable, and its clauses must have length 1 or 2.
    """
    # A unit clause is the pair of its literal with itself.
    first_literals, last_literals = cnf.literals[cnf.starts[:-1]], cnf.literals[cnf.starts[1:] - 1]
    representatives = _find_representatives(cnf.n, first_literals, last_literals)
    pairs = np.column_stack([representatives[first_literals], representatives[last_literals]])
    pairs = pairs[pairs[:, 0] != pairs[:, 1] ^ 1]
    is_kept = np.column_stack([np.ones(len(pairs), np.bool_), pairs[:, 0] != pairs[:, 1]])
    starts = np.append(0, np.cumsum(is_kept.sum(axis=1))).astype(np.uint32)
    result = beliefs(Cnf(cnf.n, starts, pairs[is_kept]))
    positive_representatives = representatives[::2]
    marginals = result.marginals[positive_representatives >> 1]
    return np.where(positive_representatives & 1, 1 - marginals, marginals), result.converged


def _find_representatives(
    n: int, first_literals: NDArray[np.uint32], last_literals: NDArray[np.uint32]
) -> NDArray[np.uint32]:
    """Return the smallest equivalent literal of each literal, with shape (2 n,)."""
    edges = np.r_[first_literals ^ 1, last_literals ^ 1], np.r_[last_literals, first_literals]
    graph = scipy.sparse.csr_array((np.ones(2 * len(first_literals), np.bool_), edges), shape=(2 * n, 2 * n))
    _, labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    _, min_literals = np.unique(labels, return_index=True)
    return min_literals[labels].astype(np.uint32)
