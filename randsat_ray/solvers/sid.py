import numpy as np
from pydantic import Field

from randsat_ray.checkpoints import run_resumable
from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.propagation.components import extract_residual_formula
from randsat_ray.instances.propagation.unit_propagation import PartialAssignment, get_free_mask
from randsat_ray.kernels.random import Key
from randsat_ray.solvers import FormulaSize, SolverResult, make_budget_field
from randsat_ray.solvers.core.survey_decimation import SurveyDecimation
from randsat_ray.solvers.walksat import WalkSat


class SurveyInspiredDecimation(WalkSat):
    """Fix the most biased variables until the surveys vanish, then run WalkSAT on the residual formula."""

    name = "sid"
    version = 1

    budget: float = make_budget_field(1e3)
    fraction: float = Field(0.01, gt=0, le=1, description="fraction of the free variables fixed in a round")
    tolerance: float = Field(gt=0, lt=1, description="change below which a survey has converged")
    sweeps: int = Field(1000, ge=1, le=10**6, description="maximum number of survey iterations in a round")

    @classmethod
    def get_default_options(cls, k: int) -> dict[str, float]:
        tolerance = float(f"{min(0.01, 0.5**k):.1g}")  # a typical survey is 2^(1 - k)
        return super().get_default_options(k) | {"tolerance": tolerance}

    def estimate_memory(self, size: FormulaSize) -> float:
        return super().estimate_memory(size) + 30 * size.k * size.m

    def estimate_work(self, size: FormulaSize) -> float:
        return super().estimate_work(size) + size.n * size.d / self.fraction / 4

    def solve(self, cnf: Cnf, key: Key) -> SolverResult:
        partial = self.decimate_formula(cnf)
        if partial is None:
            return SolverResult("censored")
        residual = extract_residual_formula(partial)
        result = self.run_search(residual, key, self.get_step_limit(cnf.n))
        if result.status != "solved":
            return SolverResult("censored")
        assignment = partial.is_true[0::2].copy()
        assignment[np.flatnonzero(get_free_mask(partial.is_true))] = result.assignment
        return SolverResult("solved", cnf.n - residual.n + result.steps, assignment)

    def decimate_formula(self, cnf: Cnf) -> PartialAssignment | None:
        """Return the assignment at which the surveys vanish; None after a conflict or without convergence."""
        decimation = SurveyDecimation(cnf, self.fraction, self.tolerance, self.sweeps)
        run_resumable(decimation)
        return None if decimation.has_failed else decimation.partial
