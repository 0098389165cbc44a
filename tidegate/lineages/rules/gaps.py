"""Gaps: stretches in which a table may have missed changes that no snapshot can bring back.

A gap stays open on its lineage until an operator acknowledges it.
"""

from collections.abc import Container
from datetime import timedelta
from enum import StrEnum

from tidegate.errors import Conflict
from tidegate.lineages.rules.state import Decisions, Gap, Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.events import GapRecorded
from tidegate.schemas.uplink import TableStatus

# The causes that the cloud finds, or has to judge. The device agent names the others.
STATE_LOST = "state_lost"
STATE_RESTORED = "state_restored"
STAGED_DISCARDED = "staged_discarded"
DUPLICATE_IDENTITY = "duplicate_identity"
DATABASE_REPLACED = "database_replaced"
DELETED_UNSENT = "deleted_unsent"
UNEXPLAINED_SNAPSHOT = "unexplained_snapshot"

_GAPS_KEPT = 12
# A unit that is replaced after a longer silence may have gone on working, cut off from the cloud.
_UNHEARD = timedelta(minutes=3)
_REPLACED = "the database was replaced or restored, and its unsent rows went with it"


class Loss(StrEnum):
    """The causes of a gap that only a base-protocol table has, since a chained device resends."""

    DEAD_LETTER_EXPIRED = "dead_letter_expired"
    KAFKA_LOST_RECORDS = "kafka_lost_records"
    BROKER_LOST_QUEUE = "broker_lost_queue"
    NO_SNAPSHOT = "no_snapshot"


_LOSS_DETAILS = {
    Loss.DEAD_LETTER_EXPIRED: "a refused batch expired before anybody retried it",
    Loss.KAFKA_LOST_RECORDS: "Kafka lost or expired records that no worker may have read",
    Loss.BROKER_LOST_QUEUE: "the broker lost the source's queue, with whatever waited in it",
    Loss.NO_SNAPSHOT: "the mirror lacks earlier values, and the device cannot send a snapshot",
}


def record_gap(
    lineage: Lineage, gap_id: str, cause: str, detail: str, out: Decisions, rows: int = 0
) -> None:
    """Record a gap and emit its event, unless its id is known.

    It extends an open gap of the same cause, with no event, so that a lasting fault stays one gap.
    `rows` are known to be lost, with those of any earlier id that is the same up to its last `-`.
    """
    if any(gap.id == gap_id for gap in lineage.gaps):
        return
    report = gap_id.rpartition("-")[0] if rows else None
    counted = [gap.last_rows for gap in lineage.gaps if gap.id.rpartition("-")[0] == report]
    more = max(rows - max(counted, default=0), 0)
    is_full = len(lineage.open_gaps) >= _GAPS_KEPT
    if alike := [gap for gap in lineage.open_gaps if gap.cause == cause or is_full]:
        gap = alike[-1]
        gap.id, gap.last_recorded_at, gap.occurrences = gap_id, out.now, gap.occurrences + 1
        gap.rows, gap.last_rows = gap.rows + more, rows
        return
    # Gaps are acknowledged all at once, so the oldest one here is already acknowledged.
    gap = Gap(gap_id, cause, detail, out.now, out.now, rows=more, last_rows=rows)
    lineage.gaps = [*lineage.gaps, gap][-_GAPS_KEPT:]
    detail += f" ({more:,} rows)" if more else ""
    out.emit(GapRecorded(**out.next_header(lineage), cause=cause, detail=detail))


def record_reported_gap(
    lineage: Lineage | None,
    report: TableStatus,
    outranked: Container[str | None],
    out: Decisions,
    *,
    keeps_deleted: bool = True,
) -> bool:
    """Record the gap in a device's status. Returns whether the device may now forget it."""
    if (gap := report.gap) is None:
        return False
    if gap.cause == STATE_LOST:
        # A device with no record of a table cannot tell a first start from a lost state file.
        epoch = report.journal_epoch and report.journal_epoch.lower()
        if epoch in outranked:
            return False
        if lineage is None or not lineage.can_have_gaps:
            return True
        if (lineage.epoch_rank, lineage.journal_epoch) == (1, epoch):
            return True
    if lineage and (keeps_deleted or lineage.can_have_gaps):
        record_gap(lineage, gap.id, gap.cause, gap.detail, out, gap.rows)
    return lineage is not None


def note_unsent_rows(lineage: Lineage, report: TableStatus) -> None:
    """Remember how many changes a paused device holds, in case the unit never comes back."""
    if (report.journal_epoch or "").lower() == lineage.journal_epoch and lineage.device_paused:
        lineage.unsent_rows = report.unsent_rows or report.buffered_rows


def record_lost_unit(lineage: Lineage, batch: Batch, out: Decisions) -> None:
    """Record a gap for the changes that were on a database and a state file that are gone."""
    gap_id, proved = f"unit-{batch.journal_epoch}-0", lineage.complete_through
    if lineage.unsent_rows:
        record_gap(lineage, gap_id, DATABASE_REPLACED, _REPLACED, out, lineage.unsent_rows)
    elif proved and out.now - proved > _UNHEARD:
        detail = f"the unit was replaced, with whatever it wrote after {proved:%F %T%z}"
        record_gap(lineage, gap_id, DATABASE_REPLACED, detail, out)


def record_missed_rows(lineage: Lineage, rows: int, out: Decisions) -> None:
    detail = "rows were deleted before the snapshot reached them"
    record_gap(lineage, f"missed-{out.next_version(lineage)}-0", DELETED_UNSENT, detail, out, rows)


def record_set_back(lineage: Lineage, out: Decisions) -> None:
    detail = (
        "a restored state file has sent deleted rows again, as they were before another restore."
        " Any later versions are in the history table"
    )
    record_gap(lineage, f"set-back-{out.next_version(lineage)}", STATE_RESTORED, detail, out)


def note_new_epoch(lineage: Lineage, batch: Batch, out: Decisions) -> None:
    """Record a gap if a table that can have one goes on in an epoch that may not be continuous.

    It covers what a device cannot report. Call it just before `ingest.rules.accept`.
    """
    earlier = lineage.journal_epoch
    if not (lineage.can_have_gaps and earlier and batch.journal_epoch != earlier):
        return
    database, gap_id = (batch.follows or {}).get(earlier), f"epoch-{batch.journal_epoch}"
    # An agent that says "unknown" reports the gap itself, and that is then open.
    if database == "same" or (database == "unknown" and lineage.open_gaps):
        return
    if database == "replaced":
        # The gap for the unsent rows of this epoch's unit says it already.
        if not any(gap.id.startswith(f"unit-{batch.journal_epoch}-") for gap in lineage.gaps):
            record_gap(lineage, gap_id, DATABASE_REPLACED, _REPLACED, out)
    # An agent that sends an origin counts the rows that it misses.
    elif not lineage.snapshot_requested and (lineage.every_change or not batch.origin):
        detail = "the device began a snapshot, and did not say whether it had missed changes"
        record_gap(lineage, gap_id, UNEXPLAINED_SNAPSHOT, detail, out)


def record_discard(lineage: Lineage, out: Decisions) -> None:
    """Record a gap for staged rows that are about to be discarded, unless a snapshot has them."""
    if lineage.loses_discarded:
        detail = f"an operator discarded the staged rows, {lineage.staged_rows:,} in all"
        record_gap(lineage, f"discard-{out.next_version(lineage)}", STAGED_DISCARDED, detail, out)


def record_loss(lineage: Lineage, loss: Loss, out: Decisions) -> None:
    record_gap(lineage, f"loss-{out.next_version(lineage)}", loss.value, _LOSS_DETAILS[loss], out)


def acknowledge_gaps(lineage: Lineage, actor: str, out: Decisions) -> None:
    """Close every open gap. Raises `Conflict` if there is none."""
    if not lineage.open_gaps:
        raise Conflict("this lineage has no gap to acknowledge")
    for gap in lineage.open_gaps:
        gap.acknowledged_at, gap.acknowledged_by = out.now, actor
