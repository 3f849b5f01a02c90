"""Why rows are not `done`: one line for each status and reason, with counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from randsat_ray.formats.tables import replace_unprintable
from randsat_ray.formats.units import format_count
from randsat_ray.store.reader import Reader

MAX_LINES_PER_STATUS = 5
MAX_NAMES = 6

SWEEP_FILTER = "sweep = COALESCE(:sweep, sweep)"  # NULL selects all sweeps

# The view `results` would scan every point. CROSS JOIN fixes SQLite's join order, so that it scans
# only the partial index `estimates_not_done`.
_STORED_REASONS = """
    SELECT e.in_domain, e.reason, e.quantity, COUNT(*)
    FROM sweeps s CROSS JOIN {table} e CROSS JOIN requests r CROSS JOIN points p CROSS JOIN methods m
    WHERE s.name = COALESCE(:sweep, s.name) AND e.reason IS NOT NULL AND {condition}
      AND r.sweep = s.id AND r.point = e.point AND r.estimate_sample_count = e.sample_count
      AND r.state = 'done' AND NOT r.is_probe
      AND p.id = e.point AND m.id = p.method AND NOT m.is_outdated
    GROUP BY e.in_domain, e.reason, e.quantity
"""
_POINT_REASONS = f"""
    SELECT state_reason, experiment, method, COUNT(*) FROM listed_points
    WHERE {SWEEP_FILTER} AND {{condition}} GROUP BY state_reason, experiment, method
"""
_SEARCH_REASONS = f"""
    SELECT status, reason, name, COUNT(*) FROM thresholds
    WHERE {SWEEP_FILTER} AND search_id IS NOT NULL AND status <> 'done' GROUP BY status, reason, name
"""


class ReasonCount(NamedTuple):
    """The number of rows with one status, reason and name."""

    status: str
    reason: str | None
    name: str  # of a quantity, method or search
    row_count: int
    noun: str  # what a row is, such as "point"


def format_reasons(counts: Iterable[ReasonCount]) -> str:
    """Return one line for each status and reason, with the most frequent reasons of each status first."""
    groups_by_status: dict[str, dict[tuple[str | None, str], list[ReasonCount]]] = defaultdict(dict)
    for count in counts:
        groups_by_status[count.status].setdefault((count.reason, count.noun), []).append(count)
    lines = []
    for status, groups_by_reason in groups_by_status.items():
        groups = sorted(groups_by_reason.values(), key=lambda group: -sum(count.row_count for count in group))
        for group in groups[:MAX_LINES_PER_STATUS]:
            total = format_count(sum(count.row_count for count in group), group[0].noun)
            names = format_names(count.name for count in group)
            lines.append(f"{status}, {total}{names}: {group[0].reason or ''}")
        if omitted_count := len(groups[MAX_LINES_PER_STATUS:]):
            lines.append(
                f"{status}: {format_count(omitted_count, 'more reason')}. Select `reason` with `randsat sql`."
            )
    return "".join(f"{replace_unprintable(line)}\n" for line in lines)


def format_names(names: Iterable[str]) -> str:
    """Return the distinct names in parentheses after a space, or "" if there are none."""
    distinct_names = sorted(set(filter(None, names)))
    shown_names = [*distinct_names[:MAX_NAMES], *(["..."] if len(distinct_names) > MAX_NAMES else [])]
    return f" ({', '.join(shown_names)})" if shown_names else ""


def count_result_reasons(reader: Reader, sweep: str | None) -> Iterator[ReasonCount]:
    """Count the rows of finished points that are not `done`, in `sweep` or in all sweeps."""
    for table, condition, noun in (("estimates", "TRUE", "result"), ("bins", "e.bin = 0", "histogram")):
        query = _STORED_REASONS.format(table=table, condition=condition)
        for in_domain, reason, quantity, count in reader.run_query(query, sweep=sweep).rows:
            yield ReasonCount("unconverged" if in_domain else "out_of_domain", reason, quantity, count, noun)
    if reader.run_query("SELECT 1 FROM methods WHERE is_outdated LIMIT 1").rows:
        yield from _count_points(reader, sweep, "outdated", "state = 'done' AND is_outdated")


def count_failure_reasons(reader: Reader, sweep: str) -> Iterator[ReasonCount]:
    """Count the failed points of `sweep`."""
    return _count_points(reader, sweep, "failed", "state = 'failed'")


def count_partial_reasons(reader: Reader, sweep: str | None, point_count: int) -> Iterator[ReasonCount]:
    """Yield one count for all `point_count` partial points, which have the same reason."""
    query = f"SELECT state_reason FROM listed_points WHERE {SWEEP_FILTER} AND state = 'partial' LIMIT 1"
    for (reason,) in reader.run_query(query, sweep=sweep).rows if point_count else ():
        yield ReasonCount("partial", reason, "", point_count, "point")


def count_search_reasons(reader: Reader, sweep: str | None) -> Iterator[ReasonCount]:
    """Count the searched thresholds that are not `done`, in `sweep` or in all sweeps."""
    for status, reason, name, count in reader.run_query(_SEARCH_REASONS, sweep=sweep).rows:
        yield ReasonCount(status, reason, name, count, "threshold")


def _count_points(reader: Reader, sweep: str | None, status: str, condition: str) -> Iterator[ReasonCount]:
    query = _POINT_REASONS.format(condition=condition)
    for reason, experiment, method, count in reader.run_query(query, sweep=sweep).rows:
        yield ReasonCount(status, reason, f"{experiment} by {method}", count, "point")
