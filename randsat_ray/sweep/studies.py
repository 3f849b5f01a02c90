"""A [[study]] block: a grid of points, and how many samples each gets."""

from collections.abc import Iterable, Mapping

from pydantic import Field

from randsat_ray.declaration import Method
from randsat_ray.declaration.settings import Setting
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.sweep.blocks import (
    Block,
    ParameterGrid,
    SizeLimit,
    read_variants,
    reject_unused_options,
    validate_quantity,
)
from randsat_ray.sweep.grids import MAX_POINTS
from randsat_ray.sweep.targets import MAX_SAMPLES, SamplingTarget, StoppingRule

DEFAULT_MAX_SAMPLES_FACTOR = 1000  # times the method's default sample count
STDERR_SETTING = Setting("stderr", float, Field(gt=0))

_SAMPLES_SETTING = Setting("samples", int, Field(ge=1, le=MAX_SAMPLES))
_MAX_SAMPLES_SETTING = Setting("max_samples", int, Field(ge=1, le=MAX_SAMPLES))


def read_studies(blocks: Iterable[tuple[str, Block]]) -> list[tuple[ParameterGrid, SamplingTarget]]:
    """Return the grid and the sampling target of each variant of each block.

    Args:
        blocks: Pairs of a source location for messages, such as "study 2", and a block.

    Raises:
        InputError: A block is invalid, or together they have over MAX_POINTS points.
    """
    limit, studies = SizeLimit(MAX_POINTS, "points"), []
    for source_location, block in blocks:
        study = []
        for variant in read_variants(source_location, block, _list_sampling_keys):
            with prefix_errors(variant.source_location):
                grid = ParameterGrid.from_variant(variant)
                study.append((grid, _read_sampling_target(variant.method, variant.keys)))
                limit.add_grid(grid)
        studies.append(study)
    for study in studies:
        reject_unused_options([grid for grid, _ in study])
    return [variant for study in studies for variant in study]


def read_max_samples(method: Method, table: Block) -> int:
    """Return the validated `max_samples` of `table`, or its default for `method`."""
    default = min(DEFAULT_MAX_SAMPLES_FACTOR * method.samples, MAX_SAMPLES)
    return int(_MAX_SAMPLES_SETTING.validate_value(table.get("max_samples", default)))


def _list_sampling_keys(method: Method) -> tuple[str, ...]:
    return ("samples", "until") if method.is_sampled else ()


def _read_sampling_target(method: Method, keys: Block) -> SamplingTarget:
    if not method.is_sampled:
        return SamplingTarget(1)
    if "until" not in keys:
        return SamplingTarget(int(_SAMPLES_SETTING.validate_value(keys.get("samples", method.samples))))
    with prefix_errors("until"):
        return SamplingTarget(stopping_rules=(_read_stopping_rule(method, keys["until"]),))


def _read_stopping_rule(method: Method, table: object) -> StoppingRule:
    example = f'{{ quantity = "{next(iter(method.scalar_quantities), "")}", stderr = 1e-3 }}'
    if not isinstance(table, Mapping):
        raise InputError(f"it must be a table, such as {example}")
    for key in table:
        if key not in StoppingRule._fields:
            raise InputError(f"there is no key '{key}'. {suggest_choice(key, StoppingRule._fields)}")
    for key in ("quantity", "stderr"):
        if key not in table:
            raise InputError(f"the key '{key}' is missing. Write, for example, {example}")
    quantity = validate_quantity(method, table["quantity"])
    return StoppingRule(
        quantity, float(STDERR_SETTING.validate_value(table["stderr"])), read_max_samples(method, table)
    )
