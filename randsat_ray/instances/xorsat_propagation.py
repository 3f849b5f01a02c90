"""Unit clause propagation on k-XORSAT, which succeeds on the same coins as BP-guided decimation.

Each variable has a *coin*, a random bit. For v = 0, ..., n - 1, decimation step v sets variable v to its coin
if it is still free, and then propagates unit clauses. The run halts at the first conflict.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from randsat_ray.instances import formulas
from randsat_ray.instances.formulas import (
    CLAUSE_BLOCK_SIZE,
    Formula,
    Literals,
    check_formula,
    draw_clauses,
    validate_keys,
)
from randsat_ray.instances.propagation.xor_unit_clauses import (
    MAX_EDGES,
    NOT_IMPLIED,
    SUCCESS,
    Workspace,
    add_clauses,
    allocate_workspace,
    compute_workspace_bytes,
    reset_workspace,
    run_decimation,
)
from randsat_ray.instances.xor_systems import FREE, validate_bits
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.random import Key, draw_word, open_stream


class Outcome(NamedTuple):
    # Shape (n,): a solution, or the values assigned before the halting step, with FREE for the others.
    assignment: NDArray[np.int8]
    halting_turn: int  # the decimation step that caused the conflict, or SUCCESS = -1


def propagate(formula: Formula, coins: NDArray[np.bool_]) -> Outcome:
    """Run unit clause propagation on `formula`, with `coins` of shape (n,).

    Raises:
        ValueError: `formula` is malformed or exceeds the size limits, or `coins` is not n bits.
    """
    check_formula(formula)
    k, n, m = formula.k, int(formula.n), formula.m
    _check_sizes(k, n, m)
    coins = validate_bits("coins", coins, n)

    workspace = allocate_workspace(k, n, m)
    workspace.coins[:] = coins
    reset_workspace(workspace)
    literals = 2 * formula.variables.astype(np.uint32) + formula.negated.astype(np.uint32)
    add_clauses(workspace, 0, m, np.ascontiguousarray(literals.T))
    halting_step = run_decimation(workspace)

    assignment = workspace.coins.astype(np.int8)
    if halting_step != SUCCESS:
        assignment[halting_step:] = FREE
    np.copyto(assignment, workspace.implied.view(np.int8), where=workspace.implied != NOT_IMPLIED)
    return Outcome(assignment, halting_step)


def halting_turns(
    k: int, n: int, clause_counts: NDArray[np.int64], formula_keys: Key, coin_keys: Key
) -> NDArray[np.int64]:
    """Return the halting step of each sample, or SUCCESS = -1, without storing the formulas.

    Each equals `propagate(draw_formula(k, n, m, formula_key), draw_coins(n, coin_key)).halting_turn`.

    Args:
        clause_counts: Shape (samples,): m for each sample.
        formula_keys: Shape (samples, 2), uint64.
        coin_keys: Shape (samples, 2), uint64.

    Raises:
        ValueError: The shapes differ, or k, n or a clause count is out of range.
    """
    clause_counts = np.asarray(clause_counts)
    formula_keys, coin_keys = validate_keys(formula_keys), validate_keys(coin_keys)
    if clause_counts.shape != (len(formula_keys),) or len(coin_keys) != len(formula_keys):
        raise ValueError(
            "each sample needs a clause count, a formula key and a coin key, but clause_counts has shape "
            f"{clause_counts.shape}, formula_keys {formula_keys.shape} and coin_keys {coin_keys.shape}"
        )
    if clause_counts.dtype.kind not in "iu" or np.any(clause_counts < 0):
        raise ValueError("clause_counts must be integers, 0 or more")
    max_clause_count = int(clause_counts.max(initial=0))
    _check_sizes(k, n, max_clause_count)

    halting_steps = np.empty(len(clause_counts), np.int64)
    workspace = allocate_workspace(int(k), int(n), max_clause_count)
    literals = np.empty((k, CLAUSE_BLOCK_SIZE), np.uint32)
    _run_samples(workspace, literals, clause_counts.astype(np.int64), formula_keys, coin_keys, halting_steps)
    return halting_steps


def draw_coins(n: int, key: Key) -> NDArray[np.bool_]:
    """Return n independent uniform bits. Bit v depends only on `key` and v."""
    coins = np.empty(n, np.bool_)
    _fill_coins(validate_keys(np.asarray(key)[np.newaxis])[0], coins)
    return coins


def memory(k: int, n: int, m: int) -> int:
    """Return the peak bytes of `halting_turns` with at most m clauses, excluding about 50 per sample."""
    return compute_workspace_bytes(int(k), int(n), int(m)) + 4 * int(k) * CLAUSE_BLOCK_SIZE


def _check_sizes(k: int, n: int, m: int) -> None:
    if not 3 <= k <= formulas.MAX_K:
        raise ValueError(f"k must be from 3 to {formulas.MAX_K} for XORSAT, not {k}")
    if int(k) * int(m) > MAX_EDGES:
        raise ValueError(f"m must be at most {MAX_EDGES // int(k)} for propagation with k = {k}, not {m}")
    formulas.check_sizes(k, n, m)


@kernel(_nrt=False)
def _fill_coins(key: Key, coins: NDArray[np.bool_]) -> None:
    stream = open_stream(key)
    for variable in range(len(coins)):
        coins[variable] = draw_word(stream, variable) >> np.uint64(63)


@kernel(_nrt=False)
def _run_samples(
    workspace: Workspace,
    literals: Literals,
    clause_counts: NDArray[np.int64],
    formula_keys: Key,
    coin_keys: Key,
    halting_steps: NDArray[np.int64],
) -> None:
    for sample in range(len(halting_steps)):
        stream, m = open_stream(formula_keys[sample]), clause_counts[sample]
        reset_workspace(workspace)
        for first_clause in range(0, m, CLAUSE_BLOCK_SIZE):
            clause_count = min(CLAUSE_BLOCK_SIZE, m - first_clause)
            draw_clauses(stream, len(workspace.coins), first_clause, clause_count, literals)
            add_clauses(workspace, first_clause, clause_count, literals)
        _fill_coins(coin_keys[sample], workspace.coins)
        halting_steps[sample] = run_decimation(workspace)
