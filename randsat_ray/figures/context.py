"""The experiment being plotted, and the role of each of its parameters in a figure."""

import contextlib
from collections.abc import Collection, Iterable
from typing import NamedTuple, Self

import pandas as pd

from randsat_ray.declaration import Experiment, Method
from randsat_ray.figures import notation
from randsat_ray.figures.data import (
    Settings,
    find_constant_settings,
    is_theory,
    list_equivalent_axes,
    list_parameters,
    list_varying_columns,
)

# The axes on which the limit n -> infinity depends.
LIMIT_AXES = ("k", "d", "alpha", "theta", "t", "algorithm")


class PlotContext(NamedTuple):
    experiment: Experiment
    parameters: list[str]  # axes and options, with only one of d and alpha
    swept_options: list[str]  # those that vary at fixed method, algorithm and k, which determine defaults

    @classmethod
    def from_rows(
        cls, experiment_name: str, rows: pd.DataFrame, requested_axes: Collection[str | None] = ()
    ) -> Self:
        """Classify the parameters of `rows`.

        The density is the one in `requested_axes`. By default it is alpha if the sweep file uses alpha, or
        if alpha has fewer distinct values than d.
        """
        names = list_parameters(rows)
        if "alpha" in names:
            prefers_alpha = rows["in_alpha"].any() or rows["alpha"].nunique() < rows["d"].nunique()
            uses_alpha = "alpha" in requested_axes or (prefers_alpha and "d" not in requested_axes)
            names.remove("d" if uses_alpha else "alpha")
        options = [name for name in list_varying_columns(rows, names) if name not in (*LIMIT_AXES, "n")]
        groups = rows.groupby(["method", "algorithm", "k"], dropna=False, observed=True)
        swept_options = [name for name in options if groups[name].nunique().max() > 1]
        return cls(notation.get_declaration(experiment_name), names, swept_options)

    def resolve_axis(self, name: str) -> str:
        """Map d or alpha to the density in `parameters`. Any other `name` is returned unchanged."""
        return next((axis for axis in list_equivalent_axes(name) if axis in self.parameters), name)

    def list_other_parameters(self, *excluded_names: str) -> list[str]:
        return [name for name in self.parameters if name not in excluded_names]

    def get_quantity_labels(self, quantities: Iterable[str]) -> dict[str, str]:
        return {name: notation.get_quantity_label(self.experiment, name) for name in quantities}

    def get_title_settings(self, rows: pd.DataFrame, *excluded_names: str) -> Settings:
        """Return the settings that are constant in `rows`, except options left at their defaults."""
        settings = find_constant_settings(rows, self.list_other_parameters(*excluded_names))
        return {name: value for name, value in settings.items() if not self._is_default(name, settings, rows)}

    def get_common_settings(self, rows: pd.DataFrame, *axis_names: str) -> Settings:
        """Return every setting that can distinguish `rows` from another chart over the same axes."""
        seed = find_constant_settings(rows[~is_theory(rows)], ["seed"] if "seed" in rows else [])
        return find_constant_settings(rows, ["method", *self.list_other_parameters(*axis_names)]) | seed

    def _is_default(self, name: str, settings: Settings, rows: pd.DataFrame) -> bool:
        if name in (*LIMIT_AXES, "n", *self.swept_options):
            return False
        if not self.experiment.methods:  # the file is not loaded, and most options keep their defaults
            return True
        algorithm = find_constant_settings(rows.loc[rows[name].notna(), ["algorithm"]], ["algorithm"])
        settings = {**settings, **algorithm}
        defaults = [
            _resolve_default(method, name, settings)
            for method in self.experiment.methods.values()
            if name in method.settings and not method.settings[name].is_required
        ]
        return any(
            settings[name] == (str(default).lower() if isinstance(default, bool) else default)
            for default in defaults
        )


def is_limit_parameter(name: str, rows: pd.DataFrame) -> bool:
    """Return whether `name` changes the limit n -> infinity, and not only how the limit is sampled."""
    return name in LIMIT_AXES or bool(rows.loc[is_theory(rows), name].notna().any())


def _resolve_default(method: Method, name: str, settings: Settings) -> object:
    """Return the default of the option `name`, which may depend on `settings`, or None if it is unknown."""
    if method.settings[name].default is not None:
        return method.settings[name].default
    values = {
        key: None if setting.is_required else setting.default for key, setting in method.settings.items()
    }
    values |= {key: value for key, value in settings.items() if key in values and key != name}
    with contextlib.suppress(TypeError, ValueError, KeyError):  # the default depends on a varying parameter
        return method.schema.resolve_defaults(values)[name]
    return None
