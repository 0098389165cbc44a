"""MQTT topics. A device's are `<source>/<device>/<channel>`."""

import re
from enum import StrEnum

__all__ = ["NAME_PATTERN", "Down", "Up", "device_topic", "is_name", "uplink_filters"]

NAME_PATTERN = r"^[A-Za-z0-9_-]{1,63}$"
_NAME = re.compile(NAME_PATTERN)


class Up(StrEnum):
    """Channels that a device publishes on."""

    ROWS = "sync/rows/batch"
    TELEMETRY = "sync/telemetry/batch"
    OBSERVE = "sync/schema/observe"
    ACK = "sync/ingest/ack"
    REQUEST = "sync/ingest/request"
    VERIFY = "sync/verify/response"


class Down(StrEnum):
    """Channels that a device subscribes to."""

    CONTROL = "sync/ingest/control"
    RECEIPT = "sync/ingest/receipt"
    VERIFY = "sync/verify/request"


def is_name(text: str) -> bool:
    """Whether the text is a valid name for a source or a device."""
    return _NAME.fullmatch(text) is not None


def device_topic(source: str, device: str, channel: Up | Down) -> str:
    """Return the topic of one of a device's channels."""
    return f"{source}/{device}/{channel}"


def uplink_filters(source: str) -> list[str]:
    """List the filters that a source's session subscribes to, one for each uplink channel.

    A single wildcard would also match the downlink.
    """
    return [device_topic(source, "+", channel) for channel in Up]
