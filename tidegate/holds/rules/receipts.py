"""What a receipt tells a chained device about one of its tables."""

from collections.abc import Container
from typing import Literal

from msgspec import Struct

from tidegate.lineages.rules.state import Decisions, Lineage
from tidegate.schemas.downlink import LastAccepted, Rejected, TableReceipt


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
