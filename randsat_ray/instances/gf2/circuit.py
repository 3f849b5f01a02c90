"""A triangular system as a circuit of XOR gates, evaluated on 512 assignments in parallel.

Every value has a *slot*. In order, the slots are:

1. the *columns* of the dense matrix: the guessed variables, the reserved variables from last to first, and
   the constant 1 that multiplies the parities;
2. the *isolated* variables, which are in no row after peeling;
3. the constant 0;
4. the output of each gate.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.instances.gf2.triangulation import Triangulation
from randsat_ray.instances.xor_systems import Indices, System, allocate_indices, get_row_range
from randsat_ray.kernels.bit_lines import Lines, load_line, store_line, xor_lines
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.instructions import prefetch_element


class Circuit(NamedTuple):
    """Gate g writes the XOR of the slots `sources[starts[g] : starts[g + 1]]` to slot `zero_slot + 1 + g`.

    The inputs extend to a solution if and only if slots `first_check` to `first_peeled - 1` are all zero.
    """

    slots: Indices  # by variable
    starts: Indices
    sources: Indices
    column_count: int
    zero_slot: int
    first_check: int
    first_peeled: int
    slot_count: int


@kernel
def build_circuit(system: System, triangulation: Triangulation, reserved_count: int) -> Circuit:
    """Compile the rows of `system` to gates. `triangulation` must have the same `reserved_count`."""
    column_count = len(triangulation.guesses) + reserved_count + 1
    slots, zero_slot = _assign_input_slots(system.n, triangulation, reserved_count)
    m = len(triangulation.rows)
    starts, sources = np.empty(m + 1, np.uint32), np.empty(len(system.variables) + m, np.uint32)
    starts[0] = gate_count = 0
    first_check = first_peeled = zero_slot + 1
    for step in range(m):
        prefetch_element(system.starts, triangulation.rows[min(step + 16, m - 1)])
        prefetch_element(system.variables, system.starts[triangulation.rows[min(step + 8, m - 1)]])
        a, stop = triangulation.rows[step], starts[gate_count] + 1
        # Every gate has a source for its parity, so that rows of equal length give equal trip counts.
        sources[stop - 1] = column_count - 1 if system.parities[a] else zero_slot
        for entry in get_row_range(system, a):
            slot = slots[system.variables[entry]]
            sources[np.uint64(stop)] = slot
            stop += slot != zero_slot  # also skips the target, whose slot is still zero_slot
        if (stop > starts[gate_count] + 1) | system.parities[a]:
            gate_count += 1
            starts[gate_count], slots[triangulation.targets[step]] = stop, zero_slot + gate_count
        first_check = zero_slot + 1 + gate_count if step < triangulation.first_check else first_check
        first_peeled = zero_slot + 1 + gate_count if step < triangulation.first_peeled else first_peeled
    slot_count = zero_slot + 1 + gate_count
    return Circuit(
        slots[:-1], starts, sources, column_count, zero_slot, first_check, first_peeled, slot_count
    )


@kernel
def _assign_input_slots(n: int, triangulation: Triangulation, reserved_count: int) -> tuple[Indices, int]:
    """Return the slots by variable, and the zero slot, which is the initial slot of every target."""
    guess_count = len(triangulation.guesses)
    zero_slot = n + 1 - (len(triangulation.rows) - (triangulation.first_peeled - triangulation.first_check))
    unassigned = zero_slot + 1
    slots = allocate_indices(n + 1, unassigned)
    for v in triangulation.targets:
        slots[v] = zero_slot
    for column in range(guess_count):
        slots[triangulation.guesses[column]] = column
    for v in range(reserved_count):
        slots[v] = guess_count + reserved_count - 1 - v
    next_slot = guess_count + reserved_count + 1
    for v in range(n):
        is_isolated = slots[v] == unassigned
        slots[v] = next_slot if is_isolated else slots[v]
        next_slot += is_isolated
    return slots, zero_slot


@kernel(_nrt=False)
def evaluate_gates(circuit: Circuit, values: Lines, stop_slot: int) -> None:
    """Compute the gate outputs below `stop_slot` from the inputs. `values` has one line per slot."""
    sources, first_output = circuit.sources, circuit.zero_slot + 1
    for gate in range(stop_slot - first_output):
        start, stop = circuit.starts[gate], circuit.starts[gate + 1]
        total = load_line(values, sources[start])
        for source in range(np.uint32(start + 1), stop):
            total = xor_lines(total, load_line(values, sources[source]))
        store_line(values, first_output + gate, total)
