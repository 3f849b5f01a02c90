"""Parameters of the 2-SAT experiments."""

from pydantic import Field

from randsat_ray.declaration import Domain, Formulas, Parameters, Population, Reading
from randsat_ray.experiments._population import SINGLE_PRECISION_ERROR
from randsat_ray.instances.cnf import Cnf
from randsat_ray.instances.propagation import pruning
from randsat_ray.population.models import twosat_pairs as dynamics
from randsat_ray.theory.twosat import fluctuations as evolution

NO_FIXED_POINT = Reading(0.0, converged=False, defined=False)
# Measured relative bias of `overlap` and `variance`, multiplied by population_size (1 - d/2)².
RELATIVE_BIAS = 0.12
SATISFIABLE_PHASE = Domain(
    "for d < 2",
    lambda point: bool(point.d < 2),
    alternative="For d >= 2 there is no large-n limit. Lower `d`, or use the method `instances`.",
    boundary="satisfiability",
    methods=["theory", "population"],
)


class TwosatParameters(Parameters):
    k: int = Field(2, ge=2, le=2, description="clause length")
    d: float = Field(ge=0, le=1e4, description="mean degree")


class TwosatTheoryParameters(TwosatParameters):
    def memory(self) -> float:
        return evolution.estimate_memory(self.d)

    def work(self) -> float:
        return evolution.estimate_work(self.d)


class TwosatPopulation(Population, TwosatParameters):
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.population_size)

    def work(self) -> float:
        if self.d >= 2:
            return 1
        return self.population_size * (
            self.iterations + dynamics.compute_burn_in(self.d / 2, self.iterations)[0]
        )


def estimate_population_bias(point: TwosatPopulation, quantity: str, value: float) -> float:
    """Return the systematic error common to all runs, for d < 2. `correlation` has no measurable bias."""
    effective_size = point.population_size * (1 - point.d / 2) ** 2
    return SINGLE_PRECISION_ERROR + (
        0 if quantity == "correlation" else RELATIVE_BIAS * abs(value) / effective_size
    )


class TwosatFormulas(TwosatParameters, Formulas):
    prune: bool = Field(
        False, description="whether to remove the clauses that unit propagation finds in conflict"
    )

    def preprocess_formula(self, cnf: Cnf, conflicts: pruning.Conflicts, for_beliefs: bool) -> Cnf | None:
        """Return the formula to measure, or None if it is unsatisfiable and `prune` is false.

        Args:
            conflicts: The result of `pruning.find_conflicts(cnf)`.
            for_beliefs: Whether to fix the frozen variables, as Belief Propagation requires.
        """
        if self.prune:
            return pruning.remove_clauses(cnf, conflicts.clauses)  # leaves no failed literal
        if not conflicts.satisfiable:
            return None
        return pruning.fix_frozen_variables(cnf, conflicts) if for_beliefs else cnf
