"""The commands `formula` and `replay`, which compute on a single formula in this process."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from randsat_ray.cli.options import (
    DbOption,
    FormatOption,
    LoadOption,
    PointIdArgument,
    TableFormat,
    load_user_files,
    open_reader,
    print_table,
)
from randsat_ray.cli.signals import skip_cleanup_on_signal


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def print_formula_report(
    file: Annotated[Path, typer.Argument(help="A DIMACS file of clauses, XOR clauses or both; - for stdin.")],
    report_format: Annotated[
        ReportFormat, typer.Option("--format", help="The output format.")
    ] = ReportFormat.TABLE,
    budget: Annotated[
        float | None, typer.Option(min=1, max=1e18, metavar="STEPS", help="The exact counter's step limit.")
    ] = None,
) -> None:
    """Compute a formula's solution count, Bethe estimate, core and frozen variables."""
    from randsat_ray.cli.formula_report import build_report, format_report_json, format_report_text

    skip_cleanup_on_signal()
    report = build_report(file, int(budget) if budget and budget >= 1 else None)  # NaN passes `min`
    format_report = format_report_json if report_format == ReportFormat.JSON else format_report_text
    print(format_report(report), end="")


def print_replayed_sample(
    point_id: PointIdArgument,
    sample: Annotated[int, typer.Argument(min=0, max=2**63 - 1, help="The sample index, from 0.")],
    dimacs_path: Annotated[
        Path | None, typer.Option("--dimacs", metavar="FILE", help="Write the sample's formula to this file.")
    ] = None,
    db: DbOption = None,
    table_format: FormatOption = TableFormat.TABLE,
    load: LoadOption = None,
) -> None:
    """Recompute one sample, and compare it with the stored values."""
    from randsat_ray.cli.replay import replay_sample

    skip_cleanup_on_signal()
    load_user_files(load)
    print_table(replay_sample(open_reader(db), point_id, sample, dimacs_path), table_format)
