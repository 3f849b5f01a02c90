"""The public API for declaring experiments, solvers and ensembles, whether built in or a user's own."""

from randsat_ray.declaration.domains import Domain
from randsat_ray.declaration.experiment import Experiment, Method
from randsat_ray.declaration.figures import Curves, HeatMap, PhaseDiagram, Region
from randsat_ray.declaration.parameters import Formulas, Keys, Parameters, Population
from randsat_ray.declaration.published import PUBLISHED, Published
from randsat_ray.declaration.quantities import (
    Deviations,
    Histogram,
    Kurtosis,
    Location,
    Mean,
    Probability,
    Size,
    Skewness,
    Variance,
)
from randsat_ray.declaration.readings import Reading, Values
from randsat_ray.ensembles import Ensemble
from randsat_ray.ensembles.uniform import UNIFORM
from randsat_ray.solvers import BudgetedSolver, FormulaSize, Solver, SolverResult

__all__ = [
    "PUBLISHED",
    "UNIFORM",
    "BudgetedSolver",
    "Curves",
    "Deviations",
    "Domain",
    "Ensemble",
    "Experiment",
    "FormulaSize",
    "Formulas",
    "HeatMap",
    "Histogram",
    "Keys",
    "Kurtosis",
    "Location",
    "Mean",
    "Method",
    "Parameters",
    "PhaseDiagram",
    "Population",
    "Probability",
    "Published",
    "Reading",
    "Region",
    "Size",
    "Skewness",
    "Solver",
    "SolverResult",
    "Values",
    "Variance",
]
