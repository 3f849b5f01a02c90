"""What solvers and ensembles have in common: options, a version, and lookup by name."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Component(BaseModel):
    """A solver or an ensemble. Its fields are its options, which become keys of a sweep."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    name: ClassVar[str]  # selects it in a sweep
    version: ClassVar[int]  # raise it whenever the numbers change, so that its points are recomputed

    @classmethod
    def get_default_options(cls, k: int) -> Mapping[str, bool | int | float | str]:
        """Return the defaults that depend on the clause length. Other defaults belong in the fields."""
        return {}


class ComponentRegistry[Base: Component]:
    """The subclasses of `base`, by name. A built-in one is the module of that name in the package of `base`.

    Args:
        key: The sweep key that selects one.
        default_name: The one that is used if the key is absent, or None if the key is required.
    """

    def __init__(self, base: type[Base], key: str, default_name: str | None = None) -> None:
        self.base, self.key, self.default_name = base, key, default_name
        self.kind = base.__name__.lower()
        self.loaded: dict[str, type[Base]] = {}  # from users' files
        self._imported: dict[str, type[Base]] = {}

    @cached_property
    def built_in_names(self) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self.base.__module__).__path__)
        return sorted(module.name for module in modules if not (module.ispkg or module.name.startswith("_")))

    def list_names(self) -> list[str]:
        return [*self.built_in_names, *self.loaded]

    def find_class(self, name: str) -> type[Base]:
        """Return the class of that name, and import no other. Raise KeyError if there is none."""
        if name in self.loaded:
            return self.loaded[name]
        if name in self.built_in_names and name not in self._imported:
            module = importlib.import_module(f"{self.base.__module__}.{name}")
            (self._imported[name],) = (
                value
                for value in vars(module).values()
                if isinstance(value, type)
                and issubclass(value, self.base)
                and vars(value).get("name") == name
            )
        return self._imported[name]

    def get_version_label(self, name: str) -> str | None:
        """Return what a component adds to point identifiers: nothing for version 1 of a built-in one."""
        version = self.find_class(name).version
        # The prefix keeps a user's samples apart from those of a later built-in component of the same name.
        return f"loaded {version}" if name in self.loaded else None if version == 1 else str(version)
