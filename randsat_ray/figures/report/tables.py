"""The report's tables, each with a bounded number of rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import pandas as pd

from randsat_ray.axes import AXES
from randsat_ray.figures.chart import subsample_indices, subsample_rows
from randsat_ray.figures.data import is_theory, list_parameters, list_varying_columns, read_view
from randsat_ray.formats.tables import Table, format_with_error
from randsat_ray.store.reader import Reader

MAX_ROWS = 200


class TableExcerpt(NamedTuple):
    table: Table
    total_row_count: int  # before subsampling

    @classmethod
    def from_table(cls, table: Table, max_rows: int = MAX_ROWS) -> Self:
        """Keep at most `max_rows` evenly spaced rows of `table`."""
        rows = [table.rows[index] for index in subsample_indices(len(table.rows), max_rows)]
        return cls(Table(table.columns, rows), len(table.rows))

    @classmethod
    def from_estimates(
        cls,
        rows: pd.DataFrame,
        max_rows: int,
        *,
        leading_columns: Sequence[str] = (),
        trailing_columns: Sequence[str] = (),
    ) -> Self:
        """Tabulate the method, axes, varying options, quantity and estimate of at most `max_rows` results."""
        total_row_count = len(rows)
        rows = subsample_rows(rows, max_rows)
        parameters = list_parameters(rows)
        varying_names = list_varying_columns(rows, parameters)
        parameters = [name for name in parameters if name in AXES or name in varying_names]
        values = [
            format_with_error(*estimate) for estimate in Table.from_frame(rows[["value", "stderr"]]).rows
        ]
        rows = rows.assign(value=values, samples=rows["samples"].where(~is_theory(rows)))
        columns = [*leading_columns, "method", *parameters, "quantity", "value", *trailing_columns]
        return cls(Table.from_frame(rows[columns]).drop_empty_columns(), total_row_count)


def build_result_tables(results: pd.DataFrame) -> Iterator[tuple[str, TableExcerpt]]:
    """Yield the name and the table of each experiment."""
    for experiment, rows in results.groupby("experiment"):
        yield (
            str(experiment),
            TableExcerpt.from_estimates(rows, MAX_ROWS, trailing_columns=["samples", "status"]),
        )


def read_agreement(reader: Reader, sweep: str) -> pd.DataFrame:
    """Return the sweep's rows of the view `agreement` that have both a sampled and a theory value."""
    return read_view(reader, sweep, "SELECT * FROM agreement WHERE sweep = :sweep AND difference IS NOT NULL")


def summarize_agreement(agreement: pd.DataFrame) -> TableExcerpt:
    """Summarize the result of `read_agreement`, with one row per experiment, quantity, method and n."""
    key_columns = ["experiment", "quantity", "method", "n"]
    summaries = []
    for keys, rows in agreement[agreement["status"] == "done"].groupby(
        key_columns, dropna=False, observed=True
    ):
        z_scores, intervals = rows["z_score"].dropna().abs(), rows.dropna(subset="ci_low")
        tolerance = intervals["theory_error"]
        is_covered = intervals["theory"].between(
            intervals["ci_low"] - tolerance, intervals["ci_high"] + tolerance
        )
        summaries.append(
            [
                *(None if pd.isna(key) else key for key in keys),
                len(rows),
                _round_to_two_digits(rows["difference"].abs().max()),
                f"{is_covered.mean():.0%}" if len(intervals) else None,
                _round_to_two_digits(z_scores.max()) if len(z_scores) else None,
            ]
        )
    columns = [*key_columns, "points", "largest difference", "theory in the interval", "largest |z|"]
    return TableExcerpt.from_table(Table(columns, summaries).drop_empty_columns())


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
