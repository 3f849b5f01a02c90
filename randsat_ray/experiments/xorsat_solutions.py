from typing import Any

from randsat_ray.declaration import Curves, Experiment, Keys, Mean, Probability, Size, Values
from randsat_ray.experiments._elimination import EliminationFormulas
from randsat_ray.experiments._jumps import is_below_window_end
from randsat_ray.experiments._xorsat import XorsatParameters
from randsat_ray.instances.xorsat_solutions import compute_solution_statistics
from randsat_ray.theory import xorsat
from randsat_ray.theory.xorsat import limits


def may_core_jump(point: Any) -> bool:
    return is_below_window_end(point, xorsat.compute_d_core(point.k).value)


solutions = Experiment(
    "xorsat.solutions",
    "The satisfiability, nullity and 2-core size of a random k-XORSAT formula.",
    quantities={
        "satisfiable": Probability("the formula has a solution", label="probability of a solution"),
        "nullity": Mean(
            "dimension of the kernel of the matrix, divided by n",
            label="nullity per variable",
            between=(0, 1),
        ),
        "has_core": Probability("the 2-core is not empty", label="probability of a 2-core"),
        "core_variables": Size(
            "variables in the 2-core, divided by n",
            label="variables of the core",
            between=(0, 1),
            may_jump=may_core_jump,
        ),
        "core_clauses": Size(
            "clauses in the 2-core, divided by n", label="clauses of the core", may_jump=may_core_jump
        ),
    },
    figures=[
        Curves(x="d", y="satisfiable"),
        Curves(x="d", y="has_core"),
        Curves(
            x="d", y=["nullity", "core_variables", "core_clauses"], name="sizes", label="count per variable"
        ),
    ],
    example={"k": 3, "d": {"from": 2.3, "to": 2.9, "step": 0.05}, "n": [500, 2000], "samples": 500},
)


@solutions.theory(version=1)
def compute_limits(point: XorsatParameters) -> Values:
    return limits.compute_solution_limits(point.k, point.d)._asdict()


@solutions.instances(version=1, batched=True)
def measure_formulas(point: EliminationFormulas, keys: Keys) -> Values:
    statistics = compute_solution_statistics(
        point.k, point.n, point.draw_clause_counts(keys), keys.formula, point.exact
    )
    return {
        "satisfiable": statistics.satisfiable if point.exact else None,
        "nullity": statistics.nullity / point.n if point.exact else None,
        "has_core": statistics.core_clauses > 0,
        "core_variables": statistics.core_variables / point.n,
        "core_clauses": statistics.core_clauses / point.n,
    }
