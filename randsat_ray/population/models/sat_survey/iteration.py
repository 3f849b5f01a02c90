"""Iterations of survey propagation. Clauses and observables are those of `bethe_iteration`.

With x = -ln P and y = -ln Q, the field h = y - x is a sum of messages u = -ln(1 - w) with random signs, and
x + y is their unsigned sum. Each pair (x, y) gives two members: its survey ρ, and that of (y, x).
"""

import numpy as np

from randsat_ray.kernels.compiler import kernel, reduction_kernel
from randsat_ray.kernels.fast_math import HALF, ONE, ZERO, Floats, compute_negative_exp
from randsat_ray.kernels.random import Key, derive_substream, open_stream
from randsat_ray.population.models.bethe_functional import set_control_coefficients, sum_fields
from randsat_ray.population.models.bethe_iteration import (
    BetheParameters,
    Records,
    Scratch,
    record_tile,
    scatter_clause_messages,
)
from randsat_ray.population.parents import copy_wraparound_padding
from randsat_ray.population.poisson_sums import MIN_TILE_LENGTH, collect_sums
from randsat_ray.population.results import Doubles

_MIN_SURVEY = np.float32(1e-12)  # a member of zero would encode ρ = 1
# Smaller surveys add nothing to these moments, and their powers would be slow subnormal numbers.
_LOW_MOMENT_CUTOFF, _HIGH_MOMENT_CUTOFF = np.float32(1e-4), np.float32(0.41)


@kernel
def collect_unsigned_sums(totals: Floats, row_count: int, sums: Floats) -> None:
    """Fill the tile `sums` with the sum of each column's terms, without their signs."""
    column_count = sums.size // row_count
    for i in range(column_count):
        sums[i] = 0
    for start in range(0, totals.size, column_count):
        for i in range(column_count):
            sums[i] += totals[np.uint64(start + i)]
    for start in range(column_count, sums.size, column_count):
        for i in range(column_count):
            sums[np.uint64(start + i)] = sums[i]


@kernel
def compute_variable_surveys(
    fields: Floats, unsigned_sums: Floats, members: Floats, contrasts: Floats
) -> None:
    """Compute two members per field, and the `contrasts` that `sum_fields` needs for ln(P + Q - PQ)."""
    for i in range(fields.size):
        odds, contrast = compute_negative_exp(abs(fields[i]))
        # Assume P >= Q, so that x <= y. Then P + Q - PQ = P (1 + excess).
        x = HALF * (unsigned_sums[i] - abs(fields[i]))
        excess = odds * compute_negative_exp(x if x > ZERO else ZERO)[1]
        scale = ONE / (ONE + excess)
        larger, smaller = (contrast + excess) * scale, excess * scale
        larger = -odds * scale if larger > HALF else larger + _MIN_SURVEY
        smaller += _MIN_SURVEY
        # The sign of the field sets their order, so that a run of members is an unbiased sample.
        members[i] = larger if fields[i] > ZERO else smaller
        members[np.uint64(fields.size + i)] = smaller if fields[i] > ZERO else larger
        contrasts[i] = ONE - excess


@reduction_kernel
def measure_survey_moments(members: Floats, low_moments: Doubles, high_moments: Doubles) -> None:
    """Add E ρⁿ for n up to SERIES_ORDER to `low_moments`, and for the HIGH_ORDERS to `high_moments`."""
    for start in range(0, members.size, MIN_TILE_LENGTH):  # in chunks, for accuracy in single precision
        m1 = m2 = m3 = m4 = m5 = m6 = m7 = m8 = m12 = m24 = m48 = m96 = ZERO
        for i in range(MIN_TILE_LENGTH):
            member = members[np.uint64(start + i)]
            rho = member if member > ZERO else ONE + member
            p = rho if rho > _LOW_MOMENT_CUTOFF else ZERO
            p2, p3 = p * p, p * p * p
            p4 = p2 * p2
            m1, m2, m3, m4 = m1 + (rho - HALF), m2 + rho * rho, m3 + p3, m4 + p4
            m5, m6, m7, m8 = m5 + p4 * p, m6 + p3 * p3, m7 + p4 * p3, m8 + p4 * p4
            large_p4 = p4 if rho > _HIGH_MOMENT_CUTOFF else ZERO
            p12 = large_p4 * large_p4 * large_p4
            p24 = p12 * p12
            p48 = p24 * p24
            m12, m24, m48, m96 = m12 + p12, m24 + p24, m48 + p48, m96 + p48 * p48
        for n, total in enumerate((m1, m2, m3, m4, m5, m6, m7, m8)):
            low_moments[n] += total / members.size
        for n, total in enumerate((m12, m24, m48, m96)):
            high_moments[n] += total / members.size
    low_moments[0] += 0.5  # long clauses need many digits of E ρ, which is then near 1/2


@kernel
def run_iterations(
    parameters: BetheParameters,
    old: Floats,
    new: Floats,
    scratch: Scratch,
    unsigned_sums: Floats,
    key: Key,
    first_index: int,
    records: Records,
) -> None:
    """Run one iteration per zeroed record. The population ends in `new` for an odd count, else in `old`."""
    tile_count, tile_length, row_count = parameters.tiling
    for index in range(first_index, first_index + records.size):
        record = records[index - first_index]
        measure_survey_moments(old[: 2 * tile_count * tile_length], record["moments"], record["high_moments"])
        set_control_coefficients(record["moments"], scratch.control)
        for tile in range(tile_count):
            stream = derive_substream(open_stream(key), index * tile_count + tile)
            message_sums = scatter_clause_messages(parameters, old, scratch, stream)
            collect_unsigned_sums(scratch.totals, row_count, unsigned_sums)
            collect_sums(scratch.totals, row_count, scratch.fields)
            members = new[2 * tile * tile_length : 2 * (tile + 1) * tile_length]
            compute_variable_surveys(scratch.fields, unsigned_sums, members, scratch.contrasts)
            record_tile(
                record, parameters.tiling, message_sums, sum_fields(scratch.fields, scratch.contrasts)
            )
        copy_wraparound_padding(new)
        old, new = new, old
