"""Recomputing one sample for `randsat replay`, and exporting its formulas."""

import logging
from pathlib import Path

import numpy as np

from randsat_ray.declaration import Formulas, Keys
from randsat_ray.declaration.readings import get_values_or_nan
from randsat_ray.errors import InputError
from randsat_ray.formats.dimacs import OPENERS, write_dimacs
from randsat_ray.formats.tables import Table
from randsat_ray.store.points import read_point
from randsat_ray.store.provenance import is_source_modified
from randsat_ray.store.reader import Reader
from randsat_ray.store.samples import read_samples
from randsat_ray.sweep.evaluation import evaluate_range
from randsat_ray.sweep.points import KeySource, Point

logger = logging.getLogger(__name__)


def replay_sample(reader: Reader, point_id: str, sample_index: int, dimacs_path: Path | None) -> Table:
    """Return a row for each quantity of the sample, with its recomputed value and its stored value.

    Args:
        sample_index: Any index, also of a sample that is not stored.
        dimacs_path: If given, the sample's formula is written there. Further ones get `-2`, `-3`, ...

    Raises:
        InputError: If the point is not stored, or has no such sample, or no formula for `dimacs_path`.
    """
    point = read_point(reader, point_id)
    method = point.method
    if sample_index and not method.is_sampled:
        raise InputError(f"{method} has only sample 0")
    if dimacs_path:
        _write_formulas(point, sample_index, dimacs_path)  # before the evaluation, which may raise
    record = np.frombuffer(evaluate_range(point, sample_index, 1), method.record_dtype)
    stored_samples = read_samples(reader, point_id).set_index("sample")
    stored_sample = stored_samples.loc[[sample_index]] if sample_index in stored_samples.index else None
    with reader.open_connection() as connection:
        is_modified = is_source_modified(connection, method)
    mismatch_cause = (
        "The experiment's file has changed since the sample was stored: raise `version`."
        if is_modified
        else "The stored sample may come from another processor type or other library versions."
    )
    rows = []
    for name in stored_samples.columns.drop("status"):
        reading = record[name]
        value = get_values_or_nan(reading).item()
        stored_value = np.nan if stored_sample is None else stored_sample[name].item()
        if stored_sample is not None and not np.array_equal(value, stored_value, equal_nan=True):
            logger.info(f"{name} differs from the stored value. {mismatch_cause}")
        cells = (None if np.isnan(number) else number for number in (value, stored_value))
        status = "done" if reading["converged"].all() else "unconverged"
        rows.append((name, *cells, status if reading["decided"].all() else "undecided"))
    note = ", which is not in the store" if stored_sample is None else ""
    logger.info(f"Sample {sample_index} of {point}{note}")
    return Table(["quantity", "value", "stored", "status"], rows)


def _write_formulas(point: Point, sample_index: int, path: Path) -> None:
    parameters = point.build_parameters()
    if not isinstance(parameters, Formulas):
        raise InputError(f"--dimacs: {point.method} draws no formula: its parameters are not `Formulas`")
    keys = Keys(*(key_rows[0] for key_rows in KeySource(point, sample_index).take_keys(1)))
    suffix = "".join(path.suffixes[-2:]) if path.suffix in OPENERS else path.suffix
    stem = path.name.removesuffix(suffix)
    note = ", before any variable is fixed" if getattr(parameters, "theta", 0) else ""
    comment = f"Sample {sample_index} of {point}, seed {point.seed}{note}"
    for number, formula in enumerate(parameters.draw_all_formulas(keys), 1):
        output_path = path if number == 1 else path.with_name(f"{stem}-{number}{suffix}")
        clauses = np.where(formula.negated, -1, 1) * (formula.variables + 1)
        write_dimacs(output_path, formula.n, clauses, parameters.is_xor, comment)
        logger.info(f"Wrote {output_path}{note}")
