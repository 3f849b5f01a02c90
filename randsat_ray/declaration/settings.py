"""Validating one input value against its type and range, and normalizing it for storage."""

import contextlib
import json
import math
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from randsat_ray.errors import InputError
from randsat_ray.formats.toml_hints import suggest_syntax

Scalar = bool | int | float | str
MAX_SHOWN_LENGTH = 200  # of a value in a message
INFINITY = "inf"  # JSON has no number for it


class Setting:
    """One key that takes one value: its type, its range and its default."""

    def __init__(self, name: str, annotation: Any, field: FieldInfo) -> None:
        self.name = name
        self.description = field.description or ""
        self.is_required = field.is_required()
        if types.NoneType in typing.get_args(annotation):  # the default is left to Parameters.resolved
            (annotation,) = set(typing.get_args(annotation)) - {types.NoneType}
        self._adapter: TypeAdapter[Scalar] = TypeAdapter(
            Annotated[annotation, *field.metadata] if field.metadata else annotation,
            config=ConfigDict(strict=True, allow_inf_nan=False),
        )
        schema = self._adapter.json_schema()
        self.is_integer = schema.get("type") == "integer"
        self.is_float = schema.get("type") == "number"
        self.allowed_values = _describe_allowed_values(schema)
        self.choices = _list_choices(schema)
        self._default = field.default

    @cached_property
    def default(self) -> Scalar | None:
        return None if self._default is None else self.validate_value(self._default)

    def validate_value(self, raw_value: object) -> Scalar:
        """Return the normal form in which a value is hashed and stored, or raise InputError."""
        try:
            value = self._adapter.validate_python(self._convert_number(raw_value))
        except ValidationError, OverflowError:
            raise self._make_error(raw_value) from None
        return normalize_float(value) if isinstance(value, float) else value

    def _make_error(self, raw_value: object) -> InputError:
        assignment = f"{self.name} = {format_toml_value(raw_value)[:MAX_SHOWN_LENGTH]}"
        is_quoted = isinstance(raw_value, str) and (self.is_integer or self.is_float)
        hint = suggest_syntax(assignment) if is_quoted else ""
        return InputError(f"{assignment} is not {self.allowed_values}{hint}")

    def _convert_number(self, raw_value: object) -> object:
        if isinstance(raw_value, str) and raw_value == INFINITY and self.is_float:
            return math.inf
        if isinstance(raw_value, bool) or not isinstance(raw_value, numbers.Real):
            return raw_value
        if isinstance(raw_value, numbers.Integral):
            return int(raw_value)
        number = float(raw_value)
        return int(number) if self.is_integer and number.is_integer() else number


class SharedOptionSetting(Setting):
    """An option of some solvers or ensembles. It accepts a value if one of their `declarations` does.

    It has no default, since each point takes that from its own solver or ensemble.
    """

    def __init__(self, declarations: Sequence[Setting]) -> None:
        self._declarations = list({setting.allowed_values: setting for setting in declarations}.values())
        self.name, self.description = declarations[0].name, declarations[0].description
        self.is_required, self.choices, self._default = False, [], None
        self.is_integer = all(setting.is_integer for setting in declarations)
        self.is_float = any(setting.is_float for setting in declarations)
        self.allowed_values = ", or ".join(setting.allowed_values for setting in self._declarations)

    def validate_value(self, raw_value: object) -> Scalar:
        for setting in self._declarations:
            with contextlib.suppress(InputError):
                return setting.validate_value(raw_value)
        raise self._make_error(raw_value)


def normalize_float(number: float) -> float:
    """Round to 15 digits, which preserves input decimals but removes rounding error and the sign of 0."""
    return float(f"{number:.15g}") + 0.0


def format_toml_value(value: object) -> str:
    """Format a value as inline TOML."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {format_toml_value(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(format_toml_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | str) else str(value)


def _list_choices(schema: Mapping[str, Any]) -> list[Scalar]:
    return list(schema.get("enum", [schema["const"]] if "const" in schema else []))


def _describe_allowed_values(schema: Mapping[str, Any]) -> str:
    if choices := _list_choices(schema):
        return " or ".join(map(format_toml_value, choices))
    type_names = {"integer": "a whole number", "number": "a number", "boolean": "true or false"}
    if "minimum" in schema and "maximum" in schema:
        bounds = f"from {schema['minimum']:g} to {schema['maximum']:g}"
    else:
        phrases = {
            "minimum": "of at least",
            "exclusiveMinimum": "above",
            "maximum": "of at most",
            "exclusiveMaximum": "below",
        }
        bounds = " and ".join(f"{phrase} {schema[key]:g}" for key, phrase in phrases.items() if key in schema)
    return f"{type_names.get(schema.get('type', ''), 'a string')} {bounds}".strip()
