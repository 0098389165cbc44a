"""Moves staged batches to the mirror, a bounded amount at a time, taking lineages in turn."""

import logging
from collections.abc import Collection
from typing import NamedTuple

from tidegate.db.connections import Connection, storable
from tidegate.db.faults import is_database_fault, retry_without_timeout
from tidegate.errors import NotFound
from tidegate.holds.decide import update_breakers
from tidegate.holds.rules import breaker, holds
from tidegate.holds.rules.breaker import Span
from tidegate.ingest.materialize import materialize
from tidegate.ingest.store import staging
from tidegate.ingest.store.staging import Place, StagedBatch
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import Outcome, UnitOfWork, unit_of_work
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import Share
from tidegate.mirror.write.swaps import is_collision

log = logging.getLogger(__name__)

ROUND_BYTES = 1_000_000
# How much is written in one step, when rows may be swapping unique values across batches.
SWAP_BYTES = 24_000_000
# While one lane waits for Postgres, the other decodes.
REPLAY_LANES = 2


class Stalled(NamedTuple):
    """A source whose replay met a fault of the database. Nothing of it was changed."""

    source: str
    error: Exception


def replay(
    connection: Connection, share: Share, lane: int, skip: Collection[str] = ()
) -> Outcome | Stalled | float | None:
    """Replay one transaction's worth for the source that has waited longest, outside `skip`.

    Each lane has lineages of its own. With nothing to do, it returns the seconds until the next
    retry, or None if none is waiting.
    """
    waiting = staging.replay_queue(connection, share, lane, REPLAY_LANES, skip)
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
    try:
        return retry_without_timeout(
            connection, lambda: _replay_isolating_faults(connection, source, chosen)
        )
    except NotFound:  # The source was deleted meanwhile.
        return 0
    except Exception as error:
        return Stalled(source, error)


def _replay_isolating_faults(connection: Connection, source: str, ids: list[int]) -> Outcome:
    """Replay the lineages. A fault in a staged batch counts only against its own lineage."""
    try:
        with unit_of_work(connection, source, wait=False) as work:
            due = [
                each for each in work.lock(ids) if each.staged_batches and not each.mirror_stopped
            ]
            if due:
                _replay(work, {lineage.id: lineage for lineage in due})
    except Exception as error:
        if is_database_fault(error) or isinstance(error, NotFound):
            raise
        if len(ids) > 1:
            return _replay_isolating_faults(connection, source, ids[: len(ids) // 2])
        log.exception("replay of lineage %d failed", ids[0], extra={"source": source})
        with unit_of_work(connection, source, wait=False) as work:
            for lineage in work.lock(ids):
                span = Span(lineage.journal_epoch, lineage.staged_rows, 0, lineage.server_watermark)
                said = storable(f"{type(error).__name__}: {error}")
                breaker.write_failed(lineage, span, said, work.policy, work.out)
    return work.outcome


def _replay(work: UnitOfWork, due: dict[int, Lineage]) -> None:
    targets = Targets(work)
    targets.load({lineage.source_table for lineage in due.values()})
    _replay_oldest(work, targets, due, ROUND_BYTES // len(due))


def _replay_oldest(work: UnitOfWork, targets: Targets, due: dict[int, Lineage], size: int) -> None:
    """Write up to `size` bytes of each lineage, or more if that may resolve a duplicate."""
    connection = work.connection
    batches: dict[Segment, StagedBatch] = {}
    postponed = set()
    for staged in staging.oldest(connection, list(due), size):
        lineage = due[staged.lineage_id]
        if lineage.id in postponed or not targets.get(lineage.source_table, staged.review_id):
            postponed.add(lineage.id)
        else:
            batches[staged.segment(lineage)] = staged
    results = materialize(work, targets, list(batches))
    written = [batches[each] for result in results for each in result.written]
    staging.remove(connection, [Place(each.lineage_id, each.id) for each in written])
    for result in results:
        lineage, run, unwritten, error = result
        has_more = lineage.staged_batches > len(run) + len(unwritten)
        read_on = is_collision(error) and has_more and size < SWAP_BYTES
        stuck_since = batches[unwritten[0]].staged_at if unwritten else None
        update_breakers(work, [result._replace(error=None) if read_on else result], stuck_since)
        if run:
            rows = sum(len(each.rows) for each in run)
            holds.unstage(lineage, len(run), rows, sum(len(e.payload) for e in run), work.out)
        if read_on:
            _replay_oldest(work, targets, {lineage.id: lineage}, SWAP_BYTES)
    for lineage_id in postponed:
        breaker.write_delayed(due[lineage_id], "an approval is changing the mirror table", work.out)
