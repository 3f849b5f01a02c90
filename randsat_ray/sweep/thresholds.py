"""A [[threshold]] block: a search along one axis, for each combination of the other axes."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from randsat_ray.declaration import PUBLISHED, Method, Population, Probability
from randsat_ray.declaration.settings import Scalar, Setting, format_toml_value, normalize_float
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.rounding import round_half_up
from randsat_ray.search.specification import (
    FixedSize,
    FormulaSizes,
    PopulationDoubling,
    QuantityKind,
    SearchSpecification,
    SizePlan,
    TransitionKind,
)
from randsat_ray.sweep.blocks import (
    ALPHA_SETTING,
    Block,
    ParameterGrid,
    SizeLimit,
    Variant,
    list_parameter_keys,
    make_point,
    read_variants,
    reject_unused_options,
    validate_name,
    validate_quantity,
)
from randsat_ray.sweep.grids import Grid
from randsat_ray.sweep.searches import ThresholdSearch, scale_population
from randsat_ray.sweep.studies import STDERR_SETTING, read_max_samples

MAX_SEARCHES = 100_000
MAX_SIZES = 100
MAX_THEORY_EVALUATIONS = 200
MAX_DOUBLINGS = 3  # of a population; a run then costs 64 times as much
BASE_SAMPLE_COUNTS = {"theory": 1, "population": 4, "instances": 16}
DOMAIN_SCAN_POINTS = 257
# The following are fractions of the range.
DOMAIN_EDGE_TOLERANCE = 1e-9
DEFAULT_STDERR = 5e-3
DEFAULT_THEORY_STDERR = 1e-9
DEFAULT_POPULATION_ONSET_STDERR = 0.02
ACCEPTABLE_LIMIT_STDERR = 0.02  # up to this error a limit is `done`, unless `stderr` is given

_FIND_SETTING = Setting("find", TransitionKind, Field())
_LEVEL_SETTING = Setting("level", float, Field())
_EXPONENT_SETTING = Setting("exponent", float, Field(gt=0, le=10))


class _SearchGrid(NamedTuple):
    """The searches of one variant: one for each combination in `parameter_grid`."""

    variant: Variant
    parameter_grid: ParameterGrid  # with one value each for `axis` and n
    axis: str
    low: float
    high: float
    formula_sizes: tuple[int, ...]  # empty if the block gives no n


def read_thresholds(blocks: Iterable[tuple[str, Block]], seed: int) -> list[ThresholdSearch]:
    """Return the searches of all `blocks`, which are pairs of a source location and a block.

    Raises:
        InputError: A block is invalid, or there are more than MAX_SEARCHES searches.
    """
    size_limit, grids_by_block = SizeLimit(MAX_SEARCHES, "searches (counting each size)"), []
    for source_location, block in blocks:
        grids = []
        for variant in read_variants(source_location, block, _list_threshold_keys):
            with prefix_errors(variant.source_location):
                grid = _read_search_grid(variant)
                size_limit.add_grid(grid.parameter_grid, weight=max(len(grid.formula_sizes), 1))
            grids.append(grid)
        grids_by_block.append(grids)
    searches: list[ThresholdSearch] = []
    for grids in grids_by_block:
        reject_unused_options([grid.parameter_grid for grid in grids])
        for grid in grids:
            with prefix_errors(grid.variant.source_location):
                searches += _generate_searches(grid, seed)
    return searches


def _list_threshold_keys(method: Method) -> list[str]:
    common_keys = ["name", "quantity", "level", "find", "stderr", "compare"]
    return common_keys + ["max_samples"] * method.is_sampled + ["exponent"] * ("n" in method.settings)


def _read_search_grid(variant: Variant) -> _SearchGrid:
    method, keys = variant.method, variant.keys
    axes = [
        key
        for key in list_parameter_keys(method)
        if isinstance(table := keys.get(key), Mapping) and "between" in table
    ]
    if len(axes) != 1:
        raise InputError("exactly one axis needs a range to search, such as d = { between = [2, 3] }")
    (axis,) = axes
    low, high = _read_range(ALPHA_SETTING if axis == "alpha" else method.settings[axis], keys[axis])
    fixed_values = {axis: low}
    sizes: tuple[Any, ...] = ()
    if "n" in method.settings and "n" in keys:
        size_grid = Grid("n", keys["n"])
        if size_grid.size > MAX_SIZES:
            raise InputError(f"n has {size_grid.size:,} sizes, over the limit of {MAX_SIZES} in a search")
        sizes = tuple(sorted(size_grid.expand_values(method.settings["n"])))
        fixed_values["n"] = sizes[0]
    parameter_grid = ParameterGrid.from_variant(variant._replace(keys={**keys, **fixed_values}))
    return _SearchGrid(variant, parameter_grid, axis, low, high, sizes)


def _read_range(setting: Setting, table: Any) -> tuple[float, float]:
    bounds = table["between"]
    if len(table) > 1 or not isinstance(bounds, list | tuple) or len(bounds) != 2:
        raise InputError(
            f"{setting.name} = {format_toml_value(table)} is not of the form {{ between = [low, high] }}"
        )
    low, high = map(setting.validate_value, bounds)
    if not (isinstance(low, float) and isinstance(high, float)):
        raise InputError(f"{setting.name} cannot be searched, since it takes {setting.allowed_values}")
    if not -math.inf < low < high < math.inf:
        raise InputError(
            f"{setting.name}: between = {format_toml_value(bounds)} must go from low to high, both finite"
        )
    return low, high


def _generate_searches(grid: _SearchGrid, seed: int) -> Iterator[ThresholdSearch]:
    method, keys = grid.variant.method, grid.variant.keys
    quantities = method.scalar_quantities
    if "quantity" not in keys and len(quantities) != 1:
        raise InputError(f"the key 'quantity' is missing. Choose from: {', '.join(quantities)}.")
    quantity = validate_quantity(method, keys.get("quantity", next(iter(quantities))))
    name = validate_name(keys.get("name", quantity))
    common_specification = _read_specification(grid, quantity, seed)
    for values in grid.parameter_grid.iterate_combinations():
        specification = _bind_specification(common_specification, grid, values)
        published = _find_published_value(grid, values)
        search = ThresholdSearch(name, method, values, grid.axis, quantity, specification, published)
        search.make_endpoint_requests()  # rejects an invalid point before the run starts
        yield _restrict_to_domain(search)


def _read_specification(grid: _SearchGrid, quantity: str, seed: int) -> SearchSpecification:
    """Return the specification that all searches of `grid` share. `_bind_specification` completes it."""
    method, keys, span = grid.variant.method, grid.variant.keys, grid.high - grid.low
    declaration = method.scalar_quantities[quantity]
    is_probability = isinstance(declaration, Probability)
    find, level = _read_transition(keys, is_probability)
    size_plan = _read_size_plan(grid, find)
    quantity_kind: QuantityKind = "probability" if is_probability else "mean"
    relative_stderr = DEFAULT_STDERR
    if not method.is_sampled:
        quantity_kind, relative_stderr = "exact", DEFAULT_THEORY_STDERR
    elif find == "onset" and isinstance(size_plan, PopulationDoubling):
        relative_stderr = DEFAULT_POPULATION_ONSET_STDERR
    is_seeded_by_axis = ("d" if grid.axis == "alpha" else grid.axis) in method.parameters.formula_parameters
    return SearchSpecification(
        grid.low,
        grid.high,
        find,
        level,
        stderr=float(STDERR_SETTING.validate_value(keys.get("stderr", relative_stderr * span))),
        max_samples=read_max_samples(method, keys) if method.is_sampled else MAX_THEORY_EVALUATIONS,
        quantity_kind=quantity_kind,
        size_plan=size_plan,
        snap_to_axis=lambda size, x: normalize_float(x),
        shared_samples=method.curve == grid.axis or (method.name == "instances" and not is_seeded_by_axis),
        base_sample_count=BASE_SAMPLE_COUNTS[method.name],
        seed=seed,
        has_guide=find == "crossing" and level == 0 and declaration.guide in method.scalar_quantities,
        acceptable_stderr=0 if "stderr" in keys else ACCEPTABLE_LIMIT_STDERR * span,
    )


def _read_transition(keys: Block, is_probability: bool) -> tuple[TransitionKind, float]:
    """Return the values of `find` and `level`."""
    find: Any = _FIND_SETTING.validate_value(keys.get("find", "crossing"))
    level = float(_LEVEL_SETTING.validate_value(keys.get("level", 0)))
    if is_probability and find == "crossing" and not 0 < level < 1:
        raise InputError(f"level = {level:g} cannot be crossed by a probability. It must be in (0, 1).")
    if is_probability and find == "onset" and not 0 <= level < 1:
        raise InputError(f"level = {level:g} cannot be exceeded by a probability. It must be in [0, 1).")
    if find == "jump" and "level" in keys:
        raise InputError("a jump has no 'level'")
    return find, level


def _read_size_plan(grid: _SearchGrid, find: TransitionKind) -> SizePlan:
    method, keys = grid.variant.method, grid.variant.keys
    if "exponent" in keys and "n" in method.settings:
        if len(grid.formula_sizes) < 2:
            raise InputError("'exponent' needs at least two sizes in 'n'")
        return FormulaSizes(grid.formula_sizes, float(_EXPONENT_SETTING.validate_value(keys["exponent"])))
    if grid.formula_sizes:
        return FormulaSizes(grid.formula_sizes)
    if find != "crossing" and method.is_sampled and issubclass(method.parameters, Population):
        return PopulationDoubling(MAX_DOUBLINGS)
    return FixedSize()


def _bind_specification(
    specification: SearchSpecification, grid: _SearchGrid, values: dict[str, Scalar]
) -> SearchSpecification:
    """Set the fields that depend on the parameter `values` of one search."""
    match specification.size_plan:
        case FormulaSizes():
            return specification._replace(snap_to_axis=functools.partial(_snap_to_formula, grid.axis, values))
        case PopulationDoubling():
            max_doublings = _count_valid_doublings(grid.variant.method, values)
            return specification._replace(size_plan=PopulationDoubling(max_doublings))
        case FixedSize():
            return specification


def _count_valid_doublings(method: Method, values: dict[str, Scalar]) -> int:
    """Return how often the population size and the iterations can be doubled within their limits."""
    for doubling_count in range(MAX_DOUBLINGS):
        scaled_values = scale_population(method, values, 2 << doubling_count)
        try:
            make_point(method, scaled_values, 0)
        except InputError as error:
            if doubling_count == 0:
                raise InputError(
                    f"the search repeats with twice the population and iterations, {error}"
                ) from None
            return doubling_count
    return MAX_DOUBLINGS


def _snap_to_formula(axis: str, values: Mapping[str, Scalar], n: int, x: float) -> float:
    """Return the axis value nearest `x` that gives an integer number of clauses or variables at size `n`."""
    is_density = axis in ("d", "alpha") and "k" in values and values.get("clauses") != "poisson"
    if not (is_density or axis == "theta"):
        return normalize_float(x)
    unit = int(values["k"]) if axis == "d" else 1
    return normalize_float(unit * round_half_up(float(x), n, unit) / n)


def _restrict_to_domain(search: ThresholdSearch) -> ThresholdSearch:
    """Restrict the range of `search` to the part in which its quantity has a value."""
    specification = search.specification
    low, high = specification.low, specification.high

    def find_violation(x: float) -> str | None:
        # A probe lies at the nearest axis value that is valid at its size.
        positions = ((size, specification.snap_to_axis(size, x)) for size in specification.size_plan.sizes)
        points = (search.make_probe_request(position, 1).point.build_parameters() for position in positions)
        try:
            reasons = (search.method.find_domain_violation(search.quantity, point) for point in points)
            return next(filter(None, reasons), None)
        except ValueError as error:
            raise InputError(str(error)) from None

    def find_edge(inner: float, outer: float) -> float:
        if not find_violation(outer):
            return outer
        while abs(outer - inner) > DOMAIN_EDGE_TOLERANCE * (high - low):
            midpoint = normalize_float((inner + outer) / 2)
            inner, outer = (inner, midpoint) if find_violation(midpoint) else (midpoint, outer)
        return inner

    reason = search.method.get_domain(search.quantity) and (find_violation(low) or find_violation(high))
    if not reason:
        return search
    if valid_x := [x for x in np.linspace(low, high, DOMAIN_SCAN_POINTS).tolist() if not find_violation(x)]:
        new_low, new_high = find_edge(valid_x[0], low), find_edge(valid_x[-1], high)
        if new_low != new_high:
            restricted = specification._replace(low=new_low, high=new_high)
            return replace(search, specification=restricted, domain_reason=reason)
    return replace(search, domain_reason=reason, is_outside_domain=True)


def _find_published_value(grid: _SearchGrid, values: Mapping[str, Scalar]) -> tuple[float, str] | None:
    """Return the threshold that `compare` or `name` selects, and its source."""
    keys, axis = grid.variant.keys, grid.axis
    model = grid.variant.method.experiment.name.partition(".")[0]
    published = PUBLISHED.get(model, {})
    name = str(keys.get("compare", keys.get("name"))).removeprefix(f"{model}-")
    if "compare" in keys and name not in published:
        raise InputError(
            f"compare = {format_toml_value(keys['compare'])} names no value of {model}. "
            f"{suggest_choice(name, published)}"
        )
    if "compare" in keys and axis not in ("d", "alpha"):
        raise InputError(f"'compare' needs a search along d or alpha, not {axis}")
    if not grid.variant.method.schema.is_uniform(values):
        return None  # the published values are those of the uniform ensemble
    if name not in published or axis not in ("d", "alpha"):
        return None
    return published[name].get_thresholds(axis).get(int(values.get("k", 0)))
