"""From a device's payload to a checked message, or to the reason for refusing it."""

from typing import TypeAlias

import msgspec
from msgspec import Struct

from tidegate.schemas.batch import Batch
from tidegate.schemas.decode_batch import decode_rows, decode_telemetry
from tidegate.schemas.envelope import (
    UNREADABLE,
    check_envelope,
    decode_part,
    is_longer,
    without_bom,
)
from tidegate.schemas.rejections import Code, Refused
from tidegate.schemas.uplink import (
    MAX_CONDITIONS,
    MAX_TABLES,
    Ack,
    Observation,
    Reply,
    Report,
    Seq,
    Status,
    TableName,
    Token,
    Uuid,
)
from tidegate.wire.releases import REPORT_KIND

Message: TypeAlias = Batch | Status | Report | Ack | Observation | Reply


class Origin(Struct):
    """What a refused batch says of itself: enough to tell a chained device about it."""

    source_table: TableName
    journal_epoch: Uuid | None = None
    batch_id: Token | None = None
    prev_commit_seq: Seq | None = None


def decode(channel: str, payload: bytes) -> Message:
    """Decode and check a payload that arrived on this channel, or raise `Refused`."""
    payload = without_bom(payload)
    match channel:
        case "sync/rows/batch":
            return decode_rows(payload)
        case "sync/telemetry/batch":
            return decode_telemetry(payload)
        case "sync/ingest/request":
            return _decode_request(payload)
        case "sync/ingest/ack":
            kind: type[Ack | Observation | Reply] = Ack
        case "sync/schema/observe":
            kind = Observation
        case "sync/verify/response":
            kind = Reply
        case _:
            raise Refused(Code.INVALID_PAYLOAD, f"{channel!r} is not a topic that devices send on")
    check_envelope(payload)
    return decode_part(payload, kind)


def read_origin(payload: bytes) -> Origin | None:
    try:
        return msgspec.json.decode(without_bom(payload), type=Origin)
    except UNREADABLE:
        return None


def _decode_request(payload: bytes) -> Status | Report:
    envelope = check_envelope(payload)
    if bytes(envelope.request_kind).startswith(b'"'):
        kind = decode_part(envelope.request_kind, str, "$.request_kind")
        if kind == REPORT_KIND:
            return decode_part(payload, Report)
        if kind != "status":
            raise Refused(Code.UNSUPPORTED_REQUEST_KIND, f"request_kind is {kind[:60]!r}")
    # A device may well report more tables than it is allowed to sync.
    if len(envelope.tables) > 8 * MAX_TABLES and is_longer(envelope.tables, 4 * MAX_TABLES):
        raise Refused(Code.TOO_MANY_LINEAGES, f"`$.tables` has over {4 * MAX_TABLES} tables")
    conditions = envelope.conditions
    if len(conditions) > 8 * MAX_CONDITIONS and is_longer(conditions, MAX_CONDITIONS):
        raise Refused(Code.INVALID_PAYLOAD, f"`$.conditions` has over {MAX_CONDITIONS} items")
    return decode_part(payload, Status)
