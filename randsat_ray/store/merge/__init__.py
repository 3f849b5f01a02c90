"""Adding one store to another. A merge is idempotent, and copies no checkpoints."""

import functools
from dataclasses import dataclass, field

from randsat_ray.store.chunks import DamagedChunk
from randsat_ray.store.database import Database
from randsat_ray.store.merge.metadata import merge_metadata
from randsat_ray.store.merge.points import Conflict, merge_page, read_source_pages
from randsat_ray.store.reader import Reader


@dataclass
class MergeReport:
    point_count: int = 0  # in the source
    added_sample_count: int = 0
    conflicts: list[Conflict] = field(default_factory=list)
    damaged_chunks: list[DamagedChunk] = field(default_factory=list)  # in the source
    sweep_differences: list[str] = field(default_factory=list)  # a message for each sweep that differs


def merge_stores(source: Reader, database: Database) -> MergeReport:
    """Copy into `database` all that it lacks of `source`. Where both have a sample, it keeps its own.

    Raises:
        InputError: The stores have different quantities for the same version of a method.
    """
    row_map, sweep_differences = merge_metadata(source, database)
    report = MergeReport(sweep_differences=sweep_differences)
    for page in read_source_pages(source):
        added_sample_count, conflicts = database.run_transaction(
            functools.partial(merge_page, page=page, row_map=row_map)
        )
        report.point_count += len(page.points)
        report.added_sample_count += added_sample_count
        report.conflicts += conflicts
        report.damaged_chunks += page.damaged_chunks
    return report
