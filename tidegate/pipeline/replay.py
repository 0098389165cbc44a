"""Moves staged batches to the mirror, a bounded amount at a time, taking lineages in turn."""

import logging

from tidegate.errors import NotFound
from tidegate.lineage import breaker, holds
from tidegate.lineage.breaker import Span
from tidegate.lineage.changes import Segment
from tidegate.lineage.model import Lineage
from tidegate.pipeline.holds import update_breakers
from tidegate.pipeline.materialize import materialize
from tidegate.pipeline.targets import Targets
from tidegate.pipeline.unit_of_work import Outcome, UnitOfWork, unit_of_work
from tidegate.store import staging
from tidegate.store.database import Connection, is_transient, storable
from tidegate.store.lineages import Share
from tidegate.store.staging import Place

log = logging.getLogger(__name__)

ROUND_BYTES = 1_000_000
# While one waits for Postgres, the other decodes.
REPLAY_LANES = 2


def replay(connection: Connection, share: Share, lane: int) -> Outcome | float | None:
    """Replay one transaction's worth for the source that has waited longest.

    Each lane has lineages of its own. With nothing to do, it returns the seconds until the next
    retry, or None if none is waiting.
    """
    waiting = staging.replay_queue(connection, share, lane, REPLAY_LANES)
    if not waiting:
        return None
    source = waiting[0].source
    if waiting[0].due_in > 0:
        return waiting[0].due_in
    chosen, size = [], 0
    for each in waiting:
        if each.source == source and each.due_in <= 0 and size < ROUND_BYTES:
            chosen.append(each.lineage_id)
            size += each.next_batch_bytes
    return _replay_isolating_faults(connection, source, chosen)


def _replay_isolating_faults(connection: Connection, source: str, ids: list[int]) -> Outcome:
    """Replay the lineages. A fault in Tidegate counts only against the lineage that meets it."""
    try:
        with unit_of_work(connection, source) as work:
            due = [
                each for each in work.lock(ids) if each.staged_batches and not each.mirror_stopped
            ]
            if due:
                _replay(work, {lineage.id: lineage for lineage in due})
    except Exception as error:
        if is_transient(error) or isinstance(error, NotFound):
            raise
        if len(ids) > 1:
            return _replay_isolating_faults(connection, source, ids[: len(ids) // 2])
        log.exception("replay of lineage %d failed", ids[0], extra={"source": source})
        with unit_of_work(connection, source) as work:
            for lineage in work.lock(ids):
                span = Span(lineage.journal_epoch, lineage.staged_rows, 0, lineage.server_watermark)
                said = storable(f"{type(error).__name__}: {error}")
                breaker.write_failed(lineage, span, said, work.policy, work.out)
    return work.outcome


def _replay(work: UnitOfWork, due: dict[int, Lineage]) -> None:
    connection, targets = work.connection, Targets(work)
    targets.load({lineage.source_table for lineage in due.values()})
    places: dict[Segment, Place] = {}
    postponed = set()
    for staged in staging.oldest(connection, list(due), ROUND_BYTES // len(due)):
        lineage = due[staged.lineage_id]
        if lineage.id in postponed or not targets.get(lineage.source_table, staged.review_id):
            postponed.add(lineage.id)
        else:
            places[staged.segment(lineage)] = Place(staged.lineage_id, staged.id)
    results = materialize(work, targets, list(places))
    update_breakers(work, results)
    staging.remove(connection, [places[each] for result in results for each in result.written])
    for result in results:
        if run := result.written:
            rows, size = sum(len(each.rows) for each in run), sum(len(each.payload) for each in run)
            holds.unstage(result.lineage, len(run), rows, size, work.out)
    for lineage_id in postponed:
        breaker.write_delayed(due[lineage_id], "an approval is changing the mirror table", work.out)
