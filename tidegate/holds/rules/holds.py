"""Backpressure: when each hold is set and released, and what the device is told.

A lineage is paused while it has any hold. Each hold is set and released alone. Where one hold
gives way to another, the new one is set first, so that nobody sees a resume in between.
"""

from collections.abc import Container

from tidegate.errors import Conflict
from tidegate.lineages.rules import gaps
from tidegate.lineages.rules.state import (
    PAUSES_DEVICE,
    Decisions,
    Hold,
    HoldNote,
    Lineage,
    stable_id,
)
from tidegate.schemas.events import ControlRequested, IngestionPaused, IngestionResumed
from tidegate.schemas.rejections import Code, Refused
from tidegate.sources.rules import Caps, Policy

_RELEASES_KEPT = 6


def set_hold(lineage: Lineage, hold: Hold, reason: str, out: Decisions) -> None:
    """Add a hold. The first one that pauses the device sends it a pause."""
    if hold in lineage.holds:
        return
    was_paused = lineage.device_paused
    lineage.holds[hold] = HoldNote(out.now, reason)
    if lineage.device_paused and not was_paused:
        lineage.bytes_since_pause = 0
        send_control(lineage, out)
    out.emit(
        IngestionPaused(
            **out.next_header(lineage),
            hold=hold.value,
            holds=[each.value for each in Hold if each in lineage.holds],
            reason=reason,
            staged_rows=lineage.staged_rows,
            staged_bytes=lineage.staged_bytes,
            server_watermark=lineage.server_watermark,
        )
    )


def release_hold(lineage: Lineage, hold: Hold, out: Decisions) -> None:
    """Remove a hold. Removing the last one that pauses the device sends it a resume."""
    if lineage.holds.pop(hold, None) is None:
        return
    if hold is Hold.VOLUME:
        lineage.held_for_source = False
    if hold in PAUSES_DEVICE and not lineage.device_paused:
        send_control(lineage, out)
    if lineage.holds:
        lineage.released_holds = [*lineage.released_holds, (hold, out.now)][-_RELEASES_KEPT:]
    else:
        out.emit(
            IngestionResumed(
                **out.next_header(lineage),
                released_hold=hold.value,
                staged_rows=lineage.staged_rows,
                staged_bytes=lineage.staged_bytes,
                server_watermark=lineage.server_watermark,
            )
        )


def send_control(lineage: Lineage, out: Decisions) -> None:
    """Tell the device the present state. This supersedes any earlier control."""
    reasons = [note.reason for hold, note in lineage.holds.items() if hold in PAUSES_DEVICE]
    header = out.next_header(lineage)
    control = ControlRequested(
        **header,
        control_id=stable_id("control", header["event_id"]),
        control_kind="pause_lineage" if reasons else "resume_lineage",
        server_watermark=lineage.server_watermark,
        journal_epoch=lineage.journal_epoch,
        reason="; ".join(reasons) if reasons else None,
    )
    out.emit(control)


def over_cap(rows: int, size: int, caps: Caps) -> str | None:
    if rows > caps.rows:
        return f"{rows} staged rows exceed the cap of {caps.rows}"
    if size > caps.bytes:
        return f"{size} staged bytes exceed the cap of {caps.bytes}"
    return None


def below_threshold(rows: int, size: int, caps: Caps) -> bool:
    percent = caps.resume_percent
    return rows * 100 < caps.rows * percent and size * 100 < caps.bytes * percent


def source_has_room(source_bytes: int, policy: Policy) -> bool:
    limit = policy.max_pending_bytes_per_source
    return source_bytes * 100 < limit * policy.resume_threshold_percent


def check_ceiling(lineage: Lineage, policy: Policy, uncounted_bytes: int = 0) -> None:
    """Refuse a batch from a device that ignores its pause, allowing for what was in flight.

    `uncounted_bytes` are admitted for staging, and have not been through `stage` yet.
    """
    since_pause = lineage.bytes_since_pause + uncounted_bytes
    if lineage.device_paused and since_pause >= policy.bytes_in_transit:
        detail = f"{since_pause} bytes were staged since the device was told to pause"
        raise Refused(Code.LINEAGE_OVER_CAPACITY, detail)


def stage(
    lineage: Lineage, rows: int, size: int, policy: Policy, source_bytes: int, out: Decisions
) -> None:
    """Count a staged batch, and pause the lineage if it or its source is now over its cap.

    `source_bytes` is all that the source has staged, with this batch.
    """
    lineage.staged_batches += 1
    lineage.staged_rows += rows
    lineage.staged_bytes += size
    lineage.replay_at = lineage.replay_at or out.now
    if lineage.device_paused:
        lineage.bytes_since_pause += size
    _hold_if_over_cap(lineage, policy, out)
    if source_bytes > (limit := policy.max_pending_bytes_per_source):
        lineage.held_for_source = True
        reason = f"the source's {source_bytes} staged bytes exceed its cap of {limit}"
        set_hold(lineage, Hold.VOLUME, reason, out)


def unstage(lineage: Lineage, batches: int, rows: int, size: int, out: Decisions) -> None:
    """Take batches off the staged counts, and put the lineage last in line for replay."""
    lineage.staged_batches -= batches
    lineage.staged_rows -= rows
    lineage.staged_bytes -= size
    lineage.bytes_since_pause = min(lineage.bytes_since_pause, lineage.staged_bytes)
    lineage.awaited_tables = []
    # Keep the later retry time that a failed write has just set.
    lineage.replay_at = (
        max(lineage.replay_at or out.now, out.now) if lineage.staged_batches else None
    )


def await_review(lineage: Lineage, review_id: int, out: Decisions) -> None:
    """Hold the lineage until this review is approved."""
    if review_id not in lineage.awaited_reviews:
        lineage.awaited_reviews.append(review_id)
        set_hold(lineage, Hold.SCHEMA_REVIEW, f"schema review {review_id} is not approved", out)


def reconsider(
    lineage: Lineage, policy: Policy, source_bytes: int, approved: Container[int], out: Decisions
) -> None:
    """Set or release the `volume` hold, and release `schema_review`, as the counts now stand.

    It never touches the other holds.
    """
    _hold_if_over_cap(lineage, policy, out)
    lineage.awaited_reviews = [each for each in lineage.awaited_reviews if each not in approved]
    if not lineage.awaited_reviews:
        release_hold(lineage, Hold.SCHEMA_REVIEW, out)
    waits_for_source = (
        lineage.held_for_source
        and lineage.staged_batches > 0
        and not source_has_room(source_bytes, policy)
    )
    caps = policy.caps(lineage.source_table)
    if below_threshold(lineage.staged_rows, lineage.staged_bytes, caps) and not waits_for_source:
        release_hold(lineage, Hold.VOLUME, out)


def discard_staged(lineage: Lineage, out: Decisions) -> None:
    if not lineage.staged_batches:
        raise Conflict("nothing is staged on this lineage")
    gaps.record_discard(lineage, out)
    unstage(lineage, lineage.staged_batches, lineage.staged_rows, lineage.staged_bytes, out)
    lineage.awaited_reviews, lineage.proof = [], None
    lineage.in_first_sync |= lineage.chained  # Only its snapshot makes the transactions whole.
    lineage.mirror_wait_reason = None
    if Hold.MATERIALIZATION not in lineage.holds:  # The batch that was failing is gone.
        lineage.materialization_failure_count, lineage.materialization_last_error = 0, None
    release_hold(lineage, Hold.SCHEMA_REVIEW, out)
    release_hold(lineage, Hold.VOLUME, out)


def _hold_if_over_cap(lineage: Lineage, policy: Policy, out: Decisions) -> None:
    caps = policy.caps(lineage.source_table)
    if reason := over_cap(lineage.staged_rows, lineage.staged_bytes, caps):
        set_hold(lineage, Hold.VOLUME, reason, out)
