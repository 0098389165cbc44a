"""Answers the cloud's requests for the log and for a new password.

They share verify's channels. They need neither the state file nor the application's database, so an
agent that cannot use those still answers.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tidegate.wire.requests import LOG, MAX_LOG_BYTES, MAX_LOG_LINES, ROTATE

from ..errors import DeviceError
from . import messages
from .connection import BrokerConnection
from .messages import Message, optional, required
from .recent_log import RecentLog

log = logging.getLogger(__name__)

_ENVELOPE_BYTES = 250


def answer_requests(
    inbox: Sequence[Message], connection: BrokerConnection, recent: RecentLog, max_payload: float
) -> list[Message]:
    """Answer the requests that have a `request_kind`, and return the other messages."""
    others = []
    for message in inbox:
        if (request := _read_request(message)) is None:
            others.append(message)
            continue
        try:
            fields = _answer(request, connection, recent, max_payload)
        except (ValueError, DeviceError) as error:
            log.warning("cannot answer a request of the cloud: %s", error)
            fields = {"error": error.public if isinstance(error, DeviceError) else str(error)}
        connection.publish(
            messages.compose(messages.VERIFY_RESPONSE, request_id=request["request_id"], **fields)
        )
    return others


def _read_request(message: Message) -> dict[str, Any] | None:
    if message.channel == messages.VERIFY_REQUEST:
        with suppress(ValueError):  # The verifier reports a message that cannot be read.
            request = messages.parse(message.payload)
            if optional(request, "request_kind", str) and required(request, "request_id", str):
                return request
    return None


def _answer(
    request: dict[str, Any], connection: BrokerConnection, recent: RecentLog, max_payload: float
) -> dict[str, Any]:
    kind = request["request_kind"]
    if kind == LOG:
        room = min(optional(request, "max_bytes", int) or MAX_LOG_BYTES, MAX_LOG_BYTES, max_payload)
        count = optional(request, "lines", int) or MAX_LOG_LINES
        lines, has_older = recent.newest(count, room - _ENVELOPE_BYTES)
        return {"lines": lines, "has_older": has_older}
    if kind == ROTATE and connection.account:
        return {"password_hash": connection.account.offer(request["request_id"])}
    raise ValueError(f"this agent does not answer the request_kind {kind[:60]!r}")
