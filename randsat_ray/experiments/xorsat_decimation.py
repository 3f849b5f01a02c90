import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field

from randsat_ray.declaration import Curves, Domain, Experiment, HeatMap, Keys, Mean, Population, Values
from randsat_ray.declaration.readings import Records
from randsat_ray.experiments._elimination import DenseMatrixSize, EliminationFormulas
from randsat_ray.experiments._jumps import BoundaryName, compute_window_width, is_near_xorsat_boundary
from randsat_ray.experiments._population import convert_to_readings, require_small_spread
from randsat_ray.experiments._xorsat import DecimatedXorsatParameters
from randsat_ray.instances.gf2.decimation import compute_decimation_counts
from randsat_ray.instances.xor_systems import draw_system
from randsat_ray.instances.xorsat_freezing import compute_window_size
from randsat_ray.population.models import xorsat_warnings as dynamics
from randsat_ray.rounding import round_half_up
from randsat_ray.theory import xorsat
from randsat_ray.theory.xorsat import limits


def has_unbroken_symmetry(point: Any) -> bool:
    """Return whether the complement of each solution is a solution, so that no variable is frozen."""
    return bool(point.k % 2 == 0 and getattr(point, "fixed_count", point.theta) == 0)


def is_above_satisfiability(point: Any) -> bool:
    return bool(point.d > xorsat.compute_d_sat(point.k).value)


def may_cross_boundary(boundary: BoundaryName, point: Any) -> bool:
    if boundary == "propagation" and point.fixed_count == 0:
        return False
    if boundary == "condensation" and point.k % 2 == 0:
        if has_unbroken_symmetry(point):
            return False
        # The few fixed variables may all miss the core, and leave its symmetry unbroken.
        if is_above_satisfiability(point) and point.theta <= compute_window_width(point.n):
            return True
    return is_near_xorsat_boundary(boundary, point.k, point.d, point.theta, point.n)


def declare_fraction(description: str, label: str, jumps_at: list[BoundaryName], **options: Any) -> Mean:
    """Declare a fraction of the variables whose limit is discontinuous on the boundaries `jumps_at`."""

    def may_jump(point: Any) -> bool:
        return hasattr(point, "n") and any(may_cross_boundary(boundary, point) for boundary in jumps_at)

    return Mean(description, label=label, between=(0, 1), may_jump=may_jump, **options)


def compare_population_runs(quantity: str) -> Callable[[Records], Records]:
    """Return a `combine` that flags runs on different branches. Only formulas and theory have `nullity`."""
    return lambda records: (
        records[quantity]
        if "nullity" in (records.dtype.names or ())
        else require_small_spread(records[quantity])
    )


BROKEN_SYMMETRY = Domain(
    "for odd k, theta > 0, or d up to d_sat",
    lambda point: not (has_unbroken_symmetry(point) and is_above_satisfiability(point)),
    alternative="For even k the complement of a solution is a solution. Use a small positive `theta`.",
    boundary="satisfiability",
    methods=["theory"],
)

decimation = Experiment(
    "xorsat.decimation",
    "The implied, locked and frozen variables of random k-XORSAT after a fraction theta is fixed to a "
    "uniform solution. Every fraction includes the fixed variables.",
    quantities={
        "implied": declare_fraction(
            "fraction forced by unit propagation, which Warning Propagation marks n",
            "implied",
            ["propagation"],
            combine=compare_population_runs("implied"),
        ),
        "locked": declare_fraction(
            "fraction that Warning Propagation marks n or f",
            "locked",
            ["reconstruction"],
            combine=compare_population_runs("locked"),
        ),
        "frozen": declare_fraction(
            "fraction that is equal in all remaining solutions",
            "frozen",
            ["condensation"],
            domain=BROKEN_SYMMETRY,
        ),
        "nullity": Mean(
            "dimension of the remaining solutions, divided by n", label="nullity per variable", between=(0, 1)
        ),
        "bp_error": declare_fraction(
            "fraction that is frozen, but not implied",
            "missed by BP",
            ["condensation", "propagation"],
            domain=BROKEN_SYMMETRY,
        ),
        "reconstruction": declare_fraction(
            "fraction that is locked, but not frozen",
            "locked, not frozen",
            ["reconstruction", "condensation"],
            domain=BROKEN_SYMMETRY,
        ),
    },
    figures=[
        HeatMap(x="d", y="theta", boundaries="xorsat.boundaries"),
        Curves(x="theta", y="implied", label="implied fraction"),
        Curves(x="theta", y="nullity", name="entropy", times=math.log(2), label="entropy per variable"),
        Curves(x="theta", y=["implied", "locked", "frozen"], name="shares", label="fraction of variables"),
        Curves(x="theta", y=["bp_error", "reconstruction"], name="gaps", label="fraction of variables"),
    ],
    example={"k": 3, "d": 2.4, "theta": {"from": 0, "to": 0.2, "step": 0.02}, "n": 10000, "samples": 16},
)


class DecimatedPopulation(Population, DecimatedXorsatParameters):
    d: float = Field(ge=0, le=dynamics.MAX_D, description="mean degree")
    population_size: int = Population.make_size_field(dynamics.DEFAULT_SIZE, minimum=dynamics.MIN_SIZE)
    iterations: int = Population.make_iterations_field(
        dynamics.DEFAULT_ITERATIONS, minimum=dynamics.MIN_ITERATIONS
    )

    def memory(self) -> float:
        return dynamics.estimate_memory(self.d, self.population_size, self.iterations)

    def work(self) -> float:
        return self.population_size * self.iterations * self.k * (self.d + 4 * math.sqrt(self.d) + 1)


class DecimatedFormulas(DecimatedXorsatParameters, EliminationFormulas):
    @property
    def fixed_count(self) -> int:
        return round_half_up(self.theta, self.n)

    def estimate_dense_size(self) -> DenseMatrixSize:
        # On a curve, the elimination may keep as columns the variables that the next points fix.
        window_size = compute_window_size(self.n)
        row_count, column_count = self._estimate_dense_size_at(self.theta)
        return DenseMatrixSize(row_count + window_size * (1 + self.d), column_count + window_size)


@decimation.theory(version=1)
def compute_limits(point: DecimatedXorsatParameters) -> Values:
    return limits.compute_decimation_limits(point.k, point.d, point.theta)._asdict()


@decimation.population(version=1, without=["frozen", "nullity", "bp_error", "reconstruction"])
def run_population_dynamics(point: DecimatedPopulation, keys: Keys) -> Values:
    result = dynamics.estimate_fractions(
        point.k, point.d, point.theta, point.population_size, point.iterations, keys.other
    )
    return convert_to_readings(result._asdict())


@decimation.instances(version=1, samples=100, batched=True, curve="theta")
def measure_decimation_curves(points: list[DecimatedFormulas], keys: Keys) -> list[Values]:
    """Return the values at each theta of `points`, as arrays with one entry per formula of the batch."""
    first_point, fixed_counts = points[0], np.array([point.fixed_count for point in points])
    k, n = first_point.k, first_point.n
    curves = [
        compute_decimation_counts(draw_system(k, n, m, key), fixed_counts, first_point.exact)
        for m, key in zip(first_point.draw_clause_counts(keys), keys.formula, strict=True)
    ]
    fractions = {name: np.array([curve[name] for curve in curves]) / n for name in curves[0]}
    undefined_values = dict.fromkeys(decimation.quantities)
    return [
        undefined_values | {name: values[:, index] for name, values in fractions.items()}
        for index in range(len(points))
    ]
