"""What a device's status changes, and what a receipt tells a chained device."""

from collections.abc import Callable, Container, Mapping
from typing import Literal, TypeAlias

from msgspec import Struct

from tidegate.completeness.rules import accept_proofs
from tidegate.holds.rules import identity
from tidegate.holds.rules.identity import Identity
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.schemas.downlink import LastAccepted, Receipt, Rejected, TableReceipt
from tidegate.schemas.uplink import Status, TableStatus
from tidegate.sources.rules import Policy
from tidegate.wire import compact

Outranked: TypeAlias = Callable[[Lineage | None, str | None], Container[str | None]]
"""Gives a lineage's outranked epochs, as far as is needed to judge the one given."""


class Claim(Struct):
    """How far the device is known to have published in one epoch of a table."""

    source_table: str
    journal_epoch: str | None
    published: int = 0
    rejected: Rejected | None = None
    handle: int | None = None
    """Of the batch's heading, if it came in the compact format."""


def table_receipt(
    lineage: Lineage | None, claim: Claim, outranked: Container[str | None], out: Decisions
) -> TableReceipt:
    """Say how far a table is durable, and whether to continue, resend or send a snapshot."""
    watermark, wants_snapshot = 0, claim.journal_epoch in outranked
    if lineage and claim.journal_epoch == lineage.journal_epoch:
        watermark, wants_snapshot = lineage.server_watermark, lineage.snapshot_requested
    step: Literal["continue", "resend", "snapshot"] = "continue"
    if wants_snapshot:
        step = "snapshot"
    elif claim.published > watermark and not claim.rejected:
        step = "resend"
    return TableReceipt(
        source_table=claim.source_table,
        journal_epoch=claim.journal_epoch,
        server_watermark=watermark,
        paused=lineage is not None and lineage.device_paused,
        state_version=out.next_version(lineage) if lineage else out.clock_version,
        next=step,
        rejected=claim.rejected,
        last_accepted=_last_accepted(lineage, claim),
    )


def _last_accepted(lineage: Lineage | None, claim: Claim) -> LastAccepted | None:
    """Tell a device that may have lost its state, or been restored, what to look for."""
    if not (lineage and lineage.chained and lineage.journal_epoch):
        return None
    if claim.journal_epoch == lineage.journal_epoch and claim.published >= lineage.server_watermark:
        return None
    return LastAccepted(lineage.journal_epoch, lineage.server_watermark, lineage.bookmark)


class AppliedStatus(Struct):
    """A status that has been applied, and still needs its receipt."""

    status: Status
    sender: Identity
    settled_gaps: set[str]


def apply_status(
    status: Status,
    sender: Identity,
    lineages: Mapping[str, Lineage],
    outranked: Outranked,
    policy: Policy,
    out: Decisions,
) -> AppliedStatus:
    """Check who sent a status, and record its gaps. `lineages` are the device's, by table."""

    def is_stale(report: TableStatus) -> bool:
        epoch = report.journal_epoch and report.journal_epoch.lower()
        return epoch in outranked(lineages.get(report.source_table), epoch)

    stale = filter(is_stale, status.tables)
    identity.apply_status(sender, status, lineages.values(), policy, out, stale)
    settled = set()
    for report in status.tables:
        if lineage := lineages.get(report.source_table):
            gaps.note_unsent_rows(lineage, report)
        if report.gap:
            older = outranked(lineage, report.journal_epoch and report.journal_epoch.lower())
            keeps_deleted = policy.recording(report.source_table).history != "displaced"
            if gaps.record_reported_gap(lineage, report, older, out, keeps_deleted=keeps_deleted):
                settled.add(report.gap.id)
    if sender.duplicate_since is None:
        accept_proofs(status, lineages, out.now)
    return AppliedStatus(status, sender, settled)


def answer_status(
    applied: AppliedStatus,
    lineages: Mapping[str, Lineage],
    outranked: Outranked,
    policy: Policy,
    out: Decisions,
) -> Receipt:
    """Make the receipt for a status, from the lineages as they now stand."""
    is_duplicate, tables = applied.sender.duplicate_since is not None, []
    for report in applied.status.tables:
        lineage = lineages.get(report.source_table)
        epoch = report.journal_epoch and report.journal_epoch.lower()
        claim = Claim(report.source_table, epoch, report.published_commit_seq)
        tables.append(receipt := table_receipt(lineage, claim, outranked(lineage, epoch), out))
        receipt.paused |= is_duplicate  # Also a table that has no lineage to carry the hold.
        if report.gap and report.gap.id in applied.settled_gaps:
            receipt.gap_id = report.gap.id
    return Receipt(
        format_version=1,
        request_id=applied.status.request_id,
        max_payload_bytes=policy.in_flight_bytes,
        tables=tables,
        duplicate_identity=is_duplicate,
        compact_version=min(applied.status.compact_version, compact.VERSION),
        time=out.clock_version // 1000,
    )
