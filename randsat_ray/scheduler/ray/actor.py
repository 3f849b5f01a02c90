"""The Ray actor that evaluates batches."""

import os
import platform
import signal
from typing import NamedTuple

import ray

from randsat_ray.declaration import catalogue
from randsat_ray.installation import hash_sources
from randsat_ray.sweep.evaluation import Batch, Outcome, evaluate_batch


class WorkerInfo(NamedTuple):
    node_id: str
    host: str
    process_id: int
    source_hash: str


class RandsatWorker:
    def initialize_worker(self, sources: list[catalogue.Source]) -> WorkerInfo:
        # The private Ray blocks SIGTERM, and programs that a sample starts would inherit the mask.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        for source in sources:
            catalogue.load_source(source)
        return WorkerInfo(
            ray.get_runtime_context().get_node_id(), platform.node(), os.getpid(), hash_sources()
        )

    def evaluate_batch(self, batch: Batch) -> list[Outcome]:
        return evaluate_batch(batch)
