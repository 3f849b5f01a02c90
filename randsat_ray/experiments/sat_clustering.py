from randsat_ray.declaration import Curves, Domain, Experiment, Keys, Mean, Values
from randsat_ray.experiments._domains import BELOW_CONDENSATION, CONDENSATION, is_below_condensation
from randsat_ray.experiments._population import (
    SINGLE_PRECISION_ERROR,
    convert_to_readings,
    require_one_branch,
)
from randsat_ray.experiments._reconstruction import ReconstructionPopulation
from randsat_ray.population.models import sat_decimation as dynamics

clustering = Experiment(
    "sat.clustering",
    "Whether the solutions of random k-SAT split into clusters, by reconstruction on the tree. The "
    "correlation becomes positive at the clustering threshold, and the complexity crosses zero at "
    "condensation. These are predictions of the cavity method; beyond condensation they describe clusters "
    "that a typical formula does not have.",
    quantities={
        "correlation": Mean(
            "point-to-set correlation of a variable with the distant values of a solution",
            label="correlation",
            between=(0, 1),
            combine=require_one_branch("correlation"),
        ),
        "complexity": Mean(
            "log of the number of typical clusters, divided by n",
            label=r"complexity $\Sigma$",
            guide="correlation",
            combine=require_one_branch("complexity"),
        ),
        "rigid": Mean(
            "fraction of the variables that are frozen in a typical cluster",
            label="frozen fraction",
            between=(0, 1),
            combine=require_one_branch("rigid"),
            domain=Domain(
                BELOW_CONDENSATION,
                is_below_condensation,
                alternative="Beyond it, typical clusters have a Parisi parameter below 1. Lower `d`.",
                boundary=CONDENSATION,
            ),
        ),
    },
    figures=[
        Curves(x="d", y=["correlation", "rigid"], name="order", label="order parameter"),
        Curves(x="d", y="complexity"),
    ],
    example={"k": 4, "alpha": [9.0, 9.2, 9.5, 9.7], "population_size": 16384, "samples": 4},
)


@clustering.population(version=1, least_error=SINGLE_PRECISION_ERROR)
def run_population_dynamics(point: ReconstructionPopulation, keys: Keys) -> Values:
    result = dynamics.estimate_clustering(
        point.k, point.d, point.population_size, point.iterations, keys.other
    )
    return convert_to_readings(result._asdict())
