"""A population whose transitions are known. It is loaded as a user's own experiment would be."""

from pydantic import Field

from randsat_ray.declaration import Experiment, Keys, Mean, Parameters, Population, Reading

branches = Experiment(
    "toy.branches",
    "Two branches that differ for theta within (d - 1)/200 of 0.3/d, where their gap changes sign.",
    quantities={
        "gap": Mean("zero outside the window", guide="order"),
        "order": Mean("rises with theta, and jumps at the lower edge of the window"),
        "memory": Mean("leaves zero at d = 2, or sooner in a short run"),
    },
)


class Plane(Parameters):
    k: int = 3  # so that d could be taken for a density of whole clauses
    d: float = Field(ge=1)
    theta: float = Field(0, ge=0, le=1)


class PopulationPlane(Plane, Population):
    population_size: int = Population.make_size_field(1000, minimum=10)
    iterations: int = Population.make_iterations_field(100, minimum=10)


def compute_exact_values(point):
    offset, half_width = point.theta - 0.3 / point.d, (point.d - 1) / 200
    return {
        "gap": offset * (abs(offset) < half_width),
        "order": point.theta + 0.3 * (half_width > 0 and offset > -half_width),
        "memory": float(point.d > 2),
    }


@branches.theory(version=1)
def compute_limit(point: Plane):
    return compute_exact_values(point)


@branches.population(version=1)
def simulate_run(point: PopulationPlane, keys: Keys):
    noise = 0.02 * keys.generator().normal() / point.population_size**0.5
    values = {name: value and value + noise for name, value in compute_exact_values(point).items()}
    onset_distance = (2 - point.d) * (point.iterations / 100) ** 2
    return values | {
        "memory": Reading((onset_distance < 0.04) * (1 + noise), converged=not 0.02 < onset_distance < 0.04)
    }
