"""Reading a sweep from a file or a dict, validating it, and expanding it into requests."""

import hashlib
import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from randsat_ray.declaration import Method
from randsat_ray.declaration.settings import MAX_SHOWN_LENGTH, Setting
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.formats.text_files import read_text
from randsat_ray.formats.toml_hints import suggest_syntax
from randsat_ray.formats.units import format_gigabytes
from randsat_ray.sweep.blocks import Block, ParameterGrid, validate_name
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.searches import ThresholdSearch
from randsat_ray.sweep.studies import read_studies
from randsat_ray.sweep.targets import SamplingTarget
from randsat_ray.sweep.thresholds import read_thresholds

TOP_LEVEL_KEYS = ("name", "seed", "study", "threshold")
MAX_INTEGER_BITS = 1023  # the range of a float
MAX_NESTING_DEPTH = 20

# Integer pairs such as [1,5, 2,4] are valid TOML, but are spaced as decimals would be.
_DECIMAL_COMMAS = re.compile(
    r"^[ \t]*(?:d|alpha|theta|t) *= *\[ *(\d+),(\d+)(?:, +\d+,\d+)+ *\]", re.MULTILINE
)
_SEED_SETTING = Setting("seed", int, Field(ge=0, le=2**63 - 1))


@dataclass
class Sweep:
    """A validated sweep."""

    name: str
    seed: int
    text: str  # of its file, or its dict as JSON
    source_location: str  # for messages
    requests: dict[str, Request]  # by the point's identifier
    searches: list[ThresholdSearch]
    in_alpha: bool  # no density is given as d

    @cached_property
    def content_hash(self) -> str:
        """A hash that changes with the sweep's points, sampling targets or searches."""
        searches = "".join(sorted(search.identifier for search in self.searches))
        digest = hashlib.blake2b(searches.encode(), digest_size=8)
        for identifier in sorted(self.requests):
            digest.update(f"{identifier}{self.requests[identifier].sampling_target.text};".encode())
        return digest.hexdigest()

    @cached_property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(request.point.method for request in self.iterate_known_requests()))

    def iterate_known_requests(self) -> Iterator[Request]:
        return itertools.chain(
            self.requests.values(), *(search.make_endpoint_requests() for search in self.searches)
        )

    @cached_property
    def largest_request(self) -> Request:
        """The request of a study or a search endpoint whose sample needs the most memory."""
        return max(self.iterate_known_requests(), key=lambda request: request.memory)

    def require_memory(self, available_bytes: float) -> None:
        """Raise InputError if one sample needs more than `available_bytes`."""
        largest = self.largest_request
        if largest.memory > available_bytes:
            raise InputError(
                f"{self.source_location}: one sample of {largest.point} needs "
                f"{format_gigabytes(largest.memory)} of memory, "
                f"over the limit here of {format_gigabytes(available_bytes)}"
            )


def read_sweep(source: Path | Mapping[str, object]) -> Sweep:
    """Read a TOML file, or a dict with the same structure. Raise InputError if it is invalid."""
    if isinstance(source, Mapping):
        sweep = _build_sweep(source, "sweep", "", "the sweep")  # first, since it rejects an oversized range
        sweep.text = json.dumps(source, default=_convert_for_json, indent=1)
        return sweep
    text = read_text(source)
    sweep = _build_sweep(_parse_toml(source, text), source.stem, text, str(source))
    if match := _DECIMAL_COMMAS.search(text):
        raise InputError(
            f"{source}: {match[0].strip()[:MAX_SHOWN_LENGTH]} is ambiguous. "
            f"Write {match[1]}.{match[2]} for a decimal, or {match[1]}, {match[2]} for two values."
        )
    return sweep


def read_sweep_name(name_or_file: str) -> tuple[str, str | None]:
    """Return a sweep's name and its file's text, or `name_or_file` and None if that is not a file.

    The studies are not validated, so their experiments need not be loaded.
    """
    if not (os.path.isfile(name_or_file) or name_or_file.endswith(".toml")):  # noqa: PTH113 (raises if long)
        return name_or_file, None
    path = Path(name_or_file)
    text = read_text(path)
    table = _parse_toml(path, text)
    with prefix_errors(str(path)):
        _reject_oversized_values(table)
        return validate_name(table.get("name", path.stem)), text


def _parse_toml(path: Path, text: str) -> dict[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip(" \t")[:MAX_SHOWN_LENGTH]
        raise InputError(f"{path}: not valid TOML: {error}: {line}{suggest_syntax(line)}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _reject_oversized_values(value: object, key: object = "", depth: int = 0) -> None:
    """Reject integers and nesting that no key accepts, and that could not be formatted in a message."""
    if depth > MAX_NESTING_DEPTH:
        raise InputError(f"{key} is nested more than {MAX_NESTING_DEPTH} levels deep")
    if isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS:
        raise InputError(f"{key} is out of range: it has {value.bit_length():,} bits")
    if isinstance(value, Mapping):
        for name, item in value.items():
            _reject_oversized_values(item, name, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            _reject_oversized_values(item, key, depth + 1)


def _build_sweep(table: Mapping[str, object], default_name: str, text: str, source_location: str) -> Sweep:
    with prefix_errors(source_location):
        _reject_oversized_values(table)
        for key in table:
            if key not in TOP_LEVEL_KEYS:
                hint = suggest_choice(key, TOP_LEVEL_KEYS)
                raise InputError(f"'{key}' is not a key of a sweep. {hint} Other keys go under a [[study]].")
        name, seed = (
            validate_name(table.get("name", default_name)),
            int(_SEED_SETTING.validate_value(table.get("seed", 0))),
        )
        studies = read_studies(_iterate_blocks(table, "study"))
        searches = {
            search.identifier: search for search in read_thresholds(_iterate_blocks(table, "threshold"), seed)
        }
        if not studies and not searches:
            raise InputError(
                "a sweep needs at least one [[study]] or [[threshold]]. `randsat new` prints one."
            )
        in_alpha = all("d" not in grid.grids for grid, _ in studies)
        in_alpha &= all("d" not in search.parameter_values for search in searches.values())
        return Sweep(
            name,
            seed,
            text,
            source_location,
            _build_requests(studies, seed),
            list(searches.values()),
            in_alpha,
        )


def _iterate_blocks(table: Block, kind: str) -> Iterator[tuple[str, Block]]:
    value = table.get(kind, [])
    blocks = [value] if isinstance(value, Mapping) else value
    if not (isinstance(blocks, list | tuple) and all(isinstance(block, Mapping) for block in blocks)):
        raise InputError(f"'{kind}' must be a list of blocks, each headed [[{kind}]]")
    return ((f"{kind} {number}", block) for number, block in enumerate(blocks, 1))


def _build_requests(studies: list[tuple[ParameterGrid, SamplingTarget]], seed: int) -> dict[str, Request]:
    requests: dict[str, Request] = {}
    for grid, sampling_target in studies:
        with prefix_errors(grid.source_location):
            for parameter_values in grid.iterate_combinations():
                new_request = Request.from_parameters(grid.method, parameter_values, seed, sampling_target)
                request = requests.setdefault(new_request.point.compute_identifier(), new_request)
                if request is not new_request:
                    request.sampling_target |= sampling_target
    return requests


def _convert_for_json(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range | set) else str(value)
