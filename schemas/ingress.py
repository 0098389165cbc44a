"""A record of the ingress topic: the key names the device, and headers say the rest."""

from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

__all__ = ["FORMAT_VERSION", "Headers", "Uplink", "ingress_headers", "ingress_key", "read_uplink"]

FORMAT_VERSION = b"1"

Headers: TypeAlias = list[tuple[str, str | bytes | None]]


class Uplink(Struct, frozen=True, gc=False):
    """One message from a device, as it stands in Kafka."""

    source: str
    device: str
    channel: str
    payload: bytes
    size: int
    """As published. More than `len(payload)` if the connector had to cut it short."""
    partition: int
    offset: int
    appended_at: int
    """Kafka's clock, in ms."""
    source_id: int | None = None
    """Tells a source from an earlier one of the same name."""


def ingress_key(source: str, device: str) -> bytes:
    return f"{source}/{device}".encode()


def ingress_headers(source_id: int, channel: str, size: int) -> Headers:
    return [
        ("format", FORMAT_VERSION),
        ("source_id", b"%d" % source_id),
        ("channel", channel.encode()),
        ("size", b"%d" % size),
    ]


def read_uplink(
    key: bytes | None,
    payload: bytes | None,
    headers: Iterable[tuple[str, bytes]],
    partition: int,
    offset: int,
    appended_at: int,
) -> Uplink:
    """Read a record of the ingress topic.

    It never fails: a record that no connector wrote gets an empty channel, and is refused later.
    """
    source, _, device = (key or b"").decode(errors="replace").partition("/")
    payload, named = payload or b"", dict(headers)
    channel, size = named.get("channel") or b"", _number(named.get("size"))
    if named.get("format") != FORMAT_VERSION or size is None:
        channel, size = b"", len(payload)
    return Uplink(
        source,
        device,
        channel.decode(errors="replace"),
        payload,
        size,
        partition,
        offset,
        appended_at,
        _number(named.get("source_id")),
    )


def _number(header: bytes | None) -> int | None:
    return int(header) if header and header.isdigit() and len(header) <= 15 else None
