"""Decodes ingress records. This happens before their transaction begins, so it holds no lock."""

import logging
from typing import TypeAlias

from msgspec import Struct

from tidegate.db.connections import storable
from tidegate.schemas.compact import StatusDelta, decode_status_delta, inflate
from tidegate.schemas.decode import Message, Origin, decode, read_origin
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.topics.mqtt import Up
from tidegate.wire.compact import Marker

log = logging.getLogger(__name__)


class Unreadable(Refused):
    """A refusal, with whatever could still be read of the batch."""

    def __init__(self, code: Code, detail: str, origin: Origin | None = None) -> None:
        super().__init__(code, detail)
        self.origin = origin


class Packed(Struct, frozen=True):
    """Stands for a record's compact batches, which `expansion` decodes."""

    only: int | None = None
    """The index of the one batch to take, when batches are tried one at a time."""
    faults: dict[int, str] = {}
    """The error that each batch caused, by its index. Such a batch is refused."""


Readable: TypeAlias = Message | Packed | StatusDelta
Decoded: TypeAlias = tuple[Uplink, Readable | Unreadable]
Received: TypeAlias = tuple[Uplink, Message | Unreadable]
"""A message in full, whichever format it came in."""


def read(uplink: Uplink) -> Readable | Unreadable:
    """Decode a record's payload, or say why that is not possible."""
    if uplink.size > len(uplink.payload):
        detail = f"its {uplink.size} bytes are more than the source's in_flight_bytes"
        return Unreadable(Code.PAYLOAD_TOO_LARGE, detail)
    try:
        if uplink.channel == Up.ROWS and Marker.BATCHES.begins(uplink.payload):
            return Packed()
        if uplink.channel == Up.REQUEST and Marker.STATUS.begins(uplink.payload):
            return decode_status_delta(uplink.payload)
        if uplink.channel == Up.REQUEST and Marker.DEFLATED.begins(uplink.payload):
            return decode(uplink.channel, inflate(uplink.payload))
        return decode(uplink.channel, uplink.payload)
    except Exception as error:
        return refusal_of(uplink, error)


def refusal_of(uplink: Uplink, error: Exception) -> Unreadable:
    """Turn what a decoder raised into a refusal. Call it while the error is being handled."""
    if isinstance(error, Refused):
        return Unreadable(error.code, error.detail, origin_of(uplink))
    if isinstance(error, MemoryError):
        raise error
    # A decoder reads nothing but the payload, so no retry would help.
    log.exception("a message failed", extra={"source": uplink.source, "device": uplink.device})
    detail = storable(f"{type(error).__name__}: {error}")
    return Unreadable(Code.INTERNAL_ERROR, detail, origin_of(uplink))


def origin_of(uplink: Uplink) -> Origin | None:
    """Read as much of a batch as tells its table and epoch, even if the rest is broken."""
    return read_origin(uplink.payload) if uplink.channel in (Up.ROWS, Up.TELEMETRY) else None
