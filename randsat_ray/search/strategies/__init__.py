"""The strategies that locate a transition at one size.

To add one, implement `base.SearchStrategy` in a module of this package, and select it in `create_strategy`.
"""

from randsat_ray.search.specification import PopulationDoubling, SearchSpecification
from randsat_ray.search.strategies.base import SearchStrategy
from randsat_ray.search.strategies.bisection import ExactCrossingStrategy, ExactOnsetStrategy
from randsat_ray.search.strategies.crossing import CrossingStrategy
from randsat_ray.search.strategies.jump import JumpStrategy
from randsat_ray.search.strategies.onset import OnsetStrategy
from randsat_ray.search.strategies.population_onset import PopulationOnsetStrategy
from randsat_ray.search.strategies.window import WindowStrategy


def create_strategy(specification: SearchSpecification) -> SearchStrategy:
    """Return a new instance of the strategy for `specification`."""
    match specification.find:
        case "jump":
            return JumpStrategy()
        case "onset":
            if specification.is_exact:
                return ExactOnsetStrategy()
            if isinstance(specification.size_plan, PopulationDoubling):
                return PopulationOnsetStrategy()
            return OnsetStrategy()
        case "crossing":
            strategy = ExactCrossingStrategy() if specification.is_exact else CrossingStrategy()
            if specification.level == 0 and specification.quantity_kind != "probability":
                return WindowStrategy(fallback=strategy)
            return strategy
