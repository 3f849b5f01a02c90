"""Running several sweeps on one store and one pool of workers."""

import logging
import os
from collections.abc import Sequence
from enum import IntEnum

from randsat_ray.checkpoints import CheckpointPolicy
from randsat_ray.declaration import catalogue
from randsat_ray.errors import InputError
from randsat_ray.formats.units import format_count, format_duration
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.progress import ProgressFactory, log_progress
from randsat_ray.scheduler.ray.jobs import check_store_outlives_job
from randsat_ray.scheduler.ray.lazy_pool import LazyPool, PoolOptions, is_ray_initialized
from randsat_ray.scheduler.ray.remote_cluster import resolve_cluster_address
from randsat_ray.scheduler.recorder import RunReport
from randsat_ray.scheduler.sweep_run import RunOptions, run_sweep
from randsat_ray.scheduler.worker_manager import WorkerManager
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.registration import check_methods
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.shards import Shard

logger = logging.getLogger(__name__)

MAX_WORKERS = 100_000
DEFAULT_WORKER_TIMEOUT_SECONDS = 60


class ExitStatus(IntEnum):
    DONE = 0
    FAILED = 1
    STOPPED = 3


def run_sweeps(
    sweeps: Sequence[Sweep],
    url: DatabaseUrl,
    cancellation: CancellationToken,
    shard: Shard,
    workers: int | None = None,
    address: str | None = None,
    open_progress: ProgressFactory = log_progress,
) -> ExitStatus:
    """Compute and store the missing samples of each sweep in turn.

    Args:
        workers: The maximum number of workers; by default one for each CPU.
        address: HOST:PORT or "auto" of a Ray cluster; by default $RAY_ADDRESS, or else a private Ray.

    Raises:
        InputError: If an argument, an environment variable or the store cannot be used.
    """
    check_store_outlives_job(url)
    pool_options = _create_pool_options(sweeps, workers, address)
    interval_seconds = _read_seconds("RANDSAT_CHECKPOINT_INTERVAL", CheckpointPolicy().interval_seconds)
    options = RunOptions(CheckpointPolicy(interval_seconds), open_progress)
    status = ExitStatus.DONE
    try:
        with (
            cancellation,
            Database(url, cancellation.is_cancelled) as database,
            LazyPool(pool_options, cancellation) as pool,
        ):
            check_methods(database, sweeps)
            worker_manager = WorkerManager(pool)
            for sweep in sweeps:
                report = run_sweep(sweep, shard, database, worker_manager, cancellation, options)
                _log_report(report)
                status = max(status, ExitStatus[report.outcome.upper()])
                if cancellation.is_cancelled():
                    # The sweeps that were not reached may have work left.
                    status = status if sweep is sweeps[-1] or report.is_stuck else ExitStatus.STOPPED
                    break
    except RetryCancelledError:
        status = ExitStatus.STOPPED
    if status == ExitStatus.STOPPED:
        logger.warning("Stopped early. Run the same command again to resume.")
    return status


def check_sweeps(sweeps: Sequence[Sweep], workers: int | None) -> None:
    """Raise InputError if `workers` is out of range, or two sweeps have the same name."""
    if workers is not None and not (type(workers) is int and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"--workers {workers!r} is not a whole number from 1 to {MAX_WORKERS}")
    locations: dict[str, str] = {}
    for sweep in sweeps:
        if locations.setdefault(sweep.name, sweep.source_location) != sweep.source_location:
            raise InputError(
                f"{locations[sweep.name]} and {sweep.source_location} have the same name, '{sweep.name}', "
                "so one would replace the other. Give each its own `name`."
            )


def _create_pool_options(sweeps: Sequence[Sweep], workers: int | None, address: str | None) -> PoolOptions:
    check_sweeps(sweeps, workers)
    timeout_seconds = _read_seconds("RANDSAT_WORKER_TIMEOUT", DEFAULT_WORKER_TIMEOUT_SECONDS)
    address = None if is_ray_initialized() else resolve_cluster_address(address)
    if address is None and not is_ray_initialized():
        allocation.check_memory(sweeps)
    sources = catalogue.get_required_sources(method for sweep in sweeps for method in sweep.methods)
    return PoolOptions(address, workers, sources, timeout_seconds)


def _read_seconds(variable: str, default: float) -> float:
    if not (text := os.environ.get(variable)):
        return default
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"${variable} = {text} is not a whole number of seconds above 0")
    return float(text)


def _log_report(report: RunReport) -> None:
    counts = [f"{report.done_count:,} of {format_count(report.point_count, 'point')} done"]
    counts += [f"{report.failed_count:,} failed"] if report.failed_count else []
    counts += [f"{report.open_search_count:,} of the searches unfinished"] if report.open_search_count else []
    computed = f"{format_count(report.sample_count, 'sample')} in {format_duration(report.seconds)}"
    if not report.sample_count:
        computed = "no whole sample" if report.checkpoint_count else "nothing"
    if report.checkpoint_count and report.remaining_count:
        computed += "; unfinished samples resume from checkpoints"
    logger.info(f"{report.sweep}: {', '.join(counts)}; computed {computed}")
    if report.capped_count:
        logger.warning(
            f"  {format_count(report.capped_count, 'point')} reached max_samples before the target stderr"
        )
    if not report.is_stored:
        logger.warning("  The last results were not committed before the stop. The next run recomputes them.")
    for failure in report.failures:
        logger.warning(f"  failed: {failure}")
    if report.failed_count > len(report.failures):
        logger.warning("  The view `failures` lists them all.")
