"""The values that one key takes: a scalar, a list, or a range."""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Context, Decimal, localcontext
from typing import cast

import numpy as np
from pydantic import Field

from randsat_ray.declaration.settings import Scalar, Setting, format_toml_value
from randsat_ray.errors import InputError, prefix_errors, suggest_choice

MAX_POINTS = 2_000_000
RANGE_KEYS = ("from", "to", "step", "points", "scale")
ROUNDING_TOLERANCE = 4e-15  # relative; np.geomspace is off by several units in the last place
SHORT_DECIMAL_DIGITS = 9

_TWELVE_DIGITS = Context(prec=12)
_NUMBER_SETTINGS = {name: Setting(name, float, Field()) for name in ("from", "to", "step")}
_POINTS_SETTING = Setting("points", int, Field(ge=1, le=MAX_POINTS))


class Grid:
    """The values of one key. `size` is known before expansion, so an oversized range is rejected at once.

    Args:
        raw_value: As in the sweep: a scalar, an iterable, or a range table.
    """

    def __init__(self, key: str, raw_value: object) -> None:
        self._values: Sequence[object] | Range
        if isinstance(raw_value, Mapping):
            with prefix_errors(key):
                self._values = Range(raw_value)
        else:
            self._values = convert_to_list(key, raw_value)
        self.size = len(self._values)
        self._is_literal_list, self._is_array = isinstance(raw_value, list), isinstance(raw_value, np.ndarray)

    def expand_values(self, setting: Setting) -> list[Scalar]:
        """Return the distinct values in order. Raise InputError if `setting` rejects one."""
        if not isinstance(self._values, Range):
            if setting.is_float and self._is_literal_list:
                _reject_decimal_commas(setting.name, self._values)
            values = _remove_rounding_noise(self._values, self._is_array)
            return list(dict.fromkeys(map(setting.validate_value, values)))
        for index in (0, self.size - 1):
            setting.validate_value(self._values.compute_value(index, setting.is_integer))
        numbers = (self._values.compute_value(index, setting.is_integer) for index in range(self.size))
        return list(dict.fromkeys(map(setting.validate_value, numbers)))


def convert_to_list(key: str, raw_value: object) -> list[object]:
    """Return a scalar or an iterable as a list, with numpy scalars as Python's.

    Raises:
        InputError: There are no values, or over MAX_POINTS. The message names `key`.
    """
    value_or_values = (
        raw_value.tolist() if isinstance(raw_value, np.ndarray) and not raw_value.ndim else raw_value
    )
    is_list = isinstance(value_or_values, Iterable) and not isinstance(value_or_values, str | bytes | Mapping)
    values = (
        [*itertools.islice(cast(Iterable[object], value_or_values), MAX_POINTS + 1)]
        if is_list
        else [value_or_values]
    )
    if len(values) > MAX_POINTS:
        raise InputError(f"{key} has more values than the limit of {MAX_POINTS:,} points in a sweep")
    if not values:
        raise InputError(f"{key} is an empty list. Give it at least one value.")
    return [_convert_numpy_scalar(value) if isinstance(value, np.generic) else value for value in values]


def _convert_numpy_scalar(value: np.generic) -> object:
    # The shortest decimal of a float32 is the intended value, whereas widening it would add digits.
    return float(str(value)) if isinstance(value, np.floating) else value.item()


def _reject_decimal_commas(key: str, values: Sequence[object]) -> None:
    """Decimal commas turn [2,2, 2,4] into integers, and nearly always repeat one."""
    if all(type(value) is int for value in values):
        value, count = Counter(values).most_common(1)[0]
        if count > 1:
            raise InputError(f"{key} repeats the value {value}. Write decimals with a point: 2.5")


def _remove_rounding_noise(values: Sequence[object], is_array: bool) -> Sequence[object]:
    """Replace each float that is within rounding error of a short decimal by that decimal."""
    if not all(isinstance(value, float) and math.isfinite(value) for value in values):
        return values
    numbers = np.array(values)
    scales, steps = np.abs(numbers), np.diff(numbers)
    tolerance = ROUNDING_TOLERANCE
    if len(numbers) > 2 and np.ptp(steps) <= tolerance * scales.max():
        # In an arithmetic progression the error is absolute, and grows with the index.
        scales, tolerance = (
            np.full_like(scales, scales.max()),
            tolerance + len(numbers) * sys.float_info.epsilon,
        )
    cleaned_values: list[object] = []
    for number, scale in zip(numbers.tolist(), scales.tolist(), strict=True):
        rounded = round(number, SHORT_DECIMAL_DIGITS - math.ceil(math.log10(scale or 1)))
        is_literal = not is_array and float(f"{number:.15g}") == number
        cleaned_values.append(
            rounded if abs(rounded - number) <= tolerance * scale and not is_literal else number
        )
    return cleaned_values


class Range:
    """Equally spaced numbers in decimal arithmetic, so that three steps of 0.1 make 0.3."""

    def __init__(self, table: Mapping[str, object]) -> None:
        for key in table:
            if key not in RANGE_KEYS:
                raise InputError(f"a range has no key '{key}'. {suggest_choice(key, RANGE_KEYS)}")
        if "from" not in table or "to" not in table or ("step" in table) == ("points" in table):
            raise InputError("a range needs 'from', 'to', and either 'step' or 'points'")
        numbers = {
            key: Decimal(str(_NUMBER_SETTINGS[key].validate_value(table[key])))
            for key in _NUMBER_SETTINGS
            if key in table
        }
        self._start, self._end = numbers["from"], numbers["to"]
        self._is_logarithmic = self._has_log_scale(table)
        if "step" in table:
            self._size = self._count_steps(numbers["step"]) + 1
            self._end = self._start + (self._size - 1) * numbers["step"]
        else:
            self._size = int(_POINTS_SETTING.validate_value(table["points"]))
            if self._size == 1 and self._start != self._end:
                raise InputError("points = 1 cannot include both ends. Give at least 2.")
        if self._is_logarithmic:
            self._start, self._end = self._start.ln(), self._end.ln()

    def __len__(self) -> int:
        return self._size

    def compute_value(self, index: int, is_integer: bool) -> float:
        with localcontext(Context(prec=28)):
            number = self._start + (self._end - self._start) * index / max(self._size - 1, 1)
            number = _TWELVE_DIGITS.plus(number.exp() if self._is_logarithmic else number)
        # Logarithmically spaced sizes are seldom integers, so they are rounded.
        return float(
            number.to_integral_value(ROUND_HALF_UP) if is_integer and self._is_logarithmic else number
        )

    def _has_log_scale(self, table: Mapping[str, object]) -> bool:
        scale = table.get("scale", "linear")
        if scale not in ("linear", "log"):
            raise InputError(f'scale = {format_toml_value(scale)} is not "linear" or "log"')
        if scale == "log" and ("step" in table or min(self._start, self._end) <= 0):
            raise InputError("""scale = "log" needs 'points', and both ends above 0""")
        return scale == "log"

    def _count_steps(self, step: Decimal) -> int:
        span = self._end - self._start
        if step == 0 or span * step < 0:
            side = "above" if span >= 0 else "below"
            raise InputError(f"step = {float(step):g} never reaches 'to'. It must be {side} 0.")
        step_count = int(_TWELVE_DIGITS.divide(span, step))
        if step_count >= MAX_POINTS:
            raise InputError(
                f"step = {float(step):g} gives {Decimal(step_count + 1):.3g} values, "
                f"over the limit of {MAX_POINTS:,} points in a sweep"
            )
        return step_count
