"""Iterations of belief propagation: replace every member, and measure the entropy in the same pass."""

from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.fast_math import Floats
from randsat_ray.kernels.random import Key, derive_substream, open_stream
from randsat_ray.population.models.bethe_functional import (
    measure_high_moments,
    measure_moments,
    set_control_coefficients,
    sum_fields,
)
from randsat_ray.population.models.bethe_iteration import (
    BetheParameters,
    Records,
    Scratch,
    record_tile,
    scatter_clause_messages,
)
from randsat_ray.population.models.sat_messages import compute_variable_messages
from randsat_ray.population.parents import copy_wraparound_padding
from randsat_ray.population.poisson_sums import collect_sums


@kernel
def run_iterations(
    parameters: BetheParameters,
    old: Floats,
    new: Floats,
    scratch: Scratch,
    key: Key,
    first_index: int,
    records: Records,
) -> None:
    """Run one iteration per zeroed record. The population ends in `new` for an odd count, else in `old`."""
    tile_count, tile_length, row_count = parameters.tiling
    size = tile_count * tile_length
    for index in range(first_index, first_index + records.size):
        record = records[index - first_index]
        measure_moments(old[:size], record["moments"])
        measure_high_moments(old[:size], record["high_moments"])
        set_control_coefficients(record["moments"], scratch.control)
        for tile in range(tile_count):
            stream = derive_substream(open_stream(key), index * tile_count + tile)
            message_sums = scatter_clause_messages(parameters, old, scratch, stream)
            collect_sums(scratch.totals, row_count, scratch.fields)
            members = new[tile * tile_length : (tile + 1) * tile_length]
            compute_variable_messages(scratch.fields, members, scratch.contrasts)
            record_tile(
                record, parameters.tiling, message_sums, sum_fields(scratch.fields, scratch.contrasts)
            )
        copy_wraparound_padding(new)
        old, new = new, old
