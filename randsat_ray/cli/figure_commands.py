"""The commands `plot` and `report`."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from randsat_ray.cli.options import DbOption, LoadOption, load_user_files, open_reader
from randsat_ray.errors import InputError

logger = logging.getLogger(__name__)

SweepArgument = Annotated[str, typer.Argument(help="A sweep file, or the name of a sweep in the store.")]


class FigureFormat(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


def plot_sweep(
    sweep: SweepArgument,
    db: DbOption = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The output directory.")
    ] = Path("figures"),
    figure_format: Annotated[
        FigureFormat, typer.Option("--format", help="The image format.")
    ] = FigureFormat.PNG,
    x: Annotated[str | None, typer.Option("--x", metavar="NAME", help="The horizontal axis.")] = None,
    y: Annotated[
        str | None,
        typer.Option(
            "--y", metavar="NAME", help="Comma-separated quantities, or a second axis for heat maps."
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITIONS", help="A filter such as 'k=3, n>=1000'. Repeatable."),
    ] = None,
    load: LoadOption = None,
) -> None:
    """Write a sweep's figures, each with a CSV file of its data."""
    from randsat_ray.figures.data import SweepData
    from randsat_ray.figures.output import write_charts
    from randsat_ray.figures.planner import PlotRequest, plan_charts
    from randsat_ray.store.provenance import resolve_sweep_name
    from randsat_ray.store.reasons import count_result_reasons, format_reasons

    if _has_image_suffix(output_directory) and not output_directory.is_dir():
        raise InputError(
            f"--out {output_directory} must be a directory, because a sweep can have several figures. "
            "Select the image format with --format."
        )
    load_user_files(load)
    reader = open_reader(db)
    sweep_name = resolve_sweep_name(reader, sweep)
    charts = plan_charts(SweepData.from_store(reader, sweep_name), PlotRequest(x, y, where or ()))
    notes: list[str] = []
    chart_count = 0
    for chart, image_path, csv_path in write_charts(sweep_name, charts, output_directory, figure_format):
        print(image_path, csv_path, sep="\n")
        notes += (f"{chart.experiment}: {note}" for note in chart.notes)
        chart_count += 1
    if not chart_count:
        logger.info(f"{sweep_name} has no values to draw.")
    out_of_domain = [
        count for count in count_result_reasons(reader, sweep_name) if count.status == "out_of_domain"
    ]
    for note in dict.fromkeys([*notes, *format_reasons(out_of_domain).splitlines()]):
        logger.info(note)


def write_html_report(
    sweep: SweepArgument,
    db: DbOption = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="The output file. [default: SWEEP_NAME.html]")
    ] = None,
    load: LoadOption = None,
) -> None:
    """Write one HTML page with a sweep's figures, tables, warnings and provenance."""
    from randsat_ray.figures.report.page import write_report
    from randsat_ray.store.provenance import resolve_sweep_name

    if output_path and _has_image_suffix(output_path):
        raise InputError(f"--out {output_path}: a report is HTML. For a PDF, print it from a browser.")
    load_user_files(load)
    reader = open_reader(db)
    print(write_report(reader, resolve_sweep_name(reader, sweep), output_path))


def _has_image_suffix(path: Path) -> bool:
    return path.suffix[1:].lower() in FigureFormat
