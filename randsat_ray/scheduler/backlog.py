"""All remaining work of a sweep. Its queues are served round-robin, so that each one is timed early."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from randsat_ray.declaration import Method
from randsat_ray.scheduler.work_queue import Assignment, BatchLimits, LoadedCurve, PendingUpdates, WorkQueue
from randsat_ray.sweep.accumulator import Chunk, SampleAccumulator, group_by_curve
from randsat_ray.sweep.evaluation import Batch
from randsat_ray.sweep.requests import Request

PAGE_POINTS = 1000
PAGE_SAMPLES = 1_000_000


class SampleSource:
    """Samples and checkpoints from earlier runs. This base class has none."""

    def load_chunks(self, point_rows: list[int]) -> dict[int, list[Chunk]]:
        return {}

    def list_checkpoints(self, point_rows: list[int]) -> set[tuple[int, int]]:
        """Return the point row and sample index of each checkpoint."""
        return set()

    def load_checkpoint(self, point_row: int, sample_index: int) -> bytes | None:
        return None


class Backlog:
    def __init__(self, source: SampleSource | None = None) -> None:
        self.updates = PendingUpdates()
        self.queues: deque[WorkQueue] = deque()
        self._source = source or SampleSource()
        # Probes have queues of their own, or a search would wait for a large study in every round.
        self._queues_by_kind: dict[tuple[Method, bool], WorkQueue] = {}

    @property
    def is_empty(self) -> bool:
        return all(queue.is_empty for queue in self.queues)

    @property
    def remaining_sample_count(self) -> int:
        return sum(queue.remaining_sample_count for queue in self.queues)

    @property
    def remaining_seconds(self) -> float | None:
        """The time that one worker would need, or None until every queue has been timed."""
        seconds = [queue.remaining_seconds for queue in self.queues]
        return None if None in seconds else sum(filter(None, seconds))

    def has_work(self) -> bool:
        return any(queue.peek_range() for queue in self.queues)

    def add_requests(self, requests: Iterable[Request]) -> None:
        """Queue the missing samples of `requests`, none of which may be queued or in flight already."""
        curves_by_kind = defaultdict(list)
        for curve in group_by_curve(requests):
            curve.sort(key=lambda request: request.point.values)  # a checkpoint depends on this order
            curves_by_kind[curve[0].point.method, curve[0].is_probe].append(curve)
        for kind, curves in curves_by_kind.items():
            if kind not in self._queues_by_kind:
                point = curves[0][0].point
                self.queues.append(
                    WorkQueue(point.method, point.seed, self.updates, self._source.load_checkpoint)
                )
                self._queues_by_kind[kind] = self.queues[-1]
            self._queues_by_kind[kind].add_curves(curves, self._load_curves(curves))

    def take_batch(self, limits: BatchLimits) -> tuple[Assignment, Batch] | None:
        for _ in range(len(self.queues)):
            self.queues.rotate(-1)
            if taken := self.queues[-1].take_batch(limits):
                return taken
        return None

    def _load_curves(self, curves: list[list[Request]]) -> Iterator[LoadedCurve]:
        for page in _paginate_curves(curves):
            requests = [request for curve in page for request in curve]
            stored_rows = [request.point_row for request in requests if request.stored_sample_count]
            chunks = self._source.load_chunks(stored_rows) if stored_rows else {}
            checkpoint_indices = defaultdict(list)
            if requests[0].point.method.is_resumable:
                for row, index in self._source.list_checkpoints([request.point_row for request in requests]):
                    checkpoint_indices[row].append(index)
            for curve in page:
                yield LoadedCurve(
                    [SampleAccumulator(request, chunks.get(request.point_row, ())) for request in curve],
                    frozenset(
                        index for request in curve for index in checkpoint_indices.get(request.point_row, ())
                    ),
                )


def _paginate_curves(curves: list[list[Request]]) -> Iterator[list[list[Request]]]:
    """Group curves so that the stored samples of only a few are in memory at once."""
    page, fill_fraction = [], 0.0
    for curve in curves:
        page.append(curve)
        fill_fraction += sum(
            1 / PAGE_POINTS + request.stored_sample_count / PAGE_SAMPLES for request in curve
        )
        if fill_fraction >= 1:
            yield page
            page, fill_fraction = [], 0.0
    if page:
        yield page
