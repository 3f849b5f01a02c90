"""Rendering of the report: one self-contained HTML file that needs no network."""

import base64
import itertools
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from randsat_ray.figures import notation
from randsat_ray.figures.chart import Chart
from randsat_ray.figures.data import SweepData
from randsat_ray.figures.output import prepare_output_directory, render_chart, sanitize_file_name
from randsat_ray.figures.planner import PlotRequest, plan_charts
from randsat_ray.figures.report.alerts import find_alerts
from randsat_ray.figures.report.tables import (
    TableExcerpt,
    build_result_tables,
    read_agreement,
    summarize_agreement,
)
from randsat_ray.formats.units import format_duration
from randsat_ray.store.reader import Reader
from randsat_ray.store.thresholds import build_threshold_table

MAX_FIGURES_PER_EXPERIMENT = 30
MAX_RUNS = 20
MAX_CELL_LENGTH = 400
IMAGE_DPI = 240


class EmbeddedImage(NamedTuple):
    caption: str
    png_base64: str


class Gallery(NamedTuple):
    """The figures of one experiment."""

    experiment: str
    summary: str
    images: list[EmbeddedImage]
    notes: list[str]


def write_report(reader: Reader, sweep: str, path: Path | None) -> Path:
    """Write the report of `sweep` to `path`, by default `<sweep>.html`, and return the path.

    Raises:
        InputError: The file cannot be written.
    """
    path = path or Path(f"{sanitize_file_name(sweep)}.html")
    page = _render_page(reader, sweep)
    with prepare_output_directory(path.parent):
        path.write_text(page, encoding="utf-8")
    return path


def _render_page(reader: Reader, sweep: str) -> str:
    data, agreement = SweepData.from_store(reader, sweep), read_agreement(reader, sweep)
    environment = Environment(
        loader=PackageLoader("randsat_ray.figures.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_cell"] = _format_cell
    return environment.get_template("page.html.jinja").render(
        sweep=sweep,
        generated_at=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        progress=reader.run_query("SELECT * FROM progress WHERE sweep = :sweep", sweep=sweep).to_records()[0],
        alerts=list(find_alerts(reader, sweep, data, agreement)),
        galleries=list(_render_galleries(data)),
        thresholds=TableExcerpt.from_table(build_threshold_table(reader, sweep)),
        agreement=summarize_agreement(agreement),
        results=list(build_result_tables(data.results)),
        runs=_read_runs(reader, sweep),
    )


def _render_galleries(data: SweepData) -> Iterator[Gallery]:
    all_charts = plan_charts(data, PlotRequest())
    for experiment, charts in itertools.groupby(all_charts, lambda chart: chart.experiment):
        images = []
        notes: dict[str, None] = {}
        for chart in itertools.islice(charts, MAX_FIGURES_PER_EXPERIMENT):
            png = render_chart(chart, "png", IMAGE_DPI)
            images.append(EmbeddedImage(_format_caption(chart), base64.b64encode(png).decode()))
            notes |= dict.fromkeys(chart.notes)
        if next(charts, None):
            notes["randsat plot draws the remaining figures."] = None
        yield Gallery(experiment, notation.get_declaration(experiment).summary, images, list(notes))


def _read_runs(reader: Reader, sweep: str) -> list[dict[str, Any]]:
    """Return the last MAX_RUNS runs, newest first."""
    query = (
        "SELECT r.* FROM runs r JOIN sweeps s ON s.id = r.sweep WHERE s.name = :sweep "
        "ORDER BY r.started_at DESC LIMIT :max_rows"
    )
    return [
        run
        | {name: json.loads(run[name]) for name in ("versions", "worker_hosts")}
        | {name: str(run[name])[:19] for name in ("started_at", "updated_at")}  # whole seconds
        | {"cpu_time": format_duration(run["cpu_seconds"])}
        for run in reader.run_query(query, sweep=sweep, max_rows=MAX_RUNS).to_records()
    ]


def _format_caption(chart: Chart) -> str:
    settings = (f"{name} = {notation.format_plain_value(value)}" for name, value in chart.settings.items())
    return ", ".join([chart.name.replace("_", " "), *settings])


def _format_cell(value: object) -> str:
    text = "" if value is None else notation.format_plain_value(value)
    return text if len(text) <= MAX_CELL_LENGTH else f"{text[:MAX_CELL_LENGTH]}…"
