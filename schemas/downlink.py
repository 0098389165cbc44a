"""The messages that devices receive, and the record that carries them through Kafka."""

from typing import Literal

import msgspec
from msgspec import Struct

from tidegate.schemas.events import ControlKind, ControlRequested

__all__ = [
    "Control",
    "Downlink",
    "DownlinkRecord",
    "LastAccepted",
    "Receipt",
    "Rejected",
    "TableReceipt",
    "control_payload",
]


class Control(Struct, kw_only=True, omit_defaults=True):
    """Pause or resume one table."""

    control_id: str
    control_kind: ControlKind
    source_table: str
    server_watermark: int
    reason: str | None = None
    journal_epoch: str | None = None
    state_version: int


class Rejected(Struct):
    batch_id: str | None
    code: str
    detail: str


class LastAccepted(Struct):
    """How far the cloud has a table, when that is not what the device says it has sent."""

    journal_epoch: str
    server_watermark: int
    bookmark: str | None


class TableReceipt(Struct, kw_only=True, omit_defaults=True):
    source_table: str
    journal_epoch: str | None
    server_watermark: int
    paused: bool
    state_version: int
    next: Literal["continue", "resend", "snapshot"]
    rejected: Rejected | None = None
    last_accepted: LastAccepted | None = None
    gap_id: str | None = None


class Receipt(Struct, kw_only=True, omit_defaults=True):
    """How far a device's tables are durable."""

    format_version: Literal[1]
    request_id: str | None = None
    max_payload_bytes: int
    tables: list[TableReceipt]
    duplicate_identity: bool = False
    compact_version: int = 0
    time: int | None = None
    wants_status: bool = False


class Downlink(Struct, array_like=True, gc=False):
    """One message to publish under a device's root topic."""

    source: str
    device: str
    channel: str
    payload: bytes


class DownlinkRecord(Struct):
    """A record of the downlink topic, in MessagePack."""

    format_version: Literal[1]
    messages: list[Downlink]


def control_payload(event: ControlRequested) -> bytes:
    return msgspec.json.encode(msgspec.convert(event, Control, from_attributes=True))
