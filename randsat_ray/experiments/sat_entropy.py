import math
from typing import Any

import numpy as np
from pydantic import Field

from randsat_ray.declaration import (
    Curves,
    Domain,
    Experiment,
    Histogram,
    Keys,
    Mean,
    Parameters,
    Population,
    Probability,
    Reading,
    Values,
)
from randsat_ray.experiments._counting import CountedFormulas
from randsat_ray.experiments._domains import BELOW_CONDENSATION, CONDENSATION, is_below_condensation
from randsat_ray.experiments._histograms import MARGINAL_BIN_COUNT, GridHistogram
from randsat_ray.instances import beliefs
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.propagation import pruning
from randsat_ray.population.models import sat_entropy as dynamics
from randsat_ray.population.models.sat_messages import compute_marginal_histogram
from randsat_ray.theory.sat import entropy as evolution

HISTOGRAM_TOLERANCE = 3e-4  # on a marginal's change per BP iteration; about 1/100 of a bin
MIN_POPULATION_ERROR = 1e-8  # at very small d, every run can miss the rare clauses
ENTROPY_RANGE = (-math.inf, math.log(2))  # a finite beta, and the Bethe value, allow negative values


def is_counted_exactly(point: Any) -> bool:
    return getattr(point, "counter", "") == "exact"


def is_second_moment_a_bound(point: Any) -> bool:
    return bool(point.beta == math.inf and point.d < evolution.compute_second_moment_limit(point.k))


ENTROPY_DOMAIN = Domain(
    f'{BELOW_CONDENSATION}, or with `counter = "exact"`',
    lambda point: is_counted_exactly(point) or is_below_condensation(point),
    alternative="`rs_entropy`, by theory or population, is the replica-symmetric upper bound at any `d`.",
    boundary=CONDENSATION,
)
SECOND_MOMENT_DOMAIN = Domain(
    "for infinite `beta`, while the second moment is dominated by the overlap 1/2 (alpha < 2.548 for k = 3)",
    is_second_moment_a_bound,
    alternative="Elsewhere the method proves no bound. Use `entropy`.",
    boundary="end of second moment bound",
)
MARGINALS_DOMAIN = Domain(
    f'{BELOW_CONDENSATION}, and not with `counter = "exact"`',
    lambda point: not is_counted_exactly(point) and is_below_condensation(point),
    alternative="On formulas, `bp_marginals` has the marginals of Belief Propagation.",
    boundary=CONDENSATION,
)

entropy = Experiment(
    "sat.entropy",
    "The replica-symmetric entropy of random k-SAT: the limit of (ln Z)/n, where Z counts the solutions. "
    "This is proved for k = 2 and below Gibbs uniqueness, and predicted up to condensation; "
    "beyond, `rs_entropy` continues it as an upper bound. With a finite beta, Z sums "
    "exp(-beta · violated clauses) over all assignments, and d (1 - exp(-beta)) must be below condensation.",
    quantities={
        "entropy": Mean(
            "the Bethe value; on formulas, (ln Z)/n among those not proved unsatisfiable",
            label="entropy",
            between=ENTROPY_RANGE,
            domain=ENTROPY_DOMAIN,
        ),
        "rs_entropy": Mean(
            "the replica-symmetric value, an upper bound beyond condensation",
            label="replica-symmetric entropy",
            between=ENTROPY_RANGE,
            same_as="entropy",
        ),
        "first_moment": Mean("the upper bound (ln E Z)/n", label="first moment"),
        "second_moment": Mean(
            "the lower bound of the second moment method", label="second moment", domain=SECOND_MOMENT_DOMAIN
        ),
        "satisfiable": Probability("the formula has a solution", label="probability of a solution"),
        "marginals": GridHistogram(
            "the probability that a variable is true",
            bins=MARGINAL_BIN_COUNT,
            between=(0, 1),
            label="marginal",
            domain=MARGINALS_DOMAIN,
            grid_error=1e-3,
        ),
        "bp_marginals": Histogram(
            "Belief Propagation's estimate of that probability",
            bins=MARGINAL_BIN_COUNT,
            between=(0, 1),
            label="BP marginal",
            same_as="marginals",
        ),
    },
    figures=[
        Curves(
            x="d",
            y=["entropy", "rs_entropy", "first_moment", "second_moment"],
            name="entropy_first_moment",
            label="entropy per variable",
        )
    ],
    example={"k": 3, "d": {"from": 1, "to": 11, "step": 2}, "n": 30},
)


class EntropyParameters(Parameters):
    k: int = Field(ge=2, le=dynamics.MAX_K, description="clause length")
    d: float = Field(ge=0, le=1e9, description="mean degree")
    beta: float = Field(
        math.inf,
        ge=0,
        allow_inf_nan=True,
        description="inverse temperature: a violated clause has weight exp(-beta)",
    )

    def memory(self) -> float:
        return 250e6


class EntropyPopulation(Population, EntropyParameters):
    d: float = Field(ge=0, le=dynamics.MAX_D, description="mean degree")
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.d, self.population_size)

    def work(self) -> float:
        return self.population_size * self.iterations * self.k


@entropy.theory(version=1, without=["satisfiable", "bp_marginals"])
def run_density_evolution(point: EntropyParameters) -> Values:
    result = evolution.compute_entropy(point.k, point.d, MARGINAL_BIN_COUNT, point.beta)
    has_hard_clauses = point.beta == math.inf
    return {
        "entropy": result.entropy,
        "first_moment": evolution.compute_first_moment_bound(point.k, point.d, point.beta),
        "second_moment": evolution.compute_second_moment_bound(point.k, point.d)
        if has_hard_clauses
        else None,
        "marginals": Reading(result.marginals, converged=result.entropy.converged),
    }


@entropy.population(
    version=1,
    least_error=MIN_POPULATION_ERROR,
    without=["first_moment", "second_moment", "satisfiable", "bp_marginals"],
)
def run_population_dynamics(point: EntropyPopulation, keys: Keys) -> Values:
    result = dynamics.estimate_entropy(
        point.k, point.d, point.population_size, point.iterations, MARGINAL_BIN_COUNT, keys.other, point.beta
    )
    return {
        "entropy": Reading(result.entropy, converged=result.converged),
        "marginals": Reading(result.marginals, converged=result.converged),
    }


@entropy.instances(version=2, samples=100, without=["rs_entropy", "first_moment", "second_moment"])
def measure_formula(point: CountedFormulas, keys: Keys) -> Values:
    cnf = simplified = from_formula(point.formula(keys))
    unsatisfiable_values = {"entropy": None, "satisfiable": False, "marginals": None}
    satisfiable: Reading | bool | None = None
    if point.k == 2:
        conflicts = pruning.find_conflicts(cnf)
        if not conflicts.satisfiable:
            return unsatisfiable_values
        satisfiable, simplified = True, pruning.fix_frozen_variables(cnf, conflicts)
    if point.counter == "bethe":
        result = beliefs.beliefs(simplified)
        log_count = Reading(result.log_count, converged=result.converged)
    else:
        log_count = point.compute_log_count(cnf)
        if log_count.value == -math.inf:
            return unsatisfiable_values
        satisfiable = satisfiable or log_count._replace(value=True)
        result = beliefs.beliefs(simplified, at_rest=HISTOGRAM_TOLERANCE)
    fractions = compute_marginal_histogram(result.marginals.astype(np.float32), MARGINAL_BIN_COUNT)
    return {
        "entropy": log_count._replace(value=np.divide(log_count.value, point.n)),
        "satisfiable": satisfiable,
        "marginals": Reading(fractions, converged=result.converged),
    }
