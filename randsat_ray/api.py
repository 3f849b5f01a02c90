"""The Python interface. Every function raises InputError for an invalid argument, sweep or store."""

import operator
import os
import signal
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from randsat_ray.axes import AXES
from randsat_ray.declaration import catalogue
from randsat_ray.formats.frames import RESULT_TYPES, build_results_frame
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.in_process import compute_sweep
from randsat_ray.scheduler.time_limit import resolve_time_limit
from randsat_ray.sweep.accumulator import Summary
from randsat_ray.sweep.reader import Sweep, read_sweep
from randsat_ray.sweep.shards import Shard

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from randsat_ray.store.reader import Reader

FilePath = str | os.PathLike[str]

_PARAMETER_COLUMNS = (*AXES, "options")  # of `Point.to_columns`
_FAILED_POINT_COLUMNS = {
    **dict.fromkeys(["value", "stderr", "ci_low", "ci_high"]),
    "samples": 0,
    "undecided": 0,
    "cpu_seconds": 0.0,
    "status": "failed",
}


def run(
    sweep: FilePath | Mapping[str, object],
    db: FilePath | None = None,
    *,
    workers: int | None = None,
    address: str | None = None,
    time_limit: str | float | None = None,
    shard: str | None = None,
) -> pd.DataFrame:
    """Compute and store a sweep's missing samples, as `randsat run` does. Return its rows of `results`.

    Progress goes to the logger `randsat_ray` at level INFO, and failed points at level WARNING.
    Ctrl-C stores the finished samples, and then raises KeyboardInterrupt.

    Args:
        sweep: The path of a sweep file, or a dict with the same keys.
        db: The store's path or URL; by default $RANDSAT_DB, or else randsat.db.
        workers: The maximum number of workers; by default one per CPU.
        address: HOST:PORT or "auto" of a Ray cluster; by default $RAY_ADDRESS, or else a private local Ray.
            It is ignored if this process is already connected to Ray.
        time_limit: Seconds, or a duration such as "23h"; by default Slurm's deadline. Points that are
            unfinished at the limit have the status `partial`.
        shard: "I/N", to run only shard I of N, counting from 0.
    """
    from randsat_ray.scheduler.runner import run_sweeps
    from randsat_ray.store.reader import Reader
    from randsat_ray.store.url import DatabaseUrl

    cancellation = CancellationToken(resolve_time_limit(time_limit))
    url = DatabaseUrl.from_argument(db)
    parsed_sweep = read_sweep(sweep if isinstance(sweep, Mapping) else Path(sweep))
    run_sweeps([parsed_sweep], url, cancellation, Shard.from_text(shard), workers, address)
    if cancellation.signal:
        signal.raise_signal(cancellation.signal)  # the caller's handler has been restored
    sweep_name = parsed_sweep.name
    del parsed_sweep  # frees a large sweep's points before its rows are read
    return build_results_frame(Reader(url).read_results(sweep_name))


def compute(experiment: str, *, seed: int = 0, **keys: object) -> pd.DataFrame:
    """Compute one study in this process, without Ray or a store. Return the rows that `run` would return.

    Points that fail have the status `failed`, and cause one RuntimeWarning.

    Args:
        experiment: A name such as "sat.entropy".
        seed: The sweep's seed.
        keys: The other keys of a `[[study]]` block, such as `method`, `k`, `d` and `samples`.
    """
    sweep = read_sweep({"name": "compute", "seed": seed, "study": [{"experiment": experiment, **keys}]})
    allocation.check_memory([sweep])
    results = compute_sweep(sweep)
    if failed_ids := [point_id for point_id, result in results.items() if isinstance(result, str)]:
        first_failure = f"{sweep.requests[failed_ids[0]].point}: {results[failed_ids[0]]}"
        message = f"{len(failed_ids)} of the points failed, first {first_failure}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return build_results_frame(list(_generate_result_rows(sweep, results)))


def sql(query: str, db: FilePath | None = None) -> pd.DataFrame:
    """Run a query on a store, and return its rows.

    Args:
        query: One read-only statement, such as `SELECT * FROM thresholds`.
        db: The store, as for `run`.
    """
    columns, rows = _open_reader(db).run_user_query(query)
    return pd.DataFrame(list(rows), columns=list(columns))


def samples(point_id: str, db: FilePath | None = None) -> pd.DataFrame:
    """Return a row for each stored sample of a point, with its index, its quantities and its status.

    Args:
        point_id: A value of the column `point_id` in `results`.
        db: The store, as for `run`.
    """
    from randsat_ray.store.samples import read_samples

    return read_samples(_open_reader(db), point_id)


def plot(
    results: pd.DataFrame | FilePath,
    ax: Axes | None = None,
    x: str | None = None,
    y: str | Sequence[str] | None = None,
    where: str | Sequence[str] | None = None,
    db: FilePath | None = None,
    *,
    figure: str | None = None,
) -> Axes:
    """Draw one of the figures that `randsat plot` would write. Return the axes.

    Args:
        results: Rows of `results`, or the name or file of a stored sweep. Histograms and threshold
            searches need the latter.
        ax: The axes to draw on; by default those of a new pyplot figure. Calls on the same axes overlay.
        x: The parameter on the horizontal axis.
        y: The quantities to draw, or a second parameter for a heat map.
        where: Filters on the rows, such as "k=3, n>=1000".
        db: The store of the sweep, as for `run`.
        figure: The name of the figure to draw; by default the first.
    """
    from randsat_ray.figures.data import SweepData
    from randsat_ray.figures.planner import PlotRequest, plan_charts
    from randsat_ray.figures.user_axes import draw_selected_chart

    if isinstance(results, pd.DataFrame):
        data = SweepData.from_results(results)
    else:
        from randsat_ray.store.provenance import resolve_sweep_name

        reader = _open_reader(db)
        data = SweepData.from_store(reader, resolve_sweep_name(reader, os.fspath(results)))
    quantities = y if y is None or isinstance(y, str) else ",".join(y)
    request = PlotRequest(x, quantities, [where] if isinstance(where, str) else where or ())
    return draw_selected_chart(plan_charts(data, request), figure, ax)


def load(path: FilePath) -> None:
    """Execute the Python file at `path`, and register its experiments, solvers and ensembles."""
    catalogue.load_file(Path(path))


def _open_reader(db: FilePath | None) -> Reader:
    # Imported here, so that `compute` does not load SQLAlchemy.
    from randsat_ray.store.reader import Reader
    from randsat_ray.store.url import DatabaseUrl

    return Reader(DatabaseUrl.from_argument(db))


def _generate_result_rows(sweep: Sweep, results: Mapping[str, Summary | str]) -> Iterator[Sequence[object]]:
    """Yield the rows of the view `results` for the output of `compute_sweep`."""
    get_row = operator.itemgetter(*RESULT_TYPES)
    # One dict serves all rows, which is faster. Each row overwrites the columns that can differ.
    columns: dict[str, object] = {"sweep": sweep.name, "seed": sweep.seed}
    for point_id, result in results.items():
        point = sweep.requests[point_id].point
        method = point.method
        columns["point_id"], columns["experiment"] = point_id, method.experiment.name
        columns["method"], columns["version"] = method.name, method.version
        columns.update(zip(_PARAMETER_COLUMNS, point.to_columns(), strict=True))
        for quantity in method.scalar_quantities:
            columns["quantity"] = quantity
            if isinstance(result, str):
                columns.update(
                    _FAILED_POINT_COLUMNS, reason=f"{result}. Fix the cause, and run the sweep again."
                )
            else:
                estimate = result.estimates[quantity]
                columns["value"], columns["stderr"] = estimate.value, estimate.stderr
                columns["ci_low"], columns["ci_high"] = estimate.ci_low, estimate.ci_high
                columns["samples"], columns["undecided"] = estimate.samples, estimate.undecided
                columns["status"], columns["reason"] = estimate.status, estimate.reason
                columns["cpu_seconds"] = result.cpu_seconds
            yield get_row(columns)
