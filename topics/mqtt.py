"""MQTT topics. A device's are `<source>/<device>/<channel>`."""

import re
from enum import StrEnum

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
    """Whether a source or a device may be called this."""
    return _NAME.fullmatch(text) is not None


def device_topic(source: str, device: str, channel: Up | Down) -> str:
    return f"{source}/{device}/{channel}"


def uplink_filters(source: str) -> list[str]:
    """What a source's session subscribes to. One wildcard would take in the downlink too."""
    return [device_topic(source, "+", channel) for channel in Up]
