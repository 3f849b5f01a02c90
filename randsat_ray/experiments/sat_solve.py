import math
from typing import Self

from pydantic import model_validator

from randsat_ray.declaration import (
    UNIFORM,
    Curves,
    Ensemble,
    Experiment,
    Formulas,
    FormulaSize,
    Keys,
    Mean,
    Probability,
    Reading,
    Size,
    Solver,
    Values,
)
from randsat_ray.instances.cnf import from_formula
from randsat_ray.solvers.core.verification import solve_and_verify

UNDECIDED = Reading(0, decided=False)

solve = Experiment(
    "sat.solve",
    "How often an algorithm solves a random k-SAT formula, how fast, and whether its solutions are frozen.",
    quantities={
        "success": Probability("a solution is found", label="success probability"),
        "steps": Mean(
            "steps over n to a solution or a refutation; for the greedy algorithms, among solved formulas",
            label="steps per variable",
            between=(0, math.inf),
        ),
        "frozen": Size(
            "fraction of variables that whitening never frees, in the solution",
            label="frozen fraction",
            between=(0, 1),
        ),
        "violated": Mean(
            "clauses left violated by a greedy or local search, over n",
            label="violated clauses over $n$",
            between=(0, math.inf),
        ),
        "branching": Mean(
            "for a greedy search, the peak of 2-clauses per free variable, which is 1 at its threshold",
            label="peak of 2-clauses per free variable",
            between=(0, math.inf),
        ),
    },
    figures=[Curves(x="d", y="success"), Curves(x="d", y="steps")],
    example={
        "k": 3,
        "alpha": {"from": 1, "to": 4.5, "step": 0.25},
        "algorithm": ["pure_literal", "unit_clause", "guc", "walksat"],
        "n": 200,
        "budget": 50,
        "samples": 100,
    },
)


class SolvedFormulas(Formulas):
    algorithm: Solver
    ensemble: Ensemble = UNIFORM

    @property
    def size(self) -> FormulaSize:
        return FormulaSize(self.k, self.d, self.n, self.max_clause_count)

    def memory(self) -> float:
        return self.algorithm.estimate_memory(self.size)

    def work(self) -> float:
        return self.algorithm.estimate_work(self.size)

    def scale_down(self) -> Self | None:
        if smaller_point := super().scale_down():
            return smaller_point
        solver = self.algorithm.scale_down(self.size)
        return None if solver is None else self.model_copy(update={"algorithm": solver})

    @model_validator(mode="after")
    def _check_solver_requirements(self) -> Self:
        self.algorithm.check_requirements(self.k, self.n)
        return self


@solve.instances(version=2, samples=100)
def solve_formula(point: SolvedFormulas, keys: Keys) -> Values:
    cnf = from_formula(point.formula(keys))
    result, frozen_count = solve_and_verify(point.algorithm, cnf, keys.other)
    steps = {"failed": None, "censored": UNDECIDED, "undecided": UNDECIDED}
    values = {
        "success": result.status == "solved",
        "steps": steps.get(result.status, result.steps / cnf.n),
        "frozen": None if frozen_count is None else frozen_count / cnf.n,
        "violated": None if result.violated_count is None else result.violated_count / cnf.n,
        "branching": result.branching,
    }
    return {**values, "success": UNDECIDED, "frozen": UNDECIDED} if result.status == "undecided" else values
