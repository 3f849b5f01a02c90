"""The quantities that `randsat formula` reports for one formula."""

from typing import NamedTuple

import numpy as np

from randsat_ray.instances.backbone import Backbone, find_backbone
from randsat_ray.instances.cnf import decode_literals
from randsat_ray.instances.counting import count
from randsat_ray.instances.message_passing.belief_propagation import compute_beliefs
from randsat_ray.instances.message_passing.factor_graph import build_factor_graph
from randsat_ray.instances.mixed_formulas import MixedFormula, compute_core_size, convert_to_cnf
from randsat_ray.instances.xor_systems import System
from randsat_ray.instances.xorsat_freezing import frozen_variables
from randsat_ray.instances.xorsat_solutions import solve


class FormulaAnalysis(NamedTuple):
    """A result that exceeded the budget is None."""

    satisfiable: bool | None
    solution_count: int | None
    bethe_log_count: float | None  # None if BP refutes the formula or does not converge
    bethe_converged: bool
    core_variable_count: int
    core_clause_count: int
    frozen_literals: list[int] | None  # true in every solution, as DIMACS numbers; None if unsatisfiable


def analyze_formula(formula: MixedFormula, budget: int) -> FormulaAnalysis:
    """Analyze `formula`, with at most `budget` steps for each exact count and for the backbone."""
    solution_count, backbone = _solve_exactly(formula, budget)
    beliefs = compute_beliefs(build_factor_graph(*formula))
    frozen_literals = None
    if backbone.is_frozen is not None:
        frozen_literals = decode_literals(np.flatnonzero(backbone.is_frozen[: 2 * formula.ors.n])).tolist()
    return FormulaAnalysis(
        backbone.satisfiable if solution_count is None else solution_count > 0,
        solution_count,
        beliefs.log_count if beliefs.converged and not beliefs.refuted else None,
        beliefs.converged,
        *compute_core_size(formula),
        frozen_literals,
    )


def _solve_exactly(formula: MixedFormula, budget: int) -> tuple[int | None, Backbone]:
    """Return the solution count and the backbone, which may include auxiliary variables from index n on."""
    if len(formula.xors.parities) and len(formula.ors.starts) == 1:
        return _solve_by_elimination(formula.xors)
    cnf = convert_to_cnf(formula)
    backbone = find_backbone(cnf, budget)
    return 0 if backbone.satisfiable is False else count(cnf, budget), backbone


def _solve_by_elimination(system: System) -> tuple[int, Backbone]:
    _, nullity, solution = solve(system)
    if solution is None:
        return 0, Backbone(False)
    is_frozen = frozen_variables(system)[:, np.newaxis] & (solution[:, np.newaxis] == [1, 0])
    return 1 << int(nullity), Backbone(True, is_frozen.ravel())
