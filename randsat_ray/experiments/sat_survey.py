from pydantic import Field

from randsat_ray.declaration import Curves, Experiment, Keys, Mean, Parameters, Population, Reading, Values
from randsat_ray.experiments._population import require_one_branch
from randsat_ray.population.models import sat_survey as dynamics
from randsat_ray.population.poisson_sums import choose_tiling
from randsat_ray.theory.sat import survey as evolution

survey = Experiment(
    "sat.survey",
    "The complexity of random k-SAT that survey propagation predicts: (ln N)/n, where N counts the clusters "
    "of solutions with frozen variables. It is exactly zero where the surveys are trivial, and crosses "
    "zero at the satisfiability threshold.",
    quantities={
        "complexity": Mean(
            "the logarithm of the number of clusters, per variable",
            label="complexity",
            combine=require_one_branch("complexity"),
        )
    },
    figures=[Curves(x="d", y="complexity")],
    example={"k": 3, "d": {"from": 11.5, "to": 13.25, "step": 0.25}},
)


class SurveyParameters(Parameters):
    k: int = Field(ge=2, le=evolution.MAX_K, description="clause length")
    d: float = Field(ge=0, le=1e9, description="mean degree")

    def memory(self) -> float:
        return 300e6


class SurveyPopulation(Population, SurveyParameters):
    d: float = Field(ge=0, le=dynamics.MAX_D, description="mean degree")
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.d, self.population_size, self.iterations)

    def work(self) -> float:
        clauses_per_member = self.d / choose_tiling(self.d, self.population_size).row_count
        return self.population_size * self.iterations * (8 + self.k * clauses_per_member)


@survey.theory(version=1)
def run_density_evolution(point: SurveyParameters) -> Values:
    return {"complexity": evolution.compute_complexity(point.k, point.d)}


@survey.population(version=1)
def run_population_dynamics(point: SurveyPopulation, keys: Keys) -> Values:
    result = dynamics.estimate_complexity(
        point.k, point.d, point.population_size, point.iterations, keys.other
    )
    return {"complexity": Reading(result.complexity, converged=result.converged)}
