"""The commands `run`, `plan`, `submit` and `merge`, which fill the store or forecast the cost of that."""

import functools
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from randsat_ray.cli.options import (
    DbOption,
    FormatOption,
    LoadOption,
    TableFormat,
    load_user_files,
    open_reader,
    print_table,
)
from randsat_ray.formats.units import format_count

if TYPE_CHECKING:
    from randsat_ray.store.merge import MergeReport
    from randsat_ray.store.url import DatabaseUrl

logger = logging.getLogger(__name__)

MAX_LOGGED_CONFLICTS = 10

SweepFilesArgument = Annotated[list[Path], typer.Argument(metavar="SWEEP...", help="Sweep files.")]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="The maximum number of workers. [default: one per CPU]")
]
TimeLimitOption = Annotated[
    str | None,
    typer.Option(metavar="23h", help="Stop cleanly after this duration. [default: Slurm's deadline]"),
]


def run_sweep_files(
    sweep_paths: SweepFilesArgument,
    db: DbOption = None,
    workers: WorkersOption = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="RAY",
            help="The Ray cluster: HOST:PORT or auto. [default: $RAY_ADDRESS, else a private local Ray]",
        ),
    ] = None,
    time_limit: TimeLimitOption = None,
    shard_text: Annotated[
        str | None, typer.Option("--shard", metavar="I/N", help="Run only shard I of N, counting from 0.")
    ] = None,
    load: LoadOption = None,
) -> None:
    """Compute and store the missing samples, then print a summary."""
    from randsat_ray.cli.progress_bar import open_progress
    from randsat_ray.cli.summary import print_summary
    from randsat_ray.scheduler.cancellation import CancellationToken
    from randsat_ray.scheduler.runner import run_sweeps
    from randsat_ray.scheduler.time_limit import resolve_time_limit
    from randsat_ray.store.url import DatabaseUrl
    from randsat_ray.sweep.reader import read_sweep
    from randsat_ray.sweep.shards import Shard

    cancellation = CancellationToken(resolve_time_limit(time_limit))
    shard = Shard.from_text(shard_text)
    load_user_files(load)
    sweeps = [read_sweep(path) for path in dict.fromkeys(sweep_paths)]
    url = DatabaseUrl.from_argument(db)
    exit_status = run_sweeps(sweeps, url, cancellation, shard, workers, address, open_progress)
    if not cancellation.is_cancelled():
        for sweep in sweeps:
            print_summary(open_reader(db), sweep.name)
    raise typer.Exit(exit_status)


def plan_sweep(
    sweep: Annotated[Path, typer.Argument(help="A sweep file.")],
    db: DbOption = None,
    table_format: FormatOption = TableFormat.TABLE,
    load: LoadOption = None,
) -> None:
    """Validate a sweep, and forecast its time and memory from short trial runs."""
    from randsat_ray.cli.plan import build_forecast_table, forecast_remaining_work, format_forecast_total
    from randsat_ray.store.url import DatabaseUrl
    from randsat_ray.sweep.reader import read_sweep

    load_user_files(load)
    forecasts = forecast_remaining_work(read_sweep(sweep), DatabaseUrl.from_argument(db))
    print_table(build_forecast_table(forecasts), table_format)
    logger.info(format_forecast_total(forecasts))


def submit_sweep_files(
    sweep_paths: SweepFilesArgument,
    address: Annotated[
        str,
        typer.Option(
            metavar="URL",
            envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"],
            help="The URL of the Ray dashboard.",
        ),
    ],
    db: Annotated[
        str,
        typer.Option(
            "--db", metavar="DB", envvar="RANDSAT_DB", help="The store's path or URL on the head node."
        ),
    ],
    workers: WorkersOption = None,
    time_limit: TimeLimitOption = None,
    load: LoadOption = None,
) -> None:
    """Run sweeps as a Ray job, stream its log, and exit with its status."""
    from randsat_ray.scheduler.ray import jobs
    from randsat_ray.scheduler.runner import check_sweeps
    from randsat_ray.scheduler.time_limit import resolve_time_limit
    from randsat_ray.sweep.reader import read_sweep

    load_user_files(load)
    unique_paths = list(dict.fromkeys(sweep_paths))
    check_sweeps([read_sweep(path) for path in unique_paths], workers)
    run_options = [f"--workers={workers}"] if workers else []
    if time_limit is not None:
        resolve_time_limit(time_limit)  # rejects a malformed limit before the job starts
        run_options.append(f"--time-limit={time_limit}")
    write_log = functools.partial(print, end="", file=sys.stderr, flush=True)
    raise typer.Exit(jobs.submit_job(unique_paths, load or [], address, db, run_options, write_log))


def merge_into_store(
    stores: Annotated[list[str], typer.Argument(metavar="STORE...", help="Paths or URLs of source stores.")],
    db: DbOption = None,
    load: LoadOption = None,
) -> None:
    """Copy the results of other stores into --db. Merging is idempotent."""
    from randsat_ray.store.database import Database
    from randsat_ray.store.merge import merge_stores
    from randsat_ray.store.url import DatabaseUrl

    load_user_files(load)
    sources = [open_reader(store) for store in stores]
    with Database(DatabaseUrl.from_argument(db)) as database:
        for source in sources:
            _log_merge_report(merge_stores(source, database), source.url, database.url)


def _log_merge_report(report: MergeReport, source: DatabaseUrl, destination: DatabaseUrl) -> None:
    added_samples = format_count(report.added_sample_count, "new sample")
    logger.info(f"{source}: {format_count(report.point_count, 'point')}, {added_samples}")
    for difference in report.sweep_differences:
        logger.info(f"  {difference}")
    for chunk in report.damaged_chunks:
        logger.info(f"  Not merged: {chunk}. Run the sweep on {destination} to recompute them.")
    if report.conflicts:
        points = format_count(len(report.conflicts), "point")
        logger.info(f"  The stores disagree beyond rounding at {points}; {destination} keeps its samples.")
    for point_id, sample_indices in report.conflicts[:MAX_LOGGED_CONFLICTS]:
        samples = format_count(len(sample_indices), "sample")
        logger.info(f"  point {point_id} differs in {samples}, first at index {sample_indices[0]}")
