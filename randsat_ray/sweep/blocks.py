"""What [[study]] and [[threshold]] blocks have in common: cases, methods, and a grid of axes and options."""

import itertools
import math
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pydantic import Field, ValidationError

from randsat_ray.declaration import UNIFORM, Method, Parameters, catalogue
from randsat_ray.declaration.settings import Scalar, Setting, format_toml_value, normalize_float
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.sweep.grids import Grid, convert_to_list
from randsat_ray.sweep.points import Point, format_assignments

Block = Mapping[str, object]
BlockKeyLister = Callable[[Method], Sequence[str]]  # the keys of one kind of block, besides axes and options

EXCLUSIVE_KEY_PAIRS = ({"d", "alpha"}, {"samples", "until"})
MAX_NAME_LENGTH = 200
MAX_BLOCK_KEYS = 200
ALPHA_SETTING = Setting("alpha", float, Field(ge=0))


class Variant(NamedTuple):
    """One method in one case of a block."""

    source_location: str  # in the sweep file, for messages
    method: Method
    keys: Block


class ParameterGrid(NamedTuple):
    """The Cartesian product of the values that a variant gives to its axes and options."""

    source_location: str
    method: Method
    grids: dict[str, Grid]

    @classmethod
    def from_variant(cls, variant: Variant) -> ParameterGrid:
        """Raise InputError if a required key is missing."""
        source_location, method, keys = variant
        accepted_keys = list_parameter_keys(method)
        given_keys = [key for key in accepted_keys if key in keys]
        for name, setting in method.settings.items():
            if setting.is_required and name not in given_keys and not (name == "d" and "alpha" in given_keys):
                missing = "'d' (or 'alpha')" if name == "d" and "alpha" in accepted_keys else f"'{name}'"
                raise InputError(f"{method} needs the key {missing}: {setting.allowed_values}")
        return cls(source_location, method, {key: Grid(key, keys[key]) for key in given_keys})

    @property
    def size(self) -> int:
        return math.prod(grid.size for grid in self.grids.values())

    def iterate_combinations(self) -> Iterator[dict[str, Scalar]]:
        """Yield a value for each axis and option, with `alpha` instead of `d` if the block gives `alpha`."""
        columns = {}
        for setting in self.method.settings.values():
            setting = ALPHA_SETTING if setting.name == "d" and "alpha" in self.grids else setting
            grid = self.grids.get(setting.name)
            if grid:
                columns[setting.name] = grid.expand_values(setting)
            elif setting.default is not None and setting.name not in self.method.schema.registries:
                columns[setting.name] = [setting.default]
        return (dict(zip(columns, values, strict=True)) for values in itertools.product(*columns.values()))


def make_point(method: Method, named: Mapping[str, Scalar], seed: int) -> tuple[Point, Parameters]:
    """Convert `alpha` to `d`, fill in defaults and drop unused options.

    Args:
        named: Values that their `Setting` has validated.

    Raises:
        InputError: If the method rejects their combination.
    """
    schema = method.schema
    try:
        if "alpha" in named:
            d = _convert_alpha_to_degree(method, named)
            named = {"d" if key == "alpha" else key: d if key == "alpha" else named[key] for key in named}
        resolved = schema.resolve_defaults(named)
        return Point(method, schema.encode_values(resolved), seed), schema.build_parameters(resolved)
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        raise InputError(f"at {format_assignments(named)}: {cause.removeprefix('Value error, ')}") from None


def list_parameter_keys(method: Method) -> list[str]:
    return [*method.settings, *(["alpha"] if {"k", "d"} <= method.settings.keys() else [])]


def read_variants(source_location: str, block: Block, list_block_keys: BlockKeyLister) -> list[Variant]:
    """Expand a block by its cases and methods. Raise InputError for a key that no method accepts."""
    with prefix_errors(source_location):
        _reject_exclusive_keys(block)
        cases = _read_cases(block)
        # Each case copies the block and reads its list of methods.
        if len(block) + len(convert_to_list("method", block.get("method", ""))) > MAX_BLOCK_KEYS:
            raise InputError(f"the block has more keys and methods than the limit of {MAX_BLOCK_KEYS}")
    variants = []
    for case_number, case in enumerate(cases, 1):
        case_location = f"{source_location}, case {case_number}" if "cases" in block else source_location
        with prefix_errors(case_location):
            keys = _merge_case(block, case)
            methods = _read_methods(keys)
            _reject_unknown_keys(case, methods, list_block_keys)
        variants += [Variant(case_location, method, keys) for method in methods]
    with prefix_errors(source_location):
        _reject_unknown_keys(block, [variant.method for variant in variants], list_block_keys)
    _reject_ignored_ensemble(variants)
    return variants


class SizeLimit:
    """A running total over all blocks of a sweep, so that none is expanded once the limit is exceeded."""

    def __init__(self, limit: int, unit: str) -> None:
        self._limit, self._unit, self._total = limit, unit, 0

    def add_grid(self, parameter_grid: ParameterGrid, weight: int = 1) -> None:
        """Count each point `weight` times. Raise InputError if the total exceeds the limit."""
        self._total += weight * parameter_grid.size
        if self._total > self._limit:
            grids = parameter_grid.grids.items()
            sizes = " by ".join(f"{grid.size:,} of {key}" for key, grid in grids if grid.size > 1)
            raise InputError(
                f"{f'with {sizes}, ' if sizes else ''}the sweep has {self._total:,} {self._unit}, "
                f"over the limit of {self._limit:,}"
            )


def reject_unused_options(parameter_grids: Sequence[ParameterGrid]) -> None:
    """Raise InputError for an option that no point of a block uses, such as `noise` for a greedy solver."""
    unused_keys = {
        key: grid.source_location
        for grid in parameter_grids
        for key, setting in grid.method.settings.items()
        if key in grid.grids and not setting.is_required and setting.default is None
    }
    for grid in parameter_grids:
        with prefix_errors(grid.source_location):
            for named in itertools.takewhile(lambda _: unused_keys, grid.iterate_combinations()):
                for key in make_point(grid.method, named, 0)[0].to_dict().keys() & named.keys():
                    unused_keys.pop(key, None)
    for key, source_location in unused_keys.items():
        raise InputError(f"{source_location}: none of these points uses '{key}'")


def validate_name(raw_value: object) -> str:
    """Return the name of a sweep or a search in Unicode NFC, or raise InputError."""
    name = unicodedata.normalize("NFC", raw_value) if isinstance(raw_value, str) else ""
    is_unprintable = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if is_unprintable or not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise InputError(
            f"name = {format_toml_value(raw_value)} is not a line of 1 to {MAX_NAME_LENGTH} characters"
        )
    return name


def validate_quantity(method: Method, raw_value: object) -> str:
    """Return the name of one of the method's scalar quantities, or raise InputError."""
    if not isinstance(raw_value, str) or raw_value not in method.scalar_quantities:
        hint = suggest_choice(raw_value, method.scalar_quantities)
        raise InputError(f"{method} has no quantity {raw_value!r}. {hint}")
    return raw_value


def _read_cases(block: Block) -> list[Block]:
    cases = convert_to_list("cases", block.get("cases", {}))
    tables = [case for case in cases if isinstance(case, Mapping) and "cases" not in case]
    if len(tables) < len(cases):
        raise InputError("cases must be a list of tables, such as [{ k = 3 }, { k = 4 }], not nested")
    return [*tables]


def _merge_case(block: Block, case: Block) -> Block:
    _reject_exclusive_keys(case)
    replaced_keys = {key for pair in EXCLUSIVE_KEY_PAIRS if pair & case.keys() for key in pair}
    return {key: value for key, value in block.items() if key not in replaced_keys} | dict(case)


def _reject_exclusive_keys(block: Block) -> None:
    for pair in EXCLUSIVE_KEY_PAIRS:
        if pair <= block.keys():
            raise InputError("give either '{}' or '{}', not both".format(*sorted(pair)))


def _read_methods(keys: Block) -> list[Method]:
    if "experiment" not in keys:
        experiment_names = ", ".join(catalogue.list_experiment_names())
        raise InputError(f"the key 'experiment' is missing. Choose from: {experiment_names}.")
    with prefix_errors("experiment"):
        experiment = catalogue.find_experiment(keys["experiment"])
    methods = experiment.methods
    if "method" not in keys and len(methods) > 1:
        raise InputError(f"the key 'method' is missing. Choose from: {', '.join(methods)}.")
    names = convert_to_list("method", keys.get("method", methods.keys()))
    for name in names:
        if not isinstance(name, str) or name not in methods:
            raise InputError(f"{experiment.name} has no method {name!r}. {suggest_choice(name, methods)}")
    return [methods[str(name)] for name in dict.fromkeys(names)]


def _reject_unknown_keys(block: Block, methods: Sequence[Method], list_block_keys: BlockKeyLister) -> None:
    def list_keys(method: Method) -> list[str]:
        return [*list_parameter_keys(method), *list_block_keys(method), "experiment", "method", "cases"]

    accepted_keys = dict.fromkeys(key for method in methods for key in list_keys(method))
    for key in block:
        if key in accepted_keys:
            continue
        siblings = [sibling for method in methods for sibling in method.experiment.methods.values()]
        owner = next((sibling for sibling in siblings if key in list_keys(sibling)), None)
        if owner:
            hint = f'It belongs to method = "{owner.name}".'
        elif key in ("name", "seed"):
            hint = "It belongs at the top of the file, above the first block."
        elif key == "ensemble":
            hint = "This experiment does not support other ensembles."
        else:
            hint = suggest_choice(key, accepted_keys)
        raise InputError(f"'{key}' is not a key of {' or '.join(dict.fromkeys(map(str, methods)))}. {hint}")


def _reject_ignored_ensemble(variants: Sequence[Variant]) -> None:
    """Other keys apply only to the methods that accept them, but ignoring this one would mislabel results."""
    if not any("ensemble" in variant.method.schema.registries for variant in variants):
        return  # a user's method may have an ordinary option of that name
    for source_location, method, keys in variants:
        if "ensemble" in keys and "ensemble" not in method.settings:
            with prefix_errors(source_location):
                for name in convert_to_list("ensemble", keys["ensemble"]):
                    if name != UNIFORM.name:
                        raise InputError(
                            f"{method} does not support ensemble = {format_toml_value(name)}. "
                            "Move that method to a block without the key 'ensemble'."
                        )


def _convert_alpha_to_degree(method: Method, named: Mapping[str, Scalar]) -> Scalar:
    clause_length, alpha = method.schema.get_mean_clause_length(named), float(named["alpha"])
    # Prefer a short decimal d that converts back to this alpha, so that alpha = 1/3 at k = 3 gives d = 1.
    short_d = float(f"{clause_length * alpha:.13g}")
    d = short_d if normalize_float(short_d / clause_length) == alpha else clause_length * alpha
    return method.settings["d"].validate_value(d)
