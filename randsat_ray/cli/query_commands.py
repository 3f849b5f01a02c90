"""The commands `status`, `sql`, `thresholds` and `samples`, which only read the store."""

import os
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

OptionalSweepArgument = Annotated[
    str | None,
    typer.Argument(help="A sweep file, or the name of a sweep in the store. [default: all sweeps]"),
]


def show_status(
    sweep: OptionalSweepArgument = None,
    db: DbOption = None,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh until no work remains.")] = False,
) -> None:
    """Show the progress of sweeps, and the causes of failures."""
    from randsat_ray.cli.status import print_status
    from randsat_ray.store.provenance import resolve_sweep_name

    reader = open_reader(db)
    print_status(reader, None if sweep is None else resolve_sweep_name(reader, sweep), watch)


def run_query(
    query: Annotated[
        str, typer.Argument(metavar="QUERY_OR_FILE", help="One SQL statement, or a file that contains one.")
    ],
    db: DbOption = None,
    table_format: FormatOption = TableFormat.TABLE,
) -> None:
    """Run a read-only query, such as: SELECT * FROM results"""
    from randsat_ray.formats.text_files import read_text

    is_file = os.path.exists(query) or query.endswith(".sql")  # noqa: PTH110 (Path raises on a long query)
    print_table(open_reader(db).run_user_query(read_text(Path(query)) if is_file else query), table_format)


def list_thresholds(
    sweep: OptionalSweepArgument = None, db: DbOption = None, table_format: FormatOption = TableFormat.TABLE
) -> None:
    """List the estimated thresholds, with published values."""
    from randsat_ray.store.provenance import resolve_sweep_name
    from randsat_ray.store.thresholds import (
        build_threshold_table,
        format_threshold_notes,
        read_threshold_rows,
    )

    reader = open_reader(db)
    sweep_name = None if sweep is None else resolve_sweep_name(reader, sweep)
    is_machine_readable = table_format in (TableFormat.CSV, TableFormat.JSON)
    read_table = read_threshold_rows if is_machine_readable else build_threshold_table
    print_table(read_table(reader, sweep_name), table_format)
    if table_format == TableFormat.TABLE and (notes := format_threshold_notes(reader, sweep_name)):
        print(f"\n{notes}", end="")


def list_samples(
    point_id: PointIdArgument,
    db: DbOption = None,
    table_format: FormatOption = TableFormat.CSV,
    load: LoadOption = None,
) -> None:
    """List the stored samples of a point."""
    from randsat_ray.formats.tables import Table
    from randsat_ray.store.samples import read_samples

    load_user_files(load)
    print_table(Table.from_frame(read_samples(open_reader(db), point_id)), table_format)
