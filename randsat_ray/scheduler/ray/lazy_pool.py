"""A pool that starts or joins Ray only when the first worker is requested."""

import contextlib
import logging
import sys
from functools import cached_property
from typing import NamedTuple, Self

from randsat_ray.declaration.catalogue import Source
from randsat_ray.errors import RandsatError
from randsat_ray.formats.units import format_count
from randsat_ray.scheduler import allocation
from randsat_ray.scheduler.cancellation import CancellationToken
from randsat_ray.scheduler.pool import Event, Pool
from randsat_ray.scheduler.ray.local_cluster import start_local_cluster
from randsat_ray.scheduler.ray.remote_cluster import join_cluster
from randsat_ray.sweep.evaluation import Batch

logger = logging.getLogger(__name__)


class PoolOptions(NamedTuple):
    address: str | None  # None for a private Ray
    worker_count: int | None  # None for all CPUs
    sources: list[Source]
    worker_timeout_seconds: float  # for a worker that uses no CPU


class LazyPool:
    def __init__(self, options: PoolOptions, cancellation: CancellationToken) -> None:
        self._options, self._cancellation = options, cancellation
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def get_worker_limit(self) -> int:
        return self._pool.get_worker_limit()

    def get_max_node_memory(self) -> float:
        return self._pool.get_max_node_memory()

    def start_worker(self, worker_id: int, memory: float = 0) -> None:
        self._pool.start_worker(worker_id, memory)

    def stop_worker(self, worker_id: int) -> None:
        self._pool.stop_worker(worker_id)

    def submit_batch(self, worker_id: int, batch_id: int, batch: Batch) -> None:
        self._pool.submit_batch(worker_id, batch_id, batch)

    def wait_for_events(self, timeout_seconds: float) -> list[Event]:
        return self._pool.wait_for_events(timeout_seconds) if "_pool" in vars(self) else []

    @cached_property
    def _pool(self) -> Pool:
        from randsat_ray.scheduler.ray.pool import RayPool  # imports Ray, which must not be interrupted

        options, uses_callers_ray = self._options, is_ray_initialized()
        worker_count = options.worker_count
        if not uses_callers_ray:
            worker_count = self._connect_to_ray()
            self._cancellation.install_handlers()  # Ray's core has replaced the SIGTERM handler
        pool = RayPool(options.sources, worker_count, options.worker_timeout_seconds)
        if uses_callers_ray:
            self._cleanup.callback(pool.close)  # otherwise the actors end with the connection
        return pool

    def _connect_to_ray(self) -> int | None:
        """Start or join a Ray, and return the number of workers if it is fixed."""
        if self._options.address:
            with self._cancellation.raise_on_signal():
                self._cleanup.enter_context(join_cluster(self._options.address))
            return self._options.worker_count
        worker_count = self._options.worker_count or allocation.get_cpu_count()
        logger.info(f"Starting a private Ray with {format_count(worker_count, 'worker')}")
        try:
            with self._cancellation.raise_on_signal():
                self._cleanup.enter_context(start_local_cluster(worker_count))
        except Exception as error:
            raise RandsatError(f"Ray did not start: {error}") from None
        return worker_count


def is_ray_initialized() -> bool:
    """Return whether this process is connected to a Ray already. It can have only one connection."""
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())
