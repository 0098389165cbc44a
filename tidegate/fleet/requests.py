"""Puts a request to a device, and takes its answer. Verify, logs and rotation all go this way.

A request goes through the outbox, as a control does. A worker puts the answer in `device_replies`.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from tidegate.db.connections import Connection, load_queries
from tidegate.errors import Unavailable
from tidegate.outbox import store as outbox
from tidegate.schemas.downlink import Downlink
from tidegate.topics.mqtt import Down

_SQL = load_queries(__name__)
_FIRST_WAIT = 3.0
_POLL_SECONDS = 0.03
# Whoever waits for a device holds a thread and one of the pool's connections meanwhile.
_MAX_WAITING = 4
_slots = threading.BoundedSemaphore(_MAX_WAITING)


def encode(kind: str, request_id: str, **fields: object) -> bytes:
    request = {"format_version": 1, "request_kind": kind, "request_id": request_id, **fields}
    return msgspec.json.encode(request)


def kinds_answered(connection: Connection, device_id: int) -> list[str]:
    """Return the kinds of request that the device's agent has said it answers."""
    (kinds,) = connection.execute(_SQL["answers"], [device_id]).fetchone() or (None,)
    return kinds or []


def send(connection: Connection, source: str, device: str, payload: bytes) -> None:
    with connection.transaction():
        outbox.post(connection, downlinks=[Downlink(source, device, Down.VERIFY, payload)])


def take_reply(connection: Connection, device_id: int, request_id: str) -> bytes | None:
    reply = connection.execute(_SQL["take_reply"], [device_id, request_id]).fetchone()
    return bytes(reply[0]) if reply else None


@contextmanager
def waiting_slot() -> Iterator[None]:
    """Hold one of this process's places for those who `ask`, or raise `Unavailable`."""
    if not _slots.acquire(blocking=False):
        raise Unavailable(f"{_MAX_WAITING} verifications or log requests are under way; try again")
    try:
        yield
    finally:
        _slots.release()


def ask(
    connection: Connection,
    source: str,
    device: str,
    device_id: int,
    request_id: str,
    payload: bytes,
    timeout: float,
    meanwhile: Callable[[], None] = lambda: None,
) -> bytes:
    """Send a request until it is answered, since either may be lost. Raises `Unavailable`.

    It calls `meanwhile` first and then often, which can raise to end the wait.
    """
    began = send_at = time.monotonic()
    while (now := time.monotonic()) - began < timeout:
        meanwhile()
        if now >= send_at:
            send(connection, source, device, payload)
            send_at = now + max(_FIRST_WAIT, now - began)
        time.sleep(_POLL_SECONDS)
        if (reply := take_reply(connection, device_id, request_id)) is not None:
            return reply
    raise Unavailable(
        f"{source}/{device} did not answer for {timeout:g} s: is its agent running and connected?"
    )
