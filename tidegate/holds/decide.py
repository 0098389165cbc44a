"""Applies the rules of holds and of the breaker to what a transaction wrote and staged."""

import re
from collections.abc import Container, Iterable
from datetime import datetime

from psycopg.errors import DataError, Error, QueryCanceled

from tidegate.db.connections import describe, is_transient
from tidegate.holds.rules import breaker, holds
from tidegate.ingest.cuts.rules import may_end_wait
from tidegate.ingest.materialize import NeedsAdapting, Placement, WaitsForJob, WriteResult
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import span_of
from tidegate.mirror.write.swaps import is_collision


def decide_holds(work: UnitOfWork, placement: Placement, unapproved: Container[int]) -> None:
    """Set the holds that an ingest transaction calls for, with their controls and events.

    Failed writes may set `materialization`, an unapproved schema sets `schema_review`, and a
    staged segment that crosses a cap sets `volume`.
    """
    update_breakers(work, placement.writes)
    for segment in placement.staged:
        lineage, rows, size = segment.lineage, len(segment.rows), len(segment.payload)
        if segment.review_id in unapproved:
            holds.await_review(lineage, segment.review_id, work.out)
        holds.stage(lineage, rows, size, work.policy, work.add_source_bytes(size), work.out)
        if may_end_wait(segment):
            lineage.replay_at = work.out.now


def update_breakers(
    work: UnitOfWork, results: Iterable[WriteResult], stuck_since: datetime | None = None
) -> None:
    """Tell each lineage's breaker how its mirror write went.

    `stuck_since` is when the first unwritten segment was staged, if it was.
    """
    now = work.out.now
    for lineage, written, unwritten, error in results:
        if written:
            breaker.write_succeeded(lineage, span_of(written), work.out)
        if isinstance(error, NeedsAdapting):
            error.begin_job(work)
        if isinstance(error, WaitsForJob):  # That is no obstacle for an operator to remove.
            lineage.mirror_wait_reason = None
        # A write that timed out is a single segment by now, and would time out on every retry.
        elif error and is_transient(error) and not isinstance(error, QueryCanceled):
            breaker.write_delayed(lineage, describe(error), work.out)
        elif (
            error
            and is_collision(error)
            and breaker.may_be_mid_transaction(
                lineage,
                len(unwritten[-1].batch.rows),
                len(unwritten[-1].payload),
                stuck_since or now,
                now,
            )
        ):
            reason = f"{describe(error)}, unless the device's next batches resolve it"
            breaker.write_delayed(lineage, reason, work.out)
        elif error:
            span = span_of(unwritten[:1])
            breaker.write_failed(lineage, span, _without_values(error), work.policy, work.out)


def _without_values(error: Error) -> str:
    """Describe an error for an event. Leave out quoted values, since events cannot be erased."""
    text = describe(error)
    return re.sub(r'(?s)".*("|$)', '"..."', text) if isinstance(error, DataError) else text
