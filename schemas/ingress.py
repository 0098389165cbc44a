"""A record of the ingress topic: the key names the device, and headers say the rest."""

from collections.abc import Iterable

from msgspec import Struct

FORMAT_VERSION = b"1"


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


def ingress_key(source: str, device: str) -> bytes:
    return f"{source}/{device}".encode()


def ingress_headers(channel: str, size: int) -> list[tuple[str, str | bytes | None]]:
    return [("format", FORMAT_VERSION), ("channel", channel.encode()), ("size", b"%d" % size)]


def read_uplink(
    key: bytes | None,
    payload: bytes | None,
    headers: Iterable[tuple[str, bytes]],
    partition: int,
    offset: int,
    appended_at: int,
) -> Uplink:
    """Never fails: a record that no connector wrote gets an empty channel, and is refused later."""
    source, _, device = (key or b"").decode(errors="replace").partition("/")
    payload, named = payload or b"", dict(headers)
    channel, size = named.get("channel") or b"", named.get("size") or b""
    if named.get("format") != FORMAT_VERSION or not size.isdigit() or len(size) > 15:
        channel, size = b"", b"%d" % len(payload)
    return Uplink(
        source,
        device,
        channel.decode(errors="replace"),
        payload,
        int(size),
        partition,
        offset,
        appended_at,
    )
