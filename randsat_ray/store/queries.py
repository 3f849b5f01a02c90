"""Read-only queries on internal tables, for the commands that plan and summarize a run."""

from sqlalchemy import func, select

from randsat_ray.formats.tables import Table
from randsat_ray.store import bulk
from randsat_ray.store.reader import Reader
from randsat_ray.store.tables import chunks, points, requests, searches, sweeps
from randsat_ray.sweep.reader import Sweep

_RESULTS_WITH_THEORY = """
    SELECT l.*, e.value AS theory FROM listed_estimates l
    LEFT JOIN points p ON p.point_id = l.theory_point_id
    LEFT JOIN estimates e ON e.point = p.id AND e.sample_count = 1 AND e.quantity = l.quantity AND e.converged
    WHERE l.sweep = :sweep AND NOT l.is_probe LIMIT :max_rows
"""


def read_stored_progress(reader: Reader, sweep: Sweep) -> tuple[dict[str, int], set[str]]:
    """Return how much of `sweep` is stored, whether or not it has been registered.

    Returns:
        The stored sample count of each point by identifier, which is an upper bound if chunks overlap,
        and the identifiers of the points and searches that need no more samples.
    """
    stop_index = func.max(chunks.c.first_index + chunks.c.sample_count)
    counts_query = select(points.c.point_id, func.sum(chunks.c.sample_count), stop_index).join(chunks)
    done_query = select(points.c.point_id, requests.c.sampling_target).join(requests).filter_by(state="done")
    sample_counts: dict[str, int] = {}
    with reader.open_connection() as connection:
        done_ids = set(connection.scalars(select(searches.c.search_id).filter_by(state="done")))
    for page in bulk.split_into_pages(sweep.requests):
        is_in_page = points.c.point_id.in_(page)
        with reader.open_connection() as connection:
            counts = connection.execute(counts_query.where(is_in_page).group_by(points.c.point_id)).all()
            done_targets = connection.execute(done_query.where(is_in_page)).all()
        sample_counts |= {point_id: int(min(total, stop)) for point_id, total, stop in counts}
        done_ids |= {
            point_id
            for point_id, text in done_targets
            if text == sweep.requests[point_id].sampling_target.text
        }
    return sample_counts, done_ids | {
        point_id
        for point_id, sample_count in sample_counts.items()
        if sample_count >= sweep.requests[point_id].sampling_target.max_sample_count
    }


def read_results_with_theory(reader: Reader, sweep_name: str, max_rows: int) -> Table:
    """Return up to `max_rows` results of a sweep's studies, in no particular order.

    The columns include those of `results`, `point_row`, and `theory` (NULL unless it converged).
    """
    return reader.run_query(_RESULTS_WITH_THEORY, sweep=sweep_name, max_rows=max_rows)


def has_searches(reader: Reader, sweep_name: str) -> bool:
    """Return whether the store has a threshold search of the sweep."""
    query = select(searches.c.search_id).join(sweeps).where(sweeps.c.name == sweep_name)
    with reader.open_connection() as connection:
        return connection.scalar(query.limit(1)) is not None


def is_in_alpha(reader: Reader, sweep_name: str) -> bool:
    """Return whether the sweep gives no density as `d`, so that its tables and figures should use `alpha`."""
    with reader.open_connection() as connection:
        return bool(connection.scalar(select(sweeps.c.in_alpha).filter_by(name=sweep_name)))
