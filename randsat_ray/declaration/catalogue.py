"""Finding experiments by name, and loading users' files of experiments, solvers and ensembles."""

import importlib
import inspect
import pkgutil
import sys
import traceback
import types
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from randsat_ray.axes import AXES
from randsat_ray.components import Component, ComponentRegistry
from randsat_ray.declaration.experiment import RESERVED_KEYS, Experiment, Method
from randsat_ray.declaration.parameters import Formulas
from randsat_ray.declaration.schema import REGISTRIES, get_option_settings
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.formats.text_files import read_text
from randsat_ray.installation import PACKAGE_DIRECTORY


class Source(NamedTuple):
    """A user's file. Workers receive its text, so they need no copy of the file."""

    filename: str
    text: str

    @property
    def label(self) -> str:
        # Not a real path, under which numba would cache this text's kernels even after the file changes.
        return f"<{self.filename}>"


# `xorsat.bpgd` is declared in the module `xorsat_bpgd`, which is imported on first use.
BUILT_IN_EXPERIMENTS = {
    module.name.replace("_", ".", 1): module.name
    for module in pkgutil.iter_modules([str(PACKAGE_DIRECTORY / "experiments")])
    if not module.name.startswith("_")
}
_RESERVED_OPTIONS = {*RESERVED_KEYS, *AXES, *Formulas.model_fields, "ensemble", "version"}

_loaded_experiments: dict[str, tuple[Experiment, Source]] = {}
_component_sources: dict[tuple[str, str], Source] = {}  # by sweep key and name
_source_order: dict[Source, None] = {}  # an ordered set, with the most recently loaded last


def list_experiment_names() -> list[str]:
    return sorted([*BUILT_IN_EXPERIMENTS, *_loaded_experiments])


def find_experiment(name: object) -> Experiment:
    """Return a built-in or loaded experiment. Raise InputError if there is none of that name."""
    if isinstance(name, str) and name in _loaded_experiments:
        return _loaded_experiments[name][0]
    if not isinstance(name, str) or name not in BUILT_IN_EXPERIMENTS:
        hint = suggest_choice(name, list_experiment_names())
        raise InputError(f"there is no experiment {name!r}. {hint} Your own experiment needs --load FILE.")
    module = importlib.import_module(f"randsat_ray.experiments.{BUILT_IN_EXPERIMENTS[name]}")
    return next(experiment for experiment in _list_experiments(module) if experiment.name == name)


def get_experiment_source(method: Method) -> Source | None:
    """Return the user's file that declares a method, or None if it is built in."""
    entry = _loaded_experiments.get(method.experiment.name)
    return entry[1] if entry else None


def list_loaded_components() -> list[tuple[ComponentRegistry[Any], str, Source]]:
    """Return the registry, the name and the file of each solver and ensemble that a user has loaded."""
    return [
        (registry, name, _component_sources[registry.key, name])
        for registry in REGISTRIES
        for name in registry.loaded
    ]


def get_required_sources(methods: Iterable[Method]) -> list[Source]:
    """Return the users' files that another process needs to run these methods, in the order to load them.

    They are those of the experiments, and of every solver and ensemble that one of the methods accepts.
    """
    required = set()
    for method in methods:
        required.add(get_experiment_source(method))
        required |= {
            source for (key, _), source in _component_sources.items() if key in method.schema.registries
        }
    return [source for source in _source_order if source in required]


def is_user_source(filename: str) -> bool:
    """Return whether the filename of a traceback frame is that of a user's file."""
    return any(source.label == filename for source in _source_order)


def load_file(path: Path) -> None:
    load_source(Source(path.name, read_text(path)))


def load_source(source: Source) -> None:
    """Execute a user's file, and register what it declares. After an InputError nothing is registered."""
    with prefix_errors(source.filename):
        module = _execute_source(source)
        experiments = _list_experiments(module)
        for experiment in experiments:
            if experiment.name in BUILT_IN_EXPERIMENTS:
                raise InputError(f"'{experiment.name}' is the name of a built-in experiment")
            if not experiment.methods:
                raise InputError(f"'{experiment.name}' has no method")
        components = {registry: _collect_components(module, registry, source) for registry in REGISTRIES}
        if not (experiments or any(components.values())):
            raise InputError("the file declares no Experiment, Solver or Ensemble")
    _loaded_experiments.update({experiment.name: (experiment, source) for experiment in experiments})
    for registry, classes in components.items():
        registry.loaded.update(classes)
        _component_sources.update({(registry.key, name): source for name in classes})
    _source_order.pop(source, None)
    _source_order[source] = None


def _execute_source(source: Source) -> types.ModuleType:
    module = types.ModuleType(f"randsat_user_{Path(source.filename).stem}")
    sys.modules[module.__name__] = module
    try:
        exec(compile(source.text, source.label, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == source.label]
        location = f"line {line_numbers[-1]}: " if line_numbers else ""
        raise InputError(f"{location}{type(error).__name__}: {error}") from None
    return module


def _list_experiments(module: types.ModuleType) -> list[Experiment]:
    return [value for value in vars(module).values() if isinstance(value, Experiment)]


def _collect_components(
    module: types.ModuleType, registry: ComponentRegistry[Any], source: Source
) -> dict[str, type[Component]]:
    """Return by name the user's subclasses of the registry's base class, except for unnamed base classes."""
    candidates = dict.fromkeys(
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, registry.base)
        and not value.__module__.startswith("randsat_ray.")
    )
    classes: dict[str, type[Component]] = {}
    for candidate in candidates:
        name = vars(candidate).get("name")
        if name is None and any(candidate in other.__mro__[1:] for other in candidates):
            continue
        with prefix_errors(f"{registry.kind} {candidate.__name__}"):
            if not (isinstance(name, str) and name.isidentifier()):
                raise InputError('set its name to an identifier, without an annotation: name = "my_name"')
            if name in registry.built_in_names:
                raise InputError(f"'{name}' is the name of a built-in {registry.kind}")
            owner = source if name in classes else _component_sources.get((registry.key, name))
            # Loading a file again replaces its components.
            if owner and (name in classes or owner.filename != source.filename):
                raise InputError(f"'{name}' is the name of another {registry.kind}, in {owner.filename}")
            _check_component(candidate)
        classes[name] = candidate
    return classes


def _check_component(component_class: type[Component]) -> None:
    version = vars(component_class).get("version")
    if type(version) is not int or version < 1:
        raise InputError("set its version to a positive integer, without an annotation: version = 1")
    if inspect.isabstract(component_class):
        raise InputError(f"define the method {', '.join(sorted(component_class.__abstractmethods__))}")
    options = component_class.model_fields
    for name in sorted(_RESERVED_OPTIONS & options.keys()):
        raise InputError(f"an option cannot be named '{name}', because sweep files use that key")
    for name in getattr(component_class, "formula_parameters", None) or ():
        if name not in options:
            raise InputError(f"formula_parameters names no option '{name}'. {suggest_choice(name, options)}")
    for name, field in options.items():
        if not _is_scalar_type(field.annotation):
            raise InputError(f"the option '{name}' must be a bool, int, float, str or Literal")
    for setting in get_option_settings(component_class).values():
        if not setting.is_required and setting.default is not None:
            setting.validate_value(setting.default)


def _is_scalar_type(annotation: Any) -> bool:
    is_union = typing.get_origin(annotation) is typing.Union
    members = set(typing.get_args(annotation)) - {types.NoneType} if is_union else {annotation}
    return len(members) == 1 and all(
        member in (bool, int, float, str) or typing.get_origin(member) is Literal for member in members
    )
