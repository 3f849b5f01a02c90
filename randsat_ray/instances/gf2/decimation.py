"""The numbers of implied, locked and frozen variables along the decimation of an XOR system."""

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances.xor_systems import Indices, System
from randsat_ray.instances.xorsat_freezing import compute_freezing
from randsat_ray.instances.xorsat_warnings import compute_implied_stages, compute_locked_stages


def compute_decimation_counts(
    system: System, fixed_counts: NDArray[np.int64], exact: bool
) -> dict[str, NDArray[np.int64]]:
    """Return each quantity as an array parallel to `fixed_counts`.

    Args:
        fixed_counts: Shape (points,), in any order. Point i fixes the first `fixed_counts[i]` variables.
        exact: Whether to run Gaussian elimination.

    Returns:
        "implied" and "locked", and if `exact` also "frozen", "nullity", "bp_error" and "reconstruction".
    """
    sorted_counts, point_stages = np.unique(fixed_counts, return_inverse=True)

    def count_variables(first_stages: Indices) -> NDArray[np.int64]:
        return np.bincount(first_stages, minlength=len(sorted_counts)).cumsum()[point_stages]

    locked_stages = compute_locked_stages(system, sorted_counts)
    counts = {
        "implied": count_variables(compute_implied_stages(system, sorted_counts)),
        "locked": count_variables(locked_stages),
    }
    if exact:
        nullities, frozen_stages = compute_freezing(system, sorted_counts)
        counts["frozen"], counts["nullity"] = count_variables(frozen_stages), nullities[point_stages]
        counts["bp_error"] = counts["frozen"] - counts["implied"]
        # Not locked minus frozen, because short cycles freeze a few variables that are not locked.
        locked_and_frozen = count_variables(np.maximum(locked_stages, frozen_stages))
        counts["reconstruction"] = counts["locked"] - locked_and_frozen
    return counts
