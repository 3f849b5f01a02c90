"""The boundary of a domain along an axis, located by bisection of its predicate."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from randsat_ray.axes import AXES
from randsat_ray.declaration import Method
from randsat_ray.declaration.domains import CALLBACK_ERRORS, Domain
from randsat_ray.errors import InputError
from randsat_ray.figures import notation
from randsat_ray.sweep.points import parse_options

BISECTION_STEPS = 40
# A user's file may have changed since the rows were stored, so its model or predicate may reject them.
DECLARATION_ERRORS = (*CALLBACK_ERRORS, ValueError)

type Interval = tuple[float, float]


class Transition(NamedTuple):
    """A point at which a series crosses the boundary of its domain."""

    label: str
    position: float


class DomainPredicate:
    """`domain.contains` at the point of `row`, as a function of the coordinates of a figure."""

    def __init__(self, domain: Domain, method: Method, row: Mapping[Any, Any]) -> None:
        schema, fields = method.schema, method.parameters.model_fields
        self.domain = domain
        self.fields = {name: field for name, field in fields.items() if name not in schema.registries}
        values = {axis: row[axis] for axis in AXES if pd.notna(row.get(axis))} | parse_options(row["options"])
        component_values = values if schema.registries else {}
        self.point = schema.build_parameters(component_values | self._select_fields(values))
        self.k: Any = values.get("k")

    def contains_point(self, coordinates: Mapping[str, float]) -> bool:
        """Evaluate the predicate with `coordinates` substituted. Raise InputError if it fails."""
        if not self.domain.is_known_at(self.point):
            return False
        values = {name.removeprefix("option_"): value for name, value in coordinates.items()}
        if "alpha" in values:
            values["d"] = values["alpha"] * values.get("k", self.k)
        try:
            return bool(self.domain.contains(self.point.model_copy(update=self._select_fields(values))))
        except DECLARATION_ERRORS as error:
            raise InputError(
                f"the domain '{self.domain.boundary}' raised {type(error).__name__}: {error}"
            ) from None

    def _select_fields(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: round(values[name]) if field.annotation in (int, int | None) else values[name]
            for name, field in self.fields.items()
            if name in values
        }


def _bisect_boundary(contains_position: Callable[[float], bool], inside: float, outside: float) -> float:
    """Return the last position from `inside` towards `outside` at which `contains_position` is true."""
    for _ in range(BISECTION_STEPS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if contains_position(middle) else (inside, middle)
    return inside


def find_excluded_intervals(
    predicate: DomainPredicate, axis: str, positions: Sequence[float], fixed: Mapping[str, float]
) -> list[Interval]:
    """Return the intervals of `axis` outside the domain, within the range of the sorted `positions`.

    `fixed` holds the other coordinates. An interval between two consecutive positions can be missed.
    """

    def contains_position(position: float) -> bool:
        return predicate.contains_point({**fixed, axis: position})

    is_inside = [contains_position(position) for position in positions]
    edges = [] if is_inside[0] else [positions[0]]
    for index in np.flatnonzero(np.diff(is_inside)).tolist():
        left, right = positions[index], positions[index + 1]
        edges.append(
            _bisect_boundary(contains_position, *((left, right) if is_inside[index] else (right, left)))
        )
    edges += [] if is_inside[-1] else [positions[-1]]
    return list(zip(edges[::2], edges[1::2], strict=True))


def find_quantity_domain(row: Mapping[Any, Any]) -> tuple[Domain, Method] | None:
    """Return the domain of the row's quantity and its method, if they are declared and loaded."""
    experiment = notation.get_declaration(row["experiment"])
    method = experiment.methods.get(row["method"])
    domain = method and row["quantity"] in experiment.quantities and method.get_domain(row["quantity"])
    return (domain, method) if domain and method else None


def find_transitions(series: pd.DataFrame, x: str) -> Iterator[Transition | None]:
    """Yield each transition along `series`, which is sorted by `x`, or None if it cannot be located."""
    is_outside = (series["status"] == "out_of_domain").to_numpy()
    if not is_outside.any():
        return
    # A partial, failed or outdated row does not determine on which side of the boundary it lies.
    series = series[is_outside | series["status"].isin(["done", "unconverged"]).to_numpy()]
    is_outside = (series["status"] == "out_of_domain").to_numpy()
    for index in np.flatnonzero(np.diff(is_outside)).tolist():
        left, right = series.iloc[index : index + 2].to_dict("records")
        yield _locate_transition(*((right, left) if is_outside[index] else (left, right)), x)


def is_same_transition(first: Transition, second: Transition) -> bool:
    return first.label == second.label and math.isclose(first.position, second.position, rel_tol=1e-8)


def _locate_transition(inside: Mapping[Any, Any], outside: Mapping[Any, Any], x: str) -> Transition | None:
    if not (declaration := find_quantity_domain(inside)):
        return None
    try:
        predicate = DomainPredicate(*declaration, inside)

        def contains_position(position: float) -> bool:
            # Along k, a figure holds either d or alpha fixed.
            is_alpha_fixed = x == "k" and inside["alpha"] == outside["alpha"]
            if is_alpha_fixed:
                return predicate.contains_point({"k": round(position), "alpha": inside["alpha"]})
            return predicate.contains_point({x: position})

        if not contains_position(inside[x]) or contains_position(outside[x]):
            return None
        position = _bisect_boundary(contains_position, inside[x], outside[x])
    except DECLARATION_ERRORS:
        return None
    return Transition(notation.escape_text(predicate.domain.boundary), position)
