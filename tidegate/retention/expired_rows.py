"""What a retention does to arriving rows whose time is already past the cutoff.

Such rows in a snapshot are not written, or the snapshot would bring back all that has expired. A
live row is new whatever the device's clock says, so its retention runs from its arrival.
"""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.versions import Rekeyed
from tidegate.mirror.write.writes import lock_held_keys
from tidegate.retention.rules import Expiry, device_column, expired_positions, reading_of

_SQL = load_queries(__name__)


def without_expired(
    work: UnitOfWork, targets: Targets, run: Sequence[Segment]
) -> Sequence[Segment]:
    """Return one lineage's segments without a snapshot's expired rows, and record late rows.

    An expired row is still written if it replaces another version, which would otherwise stay.
    """
    lineage, now = run[0].lineage, work.out.now
    if not (retention := work.policy.retention(lineage.source_table)):
        return run
    mappings = {r.id: r.mapping for r in targets.approved(lineage.source_table) if r.mapping}
    reading, period = reading_of(retention, mappings.values()), timedelta(days=retention.days)
    expired: dict[Segment, set[int]] = {}
    late: set[str] = set()
    for segment in run:
        batch = segment.batch
        column = device_column(retention.column, batch.kind, mappings, segment.review_id)
        if not (column and (batch.keep_history or batch.kind == "telemetry")):
            continue
        # Recording every live row would cost too much. The others have half the period left.
        old = expired_positions(segment.rows, Expiry(column, now - period / 2, reading))
        sent_again = {n for n in old if segment.may_be_of_snapshot(n)}
        late.update(segment.keys[n] for n in old if n not in sent_again)
        if sent_again:
            expiry = Expiry(column, retention.cutoff(now), reading)
            expired[segment] = sent_again.intersection(expired_positions(segment.rows, expiry))
    if late:
        with blame_database():
            keep_late_rows(work.connection, lineage.id, late, now + period)
    if not any(expired.values()):
        return run
    unwanted: set[str] = set()
    wanted: set[str] = set()
    for segment in run:
        positions = expired.get(segment, set())
        unwanted.update(segment.keys[n] for n in positions)
        wanted.update(key for n, key in enumerate(segment.keys) if n not in positions)
    unwanted -= wanted
    for table in {mappings[segment.review_id].table for segment in run}:
        held = lock_held_keys(
            work.connection, work.source.name, table, {lineage.device: list(unwanted)}
        )
        unwanted -= {key for _, key in held}
    return [_without(segment, unwanted) for segment in run]


def follow_new_keys(work: UnitOfWork, rekeyed: Sequence[Rekeyed]) -> None:
    """Go on keeping the late rows that a new generation or a rename gave another key."""
    if moves := [(each.lineage_id, each.key, each.to) for each in rekeyed if each.to]:
        with blame_database():
            follow_late_rows(work.connection, moves)


def _without(segment: Segment, keys: set[str]) -> Segment:
    kept = [n for n, key in enumerate(segment.keys) if key not in keys]
    return replace(segment, rows=segment.rows.take(kept))


def keep_late_rows(
    connection: Connection, lineage_id: int, keys: Collection[str], until: datetime
) -> None:
    connection.execute(_SQL["keep"], [lineage_id, until, list(keys)])


def follow_late_rows(connection: Connection, moves: Sequence[tuple[int, str, str]]) -> None:
    """Go on keeping rows that got another key. A move is a lineage, the old key and the new."""
    connection.execute(_SQL["follow"], [list(each) for each in zip(*moves, strict=True)])
