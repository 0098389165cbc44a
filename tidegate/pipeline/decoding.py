"""Decodes ingress records. This happens before their transaction begins, so it holds no lock."""

import logging
from typing import TypeAlias

from tidegate.schemas.decode import Message, Origin, decode, read_origin
from tidegate.schemas.ingress import Uplink
from tidegate.schemas.rejections import Code, Refused
from tidegate.store.database import storable
from tidegate.topics.mqtt import Up

log = logging.getLogger(__name__)


class Unreadable(Refused):
    """A refusal, with whatever could still be read of the batch."""

    def __init__(self, code: Code, detail: str, origin: Origin | None = None) -> None:
        super().__init__(code, detail)
        self.origin = origin


Received: TypeAlias = tuple[Uplink, Message | Unreadable]


def read(uplink: Uplink) -> Message | Unreadable:
    """Decode a record's payload, or say why that is not possible."""
    if uplink.size > len(uplink.payload):
        detail = f"its {uplink.size} bytes are more than the source's in_flight_bytes"
        return Unreadable(Code.PAYLOAD_TOO_LARGE, detail)
    try:
        return decode(uplink.channel, uplink.payload)
    except Refused as refused:
        return Unreadable(refused.code, refused.detail, origin_of(uplink))
    except MemoryError:
        raise
    except Exception as error:  # A decoder reads nothing but the payload, so no retry would help.
        log.exception("a message failed", extra={"source": uplink.source, "device": uplink.device})
        detail = storable(f"{type(error).__name__}: {error}")
        return Unreadable(Code.INTERNAL_ERROR, detail, origin_of(uplink))


def origin_of(uplink: Uplink) -> Origin | None:
    """Read as much of a batch as tells its table and epoch, even if the rest is broken."""
    return read_origin(uplink.payload) if uplink.channel in (Up.ROWS, Up.TELEMETRY) else None
