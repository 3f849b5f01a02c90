import math

from pydantic import Field

from randsat_ray.declaration import Curves, Experiment, Keys, Mean, Parameters, Population, Values
from randsat_ray.experiments._population import (
    SINGLE_PRECISION_ERROR,
    convert_to_readings,
    require_one_branch,
)
from randsat_ray.population.models import sat_uniqueness as dynamics
from randsat_ray.theory.sat import uniqueness as evolution

INFLUENCE_BIAS = 0.3  # the bias is this / (population_size (d - d_uniq)); measured for k = 2 to 4

uniqueness = Experiment(
    "sat.uniqueness",
    "The influence of the most biased boundary of a deep k-SAT tree on the marginal of its root. "
    "Gibbs uniqueness holds where it is zero: that is proved below d_con, and estimated up to d_uniq.",
    quantities={
        "influence": Mean(
            "the root's mean marginal under that boundary, minus 1/2",
            label="influence",
            between=(0, 0.5),
            combine=require_one_branch("influence"),
        ),
        "contraction": Mean(
            "the factor by which one generation multiplies a small perturbation of the unbiased log-odds",
            label="contraction rate",
            between=(0, math.inf),
        ),
    },
    figures=[Curves(x="d", y="influence"), Curves(x="d", y="contraction")],
    example={"k": 3, "d": {"from": 2, "to": 6, "step": 0.5}, "samples": 4},
)


class UniquenessParameters(Parameters):
    k: int = Field(ge=2, le=evolution.MAX_K, description="clause length")
    d: float = Field(ge=0, le=1e4, description="mean degree")

    def memory(self) -> float:
        return 100e6


class UniquenessPopulation(Population):
    k: int = Field(ge=2, le=dynamics.MAX_K, description="clause length")
    d: float = Field(ge=0, le=dynamics.MAX_D, description="mean degree")
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.population_size)

    def work(self) -> float:
        return self.population_size * self.iterations * (1 + self.d) * (self.k + 8)


@uniqueness.theory(version=1, without=["contraction"])
def run_density_evolution(point: UniquenessParameters) -> Values:
    return {"influence": evolution.compute_influence(point.k, point.d)}


def estimate_population_bias(point: UniquenessPopulation, quantity: str, value: float) -> float:
    """Return the systematic error common to all runs. `contraction` has no measurable bias."""
    if quantity != "influence" or value == 0:
        return SINGLE_PRECISION_ERROR
    distance = max(abs(point.d - evolution.find_onset(point.k).d.value), 1 / point.population_size)
    return SINGLE_PRECISION_ERROR + INFLUENCE_BIAS / (point.population_size * distance)


@uniqueness.population(version=1, least_error=estimate_population_bias)
def run_population_dynamics(point: UniquenessPopulation, keys: Keys) -> Values:
    arguments = point.k, point.d, point.population_size, point.iterations, keys.other
    return convert_to_readings(
        {
            "influence": dynamics.estimate_influence(*arguments),
            "contraction": dynamics.estimate_contraction(*arguments),
        }
    )
