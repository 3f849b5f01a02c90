import math
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import Field

from randsat_ray.declaration import (
    Curves,
    Deviations,
    Experiment,
    Keys,
    Kurtosis,
    Mean,
    Probability,
    Reading,
    Skewness,
    Values,
    Variance,
)
from randsat_ray.experiments._counting import CountedFormulas
from randsat_ray.experiments._twosat import (
    NO_FIXED_POINT,
    SATISFIABLE_PHASE,
    TwosatFormulas,
    TwosatPopulation,
    TwosatTheoryParameters,
    estimate_population_bias,
)
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.propagation import pruning
from randsat_ray.population.models import twosat_pairs as dynamics
from randsat_ray.theory.twosat import fluctuations as evolution

BIN_COUNT, HALF_WIDTH = 81, 1.0  # the standard deviation is 0.13 at d = 1, and 0.28 at d = 1.95
POPULATION_NODE_COUNT = 4  # in t; the quadrature error is below 1e-6 up to d = 1.95
SCALED_LOG_COUNT = "scaled_log_count"

variance = Experiment(
    "twosat.variance",
    "The fluctuations of ln Z, where Z counts the solutions of a random 2-SAT formula with m clauses. "
    "For d < 2 they are proved to be Gaussian, with a variance proportional to m.",
    quantities={
        "variance": Variance(
            "Var(ln Z)/m", of=SCALED_LOG_COUNT, label="variance per clause", domain=SATISFIABLE_PHASE
        ),
        "skewness": Skewness("the skewness of ln Z", of=SCALED_LOG_COUNT, label="skewness"),
        "kurtosis": Kurtosis("the excess kurtosis of ln Z", of=SCALED_LOG_COUNT, label="excess kurtosis"),
        "log_count": Mean("ln Z, among satisfiable formulas or after pruning", label=r"$\ln Z$"),
        SCALED_LOG_COUNT: Mean("`log_count` divided by the square root of m", label=r"$\ln Z / \sqrt{m}$"),
        "satisfiable": Probability("the formula has a solution, before any pruning", label="satisfiable"),
        "pruned": Mean(
            "the number of clauses that pruning removes", label="clauses pruned", between=(0, math.inf)
        ),
        "fluctuations": Deviations(
            "ln Z minus its mean, divided by the square root of m",
            of=SCALED_LOG_COUNT,
            bins=BIN_COUNT,
            domain=SATISFIABLE_PHASE,
            between=(-HALF_WIDTH, HALF_WIDTH),
            label=r"$(\ln Z - \mathrm{E} \ln Z) / \sqrt{m}$",
        ),
    },
    figures=[
        Curves(x="d", y="variance"),
        Curves(x="d", y=["skewness", "kurtosis"], name="shape", label="cumulant"),
    ],
    example={"d": [0.4, 0.8, 1.2], "n": 500, "samples": 16},
)

_INSTANCE_ONLY_QUANTITIES = ["skewness", "kurtosis", "log_count", SCALED_LOG_COUNT, "pruned"]


class CountedTwosatFormulas(TwosatFormulas, CountedFormulas):
    clauses: Literal["fixed"] = Field(
        "fixed", description="always fixed, because a Poisson clause count would add to the variance"
    )


@variance.theory(version=1, without=_INSTANCE_ONLY_QUANTITIES)
def run_density_evolution(point: TwosatTheoryParameters) -> Values:
    satisfiable = None if point.d == 2 else point.d < 2
    result = evolution.compute_variance(point.d)
    if result is None:
        return {"variance": NO_FIXED_POINT, "fluctuations": None, "satisfiable": satisfiable}
    fluctuations = Reading(_compute_gaussian_histogram(result.value), converged=result.converged)
    return {"variance": result, "fluctuations": fluctuations, "satisfiable": satisfiable}


@variance.population(
    version=1,
    least_error=estimate_population_bias,
    without=[*_INSTANCE_ONLY_QUANTITIES, "satisfiable", "fluctuations"],
)
def run_population_dynamics(point: TwosatPopulation, keys: Keys) -> Values:
    if point.d >= 2:
        return {"variance": NO_FIXED_POINT}
    quadrature = evolution.build_quadrature(point.d, POPULATION_NODE_COUNT)
    result = dynamics.estimate_variance(
        point.d, *quadrature, point.population_size, point.iterations, keys.other
    )
    return {"variance": Reading(result.variance, converged=result.converged)}


@variance.instances(version=1)
def measure_formula(point: CountedTwosatFormulas, keys: Keys) -> Values:
    original_cnf = from_formula(point.formula(keys))
    conflicts = pruning.find_conflicts(original_cnf)
    cnf = point.preprocess_formula(original_cnf, conflicts, for_beliefs=point.counter == "bethe")
    log_count = scaled = None
    if cnf is not None:
        log_count = point.compute_log_count(cnf)
        scaled = log_count._replace(value=np.divide(log_count.value, math.sqrt(point.m))) if point.m else None
    return {
        "log_count": log_count,
        SCALED_LOG_COUNT: scaled,
        "satisfiable": conflicts.satisfiable,
        "pruned": np.count_nonzero(conflicts.clauses) if point.prune else None,
    }


def _compute_gaussian_histogram(variance: float) -> NDArray[np.float64]:
    standard_deviation = math.sqrt(max(variance, 1e-30))  # at d = 0 all mass is in the middle bin
    return np.diff(
        scipy.special.ndtr(np.linspace(-HALF_WIDTH, HALF_WIDTH, BIN_COUNT + 1) / standard_deviation)
    )
