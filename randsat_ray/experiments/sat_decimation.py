import contextlib
import math
from typing import Any

import numpy as np
from pydantic import Field

from randsat_ray.declaration import Curves, Domain, Experiment, HeatMap, Keys, Mean, Reading, Values
from randsat_ray.declaration.readings import Records
from randsat_ray.experiments._counting import UNDECIDED
from randsat_ray.experiments._domains import BELOW_CONDENSATION, CONDENSATION, is_below_condensation
from randsat_ray.experiments._guided_decimation import GuidedDecimationFormulas
from randsat_ray.experiments._jumps import is_near_xorsat_boundary
from randsat_ray.experiments._population import (
    SINGLE_PRECISION_ERROR,
    convert_to_readings,
    require_one_branch,
    require_small_spread,
)
from randsat_ray.experiments._reconstruction import ReconstructionPopulation
from randsat_ray.instances.beliefs import beliefs
from randsat_ray.instances.counting.budget import BudgetExceededError
from randsat_ray.instances.message_passing.guided_decimation import Decimation
from randsat_ray.instances.propagation.components import extract_residual_formula
from randsat_ray.population.models import sat_decimation as dynamics
from randsat_ray.rounding import round_half_up

# With uniform marginals, unit propagation follows the equation of XORSAT at the degree d / (2^k - 1).
# Biased marginals shift its jump as if that degree were larger, by at most the last of these factors.
DEGREE_FACTORS, THREE_SAT_DEGREE_FACTORS = (1.0, 1.05, 1.1), (1.0, 1.1, 1.25)
MAX_WINDOW_N = 3000  # the window at this n covers the error of that approximation in theta


def may_implied_jump(point: Any) -> bool:
    if not (hasattr(point, "n") and point.k >= 3 and 0 < point.theta < 1):
        return False
    degree = point.d / (2**point.k - 1)
    return any(
        is_near_xorsat_boundary(
            "propagation", point.k, factor * degree, point.theta, min(point.n, MAX_WINDOW_N)
        )
        for factor in (THREE_SAT_DEGREE_FACTORS if point.k == 3 else DEGREE_FACTORS)
    )


def is_from_population(records: Records) -> bool:
    return "entropy_gap" in (records.dtype.names or ())


def select_larger_branch(records: Records) -> Records:
    """Return each run's entropy from the initial condition whose mean entropy is larger.

    A run stores the larger of its own two entropies, so the other one is recovered from `entropy_gap`.
    """
    if not (is_from_population(records) and len(records)):
        return records["entropy"]
    column = require_one_branch("entropy", "entropy_gap")(records).copy()
    gaps = records["entropy_gap"]["value"]
    column["value"] += (gaps if gaps.mean() > 0 else 0) - np.maximum(gaps, 0)
    return column


def select_implied(records: Records) -> Records:
    return require_small_spread(records["implied"]) if is_from_population(records) else records["implied"]


decimation = Experiment(
    "sat.decimation",
    "The residual formula of random k-SAT after a fraction theta of the variables is fixed to a uniform "
    "solution. The limit is a prediction of the cavity method, and holds only below the condensation density "
    "of the undecimated formula. On formulas it follows guided decimation, "
    "averaged over the runs that have not reached a conflict.",
    quantities={
        "entropy": Mean(
            "log of the number of remaining solutions, divided by n",
            label="residual entropy",
            between=(0, math.log(2)),
            combine=select_larger_branch,
            domain=Domain(
                f'{BELOW_CONDENSATION}, or with `guide = "oracle"`',
                lambda point: getattr(point, "guide", "") == "oracle" or is_below_condensation(point),
                alternative='Lower `d`, or use the method `instances` with `guide = "oracle"` at small `n`.',
                boundary=CONDENSATION,
            ),
        ),
        "implied": Mean(
            "fraction of the variables that are fixed, or forced by unit propagation",
            label="implied fraction",
            between=(0, 1),
            may_jump=may_implied_jump,
            combine=select_implied,
            domain=Domain(
                BELOW_CONDENSATION,
                is_below_condensation,
                alternative="Lower `d`, or use the method `instances`.",
                boundary=CONDENSATION,
                methods=["population"],
            ),
        ),
        "entropy_gap": Mean(
            "entropy from the informed initial condition minus that from the uninformed one",
            label="entropy gap",
            guide="correlation",
            combine=require_one_branch("entropy_gap"),
        ),
        "correlation": Mean(
            "point-to-set correlation of a variable with the fixed and distant values of the solution",
            label="correlation",
            between=(0, 1),
            combine=require_one_branch("correlation", "entropy_gap"),
        ),
    },
    figures=[HeatMap(x="d", y="theta"), Curves(x="theta", y="implied"), Curves(x="theta", y="entropy")],
    example={
        "k": 4,
        "alpha": 7,
        "theta": {"from": 0.1, "to": 0.9, "step": 0.2},
        "population_size": 16384,
        "n": 300,
        "samples": 4,
    },
)


class DecimatedPopulation(ReconstructionPopulation):
    theta: float = Field(ge=0, le=1, description="fraction of the variables that are fixed")


class PartiallyDecimatedFormulas(GuidedDecimationFormulas):
    theta: float = Field(ge=0, le=1, description="fraction of the n decimation steps that are completed")


@decimation.population(version=1, least_error=SINGLE_PRECISION_ERROR)
def run_population_dynamics(point: DecimatedPopulation, keys: Keys) -> Values:
    result = dynamics.estimate_decimation(
        point.k, point.d, point.theta, point.population_size, point.iterations, keys.other
    )
    return convert_to_readings(result._asdict())


@decimation.instances(version=3, samples=100, curve="theta", without=["entropy_gap", "correlation"])
def measure_decimation_curve(points: list[PartiallyDecimatedFormulas], keys: Keys) -> list[Values]:
    """Return `entropy` and `implied` at each theta of one run. After a conflict they are undefined."""
    n = points[0].n
    step_counts = [round_half_up(point.theta, n) for point in points]
    values_by_step: dict[int, Values] = {
        step_count: {"entropy": UNDECIDED, "implied": UNDECIDED} for step_count in step_counts
    }
    with contextlib.suppress(BudgetExceededError):
        run = points[0].create_decimation(keys)
        for step_count in sorted(values_by_step):
            run.advance_to(step_count)
            values_by_step[step_count] = {"entropy": None, "implied": None}
            if run.is_alive:
                values_by_step[step_count] = {
                    "entropy": _measure_entropy(run, n),
                    "implied": run.assigned_count / n,
                }
    return [values_by_step[step_count] for step_count in step_counts]


def _measure_entropy(run: Decimation, n: int) -> Reading:
    if (log_count := run.compute_log_count()) is not None:
        return Reading(log_count / n)
    # The guide's BP may oscillate around a fixed point that damped BP reaches. The run keeps its messages.
    damped_result = beliefs(extract_residual_formula(run.partial))
    return Reading(damped_result.log_count / n, converged=damped_result.converged)
