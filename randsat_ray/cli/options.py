"""The arguments and options that several commands share, and the functions that apply them."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from randsat_ray.formats.tables import Table
    from randsat_ray.store.reader import Reader


class TableFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    LATEX = "latex"


DbOption = Annotated[
    str | None,
    typer.Option(
        "--db", metavar="DB", help="The store's path or URL. [default: $RANDSAT_DB, else randsat.db]"
    ),
]
FormatOption = Annotated[TableFormat, typer.Option("--format", help="The output format.")]
LoadOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--load",
        metavar="FILE.py",
        envvar="RANDSAT_LOAD",
        help="A Python file that declares experiments, solvers or ensembles. Repeatable.",
    ),
]
PointIdArgument = Annotated[str, typer.Argument(help="A value of the column `point_id` in `results`.")]


def open_reader(db: str | None) -> Reader:
    """Open the store at the path or URL `db`, or the default store, for reading."""
    from randsat_ray.store.reader import Reader
    from randsat_ray.store.url import DatabaseUrl

    return Reader(DatabaseUrl.from_argument(db))


def load_user_files(paths: list[Path] | None) -> None:
    """Execute the files of `--load`. Without any, the catalogue is not imported."""
    for path in paths or ():
        from randsat_ray.declaration import catalogue

        catalogue.load_file(path)


def print_table(table: Table, table_format: TableFormat) -> None:
    from randsat_ray.formats.tables import FORMATTERS

    print(FORMATTERS[table_format](table), end="")
