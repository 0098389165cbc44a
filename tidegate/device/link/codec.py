"""Writes the agent's messages in a wire format, and reads the answers. No I/O and no clock.

It stands between the agent and the connection, and decides nothing about what is sent or when.
Each connection needs a new one. docs/reference/compact.md describes the bytes.
"""

from __future__ import annotations

import json
import logging
import math
import secrets
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tidegate.wire.compact import (
    FORGET_ALL,
    MAX_BATCHES,
    MAX_INFLATED_BYTES,
    NEXT_STEPS,
    VERSION,
    Marker,
    deflate,
    pack_numbers,
    unpack_numbers,
)

from ..queue.changes import BATCH_BYTES
from . import messages
from .columns import ColumnBatch, pack_batches, to_columns
from .messages import RECEIPT, RELEASE, ROWS, STATUS, Batch, Message, Outgoing

log = logging.getLogger(__name__)

_COUNTERS = ("published_commit_seq", "buffered_rows", "buffered_bytes")
_NUMBER_BITS = 35
_STATUSES_KEPT = 16
# A larger batch is one huge row. Converting it would take several times its size in memory.
_MAX_CONVERTED_BYTES = 4 * BATCH_BYTES

Json = dict[str, Any]


class _SentStatus(NamedTuple):
    """A status, and the number that stands for its `request_id` on the wire."""

    number: int
    status: Json


class _Heading(NamedTuple):
    handle: int
    epoch: str


class JsonCodec:
    """Sends JSON, and compresses a status or its answer if it may be too large for the broker."""

    def __init__(self, max_payload: float = math.inf) -> None:
        self._max_payload = max_payload

    def encode(self, outbox: Sequence[Outgoing]) -> list[Message]:
        """Return the messages to publish in place of these, in order."""
        return [self._deflate(message) for message in self._encode_all(outbox)]

    def decode(self, inbox: Sequence[Message]) -> list[Message]:
        """Return the JSON messages that these stand for."""
        decoded = []
        for message in inbox:
            try:
                if message.channel != RECEIPT:
                    decoded.append(message)
                elif Marker.RELEASE.begins(message.payload):
                    decoded.append(Message(RELEASE, message.payload))
                elif receipt := self._decode_one(_inflate(message.payload)):
                    decoded.append(receipt)
            except (ValueError, zlib.error) as error:
                log.warning("ignored a message on %s: %s", message.channel, error)
        return decoded

    def _encode_all(self, outbox: Sequence[Outgoing]) -> Sequence[Message]:
        return [Message(each.channel, each.payload) for each in outbox]

    def _decode_one(self, receipt: bytes) -> Message | None:
        return Message(RECEIPT, receipt)

    def _deflate(self, message: Message) -> Message:
        # The answer can be nearly three times as long as the status.
        is_long = message.channel == STATUS and len(message.payload) > self._max_payload / 3
        if not (is_long and message.payload.startswith(b"{")):
            return message
        text = message.payload[:-1] + b',"deflate_answer":true}'
        return Message(STATUS, deflate(text))


class CompactCodec(JsonCodec):
    """Sends JSON until the cloud offers the compact format, and for what that cannot express.

    It refers to a heading or a status only once the cloud has shown that it has it.
    """

    def __init__(self, max_payload: float = math.inf) -> None:
        super().__init__(max_payload)
        # The cloud's `max_payload_bytes`, while its last answer offers the format.
        self._limit: int | None = None
        self._headings: dict[str, _Heading] = {}
        self._known_handles: set[int] = set()
        # The latest comes last.
        self._statuses: list[_SentStatus] = []
        self._is_status_known = False

    def _encode_all(self, outbox: Sequence[Outgoing]) -> Sequence[Message]:
        encoded: list[Message] = []
        waiting: list[ColumnBatch] = []
        for each in outbox:
            if batch := self._convert(each):
                self._headings[batch.table] = _Heading(batch.handle, batch.epoch)
                waiting.append(batch)
                continue
            encoded += self._pack(waiting)
            message = Message(each.channel, each.payload)
            encoded.append(self._encode_status(message) if message.channel == STATUS else message)
            waiting = []
        return [*encoded, *self._pack(waiting)]

    def _decode_one(self, receipt: bytes) -> Message | None:
        fields = self._decode_receipt(receipt)
        return messages.compose(RECEIPT, **fields) if fields else None

    def _convert(self, queued: Outgoing) -> ColumnBatch | None:
        if not (self._limit and isinstance(queued, Batch)) or queued.size > _MAX_CONVERTED_BYTES:
            return None
        batch = to_columns(queued)
        return batch if batch and batch.size <= self._limit else None

    def _pack(self, batches: list[ColumnBatch]) -> Iterator[Message]:
        """Put the batches in as few messages as their expanded size allows."""
        groups: list[list[ColumnBatch]] = []
        room = 0.0
        for batch in batches:
            if batch.size > room or len(groups[-1]) == MAX_BATCHES:
                groups.append([])
                room = min(self._limit or 0, BATCH_BYTES, self._max_payload)
            groups[-1].append(batch)
            room -= batch.size
        return (Message(ROWS, pack_batches(group, self._known_handles)) for group in groups)

    def _encode_status(self, message: Message) -> Message:
        """Encode only what has changed in a status, if the cloud has answered the one before."""
        status = json.loads(message.payload)
        if status["request_kind"] != "status":
            return message
        status["tables"].sort(key=lambda table: table["source_table"])
        previous = self._statuses[-1] if self._is_status_known else None
        sent = _SentStatus(secrets.randbits(_NUMBER_BITS), status)
        self._statuses = [*self._statuses, sent][-_STATUSES_KEPT:]
        self._is_status_known = False
        if previous is None or _constant_part(previous.status) != _constant_part(status):
            asking = {"request_id": str(sent.number), "compact_version": VERSION}
            return messages.compose(STATUS, **{**status, **asking})
        numbers = [previous.number, sent.number, status["uptime_ms"], status["through"]]
        for index, (table, before) in enumerate(zip(status["tables"], previous.status["tables"])):
            if table != before:
                behind = 0 if table["behind_ms"] is None else table["behind_ms"] + 1
                numbers += [index, *(table[name] for name in _COUNTERS), behind]
        return Message(STATUS, pack_numbers(Marker.STATUS_2, numbers))

    def _decode_receipt(self, payload: bytes) -> Json | None:
        if payload == FORGET_ALL:
            self._known_handles, self._is_status_known = set(), False
            return None
        if Marker.RECEIPT.begins(payload):
            return self._expand_receipt(unpack_numbers(payload))
        if Marker.ANSWER_2.begins(payload):
            return self._expand_answer(unpack_numbers(payload))
        receipt = messages.parse(payload)
        if sent := self._find_status(receipt.get("request_id")):
            is_offered = receipt.get("compact_version") == VERSION
            limit = messages.optional(receipt, "max_payload_bytes", int)
            self._note_answer(sent, limit if is_offered else None)
            receipt["request_id"] = sent.status["request_id"]
        return receipt

    def _expand_receipt(self, numbers: list[int]) -> Json | None:
        """Expand the receipt for batches. A handle from another connection is ignored."""
        (limit, version), entries = _split(numbers, 2)
        self._limit = self._limit and limit
        tables = []
        for name, (handle, epoch) in self._headings.items():
            if entry := entries.get(handle):
                tables.append(_table_receipt(name, epoch, version, *entry))
                # The cloud keeps the heading of a batch that it has not refused.
                if tables[-1]["next"] == "continue":
                    self._known_handles.add(handle)
        self._known_handles &= {heading.handle for heading in self._headings.values()}
        return {"max_payload_bytes": limit, "tables": tables} if tables else None

    def _expand_answer(self, numbers: list[int]) -> Json | None:
        """Expand the answer to a status, unless that status was another connection's."""
        (number, limit, version, ahead), entries = _split(numbers, 4)
        if not (sent := self._find_status(str(number))):
            return None
        tables = [
            _table_receipt(
                table["source_table"],
                table["journal_epoch"],
                version,
                *entries.get(index, [table["published_commit_seq"], 0, 0]),
            )
            for index, table in enumerate(sent.status["tables"])
        ]
        self._note_answer(sent, limit)
        head = {"request_id": sent.status["request_id"], "max_payload_bytes": limit}
        return {**head, "time": version // 1000 - ahead, "tables": tables}

    def _find_status(self, request_id: object) -> _SentStatus | None:
        return next((each for each in self._statuses if str(each.number) == request_id), None)

    def _note_answer(self, sent: _SentStatus, limit: int | None) -> None:
        """Note an answer. `limit` is None if it does not offer the format."""
        self._limit = limit
        self._is_status_known = bool(limit) and sent is self._statuses[-1]


def new_codec(wire_format: str, max_payload: float = math.inf) -> JsonCodec:
    """Return the codec for one connection, to a broker that takes messages of this size."""
    return (CompactCodec if wire_format == "compact" else JsonCodec)(max_payload)


def _inflate(payload: bytes) -> bytes:
    if not Marker.DEFLATED.begins(payload):
        return payload
    body = payload[1:].lstrip(bytes(range(0x80, 0x100)))[1:]  # After its size, which is a number.
    return zlib.decompressobj().decompress(body, MAX_INFLATED_BYTES)


def _constant_part(status: Json) -> Json:
    """Return all of a status that a compact one cannot change."""
    tables = [
        {**table, **dict.fromkeys(_COUNTERS), "behind_ms": None} for table in status["tables"]
    ]
    varying = dict.fromkeys(("request_id", "uptime_ms", "through"))
    return {**status, **varying, "report_id": "report_id" in status, "tables": tables}


def _split(numbers: list[int], head: int) -> tuple[list[int], dict[int, list[int]]]:
    """Return a receipt's first numbers, and each table's three by the number that names it."""
    if len(numbers) < head or (len(numbers) - head) % 4:
        raise ValueError(f"it has {len(numbers)} numbers")
    places = range(head, len(numbers), 4)
    return numbers[:head], {numbers[at]: numbers[at + 1 : at + 4] for at in places}


def _table_receipt(
    table: str, epoch: str, version: int, watermark: int, flags: int, later: int
) -> Json:
    if flags >= 2 * len(NEXT_STEPS):
        raise ValueError(f"its flags are {flags}")
    return {
        "source_table": table,
        "journal_epoch": epoch,
        "server_watermark": watermark,
        "paused": bool(flags % 2),
        "state_version": version + later,
        "next": NEXT_STEPS[flags // 2],
    }
