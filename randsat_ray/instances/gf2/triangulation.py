"""Permute a system to triangular form, except for a few guessed variables and the rows that check them.

Unit propagation runs on the 2-core, and a variable is guessed whenever it stalls. The dense elimination
that follows is cubic in the number of guesses, so a greedy heuristic selects them. Rows with two unknowns
connect variables into clusters, in which any variable implies all others. The cluster with the highest
*degree*, its number of entries in the other rows, is guessed first.
"""

from typing import NamedTuple

import numpy as np

from randsat_ray.instances.index_sets import find_root, get_index_sum, get_set_size
from randsat_ray.instances.propagation.xor_implications import (
    ASSUMED,
    BINARY_ROW_COUNT,
    TRAIL_LENGTH,
    Implications,
    assume_variable,
    initialize_implications,
    propagate_implications,
)
from randsat_ray.instances.xor_peeling import Peeling
from randsat_ray.instances.xor_systems import Indices, System, allocate_indices, get_row_range
from randsat_ray.kernels.compiler import kernel
from randsat_ray.kernels.integers import as_int

_MAX_BUCKET = 255  # holds all clusters of this degree or more
_END_OF_LIST = 0  # no entry has this index


class Triangulation(NamedTuple):
    """The rows in solving order: those that imply core variables, then the checks, then the peeled rows."""

    guesses: Indices
    rows: Indices
    targets: Indices  # parallel to `rows`: the variable that the row is solved for, or n for a check
    first_check: int  # an index into `rows`
    first_peeled: int  # likewise


class _Clusters(NamedTuple):
    """A union-find forest, and a bucket queue of clusters by degree, whose stale entries are not removed.

    Entry v + 1 is the cluster of variable v alone. Entry n + 1 + v is the result of merging root v.
    """

    parents: Indices  # by variable
    degrees: Indices  # by root
    heads: Indices  # by bucket: the newest entry
    links: Indices  # by entry: the next entry of its bucket


@kernel
def triangulate_system(system: System, peeling: Peeling, reserved_count: int) -> Triangulation:
    """Order the rows so that none is solved for one of the first `reserved_count` variables."""
    state = initialize_implications(system, peeling.core_rows, reserved_count)
    propagate_implications(state)
    if state.counters[TRAIL_LENGTH] < peeling.core_variable_count:
        _guess_remaining_variables(system, state, peeling.core_variable_count)
    return _order_rows(system, peeling, state, reserved_count)


@kernel
def _guess_remaining_variables(system: System, state: Implications, core_variable_count: int) -> None:
    clusters, top_bucket = _create_singleton_clusters(state, system.n), _MAX_BUCKET
    while state.counters[TRAIL_LENGTH] < core_variable_count:
        for a in state.binary_rows[: state.counters[BINARY_ROW_COUNT]]:
            if get_set_size(state.unknowns[a]) == 2:
                v = _find_unknown_variable(system, state, a)
                w = np.uint32(get_index_sum(state.unknowns[a]) - v)
                top_bucket = max(top_bucket, _merge_clusters(clusters, v, w))
        state.counters[BINARY_ROW_COUNT] = 0
        while clusters.heads[top_bucket] == _END_OF_LIST:
            top_bucket -= 1
        # A stale entry has no effect: its cluster had a higher-priority entry, so it is already known.
        entry = clusters.heads[top_bucket]
        clusters.heads[top_bucket] = clusters.links[entry]
        assume_variable(state, entry - 1 if entry <= system.n else entry - 1 - system.n)
        propagate_implications(state)


@kernel
def _create_singleton_clusters(state: Implications, n: int) -> _Clusters:
    heads, starts = allocate_indices(_MAX_BUCKET + 1, as_int(_END_OF_LIST)), state.occurrences.starts
    clusters = _Clusters(
        np.empty(n, np.uint32), np.empty(n, np.uint32), heads, np.empty(2 * n + 1, np.uint32)
    )
    for v in range(n):
        clusters.parents[v], clusters.degrees[v] = v, starts[v + 1] - starts[v]
        _push_entry(clusters, v + 1, clusters.degrees[v])
    return clusters


@kernel(_nrt=False)
def _merge_clusters(clusters: _Clusters, v: np.uint32, w: np.uint32) -> int:
    """Merge the clusters of `v` and `w`. Return the bucket of the result, or 0 if they are one cluster."""
    v, w = find_root(clusters.parents, v), find_root(clusters.parents, w)
    if v == w:
        return 0
    if clusters.degrees[v] < clusters.degrees[w]:
        v, w = w, v
    clusters.parents[w] = v
    clusters.degrees[v] += clusters.degrees[w] - 2
    return _push_entry(clusters, len(clusters.parents) + 1 + w, clusters.degrees[v])


@kernel(_nrt=False)
def _push_entry(clusters: _Clusters, entry: int | np.uint32, degree: int) -> int:
    """Insert `entry` in the bucket for `degree`, and return that bucket."""
    bucket = min(as_int(degree), _MAX_BUCKET)
    clusters.links[entry], clusters.heads[bucket] = clusters.heads[bucket], entry
    return bucket


@kernel(_nrt=False, forceinline=True)
def _find_unknown_variable(system: System, state: Implications, a: int) -> np.uint32:
    unknown = np.uint32(0)
    for entry in get_row_range(system, a):
        v = system.variables[entry]
        unknown = unknown if state.is_known[v] else v
    return unknown


@kernel
def _order_rows(system: System, peeling: Peeling, state: Implications, reserved_count: int) -> Triangulation:
    m = len(system.parities)
    guesses, rows = np.empty(system.n, np.uint32), np.empty(m + 1, np.uint32)
    targets, is_used = allocate_indices(m, system.n), allocate_indices(m, as_int(0))
    guess_count = row_count = 0
    for index in range(reserved_count, state.counters[TRAIL_LENGTH]):
        v, a = state.trail[index], state.reasons[index]
        if a == ASSUMED:
            guesses[guess_count] = v
            guess_count += 1
        else:
            rows[row_count], targets[row_count], is_used[a] = a, v, 1
            row_count += 1
    first_check = row_count
    for a in peeling.core_rows:
        rows[row_count] = a
        row_count += is_used[a] == 0
    for step in range(len(peeling.rows)):
        rows[m - 1 - step], targets[m - 1 - step] = peeling.rows[step], peeling.leaves[step]
    return Triangulation(guesses[:guess_count], rows[:m], targets, first_check, row_count)
