"""The messages that the agent reads and writes."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, Union

from tidegate.wire.values import dumps

from ..queue.changes import uuid7
from ..queue.continuity import LastAccepted
from ..queue.stream import ServerState

FORMAT_VERSION = 1

ROWS = "sync/rows/batch"
ACK = "sync/ingest/ack"
STATUS = "sync/ingest/request"
VERIFY_RESPONSE = "sync/verify/response"
CONTROL = "sync/ingest/control"
RECEIPT = "sync/ingest/receipt"
VERIFY_REQUEST = "sync/verify/request"
DOWNLINK = (CONTROL, RECEIPT, VERIFY_REQUEST)
# Not a topic: the codec gives this channel to the receipts that carry a release.
RELEASE = "release"

T = TypeVar("T")


class Message(NamedTuple):
    channel: str
    payload: bytes


class Batch(NamedTuple):
    """Queued rows on their way out. The codec writes them in either wire format."""

    # The batch's own fields, and those of its table as a JSON object.
    fields: dict[str, Any]
    heading: str
    # Each row as the queue holds it, a JSON object.
    rows: Sequence[bytes]

    @property
    def channel(self) -> str:
        return ROWS

    @property
    def size(self) -> int:
        """The length of `payload`, without making it."""
        parts = (dumps(self.fields), self.heading.encode(), *self.rows)
        return sum(map(len, parts)) + len(self.rows) + len(b'"rows":[]') - 1

    @property
    def payload(self) -> bytes:
        """The batch in the JSON format."""
        fields, heading = dumps(self.fields)[:-1], self.heading[1:-1].encode()
        return b'%s,%s,"rows":[%s]}' % (fields, heading, b",".join(self.rows))


Outgoing = Union[Message, Batch]


@dataclass(frozen=True)
class Receipt:
    request_id: str | None
    max_payload_bytes: int | None
    server_states: list[ServerState]
    duplicate_identity: bool = False
    # The cloud's time in milliseconds, and whether it wants a status that is complete through then.
    time: int | None = None
    wants_status: bool = False


def batch(
    heading: str,
    epoch: str,
    previous: int,
    changes: Sequence[tuple[int, bytes]],
    complete: bool,
    **fields: object,
) -> Batch:
    """Build a rows batch from queued changes. `previous` is the sequence number before them."""
    envelope = {
        "format_version": FORMAT_VERSION,
        "capture_strategy": "sqlite_row_batch_v1",
        "batch_id": uuid7(),
        "journal_epoch": epoch,
        "prev_commit_seq": previous,
        "first_commit_seq": changes[0][0],
        "last_commit_seq": changes[-1][0],
        **({"snapshot_complete": True} if complete else {}),
        **fields,
    }
    return Batch(envelope, heading, [body for _, body in changes])


def compose(channel: str, **fields: Any) -> Message:
    """Build a JSON message with these fields and the format's version."""
    # ASCII only, so that an id is echoed whatever it holds.
    document = {"format_version": FORMAT_VERSION, **fields}
    return Message(channel, json.dumps(document, separators=(",", ":")).encode())


def parse(payload: bytes) -> dict[str, Any]:
    """Decode a JSON message. Like the other readers here, raises ValueError with what is wrong."""
    try:
        document = json.loads(payload)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    if optional(document, "format_version", int) not in (None, FORMAT_VERSION):
        raise ValueError(f"its format_version is not {FORMAT_VERSION}")
    return document


def parse_control(payload: bytes) -> tuple[str, ServerState]:
    """Return a control's id, and the state that it sets."""
    control = parse(payload)
    kind = required(control, "control_kind", str)
    if kind not in ("pause_lineage", "resume_lineage"):
        raise ValueError(f"its control_kind is {kind!r}")
    return required(control, "control_id", str), _parse_server_state(
        control, kind == "pause_lineage"
    )


def parse_receipt(payload: bytes) -> Receipt:
    receipt = parse(payload)
    server_states = [
        _parse_server_state(t, required(t, "paused", bool))
        for t in required(receipt, "tables", list)
    ]
    limit = optional(receipt, "max_payload_bytes", int)
    is_duplicate = bool(optional(receipt, "duplicate_identity", bool))
    asked = optional(receipt, "time", int), bool(optional(receipt, "wants_status", bool))
    return Receipt(optional(receipt, "request_id", str), limit, server_states, is_duplicate, *asked)


def optional(document: Any, name: str, kind: type[T]) -> T | None:
    """Return a field of a JSON object, checked against its type, or None if it is missing."""
    if not isinstance(document, Mapping):
        raise ValueError(f"{name} is not inside an object")
    value = document.get(name)
    if value is not None and type(value) is not kind:
        raise ValueError(f"{name} is not of type {kind.__name__}")
    if type(value) is int and not 0 <= value < 2**63:
        raise ValueError(f"{name} is out of range")
    return value


def required(document: Any, name: str, kind: type[T]) -> T:
    """Like `optional`, but a missing field is an error."""
    value = optional(document, name, kind)
    if value is None:
        raise ValueError(f"{name} is missing")
    return value


def _parse_server_state(entry: Any, paused: bool) -> ServerState:
    rejection = None
    if rejected := optional(entry, "rejected", dict):
        code = required(rejected, "code", str)
        if code not in ("sequence_gap", "stale_epoch"):  # For these, `next` says what to do.
            rejection = f"the cloud refused a batch: {code}: {rejected.get('detail')}"
    return ServerState(
        table=required(entry, "source_table", str),
        epoch=optional(entry, "journal_epoch", str),
        watermark=required(entry, "server_watermark", int),
        paused=paused,
        version=optional(entry, "state_version", int),
        next=optional(entry, "next", str) or "continue",
        reason=optional(entry, "reason", str),
        rejection=rejection,
        last_accepted=_parse_last_accepted(optional(entry, "last_accepted", dict)),
        gap_id=optional(entry, "gap_id", str),
    )


def _parse_last_accepted(entry: dict[str, Any] | None) -> LastAccepted | None:
    if entry is None:
        return None
    epoch = str(uuid.UUID(required(entry, "journal_epoch", str)))  # It goes back in a batch.
    watermark = required(entry, "server_watermark", int)
    return LastAccepted(epoch, watermark, optional(entry, "bookmark", str))
