"""Pairs of random 2-SAT formulas with common clauses, and the overlap and correlation of their marginals."""

import math

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.formulas import Formula, draw_formula
from randsat_ray.kernels.random import Key

Marginals = NDArray[np.float64]  # shape (2, n), by formula and variable: the probability of true


def draw_formula_pair(n: int, m: int, common_count: int, independent_count: int, key: Key) -> list[Formula]:
    """Return `draw_formula(2, n, m, key)` and a second formula that is correlated with it.

    The second has the first `common_count` clauses of the first, and `independent_count` new clauses.
    """
    _, variables, negated = draw_formula(2, n, m + independent_count, key)
    clause_ranges = np.s_[:m], np.r_[:common_count, m : m + independent_count]
    return [Formula(n, variables[clauses], negated[clauses]) for clauses in clause_ranges]


def compute_overlap(marginals: Marginals) -> float:
    """Return the mean, over new clauses, of the product of the changes in ln Z of the two formulas.

    Variable indices are exchangeable, so the clauses on v and v + 1 are an unbiased sample. A clause that
    would make either formula unsatisfiable is excluded.
    """
    total, clause_count = 0.0, 0
    # The probabilities that the first literal is false and true, and that the second is true.
    for first_false, first_true in ((marginals, 1 - marginals), (1 - marginals, marginals)):
        for second_true in (marginals, 1 - marginals):
            count_ratios = first_true + first_false * np.roll(second_true, 1, axis=1)
            log_ratios = np.log(count_ratios[:, (count_ratios > 0).all(axis=0)])
            total += float((log_ratios[0] * log_ratios[1]).sum())
            clause_count += log_ratios.shape[1]
    return total / clause_count


def compute_correlation(marginals: Marginals) -> float | None:
    """Return Pearson's correlation about the known mean 1/2, or None if a formula's marginals are all 1/2."""
    first, second = marginals - 0.5
    norm_product = math.sqrt((first**2).sum() * (second**2).sum())
    return float((first * second).sum()) / norm_product if norm_product > 0 else None
