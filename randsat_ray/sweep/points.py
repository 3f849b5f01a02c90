"""A point, and the hashes that identify it and seed its samples."""

import hashlib
import json
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from randsat_ray.axes import AXES
from randsat_ray.declaration import Keys, Method, Parameters
from randsat_ray.declaration.settings import INFINITY, Scalar, format_toml_value, normalize_float

_encode_json = json.JSONEncoder(sort_keys=True).encode


class Point(NamedTuple):
    method: Method
    values: tuple[Scalar | None, ...]  # as `ParameterSchema.encode_values` returns them
    seed: int

    def __str__(self) -> str:
        return f"{self.method} at {format_assignments(self.to_dict())}"

    def to_dict(self) -> dict[str, Scalar]:
        """Return the axes and the options that the point uses."""
        return self.method.schema.decode_values(self.values)

    def build_parameters(self) -> Parameters:
        return self.method.schema.build_parameters(self.to_dict())

    def scale_down(self) -> Point | None:
        """Return a point with about a tenth of the work, if the method defines one."""
        schema, parameters = self.method.schema, self.build_parameters().scale_down()
        if parameters is None:
            return None
        return self._replace(values=schema.encode_values(schema.flatten_parameters(parameters)))

    def compute_identifier(self) -> str:
        method, named = self.method, self.to_dict()
        seed = self.seed if method.is_sampled else None  # sweeps with different seeds share their theory
        identity = [method.experiment.name, method.name, method.version, seed, named]
        if method.schema.registries and (version_labels := method.schema.get_version_labels(named)):
            identity.append(version_labels)
        return _compute_hash(identity, 10).hex()

    def compute_theory_identifier(self) -> str | None:
        """Return the identifier of the theory point that is the limit of this sampled point, if any."""
        theory = self.method.experiment.methods.get("theory")
        if theory is None or not self.method.is_sampled:
            return None
        named, settings = self.to_dict(), theory.settings
        limit = {name: setting.default for name, setting in settings.items() if not setting.is_required}
        limit |= {name: named[name] for name in settings if name in named}
        if len(limit) < len(settings) or not self.method.schema.is_uniform(named):
            return None
        values = theory.schema.encode_values(theory.schema.resolve_defaults(limit))
        return Point(theory, values, self.seed).compute_identifier()

    def get_off_curve_values(self) -> dict[str, Scalar]:
        """Return the values that all points of this point's curve have in common."""
        return {name: value for name, value in self.to_dict().items() if name != self.method.curve}

    def to_columns(self) -> tuple[Scalar | None, ...]:
        """Return the value of each of AXES, and then the options as JSON."""
        named = self.to_dict()
        if "k" in named and "d" in named:
            clause_length = self.method.schema.get_mean_clause_length(named)
            named["alpha"] = normalize_float(float(named["d"]) / clause_length)
        axes = [named.pop(axis, None) for axis in AXES]
        return *axes, to_canonical_json(named) if named else "{}"


class KeySource:
    """The keys of a point's samples, in order from the sample index `first`."""

    def __init__(self, point: Point, first: int) -> None:
        named, method = point.get_off_curve_values(), point.method
        seeded = {name: named[name] for name in method.schema.list_formula_parameters(named) if name in named}
        identities = [point.seed, seeded], [point.seed, method.experiment.name, method.name, named]
        self._generators = [
            np.random.Philox(key=int.from_bytes(_compute_hash(identity, 16)), counter=first)
            for identity in identities
        ]

    def take_keys(self, count: int) -> Keys:
        """Return the keys of the next `count` samples, as two arrays of shape (count, 2)."""
        # Philox gives four words for each value of its counter, which here is the sample index.
        return Keys(*(generator.random_raw((count, 4))[:, :2].copy() for generator in self._generators))


def to_canonical_json(value: object) -> str:
    """Return JSON with sorted keys, in which infinity is the string "inf"."""
    text = _encode_json(value)
    if "Infinity" not in text:
        return text
    return _encode_json(json.loads(text, parse_constant=lambda name: str(float(name))))


def parse_options(text: str) -> dict[str, Scalar]:
    """Invert `to_canonical_json` for the options of a point."""
    return {name: math.inf if value == INFINITY else value for name, value in json.loads(text).items()}


def format_assignments(named: Mapping[str, object]) -> str:
    return ", ".join(f"{name} = {format_toml_value(value)}" for name, value in named.items())


def _compute_hash(identity: object, byte_count: int) -> bytes:
    return hashlib.blake2b(to_canonical_json(identity).encode(), digest_size=byte_count).digest()
