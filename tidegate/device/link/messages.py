"""The messages that the agent reads and writes."""

from __future__ import annotations

import hashlib
import json
import os
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from tidegate.wire.values import dumps

from ..queue.continuity import LastAccepted
from ..queue.stream import ServerState
from ..settings.selection import Chosen
from ..sqlite.catalog import LONGEST_NAME

FORMAT_VERSION = 1

ROWS = "sync/rows/batch"
ACK = "sync/ingest/ack"
STATUS = "sync/ingest/request"
VERIFY_RESPONSE = "sync/verify/response"
CONTROL = "sync/ingest/control"
RECEIPT = "sync/ingest/receipt"
VERIFY_REQUEST = "sync/verify/request"
DOWNLINK = (CONTROL, RECEIPT, VERIFY_REQUEST)
# The MQTT 5 user property in which each message from the cloud names its SOURCE/DEVICE.
RECIPIENT = "tg-to"
# More than an MQTT packet needs beside its payload.
PACKET_OVERHEAD = 512

BATCH_ROWS = 4096
BATCH_BYTES = 512 * 1024
# More than a batch needs beside its heading and rows.
ENVELOPE_BYTES = 600
_MOST_INDEXES, _MOST_INDEX_COLUMNS = 32, 31

T = TypeVar("T")


class Message(NamedTuple):
    channel: str
    payload: bytes


@dataclass(frozen=True)
class Receipt:
    request_id: str | None
    max_payload_bytes: int | None
    server_states: list[ServerState]
    duplicate_identity: bool = False


def uuid7() -> str:
    """Return a new version 7 UUID."""
    # Nothing is ordered by the time in it, so a device with a wrong clock does no harm.
    raw = bytearray((time.time_ns() // 10**6 % 2**48).to_bytes(6, "big") + os.urandom(10))
    raw[6], raw[8] = 0x70 | raw[6] & 0x0F, 0x80 | raw[8] & 0x3F
    return str(uuid.UUID(bytes=bytes(raw)))


def heading(chosen: Chosen) -> str:
    """The fields that all batches of a table share, as JSON."""
    columns = [column for column in chosen.table.columns if column.name not in chosen.withheld]
    described = [
        {
            "name": column.name,
            "decl_type_affinity": column.affinity,
            "pk_ordinal": column.pk_ordinal,
            "not_null": column.not_null,
        }
        for column in columns
    ]
    hashed = {"table_name": chosen.name, "columns": sorted(described, key=lambda c: str(c["name"]))}
    canonical = json.dumps(hashed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    fields = {
        "source_table": chosen.name,
        "schema_hash": hashlib.sha256(canonical.encode()).hexdigest(),
        "schema_columns": {"table_name": chosen.name, "columns": described},
        "declared_types": {c.name: c.declared_type for c in columns if c.declared_type},
    }
    modes = {"keep_history": chosen.keep_history, "every_change": chosen.every_change}
    return dumps({**fields, **{mode: True for mode, is_on in modes.items() if is_on}}).decode()


def indexes(chosen: Chosen) -> list[dict[str, Any]]:
    """Describe the table's indexes, each up to its first column that is not sent."""
    sent = {name for name in chosen.columns if len(name) <= LONGEST_NAME}
    described = [
        {"name": index.name[:LONGEST_NAME], "columns": columns[:_MOST_INDEX_COLUMNS]}
        for index in chosen.table.indexes
        if (columns := list(takewhile(sent.__contains__, index.columns)))
    ]
    return described[:_MOST_INDEXES]


def change(seq: int, op: str, key: str, row: bytes) -> bytes:
    """One element of a batch's `rows`."""
    return b'{"commit_seq":%d,"op":"%s","pk":%s,"row":%s}' % (seq, op.encode(), key.encode(), row)


def key_of(delete: bytes) -> str:
    """Return the key of a delete that `change` made."""
    return delete.partition(b'"pk":')[2].removesuffix(b',"row":null}').decode()


def only_adds_columns(old: str, new: str) -> bool:
    """Return whether the heading `new` is `old` with more columns at its end, or the same."""
    before, after = json.loads(old), json.loads(new)
    kept = before.pop("schema_columns")["columns"]
    columns = after.pop("schema_columns")["columns"]
    added = columns[len(kept) :]
    for column in added:
        after["declared_types"].pop(column["name"], None)
    is_same = {**before, "schema_hash": ""} == {**after, "schema_hash": ""}
    return is_same and columns[: len(kept)] == kept and not any(c["pk_ordinal"] for c in added)


def batch(
    heading: str,
    epoch: str,
    previous: int,
    changes: Sequence[tuple[int, bytes]],
    complete: bool,
    **fields: object,
) -> Message:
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
    rows = b",".join(body for _, body in changes)
    return Message(
        ROWS, b'%s,%s,"rows":[%s]}' % (dumps(envelope)[:-1], heading[1:-1].encode(), rows)
    )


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
    return Receipt(optional(receipt, "request_id", str), limit, server_states, is_duplicate)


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
