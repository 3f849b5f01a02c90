"""The output of `randsat plan`."""

import logging
from collections.abc import Sequence

from randsat_ray.formats.tables import Table
from randsat_ray.formats.units import format_count, format_duration, format_gigabytes
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.forecast import Forecast, forecast_sweep
from randsat_ray.store.queries import read_stored_progress
from randsat_ray.store.reader import NoStoreError, Reader
from randsat_ray.store.url import DatabaseUrl
from randsat_ray.sweep.reader import Sweep

logger = logging.getLogger(__name__)

COLUMNS = ("experiment", "method", "points", "stored", "samples_left", "core_hours", "memory_gb", "note")


def forecast_remaining_work(sweep: Sweep, url: DatabaseUrl) -> list[Forecast]:
    """Forecast the work that is missing from the store at `url`, which need not exist."""
    try:
        stored_counts, done_identifiers = read_stored_progress(Reader(url), sweep)
    except NoStoreError:
        logger.info(f"There is no store at {url} yet.")
        stored_counts, done_identifiers = {}, set()
    return list(forecast_sweep(sweep, stored_counts, done_identifiers))


def build_forecast_table(forecasts: Sequence[Forecast]) -> Table:
    rows = [
        (
            forecast.method.experiment.name,
            forecast.method.name,
            forecast.point_count,
            forecast.done_count,
            round(forecast.remaining_sample_count),
            None if forecast.cpu_seconds is None else float(f"{forecast.cpu_seconds / 3600:.2g}"),
            float(f"{forecast.memory / 1e9:.2g}"),
            forecast.note,
        )
        for forecast in forecasts
    ]
    return Table(COLUMNS, rows)


def format_forecast_total(forecasts: Sequence[Forecast]) -> str:
    """Return the total time on this machine, with a warning if a sample exceeds its memory."""
    cpu_seconds = sum(forecast.cpu_seconds or 0 for forecast in forecasts)
    cpu_count, usable_memory = allocation.get_cpu_count(), allocation.get_usable_memory()
    qualifier = "At least" if any(forecast.cpu_seconds is None for forecast in forecasts) else "About"
    text = (
        f"{qualifier} {cpu_seconds / 3600:.2g} core-hours: "
        f"{format_duration(cpu_seconds / cpu_count)} on {format_count(cpu_count, 'CPU')}."
    )
    if any(forecast.memory > usable_memory for forecast in forecasts):
        text += f" Some samples need more memory than this machine's {format_gigabytes(usable_memory)}."
    return text
