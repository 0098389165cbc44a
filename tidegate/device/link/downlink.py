"""Applies the cloud's controls and receipts to the lineages, and logs what they change."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from ..capture.tables import Tables
from ..errors import Busy
from ..queue import gaps
from ..queue.lineage import LocalLineage, wake
from ..queue.stream import ROWS_LOST, ServerState
from . import messages
from .messages import Message, Receipt
from .status_requests import StatusRequests

log = logging.getLogger(__name__)

_DUPLICATE = (
    "another agent runs under this device's name (duplicate_identity): changes are buffered"
    " until one of the two is stopped, or has a name of its own"
)
_UNKNOWN_TO_CLOUD = (
    "the cloud does not know it under this name: the state file was copied from another device,"
    " or the cloud was restored"
)


def apply_control(payload: bytes, tables: Tables, now: float) -> Message:
    """Apply a pause or resume, and return its acknowledgement.

    A repeated control, or one for an unknown table, is acknowledged too.
    """
    control_id, server = messages.parse_control(payload)
    with _updating_lineages([server], tables):
        if server.table in tables.lineages:
            tables.lineages[server.table].stream.apply_server_state(server, now)
    return messages.compose(messages.ACK, control_id=control_id)


def apply_receipt(
    receipt: Receipt, tables: Tables, status_requests: StatusRequests, now: float
) -> None:
    """Apply a receipt to the tables that it names, and dequeue what the cloud now holds."""
    try:
        is_answer = status_requests.is_open(receipt.request_id)
        current = [e for e in receipt.server_states if is_answer or not _is_outdated(e, tables)]
        tables.judge_cloud_rows(current)
    except Busy:
        return  # As if the receipt were lost: the status is sent again.
    if receipt.max_payload_bytes:
        tables.set_max_payload(receipt.max_payload_bytes)
    streams = {name: lineage.stream for name, lineage in tables.lineages.items()}
    with _updating_lineages(receipt.server_states, tables):
        status_requests.apply_receipt(receipt.request_id, receipt.server_states, streams, now)
    for server in receipt.server_states:
        if server.gap_id and (lineage := tables.lineages.get(server.table)):
            lineage.forget_gap(server.gap_id)
    if receipt.request_id:
        tables.timeline.answered_seq = tables.timeline.seq
        if receipt.duplicate_identity and not status_requests.is_duplicate:
            log.error("%s", _DUPLICATE)
        status_requests.is_duplicate = receipt.duplicate_identity


def _is_outdated(server: ServerState, tables: Tables) -> bool:
    """A late receipt may name an epoch that is forgotten by now, and look like another unit's."""
    lineage = tables.lineages.get(server.table)
    return bool(lineage and server.version and server.version < lineage.progress.state_version)


@contextmanager
def _updating_lineages(server_states: list[ServerState], tables: Tables) -> Iterator[None]:
    """After the block, dequeue what was receipted, and log each pause, resume or lost epoch."""
    before = {
        lineage: (lineage.progress.paused, lineage.progress.abandoned)
        for server in server_states
        if (lineage := tables.lineages.get(server.table))
    }
    wake(before)
    yield
    for lineage, (was_paused, was_abandoned) in before.items():
        lineage.queue.remove_through(lineage.progress.receipted)
        if lineage.progress.paused != was_paused:
            _log_pause(lineage)
        if lineage.progress.abandoned and not was_abandoned:
            _note_lost_epoch(lineage, may_be_copied=tables.may_be_copied)


def _note_lost_epoch(lineage: LocalLineage, *, may_be_copied: bool) -> None:
    progress = lineage.progress
    lacks_rows = progress.snapshot_due == ROWS_LOST
    if lacks_rows and may_be_copied and not progress.server_watermark:
        progress.snapshot_due = _UNKNOWN_TO_CLOUD
    log.warning("%r needs a snapshot: %s", lineage.name, progress.snapshot_due)
    # A snapshot brings back all but the rows that have been deleted since.
    deleted_at, kept_to = lineage.record.deleted_at, progress.server_watermark
    lacks_deleted = deleted_at is not None and (deleted_at > kept_to or not kept_to)
    if lacks_rows and (lacks_deleted or lineage.record.every_change):
        lineage.note_gap(gaps.CLOUD_LOST_ROWS, progress.snapshot_due or ROWS_LOST)


def _log_pause(lineage: LocalLineage) -> None:
    name, progress = lineage.name, lineage.progress
    if progress.paused:
        reason = f": {progress.pause_reason!r}" if progress.pause_reason else ""
        log.warning("%r paused at watermark %d%s", name, progress.server_watermark, reason)
    else:
        waiting = lineage.record.buffered_rows
        log.info(
            "%r resumed from watermark %d, %d rows buffered",
            name,
            progress.server_watermark,
            waiting,
        )
