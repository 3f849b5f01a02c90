"""Advancing each threshold search as soon as its own probes are finished.

A search is a function of its stored samples alone, so the order in which searches advance changes no result.
"""

from collections.abc import Iterable, Mapping, Sequence

from randsat_ray.scheduler.stored_samples import StoredSamples
from randsat_ray.search.specification import ProbePosition
from randsat_ray.store.database import Database, RetryCancelledError
from randsat_ray.store.registration import SweepRegistration
from randsat_ray.store.searches import prune_searches, write_search_states
from randsat_ray.sweep.reader import Sweep
from randsat_ray.sweep.requests import Request
from randsat_ray.sweep.searches import SearchState, ThresholdSearch


class SearchCoordinator:
    def __init__(
        self,
        sweep: Sweep,
        requests: Mapping[str, Request],
        database: Database,
        registration: SweepRegistration,
        samples: StoredSamples,
    ) -> None:
        """`requests` are the points of the studies that this run computes, by identifier."""
        self._sweep, self._database, self._registration, self._samples = (
            sweep,
            database,
            registration,
            samples,
        )
        self.requests = dict(requests)  # probes are added to it
        self._awaited_points: dict[SearchState, set[str]] = {}  # for each open search
        self._active_rows: set[int] = set()  # points that are queued or in flight
        # New probes and raised targets. Those of an active point are deferred until it is finished.
        self._unregistered: dict[str, Request] = {}
        self._may_advance = False  # spares `can_advance` its scan while nothing has finished

    @property
    def open_count(self) -> int:
        return len(self._awaited_points)

    @property
    def is_finished(self) -> bool:
        return not (self._awaited_points or self._unregistered)

    def can_advance(self) -> bool:
        """Return whether `advance_searches` has anything to do."""
        self._may_advance = self._may_advance and not (
            all(map(self._is_waiting, self._awaited_points.values()))
            and all(map(self._is_active, self._unregistered))
        )
        return self._may_advance

    def register_sweep(self, searches: Iterable[ThresholdSearch]) -> tuple[list[Request], int]:
        """List the studies' points, and each search's probes as far as the stored samples take it.

        Returns:
            The requests with missing samples, and the number of points that the sweep no longer lists.
        """
        sweep_row, identifiers = (
            self._registration.sweep_row,
            {search.identifier for search in self._sweep.searches},
        )
        finished = self._database.run_transaction(
            lambda connection: prune_searches(connection, sweep_row, identifiers)
        )
        states = [SearchState(search, finished.get(search.identifier)) for search in searches]
        for state in states:
            self._advance_search(state)
            self._collect_probes(state, state.probes)
        self.requests |= self._unregistered
        self._unregistered = {}
        unfinished, dropped_count = self._registration.replace_requests(self.requests)
        self._store_progress(
            [state for state in states if state.search.identifier not in finished], unfinished
        )
        return unfinished, dropped_count

    def mark_finished(self, request: Request) -> None:
        """Note that a point is done or has failed."""
        if request.point_row in self._active_rows:
            self._active_rows.remove(request.point_row)
            self._may_advance = True

    def advance_searches(self) -> list[Request]:
        """Advance the searches whose probes are finished and stored. Return the new requests to compute."""
        ready = [state for state, points in self._awaited_points.items() if not self._is_waiting(points)]
        for state in ready:
            earlier_probes = dict(state.probes)
            if not self._advance_search(state):
                state.state = "failed"  # a finished probe lacks samples only if it has failed
            self._collect_probes(
                state, [position for position, _ in state.probes.items() - earlier_probes.items()]
            )
        due = {
            identifier: self._unregistered.pop(identifier)
            for identifier in list(self._unregistered)
            if not self._is_active(identifier)
        }
        self.requests |= due
        unfinished = self._registration.add_requests(due.items())
        self._store_progress(ready, unfinished)
        return unfinished

    def _is_active(self, identifier: str) -> bool:
        return identifier in self.requests and self.requests[identifier].point_row in self._active_rows

    def _is_waiting(self, identifiers: Iterable[str]) -> bool:
        return any(
            identifier in self._unregistered or self._is_active(identifier) for identifier in identifiers
        )

    def _advance_search(self, state: SearchState) -> bool:
        has_advanced = False
        while state.state == "partial" and state.advance(self._samples.load_chunks_by_identifier):
            has_advanced = True
            if self._database.should_stop():
                raise RetryCancelledError
        return has_advanced

    def _collect_probes(self, state: SearchState, positions: Iterable[ProbePosition]) -> None:
        """Keep the probes that are new or have a higher target, and note which ones `state` waits for."""
        awaited_points = self._awaited_points[state] = set()
        for position in dict.fromkeys([*positions, *state.pending_requests]):
            sample_count = state.probes[position]
            request = state.search.make_probe_request(position, sample_count)
            identifier = request.point.compute_identifier()
            if position in state.pending_requests:
                awaited_points.add(identifier)
            previous = self._unregistered.get(identifier) or self.requests.get(identifier)
            if previous is None or previous.sampling_target.fixed_sample_count < sample_count:
                study = self._sweep.requests.get(identifier)
                request.is_probe = study is None
                request.sampling_target |= (study or request).sampling_target
                self._unregistered[identifier] = request
        if state.state != "partial":
            del self._awaited_points[state]

    def _store_progress(self, states: Sequence[SearchState], unfinished: Sequence[Request]) -> None:
        if states:
            sweep_row = self._registration.sweep_row
            self._database.run_transaction(
                lambda connection: write_search_states(connection, sweep_row, states)
            )
        if not self.is_finished:
            self._active_rows.update(request.point_row for request in unfinished)
        self._may_advance = True  # new probes may have failed earlier, or been stored by another driver
