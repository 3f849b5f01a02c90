"""Documentation generated from an experiment's declaration: its description, and a starter sweep."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from randsat_ray.components import Component
from randsat_ray.declaration import Experiment, Method
from randsat_ray.declaration.domains import CALLBACK_ERRORS
from randsat_ray.declaration.schema import get_option_settings
from randsat_ray.declaration.settings import Scalar, Setting, format_toml_value
from randsat_ray.formats.tables import Table, format_text
from randsat_ray.sweep.blocks import list_parameter_keys

LINE_WIDTH = 100
PROBE_KS = range(3, 11)  # at which a computed default is evaluated
PROBE_VALUES = (3, 4)  # for the other required keys, to detect a default that depends on them


class _KeyDescription(NamedTuple):
    setting: Setting
    meaning: str
    default: str
    methods: list[Method]


def describe_experiment(experiment: Experiment) -> str:
    tables = map(format_text, build_tables(experiment))
    return "\n".join([f"{experiment.name}\n\n{textwrap.fill(experiment.summary, LINE_WIDTH)}\n", *tables])


def build_tables(experiment: Experiment) -> list[Table]:
    """Return the tables of quantities, of their domains if any has one, and of keys."""
    tables = _build_quantity_table(experiment), _build_domain_table(experiment), _build_key_table(experiment)
    return [table for table in tables if table.rows]


def format_starter_sweep(experiment: Experiment) -> str:
    """Return a runnable sweep file, with the other keys as comments."""
    keys = {"experiment": experiment.name, "method": list(experiment.methods), **experiment.example}
    lines = [f"# {line}" for line in textwrap.wrap(experiment.summary, LINE_WIDTH)]
    lines += ["seed = 1", "", "[[study]]"]
    lines += [f"{key} = {format_toml_value(value)}" for key, value in keys.items()]
    for setting, meaning, *_ in _describe_keys(experiment):
        if setting.name not in keys and not setting.is_required:
            value = "..." if setting.default is None else format_toml_value(setting.default)
            lines.append(f"# {setting.name} = {value}  # {meaning}: {setting.allowed_values}")
    method = next((method for method in experiment.methods.values() if method.is_sampled), None)
    if method and method.scalar_quantities and "until" not in keys:
        quantity = next(iter(method.scalar_quantities))
        rule = {"quantity": quantity, "stderr": 0.001, "max_samples": 100 * method.samples}
        lines += [] if "samples" in keys else [f"# samples = {method.samples}"]
        lines.append(f"# until = {format_toml_value(rule)}  # instead of samples")
    return "\n".join(lines) + "\n"


def _build_quantity_table(experiment: Experiment) -> Table:
    methods = experiment.methods.values()
    rows = [
        (
            name,
            _join_names(method for method in methods if name not in method.without),
            _format_range(*quantity.between),
            quantity.meaning,
        )
        for name, quantity in experiment.quantities.items()
    ]
    return Table(["quantity", "methods", "range", "meaning"], rows)


def _build_domain_table(experiment: Experiment) -> Table:
    rows = []
    for name, quantity in experiment.quantities.items():
        methods = [method for method in experiment.methods.values() if name not in method.without]
        if quantity.domain and (restricted := [method for method in methods if method.get_domain(name)]):
            rows.append((name, _join_names(restricted), quantity.domain.condition))
    return Table(["quantity", "methods", "holds only"], rows)


def _build_key_table(experiment: Experiment) -> Table:
    methods = experiment.methods.values()
    rows = [
        (key.setting.name, _join_names(key.methods), key.meaning, key.setting.allowed_values, key.default)
        for key in _describe_keys(experiment)
    ]
    if alpha_methods := [method for method in methods if "alpha" in list_parameter_keys(method)]:
        rows.append(("alpha", _join_names(alpha_methods), "clauses per variable, instead of d", "d/k", ""))
    rows += [
        ("samples", method.name, "independent draws; or give `until`", "a whole number", str(method.samples))
        for method in methods
        if method.is_sampled
    ]
    return Table(["key", "methods", "meaning", "takes", "default"], rows)


def _describe_keys(experiment: Experiment) -> list[_KeyDescription]:
    """Merge the methods in which a key has the same range and default."""
    descriptions: dict[tuple[str, ...], _KeyDescription] = {}
    for method in experiment.methods.values():
        for name, setting in method.settings.items():
            if name in method.schema.field_names:
                meaning, default = setting.description, _describe_field_default(method, setting)
            else:
                meaning, default = _describe_component_option(method, name)
            description = _KeyDescription(setting, meaning, default, [])
            descriptions.setdefault((name, setting.allowed_values, default), description).methods.append(
                method
            )
    return list(descriptions.values())


def _describe_component_option(method: Method, option: str) -> tuple[str, str]:
    """Return the meaning and the default of an option, for each solver or ensemble that has it."""
    meanings, defaults = {}, {}
    for registry in method.schema.registries.values():
        for name in registry.list_names():
            component_class: type[Component] = registry.find_class(name)
            if setting := get_option_settings(component_class).get(option):
                meanings[name] = setting.description
                fallback = None if setting.is_required else setting.default
                values = [component_class.get_default_options(k).get(option, fallback) for k in PROBE_KS]
                defaults[name] = _format_default(values) or ("required" if setting.is_required else "none")
    is_meaning_shared = len(set(meanings.values())) == 1
    return meanings.popitem()[1] if is_meaning_shared else _group_by_text(meanings), _group_by_text(defaults)


def _describe_field_default(method: Method, setting: Setting) -> str:
    if setting.is_required:
        return "required"
    if setting.default is not None:
        return format_toml_value(setting.default)
    # `Parameters.resolved` computes it, typically from k and from one key that selects an algorithm.
    try:
        for selector in method.settings.values():
            texts = {
                f"{selector.name} = {format_toml_value(choice)}": _probe_default(
                    method, setting.name, {selector.name: choice}
                )
                for choice in selector.choices
            }
            if len(set(texts.values())) > 1:
                return _group_by_text({condition: text for condition, text in texts.items() if text})
        return _probe_default(method, setting.name, {}) or "none"
    except (*CALLBACK_ERRORS, ValueError):
        return "depends on other keys"


def _probe_default(method: Method, name: str, selection: Mapping[str, Scalar]) -> str:
    """Return a computed default, or "" if the option is unused. Raise ValueError if it is not determined."""

    def resolve_default(k: int, other_value: int) -> Scalar | None:
        named: dict[str, Scalar | None] = {}
        for key, setting in method.settings.items():
            required_value = setting.choices[0] if setting.choices else k if key == "k" else other_value
            named[key] = required_value if setting.is_required else setting.default
        return method.schema.resolve_defaults(named | dict(selection))[name]

    if len({resolve_default(PROBE_KS[0], value) for value in PROBE_VALUES}) > 1:
        raise ValueError(f"the default of {name} depends on a required key other than k")
    return _format_default([resolve_default(k, PROBE_VALUES[0]) for k in PROBE_KS])


def _format_default(values: list[Scalar | None]) -> str:
    """Format a default from its values at PROBE_KS. If it depends on k, show its first two values."""
    if len(set(values)) == 1:
        return "" if values[0] is None else format_toml_value(values[0])
    distinct = [value for value in dict.fromkeys(values) if value is not None][:2]
    examples = (f"{format_toml_value(value)} at k = {PROBE_KS[values.index(value)]}" for value in distinct)
    return f"{', '.join(examples)}, ..."


def _group_by_text(texts: Mapping[str, str]) -> str:
    """Format {"a": "1", "b": "1", "c": "2"} as "a, b: 1; c: 2"."""
    conditions = defaultdict(list)
    for condition, text in texts.items():
        conditions[text].append(condition)
    return "; ".join(f"{', '.join(group)}: {text}" for text, group in conditions.items())


def _format_range(low: float, high: float) -> str:
    if high == math.inf:
        return "" if low == -math.inf else f"from {low:.4g}"
    return f"up to {high:.4g}" if low == -math.inf else f"{low:.4g} to {high:.4g}"


def _join_names(methods: Iterable[Method]) -> str:
    return ", ".join(method.name for method in methods)
