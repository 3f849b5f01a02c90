"""Population dynamics: the model interface, and the driver. See docs/extending/population-model.md."""

from randsat_ray.population.driver import run_population
from randsat_ray.population.model import Iteration, Observables, PopulationModel, State
from randsat_ray.population.results import Measurement, PopulationResult, Trace

__all__ = [
    "Iteration",
    "Measurement",
    "Observables",
    "PopulationModel",
    "PopulationResult",
    "State",
    "Trace",
    "run_population",
]
