"""Applies the cloud's controls and receipts to the lineages, and logs what they change."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from .lineage import Lineage
from .protocol import messages
from .protocol.messages import Message
from .protocol.status_requests import StatusRequests
from .protocol.stream import Word
from .tables import Tables

log = logging.getLogger(__name__)


def obey_control(payload: bytes, tables: Tables, now: float) -> Message:
    """Returns the acknowledgement, which is owed for a repeat or an unknown table too."""
    control_id, word = messages.parse_control(payload)
    with _following([word], tables):
        if word.table in tables.lineages:
            tables.lineages[word.table].stream.hear(word, now)
    return messages.compose(messages.ACK, control_id=control_id)


def take_receipt(payload: bytes, tables: Tables, enquiry: StatusRequests, now: float) -> None:
    receipt = messages.parse_receipt(payload)
    if receipt.max_payload_bytes:
        tables.set_max_payload(receipt.max_payload_bytes)
    streams = {name: lineage.stream for name, lineage in tables.lineages.items()}
    with _following(receipt.words, tables):
        enquiry.hear(receipt.request_id, receipt.words, streams, now)


@contextmanager
def _following(words: list[Word], tables: Tables) -> Iterator[None]:
    before = {
        lineage: (lineage.progress.paused, lineage.progress.abandoned)
        for word in words
        if (lineage := tables.lineages.get(word.table))
    }
    yield
    for lineage, (was_paused, was_abandoned) in before.items():
        lineage.forget(lineage.progress.receipted)
        if lineage.progress.paused != was_paused:
            _log_pause(lineage)
        if lineage.progress.abandoned and not was_abandoned:
            log.warning("%r needs a snapshot: %s", lineage.name, lineage.progress.snapshot_due)


def _log_pause(lineage: Lineage) -> None:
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
