"""Rows with named columns, formatted as aligned text, CSV, JSON or LaTeX. Each format escapes users' text."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rich.cells import cell_len

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Convert a DataFrame. Missing values become None."""
        return cls(list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist())

    def to_records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def drop_empty_columns(self) -> Self:
        """Return the table without the columns that hold only None, "" or "{}", unless it has no rows."""
        if not self.rows:
            return self
        indices = [
            i for i in range(len(self.columns)) if any(row[i] not in (None, "", "{}") for row in self.rows)
        ]
        rows = [[row[i] for i in indices] for row in self.rows]
        return type(self)([self.columns[i] for i in indices], rows)


def format_text(table: Table) -> str:
    cells = [
        [replace_unprintable(_format_cell(cell)) for cell in row] for row in (table.columns, *table.rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    is_numeric = _detect_numeric_columns(table)

    def pad_cell(cell: str, width: int, is_right_aligned: bool) -> str:
        padding = " " * (width - cell_len(cell))
        return padding + cell if is_right_aligned else cell + padding

    lines = ("  ".join(map(pad_cell, row, widths, is_numeric, strict=False)) for row in cells)
    return "".join(line.rstrip() + "\n" for line in lines)


def format_csv(table: Table) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        map(_encode_csv_cell, row) for row in (table.columns, *table.rows)
    )
    return output.getvalue()


def format_json(table: Table) -> str:
    # A join can repeat a column name, and a JSON object would keep only the last value.
    names = [
        f"{name}_{table.columns[:i].count(name) + 1}" if name in table.columns[:i] else name
        for i, name in enumerate(table.columns)
    ]
    lines = [json.dumps(dict(zip(names, map(_encode_json_cell, row), strict=True))) for row in table.rows]
    return "[\n" + ",\n".join(lines) + "\n]\n" if lines else "[]\n"


def format_latex(table: Table) -> str:
    alignment = "".join("r" if is_numeric else "l" for is_numeric in _detect_numeric_columns(table))
    header, *rows = (
        " & ".join(map(_encode_latex_cell, row)) + r" \\" for row in (table.columns, *table.rows)
    )
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", header, r"\hline", *rows, r"\hline"]
    return "\n".join(lines) + "\n\\end{tabular}\n"


FORMATTERS: dict[str, Callable[[Table], str]] = {
    "table": format_text,
    "csv": format_csv,
    "json": format_json,
    "latex": format_latex,
}


def format_with_error(value: float | None, error: float | None) -> str:
    """Format as 0.27851(12), with two significant digits of `error` and at most 12 of `value`."""
    if value is None or not error or (value == 0 and error < 1e-12):
        return _format_cell(value)
    decimals = 1 - math.floor(math.log10(float(f"{error:.1e}")))
    if error < 1e-11 * abs(value) or decimals > 15:
        return f"{value:.12g}" if error < 1e-11 * abs(value) else f"{value:.1e} ± {error:.0e}"
    if decimals <= 0:
        return f"{round(value, decimals):.0f}({round(error, decimals):.0f})"
    digits = f"{error:.1f}" if decimals == 1 else f"{error * 10**decimals:.0f}"
    return f"{value:.{decimals}f}({digits})"


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.12g}"
    return "" if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)


def _detect_numeric_columns(table: Table) -> list[bool]:
    return [any(isinstance(row[i], int | float) for row in table.rows) for i in range(len(table.columns))]


def replace_unprintable(text: str) -> str:
    """Replace each unprintable character, such as a newline or a terminal escape, with a space."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)


def _encode_csv_cell(cell: object) -> object:
    # A spreadsheet evaluates a cell that starts with one of these as a formula.
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell.hex() if isinstance(cell, bytes) else cell


def _encode_json_cell(cell: object) -> object:
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else str(cell)
    return cell if cell is None or isinstance(cell, int | str) else _format_cell(cell)


_LATEX_ESCAPES = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[*"},  # else parsed as arguments of the preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def _encode_latex_cell(cell: object) -> str:
    text = replace_unprintable(_format_cell(cell))
    if isinstance(cell, int | float):
        return "$" + re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", text) + "$"
    return text.translate(str.maketrans(_LATEX_ESCAPES))
