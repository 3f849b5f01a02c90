import math
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from randsat_ray.declaration import (
    Curves,
    Experiment,
    Formulas,
    Keys,
    Mean,
    Parameters,
    Probability,
    Size,
    Values,
)
from randsat_ray.declaration.quantities import Estimate
from randsat_ray.declaration.readings import Records
from randsat_ray.experiments._jumps import compute_window_width, is_below_window_end
from randsat_ray.instances.cnf import from_formula
from randsat_ray.instances.propagation.pulp import compute_closure
from randsat_ray.instances.propagation.pure_literals import eliminate_pure_literals
from randsat_ray.theory.sat.pure_literal import compute_core_limits, compute_d_pure


class ClosureSize(Mean):
    """A literal count, whose upper bound is the n of the point."""

    def estimate_column(self, column: Records, point: Any = None) -> Estimate:
        return Mean.estimate_column(replace(self, between=(0, getattr(point, "n", math.inf))), column, point)


def is_near_pure_threshold(point: Any) -> bool:
    return bool(
        point.literals and abs(point.d / compute_d_pure(point.k).value - 1) < compute_window_width(point.n)
    )


pure_literal = Experiment(
    "sat.pure_literal",
    "The core that pure literal elimination leaves of a random k-SAT formula, and the closure that "
    "Pure Literal Pursuit (PULP) assigns to compensate for a few literals that are set to true.",
    quantities={
        "has_core": Probability("the core is not empty", label="probability of a core"),
        "core_clauses": Size(
            "clauses in the core, divided by n",
            label="clauses of the core",
            may_jump=lambda point: is_below_window_end(point, compute_d_pure(point.k).value),
        ),
        "pulp_size": ClosureSize(
            "literals in PULP's closure, if it finds one",
            label="size of the closure",
            between=(0, math.inf),
            may_jump=is_near_pure_threshold,
        ),
        "pulp_contradiction": Probability(
            "PULP reaches a contradiction", label="probability of a contradiction"
        ),
    },
    figures=[
        Curves(x="d", y=name) for name in ("has_core", "core_clauses", "pulp_size", "pulp_contradiction")
    ],
    example={"k": 3, "d": {"from": 3, "to": 7, "step": 0.5}, "n": 2000, "samples": 200},
)


class CoreParameters(Parameters):
    k: int = Field(ge=2, le=64, description="clause length")
    d: float = Field(ge=0, le=1e4, description="mean degree")


class PulpFormulas(Formulas):
    literals: int = Field(
        1, ge=0, description="number of random initial literals of PULP, on distinct variables"
    )

    def memory(self) -> float:
        return self.n * (96 + 20 * self.d + 48 * self.d / self.k)

    def work(self) -> float:
        # Near and above d_pure the closure has O(n) literals, and each height computation visits d clauses.
        return self.n * (1 + self.d) * (self.k**2 if self.d > 0.95 * compute_d_pure(self.k).value else 1)

    def scale_down(self) -> Self | None:
        scaled = super().scale_down()
        return scaled and scaled.model_copy(update={"literals": min(self.literals, scaled.n)})

    @model_validator(mode="after")
    def _validate_literal_count(self) -> Self:
        if self.literals > self.n:
            raise ValueError(f"literals must be at most n = {self.n}, since their variables are distinct")
        return self


@pure_literal.theory(version=1, without=["pulp_size", "pulp_contradiction"])
def compute_limits(point: CoreParameters) -> Values:
    return compute_core_limits(point.k, point.d)._asdict()


@pure_literal.instances(version=1)
def measure_formula(point: PulpFormulas, keys: Keys) -> Values:
    cnf, generator = from_formula(point.formula(keys)), keys.generator()
    initial_literals = 2 * generator.choice(point.n, point.literals, replace=False) + generator.integers(
        2, size=point.literals
    )
    elimination = eliminate_pure_literals(cnf)
    core_clause_count, closure = (
        int(elimination.core.sum()),
        compute_closure(cnf, elimination, initial_literals),
    )
    return {
        "has_core": core_clause_count > 0,
        "core_clauses": core_clause_count / point.n,
        "pulp_size": None if closure.has_contradiction else closure.is_true.sum(),
        "pulp_contradiction": closure.has_contradiction,
    }
