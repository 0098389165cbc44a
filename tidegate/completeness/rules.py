"""When a lineage's `complete_through` moves: once the changes that a proof covers are mirrored."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from tidegate.lineages.rules.state import Lineage, Proof
from tidegate.schemas.uplink import Status, TableStatus

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def accept_proofs(status: Status, lineages: Mapping[str, Lineage], now: datetime) -> None:
    """Take a status's word for each table of which the cloud has all that was published.

    A time that is still to come is ignored: the cloud's clock was set back, or the device is wrong.
    """
    is_past = status.through <= (now - _UNIX_EPOCH) // _MILLISECOND
    for report in status.tables:
        lineage = lineages.get(report.source_table)
        if lineage and report.behind_ms is not None and _has_all(lineage, report):
            time = max(status.through - report.behind_ms, 0)
            through = _UNIX_EPOCH + time * _MILLISECOND if is_past else None
            # While replay goes on, a newer proof would keep the goal moving.
            if not lineage.proof or lineage.mirror_stopped or lineage.awaited_tables:
                lineage.proof = Proof(through, report.published_commit_seq)
            note_mirrored(lineage)


def _has_all(lineage: Lineage, report: TableStatus) -> bool:
    is_whole = lineage.chained and lineage.snapshot_end_seq is not None
    return (
        is_whole
        and not lineage.snapshot_requested
        and (report.journal_epoch or "").lower() == lineage.journal_epoch
        and report.published_commit_seq == lineage.server_watermark
    )


def note_mirrored(lineage: Lineage) -> None:
    """End a split that has healed, and apply a proof whose changes are all mirrored."""
    if lineage.split and lineage.split.seq <= lineage.mirrored_seq:
        lineage.split = None
    if (proof := lineage.proof) and proof.seq <= lineage.mirrored_seq:
        lineage.proof, lineage.in_first_sync = None, False
        if proof.through and not lineage.open_gaps:
            lineage.complete_through = max(proof.through, lineage.complete_through or proof.through)


def synced_tables(status: Status) -> list[str] | None:
    """Return the tables that the device still has changes of, or None if it may leave some out."""
    if status.instance_id is None or status.partial:
        return None
    return [e.source_table for e in status.tables if e.buffered_rows or not e.is_dropped]
