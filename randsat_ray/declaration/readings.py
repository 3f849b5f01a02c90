"""What a method returns, and the packed records in which it is sent and stored."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.theory.approximation import Approximation

Records = NDArray[np.void]  # one element for each sample


class Reading(NamedTuple):
    """A value that needs a qualification. In a batched method each field may be an array."""

    value: ArrayLike
    error: float = 0.0  # numerical error, for theory
    converged: ArrayLike = True
    defined: ArrayLike = True  # False where the quantity is undefined, such as the halting time of a success
    decided: ArrayLike = True  # False where an exact algorithm exhausted its budget


Values = Mapping[str, Reading | Approximation | ArrayLike | None]  # None is short for "not defined"


def build_record_dtype(shapes: Mapping[str, tuple[int, ...]], with_error: bool) -> np.dtype[np.void]:
    """Return the dtype of one sample, given the shape of each quantity. Only theory has an error field."""
    error = [("error", "<f8")] if with_error else []
    flags = [("converged", "?"), ("defined", "?"), ("decided", "?")]
    return np.dtype([(name, [("value", "<f8", shape), *error, *flags]) for name, shape in shapes.items()])


def pack_records(values: Values, record_dtype: np.dtype[np.void], batch_shape: tuple[int, ...]) -> bytes:
    """Validate what a method returned, and pack it.

    Args:
        batch_shape: () for one sample, and (samples,) for a batch.

    Raises:
        ValueError: If a quantity is missing, has the wrong shape, or is not finite.
    """
    names = record_dtype.names or ()
    if not isinstance(values, Mapping) or values.keys() != set(names):
        actual = sorted(values) if isinstance(values, Mapping) else type(values).__name__
        raise ValueError(f"the method must return the quantities {sorted(names)}, not {actual}")
    records = np.zeros(batch_shape, record_dtype)
    for name in names:
        _fill_column(records[name], name, values[name])
    return records.tobytes()


def get_values_or_nan(column: Records) -> NDArray[np.float64]:
    """Return one quantity's samples, with NaN where it is not defined or was left undecided."""
    return np.where(column["defined"] & column["decided"], column["value"], np.nan)


def _fill_column(
    column: NDArray[Any], name: str, returned: Reading | Approximation | ArrayLike | None
) -> None:
    if returned is None:
        column["converged"] = column["decided"] = True
        return
    reading = Reading(*returned) if isinstance(returned, Reading | Approximation) else Reading(returned)
    column["converged"], column["defined"], column["decided"] = reading[2:]
    value, stored_value = np.asarray(reading.value, np.float64), column["value"]
    if value.shape != stored_value.shape:
        raise ValueError(f"{name} has shape {value.shape}, not {stored_value.shape}")
    stored_value[...] = value
    if reading.defined is not True or reading.decided is not True:
        stored_value[~(column["defined"] & column["decided"])] = 0
    if not (np.isfinite(stored_value).all() and 0 <= reading.error < np.inf):
        raise ValueError(f"{name} is not finite")
    if "error" in (column.dtype.names or ()):
        column["error"] = reading.error
