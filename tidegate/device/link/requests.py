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


class Requests:
    """Takes the requests that have a `request_kind`, and answers them once the link is ready.

    The broker sends what has waited for the device at once, before the agent has subscribed.
    """

    def __init__(self, connection: BrokerConnection, recent: RecentLog) -> None:
        self._connection, self._recent = connection, recent
        self._waiting: dict[str, dict[str, Any]] = {}

    def answer(self, inbox: Sequence[Message], max_payload: float) -> list[Message]:
        """Answer what can be answered, and return the other messages."""
        others = []
        for message in inbox:
            if request := _read_request(message):
                self._waiting[request["request_id"]] = request
            else:
                others.append(message)
        while self._waiting and self._connection.session:
            request_id = next(iter(self._waiting))
            try:
                fields = self._fields(self._waiting.pop(request_id), max_payload)
            except (ValueError, DeviceError) as error:
                log.warning("cannot answer a request of the cloud: %s", error)
                fields = {"error": error.public if isinstance(error, DeviceError) else str(error)}
            reply = messages.compose(messages.VERIFY_RESPONSE, request_id=request_id, **fields)
            self._connection.publish(reply)
        return others

    def _fields(self, request: dict[str, Any], max_payload: float) -> dict[str, Any]:
        kind, account = request["request_kind"], self._connection.account
        if kind == LOG:
            wanted = optional(request, "max_bytes", int) or MAX_LOG_BYTES
            room = min(wanted, MAX_LOG_BYTES, max_payload) - _ENVELOPE_BYTES
            count = optional(request, "lines", int) or MAX_LOG_LINES
            lines, has_older = self._recent.newest(count, room)
            return {"lines": lines, "has_older": has_older}
        if kind == ROTATE and account:
            return {"password_hash": account.offer(request["request_id"])}
        raise ValueError(f"this agent does not answer the request_kind {kind[:60]!r}")


def _read_request(message: Message) -> dict[str, Any] | None:
    if message.channel == messages.VERIFY_REQUEST:
        with suppress(ValueError):  # The verifier reports a message that cannot be read.
            request = messages.parse(message.payload)
            if optional(request, "request_kind", str) and required(request, "request_id", str):
                return request
    return None
