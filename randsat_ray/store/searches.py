"""The stored state and results of threshold searches."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, delete, select

from randsat_ray.axes import AXES
from randsat_ray.search.specification import ProbePosition, ThresholdEstimate
from randsat_ray.statistics import ESTIMATOR_VERSION
from randsat_ray.store import bulk
from randsat_ray.store.tables import searches, threshold_estimates
from randsat_ray.sweep.points import to_canonical_json
from randsat_ray.sweep.searches import SearchState


def prune_searches(
    connection: Connection, sweep_row: int, identifiers: Collection[str]
) -> dict[str, dict[ProbePosition, int]]:
    """Delete the sweep's searches that are not among `identifiers`.

    Returns:
        For each search that was done, by identifier: the sample count of each of its probes.
    """
    query = select(*searches.c["search_id", "state", "probes"]).filter_by(sweep=sweep_row)
    rows = connection.execute(query).all()
    delete_searches(
        connection, sweep_row, [row.search_id for row in rows if row.search_id not in identifiers]
    )
    return {
        row.search_id: {(size, x): sample_count for size, x, sample_count in json.loads(row.probes)}
        for row in rows
        if row.state == "done"
    }


def write_search_states(connection: Connection, sweep_row: int, states: Sequence[SearchState]) -> None:
    """Store the probes and estimates of each of `states`, unless another driver has finished its search."""
    done_query = select(searches.c.search_id).filter_by(sweep=sweep_row, state="done")
    done_ids: set[str] = set()
    for page in bulk.split_into_pages(state.search.identifier for state in states):
        done_ids.update(connection.scalars(done_query.where(searches.c.search_id.in_(page))))
    changed_states = [state for state in states if state.search.identifier not in done_ids]
    search_rows, estimate_rows = [], []
    for state in changed_states:
        key = {"sweep": sweep_row, "search_id": state.search.identifier}
        search_rows.append(key | _build_search_row(state))
        estimate_rows += [key | _build_estimate_row(estimate) for estimate in state.estimates]
    delete_searches(connection, sweep_row, [state.search.identifier for state in changed_states])
    for table, rows in ((searches, search_rows), (threshold_estimates, estimate_rows)):
        names = table.c.keys()
        bulk.insert_missing(connection, table, names, [tuple(row[name] for name in names) for row in rows])


def delete_searches(connection: Connection, sweep_row: int, identifiers: Iterable[str]) -> None:
    """Delete searches of one sweep, with their estimates."""
    for page in bulk.split_into_pages(identifiers):
        for table in (searches, threshold_estimates):
            connection.execute(delete(table).where(table.c.sweep == sweep_row, table.c.search_id.in_(page)))


def _build_search_row(state: SearchState) -> dict[str, Any]:
    search = state.search
    point = search.make_endpoint_requests()[0].point
    columns = dict(zip((*AXES, "options"), point.to_columns(), strict=True))
    varied_names = {"n", search.axis} | ({"d", "alpha"} if search.axis in ("d", "alpha") else set())
    options = json.loads(str(columns["options"]))
    published, source = search.published or (None, None)
    return {
        "name": search.name,
        "experiment": search.method.experiment.name,
        "method": search.method.name,
        "quantity": search.quantity,
        "level": search.specification.level,
        "axis": search.axis,
        **{axis: None if axis in varied_names else columns[axis] for axis in AXES},
        "options": to_canonical_json({name: options[name] for name in options if name not in varied_names}),
        "published": published,
        "source": source,
        "state": state.state,
        "probes": json.dumps([(*position, sample_count) for position, sample_count in state.probes.items()]),
    }


def _build_estimate_row(estimate: ThresholdEstimate) -> dict[str, Any]:
    # SQLite would store a numpy integer as bytes.
    row = {
        name: value.item() if hasattr(value, "item") else value for name, value in estimate._asdict().items()
    }
    return row | {"size": estimate.size or 0, "estimator_version": ESTIMATOR_VERSION}
