"""Computing a sweep in the calling process, without Ray, a store or checkpoints."""

from randsat_ray.scheduler.backlog import Backlog
from randsat_ray.scheduler.cancellation import defer_interrupt
from randsat_ray.scheduler.work_queue import BatchLimits
from randsat_ray.scheduler.worker_manager import BATCH_SECONDS
from randsat_ray.sweep.accumulator import Summary
from randsat_ray.sweep.evaluation import evaluate_batch
from randsat_ray.sweep.reader import Sweep


def compute_sweep(sweep: Sweep) -> dict[str, Summary | str]:
    """Return, by point identifier, the summary of each point or the cause of its failure."""
    for row, request in enumerate(sweep.requests.values()):
        request.point_row = row
    identifiers, backlog = list(sweep.requests), Backlog()
    backlog.add_requests(sweep.requests.values())
    results: dict[str, Summary | str] = {}
    while not backlog.is_empty:
        if taken := backlog.take_batch(BatchLimits(BATCH_SECONDS)):
            assignment, batch = taken
            with defer_interrupt():
                outcomes = evaluate_batch(batch)
            assignment.queue.accept_outcomes(assignment.ranges, outcomes)
        for accumulator in backlog.updates.take_all().accumulators:
            if (state := accumulator.state) != "partial":
                summary = (
                    accumulator.compute_summary(accumulator.target_sample_count) if state == "done" else None
                )
                results[identifiers[accumulator.request.point_row]] = summary or str(accumulator.failure)
    return results
