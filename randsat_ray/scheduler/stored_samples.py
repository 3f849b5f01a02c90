"""Reading a run's samples and checkpoints back from the store."""

import functools
import logging
from collections.abc import Sequence
from typing import Any, override

from randsat_ray.scheduler.backlog import SampleSource
from randsat_ray.store import checkpoints, chunks
from randsat_ray.store.database import Database
from randsat_ray.store.writer import Writer
from randsat_ray.sweep.accumulator import Chunk

logger = logging.getLogger(__name__)


class StoredSamples(SampleSource):
    def __init__(self, database: Database, sweep_row: int) -> None:
        self._database, self._sweep_row = database, sweep_row
        self.writer: Writer | None = None  # may buffer a newer checkpoint than the store has

    @override
    def load_chunks(self, point_rows: list[int]) -> dict[int, list[Chunk]]:
        """Damaged chunks are deleted, so that their samples are computed again."""

        def load_and_repair(connection: Any) -> dict[int, list[Chunk]]:
            def discard_chunk(damaged: chunks.DamagedChunk) -> None:
                logger.warning(f"  In {self._database.url}, {damaged}. Computing them again.")
                chunks.delete_chunk(connection, damaged)
                chunks.reopen_request(connection, self._sweep_row, damaged.point_row)

            return chunks.load_chunks(connection, point_rows, discard_chunk)

        return self._database.run_transaction(load_and_repair)

    def load_chunks_by_identifier(self, identifiers: Sequence[str]) -> dict[str, list[Chunk]]:
        rows = self._database.run_transaction(
            functools.partial(chunks.find_point_rows, identifiers=identifiers)
        )
        chunks_by_row = self.load_chunks(list(rows.values()))
        return {identifier: chunks_by_row[row] for identifier, row in rows.items()}

    @override
    def list_checkpoints(self, point_rows: list[int]) -> set[tuple[int, int]]:
        return self._database.run_transaction(
            lambda connection: checkpoints.list_checkpoints(connection, point_rows)
        )

    @override
    def load_checkpoint(self, point_row: int, sample_index: int) -> bytes | None:
        if self.writer:
            self.writer.flush()
        return self._database.run_transaction(
            lambda connection: checkpoints.load_checkpoint(connection, point_row, sample_index)
        )
