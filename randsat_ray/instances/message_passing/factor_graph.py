"""The input of the general BP: OR clauses and XOR constraints in one array of factors."""

import math
from typing import NamedTuple

import numpy as np

from randsat_ray.instances.cnf import Cnf, concatenate_clauses, slice_clauses
from randsat_ray.instances.xor_systems import System


class FactorGraph(NamedTuple):
    """The first `or_count` factors are OR clauses. Each other one needs an odd number of true literals.

    An edge is an index of `factors.literals`.
    """

    factors: Cnf
    or_count: int
    beta: float  # a violated OR clause has weight exp(-beta); XOR constraints are always hard

    @property
    def ors(self) -> Cnf:
        return slice_clauses(self.factors, 0, self.or_count)

    @property
    def xors(self) -> Cnf:
        return slice_clauses(self.factors, self.or_count, len(self.factors.starts) - 1)


def build_factor_graph(ors: Cnf, xors: System | None = None, beta: float = math.inf) -> FactorGraph:
    """Combine OR clauses and XOR constraints on the same variables.

    Raises:
        ValueError: If `beta` is negative or NaN.
    """
    if not beta >= 0:
        raise ValueError(f"beta must be at least 0, not {beta}")
    factors = ors if xors is None else concatenate_clauses(ors, _encode_xors(xors))
    return FactorGraph(factors, len(ors.starts) - 1, float(beta))


def _encode_xors(system: System) -> Cnf:
    """Give each row odd parity by negating its first variable if necessary. Rows 0 = 0 are dropped."""
    is_nonempty, literals = np.diff(system.starts) > 0, 2 * system.variables
    literals[system.starts[:-1][is_nonempty & ~system.parities]] ^= 1
    return Cnf(system.n, system.starts[np.append(True, is_nonempty | system.parities)], literals)
