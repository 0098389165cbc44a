"""Publishers and subscribers. Each runs in a process of its own, and reads the shared clock."""

import multiprocessing
import secrets
import socket
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sized
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.workload import Workload
from tidegate.device.protocol.columns import unpack_numbers
from tidegate.schemas.compact import Marker
from tidegate.schemas.downlink import Receipt
from tidegate.topics.mqtt import Down, Up

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE = 120
# As the device agent keeps to, and well inside the source's queue.
_UNRECEIPTED_BATCHES, _UNRECEIPTED_BYTES = 4, 35_000_000
_UNACKNOWLEDGED = 1000
_decode_receipt = msgspec.json.Decoder(Receipt).decode


class Published(NamedTuple):
    began: float
    ended: float
    cpu_seconds: float
    waits: list[float]
    """From each publish to its receipt."""


def apart(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


class Link:
    """One paho connection at QoS 1, driven from the caller's thread."""

    def __init__(self, mqtt_url: str, client_id: str | None = None) -> None:
        """With a client id, the session is persistent."""
        url = urlsplit(mqtt_url)
        name = client_id or f"bench-{secrets.token_hex(6)}"
        self.client = Client(CallbackAPIVersion.VERSION2, name, clean_session=not client_id)
        self.client.username_pw_set(unquote(url.username or ""), unquote(url.password or ""))
        self.client.max_inflight_messages_set(_UNACKNOWLEDGED)
        self.client.on_socket_open = lambda _c, _d, s: s.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )
        self.client.on_publish = self._acknowledged
        self.client.connect(url.hostname or "", url.port or 1883, keepalive=600)
        self.unacknowledged = 0
        self.run_until(self.client.is_connected)

    def subscribe(self, topic: str, handle: Callable[[MQTTMessage], None]) -> None:
        granted: list[object] = []
        self.client.on_subscribe = lambda *answer: granted.append(answer)
        self.client.on_message = lambda _client, _data, message: handle(message)
        self.client.subscribe(topic, 1)
        self.run_until(lambda: granted)

    def publish(self, topic: str, payload: bytes) -> None:
        self.run_until(lambda: self.unacknowledged < _UNACKNOWLEDGED)
        self.unacknowledged += 1
        self.client.publish(topic, payload, 1)

    def run_until(self, done: Callable[[], object], step: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            if self.client.loop(step) or time.monotonic() > deadline:
                raise TimeoutError("the broker closed the connection, or nothing came")

    def _acknowledged(self, *_: Any) -> None:
        self.unacknowledged -= 1


def send(mqtt_url: str, source: str, workload: Workload, rate: float | None = None) -> Published:
    """Publish for every device, as fast as receipts allow or at `rate` messages a second."""
    messages, link = list(workload.messages()), Link(mqtt_url)
    unreceipted: defaultdict[tuple[str, str], deque[tuple[int, int, float]]] = defaultdict(deque)
    waits: list[float] = []
    on_the_way = 0
    names = {message.handle: message.table for message in messages}

    def receipted(message: MQTTMessage) -> None:
        nonlocal on_the_way
        now, device = time.monotonic(), message.topic.split("/")[1]
        for table, watermark in _watermarks(message.payload, names):
            batches = unreceipted[device, table]
            while batches and batches[0][0] <= watermark:
                _, size, sent_at = batches.popleft()
                on_the_way -= size
                waits.append(now - sent_at)

    def may_send(batches: Sized, due: float) -> bool:
        has_room = len(batches) < _UNRECEIPTED_BATCHES and on_the_way < _UNRECEIPTED_BYTES
        return has_room and time.monotonic() >= due

    link.subscribe(f"{source}/+/{Down.RECEIPT}", receipted)
    began, cpu = time.monotonic(), time.process_time()
    for n, (device, table, seq, payload, _) in enumerate(messages):
        batches, due = unreceipted[device, table], began + n / rate if rate else 0
        link.run_until(partial(may_send, batches, due), step=0.002 if rate else 0.05)
        # Counted from when it was due, so that a publisher that is held up hides no delay.
        batches.append((seq, len(payload), due or time.monotonic()))
        on_the_way += len(payload)
        link.publish(f"{source}/{device}/{Up.ROWS}", payload)
    link.run_until(lambda: len(waits) == len(messages))
    ended = time.monotonic()
    link.client.disconnect()
    return Published(began, ended, time.process_time() - cpu, waits)


def _watermarks(receipt: bytes, names: Mapping[int | None, str]) -> list[tuple[str, int]]:
    """Read a receipt of either format. Raises unless it just says to continue."""
    if Marker.RECEIPT.begins(receipt):
        numbers = unpack_numbers(receipt)[2:]
        if not any(numbers[2::4]):
            return [(names[numbers[at]], numbers[at + 1]) for at in range(0, len(numbers), 4)]
    else:
        tables = _decode_receipt(receipt).tables
        if not any(table.next != "continue" or table.paused or table.rejected for table in tables):
            return [(table.source_table, table.server_watermark) for table in tables]
    raise AssertionError(f"the run is not a plain one: {receipt!r}")


def send_plain(mqtt_url: str, root: str, workload: Workload) -> float:
    """The same messages, to nobody but a subscriber. Returns when it began."""
    messages, link = list(workload.messages()), Link(mqtt_url)
    began = time.monotonic()
    for device, _, _, payload, _ in messages:
        link.publish(f"{root}/{device}/{Up.ROWS}", payload)
    link.run_until(lambda: not link.unacknowledged)
    link.client.disconnect()
    return began


def receive_plain(mqtt_url: str, root: str, count: int) -> float:
    """Returns when the last one came. With a count of 0, it only makes the session."""
    link, received = Link(mqtt_url, root), []
    link.subscribe(f"{root}/+/{Up.ROWS}", lambda message: received.append(message.mid))
    link.run_until(lambda: len(received) >= count)
    ended = time.monotonic()
    link.client.disconnect()
    return ended
