"""Moves staged batches to the mirror, a bounded amount at a time, taking lineages in turn."""

from collections import defaultdict

from tidegate.lineage import breaker, holds
from tidegate.lineage.changes import Segment
from tidegate.lineage.model import Lineage
from tidegate.store import staging
from tidegate.store.database import Connection
from tidegate.store.lineages import Share
from tidegate.store.materialize import materialize
from tidegate.store.queries import load_queries
from tidegate.store.staging import Place
from tidegate.store.targets import Targets
from tidegate.store.work import Outcome, Work, working

_SQL = load_queries("replay")

ROUND_BYTES = 2_000_000


def replay(connection: Connection, share: Share) -> Outcome | float | None:
    """One transaction, for one source.

    With nothing to do, it returns the seconds until the next retry, or None if none is waiting.
    """
    waiting = connection.execute(_SQL["waiting"], share._asdict()).fetchall()
    if not waiting:
        return None
    source, due_in = waiting[0][:2]
    if due_in > 0:
        return float(due_in)
    chosen, size = [], 0
    for name, due_in, lineage_id, batch_bytes in waiting:
        if name == source and due_in <= 0 and size < ROUND_BYTES:
            chosen.append(lineage_id)
            size += batch_bytes
    with working(connection, source) as work:
        due = [
            each for each in work.lock(chosen) if each.staged_batches and not each.mirror_stopped
        ]
        if due:
            _replay(work, {lineage.id: lineage for lineage in due})
    return work.outcome


def _replay(work: Work, due: dict[int, Lineage]) -> None:
    connection, targets = work.connection, Targets(work)
    places: dict[Segment, Place] = {}
    postponed = set()
    for staged in staging.oldest(connection, list(due), ROUND_BYTES // len(due)):
        lineage = due[staged.lineage_id]
        if lineage.id in postponed or not targets.get(lineage.source_table, staged.review_id):
            postponed.add(lineage.id)
        else:
            places[staged.segment(lineage)] = Place(staged.lineage_id, staged.id)
    written = materialize(work, targets, list(places))
    staging.remove(connection, [places[segment] for segment in written])
    runs = defaultdict(list)
    for segment in written:
        runs[segment.lineage.id].append(segment)
    for lineage_id, run in runs.items():
        rows, size = sum(len(each.rows) for each in run), sum(len(each.payload) for each in run)
        holds.unstage(due[lineage_id], len(run), rows, size, work.out)
    for lineage_id in postponed:
        breaker.write_delayed(due[lineage_id], "an approval is changing the mirror table", work.out)
