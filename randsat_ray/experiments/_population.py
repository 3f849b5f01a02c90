"""Helpers for the `population` methods: conversion of results, and detection of mixed branches."""

from collections.abc import Callable, Mapping

import numpy as np

from randsat_ray.declaration import Reading, Values
from randsat_ray.declaration.readings import Records
from randsat_ray.population.results import Measurement

SINGLE_PRECISION_ERROR = 1e-7  # rounding error common to all runs, for values up to 1
MAX_RUN_SPREAD = 0.1  # of a fraction on one branch; one iteration of 8192 members has a noise below 0.006


def convert_to_readings(measurements: Mapping[str, Measurement]) -> Values:
    """Return each measurement as a `Reading` with the same name."""
    return {
        name: Reading(measurement.value, converged=measurement.converged)
        for name, measurement in measurements.items()
    }


def flag_mixed_branches(column: Records, is_mixed: bool) -> Records:
    """Return `column`, with every run unconverged if the runs ended on different branches."""
    if not is_mixed:
        return column
    flagged = column.copy()
    flagged["converged"] = False
    return flagged


def require_one_branch(quantity: str, indicator: str = "") -> Callable[[Records], Records]:
    """Return a `combine` for `quantity`. `indicator` (default: `quantity`) is 0 on one branch only."""

    def combine_runs(records: Records) -> Records:
        is_zero = records[indicator or quantity]["value"] == 0
        return flag_mixed_branches(records[quantity], bool(is_zero.any() and not is_zero.all()))

    return combine_runs


def require_small_spread(column: Records) -> Records:
    """Flag the runs of a fraction that has two nonzero branches, if they differ by over MAX_RUN_SPREAD."""
    return flag_mixed_branches(column, len(column) > 1 and bool(np.ptp(column["value"]) > MAX_RUN_SPREAD))
