"""Parameters of reconstruction on the tree, for `sat.decimation` and `sat.clustering`."""

from pydantic import Field

from randsat_ray.declaration import Population
from randsat_ray.population.models import sat_decimation as dynamics


class ReconstructionPopulation(Population):
    k: int = Field(ge=2, le=dynamics.MAX_K, description="clause length")
    d: float = Field(ge=0, le=dynamics.MAX_D, description="mean degree")
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.population_size)

    def work(self) -> float:
        return dynamics.estimate_work(self.k, self.d, self.population_size, self.iterations)
