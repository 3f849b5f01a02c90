"""The keys of a method: the fields of its Parameters class, and the options of its solver and ensemble.

Three forms of a point occur here. `named` maps keys to scalars, as a sweep file does. `values` is the tuple
that is sent to workers. A `Parameters` instance is what a method's function receives.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from randsat_ray.components import Component, ComponentRegistry
from randsat_ray.declaration.parameters import Formulas, Parameters
from randsat_ray.declaration.settings import Scalar, Setting, SharedOptionSetting
from randsat_ray.ensembles import ENSEMBLES
from randsat_ray.ensembles.uniform import UNIFORM
from randsat_ray.errors import InputError, prefix_errors, suggest_choice
from randsat_ray.solvers import SOLVERS

REGISTRIES: tuple[ComponentRegistry[Any], ...] = (SOLVERS, ENSEMBLES)

type Named = Mapping[str, Scalar | None]


class ParameterSchema:
    """Converts between the forms of a point.

    Attributes:
        registries: By key, for the fields `algorithm: Solver` and `ensemble: Ensemble = UNIFORM`.
    """

    def __init__(self, model: type[Parameters]) -> None:
        self.model = model
        self.field_names = tuple(model.model_fields)
        self.registries = _find_component_fields(model)
        self._field_settings = {
            name: Setting(name, field.annotation, field)
            for name, field in model.model_fields.items()
            if name not in self.registries
        }
        self._settings_cache: dict[tuple[type[Component], ...], dict[str, Setting]] = {}

    def get_settings(self) -> dict[str, Setting]:
        """Return every key. This imports all components of `registries`, and depends on loaded files."""
        if not self.registries:
            return self._field_settings
        loaded = tuple(cls for registry in self.registries.values() for cls in registry.loaded.values())
        if loaded not in self._settings_cache:
            self._settings_cache = {loaded: self._build_settings()}
        return self._settings_cache[loaded]

    def resolve_defaults(self, named: Named) -> dict[str, Scalar | None]:
        """Fill in the defaults that depend on other keys. Unused options become None, or are omitted."""
        resolved = self.model.resolved({name: named.get(name) for name in self.field_names})
        for key, registry in self.registries.items():
            if resolved[key] == registry.default_name:
                resolved[key] = None
        for key, component_class in self._select_classes(resolved).items():
            options = _resolve_options(component_class, resolved["k"], named)
            for name in options.keys() & resolved.keys():
                raise InputError(
                    f"the option '{name}' of {key} = \"{component_class.name}\" clashes with another key "
                    "of this point. Rename the option."
                )
            resolved |= options
        return resolved

    def encode_values(self, resolved: Named) -> tuple[Scalar | None, ...]:
        """Return the value of each field, followed by the name and the value of each component's option.

        Since options are named, the result does not depend on which other components a process has loaded.
        """
        values = tuple(resolved[name] for name in self.field_names)
        if not self.registries:
            return values
        options = (item for item in resolved.items() if item[0] not in self.field_names)
        return *values, *itertools.chain.from_iterable(options)

    def decode_values(self, values: tuple[Scalar | None, ...]) -> dict[str, Scalar]:
        """Invert `encode_values`, omitting unused options."""
        named = zip(self.field_names, values, strict=False)
        decoded = {name: value for name, value in named if value is not None}
        for index in range(len(self.field_names), len(values), 2) if self.registries else ():
            if (value := values[index + 1]) is not None:
                decoded[str(values[index])] = value
        return decoded

    def build_parameters(self, resolved: Named) -> Parameters:
        """Raise ValueError if the model or one of its components rejects the values."""
        if not self.registries:
            return self.model(**resolved)
        fields: dict[str, Any] = {name: resolved[name] for name in self._field_settings if name in resolved}
        for key, component_class in self._select_classes(resolved).items():
            options = {name: resolved[name] for name in component_class.model_fields if name in resolved}
            fields[key] = component_class(**options)
        return self.model(**fields)

    def flatten_parameters(self, parameters: Parameters) -> dict[str, Scalar | None]:
        """Invert `build_parameters`."""
        resolved = {name: getattr(parameters, name) for name in self.field_names}
        for key, registry in self.registries.items():
            component = resolved[key]
            resolved[key] = None if component.name == registry.default_name else component.name
            resolved |= dict(component)
        return resolved

    def is_uniform(self, named: Named) -> bool:
        """Return False if `named` selects another ensemble than the uniform one."""
        return ENSEMBLES.key not in self.registries or named.get(ENSEMBLES.key) in (None, UNIFORM.name)

    def get_mean_clause_length(self, named: Named) -> float:
        """Return d / alpha. `named` must hold k, and need not hold d."""
        k = int(named["k"] or 0)
        if self.is_uniform(named):
            return k
        ensemble_class = ENSEMBLES.find_class(str(named[ENSEMBLES.key]))
        return ensemble_class(**_resolve_options(ensemble_class, k, named)).get_mean_clause_length(k)

    def list_formula_parameters(self, named: Named) -> tuple[str, ...]:
        """Return the keys that seed the formulas of a point."""
        if self.is_uniform(named):
            return self.model.formula_parameters
        ensemble_class = ENSEMBLES.find_class(str(named[ENSEMBLES.key]))
        options = ensemble_class.formula_parameters
        return (
            *self.model.formula_parameters,
            ENSEMBLES.key,
            *(ensemble_class.model_fields if options is None else options),
        )

    def get_version_labels(self, named: Named) -> dict[str, str]:
        """Return, by key, the versions of the selected components that enter a point's identifier."""
        return {
            key: label
            for key, registry in self.registries.items()
            if key in named and (label := registry.get_version_label(str(named[key])))
        }

    def _select_classes(self, resolved: Named) -> dict[str, type[Component]]:
        return {
            key: registry.find_class(str(resolved[key]))
            for key, registry in self.registries.items()
            if resolved.get(key) is not None
        }

    def _build_settings(self) -> dict[str, Setting]:
        settings = dict(self._field_settings)
        declarations: dict[str, list[Setting]] = defaultdict(list)
        for key, registry in self.registries.items():
            settings[key] = _SelectorSetting(registry)
            for name in registry.list_names():
                component_class: type[Component] = registry.find_class(name)
                for option, setting in get_option_settings(component_class).items():
                    declarations[option].append(setting)
        options = {name: SharedOptionSetting(declared) for name, declared in declarations.items()}
        return settings | {name: setting for name, setting in options.items() if name not in settings}


class _SelectorSetting(Setting):
    """The key that selects a component by name."""

    def __init__(self, registry: ComponentRegistry[Any]) -> None:
        field: Any = Field(registry.default_name or ..., description=f"the {registry.kind}")
        super().__init__(registry.key, Literal[tuple(registry.list_names())], field)
        self._kind = registry.kind

    def validate_value(self, raw_value: object) -> Scalar:
        try:
            return super().validate_value(raw_value)
        except InputError as error:
            raise InputError(f"{error}. Your own {self._kind} needs --load FILE.") from None


@functools.cache
def get_option_settings(component_class: type[Component]) -> dict[str, Setting]:
    fields = component_class.model_fields
    return {name: Setting(name, field.annotation, field) for name, field in fields.items()}


def _resolve_options(
    component_class: type[Component], k: Scalar | None, named: Named
) -> dict[str, Scalar | None]:
    """Return each option of a component: its value in `named`, or else its default."""
    defaults, options = _compute_defaults(component_class, k), {}
    try:
        for name, setting in get_option_settings(component_class).items():
            value = named.get(name)
            if value is None and name not in defaults:
                raise InputError(f"the key '{name}' is missing: {setting.allowed_values}")
            options[name] = defaults[name] if value is None else setting.validate_value(value)
    except InputError as error:
        raise InputError(f"{component_class.name}: {error}") from None
    return options


@functools.cache
def _compute_defaults(component_class: type[Component], k: int | None) -> Named:
    """If `k` is None, as in a figure in which it varies, so are the defaults that depend on it."""
    settings = get_option_settings(component_class)
    defaults = {name: setting.default for name, setting in settings.items() if not setting.is_required}
    with prefix_errors(f"the defaults of {component_class.name}"):
        for name, value in component_class.get_default_options(int(k or 3)).items():
            if name not in settings:
                raise InputError(f"there is no option '{name}'. {suggest_choice(name, settings)}")
            defaults[name] = None if k is None else settings[name].validate_value(value)
    return defaults


def _find_component_fields(model: type[Parameters]) -> dict[str, ComponentRegistry[Any]]:
    registries = {}
    for (name, field), registry in itertools.product(model.model_fields.items(), REGISTRIES):
        if field.annotation is not registry.base:
            continue
        has_default = registry is ENSEMBLES
        is_valid = name == registry.key and (field.default is UNIFORM if has_default else field.is_required())
        if not (is_valid and issubclass(model, Formulas)):
            declaration = f"{registry.key}: {registry.base.__name__}{' = UNIFORM' if has_default else ''}"
            raise InputError(f"{model.__name__}.{name} must be `{declaration}`, in a subclass of Formulas")
        registries[name] = registry
    return registries
