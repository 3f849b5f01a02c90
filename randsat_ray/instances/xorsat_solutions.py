"""Satisfiability, rank and solutions of a k-XORSAT formula or of any sparse XOR system."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from randsat_ray.instances.formulas import Formula
from randsat_ray.instances.gf2.elimination import (
    complete_solutions,
    compute_nullity,
    eliminate_system,
    is_solvable,
)
from randsat_ray.instances.xor_peeling import peel_system
from randsat_ray.instances.xor_systems import (
    FREE,
    Assignment,
    System,
    as_system,
    draw_system,
    substitute_values,
    validate_bits,
)
from randsat_ray.instances.xorsat_freezing import compute_window_size
from randsat_ray.kernels.bit_lines import LINE_WORDS
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.random import Key


class Solutions(NamedTuple):
    rank: int
    nullity: int  # a satisfiable system has 2^nullity solutions
    example: Assignment | None  # one solution, or None if the system is unsatisfiable


class SolutionStatistics(NamedTuple):
    """Arrays of shape (samples,), with one element per formula of a batch."""

    core_variables: NDArray[np.int64]  # the number of variables in the 2-core
    core_clauses: NDArray[np.int64]  # the number of clauses in the 2-core
    nullity: NDArray[np.int64]
    satisfiable: NDArray[np.int64]  # 0 or 1


def solve(formula: Formula | System) -> Solutions:
    """Return the rank and the nullity of the matrix, and a solution or None.

    Raises:
        ValueError: `formula` is malformed.
    """
    system = as_system(formula)
    nullity, example = _solve_with_preferences(system, np.zeros(0, bool))
    return Solutions(system.n - nullity, nullity, example)


def decimation_process(formula: Formula | System, coins: ArrayLike) -> Assignment:
    """Assign the variables in order: each to its coin, unless the earlier variables force the other value.

    This samples each variable from its exact marginal, so uniform `coins` give a uniform solution.

    Args:
        coins: Shape (n,), each 0 or 1.

    Raises:
        ValueError: `formula` is malformed or unsatisfiable, or `coins` is not n bits.
    """
    system = as_system(formula)
    coins = validate_bits("coins", coins, system.n)
    assignment = np.empty(system.n, np.int8)
    while True:
        start, window_size = len(coins) - system.n, min(compute_window_size(system.n), system.n)
        _, values = _solve_with_preferences(system, coins[start : start + window_size])
        if values is None:
            raise ValueError("the formula has no solution")
        assignment[start:] = values
        if window_size == system.n:
            return assignment
        values[window_size:] = FREE
        system = substitute_values(system, values)


def compute_solution_statistics(
    k: int, n: int, clause_counts: NDArray[np.int64], keys: Key, exact: bool
) -> SolutionStatistics:
    """Draw a batch of k-XORSAT formulas, and return the statistics of each.

    Args:
        clause_counts: Shape (samples,): m for each formula.
        keys: Shape (samples, 2), uint64.
        exact: Whether to run Gaussian elimination. If false, `nullity` and `satisfiable` are left at 0.
    """
    statistics = SolutionStatistics(*np.zeros((len(SolutionStatistics._fields), len(keys)), np.int64))
    # Separate kernels, so that a run without elimination does not compile it.
    measure_batch = _measure_cores_and_solutions if exact else _measure_cores
    measure_batch(k, n, clause_counts, keys, np.zeros(1, np.int64), statistics)
    return statistics


def _solve_with_preferences(
    system: System, preferred_values: NDArray[np.bool_]
) -> tuple[int, Assignment | None]:
    """Return the nullity, and a solution or None.

    Each variable v < len(preferred_values) has its preferred value, unless variables before v exclude it.
    """
    reserved_count = len(preferred_values)
    peeling = peel_system(system, np.array([reserved_count], np.int64))
    elimination = eliminate_system(system, peeling, reserved_count)
    nullity = compute_nullity(elimination, 0)
    if not is_solvable(elimination):
        return nullity, None
    # A pivot depends only on later columns, which for a reserved variable are the earlier variables.
    circuit, values = elimination.circuit, elimination.values[::LINE_WORDS]
    values[: circuit.zero_slot] = 0
    values[circuit.slots[:reserved_count]] = preferred_values
    values[circuit.column_count - 1] = 1
    complete_solutions(elimination)
    return nullity, values[circuit.slots].astype(np.int8)


@kernel
def _measure_cores(
    k: int,
    n: int,
    clause_counts: NDArray[np.int64],
    keys: Key,
    reserved_counts: NDArray[np.int64],  # always [0]
    statistics: SolutionStatistics,
) -> None:
    for i in range(len(keys)):
        peeling = peel_system(draw_system(k, n, clause_counts[i], keys[i]), reserved_counts)
        statistics.core_variables[i] = peeling.core_variable_count
        statistics.core_clauses[i] = len(peeling.core_rows)


@kernel
def _measure_cores_and_solutions(
    k: int,
    n: int,
    clause_counts: NDArray[np.int64],
    keys: Key,
    reserved_counts: NDArray[np.int64],  # always [0]
    statistics: SolutionStatistics,
) -> None:
    for i in range(len(keys)):
        system = draw_system(k, n, clause_counts[i], keys[i])
        peeling = peel_system(system, reserved_counts)
        statistics.core_variables[i] = peeling.core_variable_count
        statistics.core_clauses[i] = len(peeling.core_rows)
        if len(peeling.core_rows) == 0:
            statistics.nullity[i], statistics.satisfiable[i] = n - clause_counts[i], True
        else:
            elimination = eliminate_system(system, peeling, reserved_counts[0])
            statistics.nullity[i] = compute_nullity(elimination, reserved_counts[0])
            statistics.satisfiable[i] = is_solvable(elimination)
