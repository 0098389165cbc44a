"""The circuit breaker: what each outcome of a mirror write means for its lineage."""

from datetime import datetime, timedelta
from typing import NamedTuple

from tidegate.errors import Conflict
from tidegate.holds.rules.holds import release_hold, set_hold
from tidegate.lineages.rules.state import Decisions, Hold, Lineage
from tidegate.schemas.events import SegmentFailed, SegmentMaterialized
from tidegate.sources.rules import Policy

RETRY_AFTER = timedelta(seconds=1)
# A batch of this size may have been cut from a larger transaction.
_CUT_ROWS, _CUT_BYTES = 256, 65_536
_WAIT_FOR_NEXT_BATCH, _WAIT_FOR_TRANSACTION = timedelta(seconds=30), timedelta(minutes=3)


class Span(NamedTuple):
    """The rows that a write covered."""

    journal_epoch: str | None
    row_count: int
    first_commit_seq: int
    last_commit_seq: int


def write_succeeded(lineage: Lineage, span: Span, out: Decisions) -> None:
    """Reset the failure count, and announce the rows that were written."""
    lineage.materialization_failure_count = 0
    lineage.materialization_last_error = lineage.mirror_wait_reason = None
    out.emit(
        SegmentMaterialized(
            **out.next_header(lineage),
            journal_epoch=span.journal_epoch,
            row_count=span.row_count,
            first_commit_seq=span.first_commit_seq,
            last_commit_seq=span.last_commit_seq,
        )
    )


def write_delayed(lineage: Lineage, reason: str, out: Decisions) -> None:
    """Put off the next write after a transient error, which never counts toward the breaker."""
    lineage.mirror_wait_reason = reason
    lineage.replay_at = out.now + RETRY_AFTER


def may_be_mid_transaction(
    lineage: Lineage, last_rows: int, last_bytes: int, stuck_since: datetime, now: datetime
) -> bool:
    """Return whether the rest of a device's transaction may be on its way after this last batch.

    Batches do not mark where a transaction ends. A duplicate that the rest might resolve must not
    trip the breaker, since that would pause the device before it has sent the rest.
    """
    return (
        (last_rows >= _CUT_ROWS or last_bytes >= _CUT_BYTES)
        and now - (lineage.last_batch_at or stuck_since) < _WAIT_FOR_NEXT_BATCH
        and now - stuck_since < _WAIT_FOR_TRANSACTION
    )


def write_failed(lineage: Lineage, span: Span, error: str, policy: Policy, out: Decisions) -> None:
    """Count a permanent error, and pause the lineage when the count reaches the limit."""
    lineage.materialization_failure_count += 1
    lineage.materialization_last_error = error
    lineage.mirror_wait_reason = None
    lineage.replay_at = out.now + RETRY_AFTER
    count = lineage.materialization_failure_count
    out.emit(
        SegmentFailed(
            **out.next_header(lineage),
            journal_epoch=span.journal_epoch,
            row_count=span.row_count,
            first_commit_seq=span.first_commit_seq,
            last_commit_seq=span.last_commit_seq,
            error=error,
            failure_count=count,
        )
    )
    if count >= policy.materialization_failure_limit:
        set_hold(lineage, Hold.MATERIALIZATION, f"{count} mirror writes failed: {error}", out)


def reset(lineage: Lineage, actor: str, *, resume: bool, out: Decisions) -> None:
    """Clear the error and its hold. Without `resume`, an operator's hold takes its place."""
    if lineage.materialization_last_error is None:
        raise Conflict("this lineage has no materialization error")
    lineage.materialization_failure_count, lineage.materialization_last_error = 0, None
    lineage.replay_at = out.now if lineage.staged_batches else None
    if not resume:
        set_hold(lineage, Hold.OPERATOR, f"{actor} reset the breaker without resuming", out)
    release_hold(lineage, Hold.MATERIALIZATION, out)
