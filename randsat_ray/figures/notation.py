"""Labels for parameters, values and quantities, in matplotlib's mathtext. User text is always escaped."""

import math
from typing import Any

import pandas as pd

from randsat_ray.declaration import Experiment, Location, catalogue
from randsat_ray.figures.data import Settings
from randsat_ray.formats.tables import format_with_error, replace_unprintable

GREEK_LETTERS = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "eta"),
    *("theta", "lambda", "mu", "rho", "sigma", "tau"),
}
METHOD_LABELS = {"instances": "formulas"}
MAX_TEXT_LENGTH = 32


def escape_text(text: str) -> str:
    """Return `text` as literal mathtext, with its middle elided if it exceeds MAX_TEXT_LENGTH."""
    if len(text) > MAX_TEXT_LENGTH:
        text = f"{text[: MAX_TEXT_LENGTH // 2]}…{text[1 - MAX_TEXT_LENGTH // 2 :]}"
    return replace_unprintable(text).replace("$", r"\$")


def format_symbol(name: str) -> str:
    """Return a parameter's name, in math mode if it is one Latin or Greek letter."""
    if name in GREEK_LETTERS:
        return f"$\\{name}$"
    return f"${name}$" if len(name) == 1 and name.isascii() and name.isalpha() else _format_identifier(name)


def format_number(value: float) -> str:
    if math.isinf(value):
        return r"$\infty$"
    mantissa, exponent_text = f"{value:.5e}".split("e")
    mantissa, exponent = mantissa.rstrip("0").rstrip("."), int(exponent_text)
    if -4 < exponent < 4 or (exponent > 0 and len(mantissa) > 3):
        return f"${value:.0f}$" if exponent >= 4 else f"${value:.6g}$"
    return f"$10^{{{exponent}}}$" if mantissa == "1" else rf"${mantissa}{{\times}}10^{{{exponent}}}$"


def format_estimate(value: float, stderr: float) -> str:
    return format_with_error(value, None if math.isnan(stderr) else stderr)


def format_settings(settings: Settings) -> str:
    """Return a label such as `$k$ = $3$, formulas`, omitting null values."""
    return ", ".join(_format_setting(name, value) for name, value in settings.items() if not pd.isna(value))


def format_plain_value(value: Any) -> str:
    """Return `value` without mathtext, for file names and HTML."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def join_labels(*labels: str) -> str:
    """Join the non-empty `labels` with commas."""
    return ", ".join(filter(None, labels))


def get_declaration(experiment_name: str) -> Experiment:
    """Return an experiment's declaration, or an empty one if its file is not loaded."""
    if experiment_name in catalogue.list_experiment_names():
        return catalogue.find_experiment(experiment_name)
    return Experiment(experiment_name, "", quantities={})


def get_quantity_label(experiment: Experiment, name: str) -> str:
    quantity = experiment.quantities.get(name)
    return (quantity and quantity.label) or _format_identifier(name)


def get_common_label(experiment: Experiment, names: list[str]) -> str:
    """Return the label of a vertical axis that shows all the quantities `names`."""
    if len(names) == 1:
        return get_quantity_label(experiment, names[0])
    quantities = [experiment.quantities.get(name) for name in names]
    axis_names = {quantity.axis if isinstance(quantity, Location) else "value" for quantity in quantities}
    return format_symbol(axis_names.pop()) if len(axis_names) == 1 else "value"


def _format_setting(name: str, value: Any) -> str:
    if name == "method":
        return METHOD_LABELS.get(value, escape_text(value))
    if name == "algorithm":
        return _format_identifier(value)
    return f"{format_symbol(name)} = {escape_text(value) if isinstance(value, str) else format_number(value)}"


def _format_identifier(name: str) -> str:
    return escape_text(name.replace("_", " "))
