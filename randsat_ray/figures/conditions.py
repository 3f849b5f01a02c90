"""Row filters for `--where`, such as `k=3 and n>=1000`. The text is parsed, and never executed."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.figures.data import SweepData, is_numeric, list_equivalent_axes, list_parameters

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
LABEL_COLUMNS = ("experiment", "method", "quantity", "status")
MEASUREMENT_COLUMNS = ("samples", "value", "stderr")
RELATIVE_TOLERANCE = 1e-11  # grid values are rounded to 12 significant digits

_CONDITION_PATTERN = re.compile(
    rf"""\s* (?P<name>\w+) \s* (?P<operator>{"|".join(OPERATORS)}) \s*
    (?: "(?P<double_quoted>[^"]*)" | '(?P<single_quoted>[^']*)' | (?P<unquoted>[^\s,'"=<>!]+) )
    (?: \s*, | \s+and\s | \s*$ )""",
    re.VERBOSE | re.IGNORECASE,
)


class Condition(NamedTuple):
    name: str
    compare: Callable[[Any, Any], Any]
    operand: str

    def compute_mask(self, rows: pd.DataFrame) -> pd.Series[bool]:
        """Return which rows pass. A row without the parameter does, so that `n>=1000` keeps the theory."""
        if self.name not in rows:
            return pd.Series(True, rows.index)
        column = rows[self.name]
        if is_numeric(column):
            number = self._parse_number()
            is_close = np.isclose(column, number, rtol=RELATIVE_TOLERANCE, atol=0)
            mask: pd.Series[bool] = self.compare(column.mask(is_close, number), number)
        else:
            mask = self.compare(column, self.operand)
        return mask | column.isna()

    def _parse_number(self) -> float:
        try:
            number = float(self.operand)
        except ValueError:
            number = math.nan
        if math.isnan(number):
            raise InputError(f"{self.name} is a number, and '{self.operand}' is not")
        return number


def apply_conditions(data: SweepData, where: Iterable[str]) -> SweepData:
    """Return the rows of `data` that satisfy every condition in the strings `where`.

    Raises:
        InputError: A condition is malformed or does not fit its column, or no row satisfies all of them.
    """
    with prefix_errors("--where"):
        conditions = [condition for text in where for condition in _parse_conditions(text)]
        if not conditions:
            return data
        for condition in conditions:
            _validate_condition(condition, data)
        results, histograms, thresholds = data
        for condition in conditions:
            results = results[condition.compute_mask(results)]
            histograms = histograms[condition.compute_mask(histograms)]
            thresholds = thresholds[
                condition.compute_mask(thresholds) | _is_probe_condition(condition, thresholds)
            ]
        if results.empty and histograms.empty:
            raise InputError("no row of the sweep satisfies all conditions")
    return SweepData(results, histograms, thresholds)


def _parse_conditions(text: str) -> Iterator[Condition]:
    position = 0
    while position < len(text):
        match = _CONDITION_PATTERN.match(text, position)
        if not match:
            raise InputError(
                f"cannot parse '{text[position:].strip()}'. Write conditions such as k=3, n>=1000 or "
                "method=theory, joined by commas or 'and'."
            )
        operand = match["unquoted"] or match["double_quoted"] or match["single_quoted"] or ""
        yield Condition(match["name"], OPERATORS[match["operator"]], operand)
        position = match.end()


def _validate_condition(condition: Condition, data: SweepData) -> None:
    name, compare, operand = condition
    parameters = [*list_parameters(data.results), *list_parameters(data.histograms)]
    valid_names = dict.fromkeys([*parameters, *LABEL_COLUMNS, *MEASUREMENT_COLUMNS])
    if name not in valid_names:
        raise InputError(f"the sweep has no column '{name}'. {suggest_choice(name, valid_names)}")
    columns = [rows[name] for rows in data if name in rows and len(rows)]
    if any(map(is_numeric, columns)):
        return
    if compare not in (operator.eq, operator.ne):
        raise InputError(f"{name} is text, so the operator must be = or !=")
    values = sorted({str(value) for column in columns for value in column.dropna().unique()})
    if compare is operator.eq and operand not in values:
        raise InputError(f"no row has {name} = {operand}. {suggest_choice(operand, values)}")


def _is_probe_condition(condition: Condition, thresholds: pd.DataFrame) -> pd.Series[bool] | bool:
    """Return, per row, whether `condition` filters the search's probes and not the search itself."""
    if thresholds.empty or condition.name in MEASUREMENT_COLUMNS:
        return True
    return thresholds["axis"].isin(list_equivalent_axes(condition.name))
