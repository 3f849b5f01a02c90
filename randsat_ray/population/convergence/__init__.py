"""Monitors, which decide from a trace how long a population runs and whether it has converged."""

from randsat_ray.population.convergence.branches import DoublingMonitor
from randsat_ray.population.convergence.monitor import ConvergenceMonitor, EarlyStopping, FixedSchedule, Stage
from randsat_ray.population.convergence.plateaus import PlateauMonitor
from randsat_ray.population.convergence.relaxation import RelaxationMonitor
from randsat_ray.population.convergence.stationarity import StationarityMonitor

__all__ = [
    "ConvergenceMonitor",
    "DoublingMonitor",
    "EarlyStopping",
    "FixedSchedule",
    "PlateauMonitor",
    "RelaxationMonitor",
    "Stage",
    "StationarityMonitor",
]
