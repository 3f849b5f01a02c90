"""The status of a threshold estimate, and the reason that is shown for every status but `done`."""

from collections.abc import Sequence

from randsat_ray.search.specification import Status, TransitionKind
from randsat_ray.search.strategies.base import Step

PARTIAL_REASON = "The search has not finished. Run the sweep again to continue."
IMPRECISE_REASON = (
    "The error is above `stderr`: `max_samples` is exhausted, or the axis spacing or the numerical error "
    "allows no finer step. Raise `max_samples` or `stderr`."
)
UNRELIABLE_REASON = (
    "The location depends on probes that are unconverged, undecided or not yet confirmed. "
    "Raise `iterations` or `budget`, and `max_samples`."
)
UNDETERMINED_REASON = (
    "The probes do not show whether the range contains a transition: they are unconverged, undecided or too "
    "few. Raise `iterations` or `budget`, and `max_samples`."
)
NOT_BRACKETED_REASONS = {
    "crossing": (
        "The quantity is not on opposite sides of `level` at the ends of the range. "
        "Change `level` or `between`."
    ),
    "onset": (
        "The range does not contain the whole onset: most samples must be zero at its lower end, and nonzero "
        "above it. Widen `between`, or search for the crossing of a `level`."
    ),
    "jump": "The quantity is defined at too few probes in the range. Change `between`.",
}
ABSENT_JUMP_REASON = (
    "No jump exceeds 2% of the quantity's span over the range. To find a smaller one, narrow `between`."
)
ABSENT_WINDOW_REASON = "The quantity changes sign at no probe. To find a narrower window, narrow `between`."

IMPRECISE_LIMIT_REASON = f"{IMPRECISE_REASON} Larger sizes also help."
POOR_FIT_REASON = (
    "The locations follow no power of n, even with corrections. Drop the smallest sizes, and add larger ones."
)
UNBOUNDED_LIMIT_REASON = (
    "These sizes cannot bound the limit: only two are located, or the drift is too slow. "
    "Add larger sizes, or give `exponent`."
)
CORRECTIONS_REASON = (
    "Corrections to scaling keep the error above `stderr` at these sizes. "
    "Add larger sizes, give `exponent`, or raise `stderr`."
)


def classify_location(is_precise: bool, is_unreliable: bool, is_final: bool) -> tuple[Status, str | None]:
    """Return the status of a location, and its reason."""
    if not is_final:
        return "partial", PARTIAL_REASON
    if is_unreliable:
        return "unconverged", UNRELIABLE_REASON
    return ("done", None) if is_precise else ("unconverged", IMPRECISE_REASON)


def classify_missing_location(
    find: TransitionKind, steps: Sequence[Step], is_final: bool
) -> tuple[Status, str]:
    """Return the status and the reason for sizes whose current `steps` have no location."""
    if not is_final and any(step.requests for step in steps):
        return "partial", PARTIAL_REASON
    if all(step.is_undetermined for step in steps):
        return "unconverged", UNDETERMINED_REASON
    if all(step.is_absent for step in steps):
        return "absent", ABSENT_JUMP_REASON if find == "jump" else ABSENT_WINDOW_REASON
    return "not_bracketed", NOT_BRACKETED_REASONS[find]
