"""Publishers and subscribers. Each runs in a process of its own, and reads the shared clock."""

import multiprocessing
import random
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sized
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing
from functools import partial
from typing import NamedTuple, ParamSpec, TypeVar

import msgspec
from paho.mqtt.client import MQTTMessage

from benchmarks.mqtt import Link, Urls
from benchmarks.workload import Message, Workload
from tidegate.schemas.downlink import Receipt
from tidegate.topics.mqtt import Down, Up
from tidegate.wire.compact import Marker, unpack_numbers

P = ParamSpec("P")
T = TypeVar("T")
Meter = Callable[[], dict[str, float]]

# As the device agent keeps to, and well inside the source's queue.
_UNRECEIPTED_BATCHES, _UNRECEIPTED_BYTES = 4, 35_000_000
_decode_receipt = msgspec.json.Decoder(Receipt).decode


class Published(NamedTuple):
    began: float
    ended: float
    cpu_seconds: dict[str, float]
    """Of the publisher, and of the parts that its `meter` reads. Connecting is not counted."""
    waits: list[float]
    """From each publish to its receipt."""


def apart(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


def send(
    urls: Urls, source: str, workload: Workload, rate: float | None = None, meter: Meter = dict
) -> Published:
    """Publish for every device, as fast as receipts allow or at `rate` messages a second."""
    with closing(Link(urls)) as link:
        return Fleet(link, source).send(workload, rate, meter)


class Fleet:
    """Devices that publish a workload, and wait for its receipts as the agent does."""

    def __init__(self, link: Link, source: str) -> None:
        self._link, self._source = link, source
        self._unreceipted = defaultdict[tuple[str, str], deque[tuple[int, int, float]]](deque)
        self._names: dict[int, str] = {}
        self._waits: list[float] = []
        self._on_the_way = 0
        link.subscribe(f"{source}/+/{Down.RECEIPT}", self._note_receipt)

    def send(self, workload: Workload, rate: float | None = None, meter: Meter = dict) -> Published:
        messages, link = list(workload.messages()), self._link
        self._names |= zip(messages[0].handles, messages[0].tables, strict=False)
        self._waits = waits = []
        offsets = _schedule(workload, rate, len(messages))
        before, began = meter() | {"publisher": time.process_time()}, time.monotonic()
        for (device, tables, seq, payload, _), offset in zip(messages, offsets, strict=True):
            due, size = began + offset, len(payload) // len(tables)
            for table in tables:
                batches = self._unreceipted[device, table]
                link.run_until(partial(self._may_send, batches, due), 0.002 if rate else 0.05)
                # Counted from when it was due, so that a publisher that is held up hides no delay.
                batches.append((seq, size, due if rate else time.monotonic()))
                self._on_the_way += size
            link.publish(f"{self._source}/{device}/{Up.ROWS}", payload)
        link.run_until(lambda: len(waits) == workload.count)
        ended, after = time.monotonic(), {"publisher": time.process_time()} | meter()
        return Published(began, ended, {part: after[part] - before[part] for part in after}, waits)

    def _may_send(self, batches: Sized, due: float) -> bool:
        has_room = len(batches) < _UNRECEIPTED_BATCHES and self._on_the_way < _UNRECEIPTED_BYTES
        return has_room and time.monotonic() >= due

    def _note_receipt(self, message: MQTTMessage) -> None:
        now, device = time.monotonic(), message.topic.split("/")[1]
        for table, watermark in _watermarks(message.payload, self._names):
            batches = self._unreceipted[device, table]
            while batches and batches[0][0] <= watermark:
                _, size, sent_at = batches.popleft()
                self._on_the_way -= size
                self._waits.append(now - sent_at)


def _schedule(workload: Workload, rate: float | None, messages: int) -> list[float]:
    """When each message is due. Every device has its own clock: one period, at a random phase."""
    period, chance = workload.lineages / rate if rate else 0, random.Random(0)
    phases = sorted(chance.random() for _ in range(workload.devices))
    starts = [(n + phase) * period for n in range(workload.passes) for phase in phases]
    return [start for start in starts for _ in range(messages // len(starts))]


def _watermarks(receipt: bytes, names: Mapping[int, str]) -> list[tuple[str, int]]:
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


def send_plain(
    urls: Urls,
    root: str,
    workload: Workload,
    encode: Callable[[Workload], Iterable[Message]] = Workload.messages,
) -> float:
    """The same messages, to nobody but a subscriber. Returns when it began."""
    messages, link = list(encode(workload)), Link(urls)
    began = time.monotonic()
    for device, _, _, payload, _ in messages:
        link.publish(f"{root}/{device}/{Up.ROWS}", payload)
    link.run_until(lambda: not link.unacknowledged)
    link.close()
    return began


def receive_plain(mqtt_url: str, root: str, count: int) -> float:
    """Returns when the last one came. With a count of 0, it only makes the session."""
    link, received = Link(mqtt_url, root), []
    link.subscribe(f"{root}/+/{Up.ROWS}", lambda message: received.append(message.mid))
    link.run_until(lambda: len(received) >= count)
    ended = time.monotonic()
    link.close()
    return ended
