"""The Kafka producer that a connector's sources share, seen from its event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from tidegate.connectors.flow_control import RecordMetadata
from tidegate.schemas.ingress import Headers
from tidegate.settings import Settings
from tidegate.topics.clients import max_record_bytes, producer_config
from tidegate.topics.kafka import INGRESS

CUT_BYTES = 4096
"""What is kept of an oversize payload, so that its dead letter shows what it was."""

_BUFFER_BYTES = 48 * 2**20

Stored = Callable[[RecordMetadata], None]


class IngressProducer:
    """Produces to the ingress topic, and passes delivery reports to the event loop.

    Once `failure` is set, what was sent may or may not be in Kafka: close it and make a new one.
    """

    def __init__(self, settings: Settings) -> None:
        self._loop = asyncio.get_running_loop()
        self._producer = Producer(
            producer_config(settings)
            | {
                # Giving up on one record while the next gets through would leave a gap.
                "message.timeout.ms": 0,
                "enable.gapless.guarantee": True,
                # Kafka, and the worker that each request wakes, pay more by request than by record.
                "linger.ms": 15,
                "queue.buffering.max.kbytes": max(_BUFFER_BYTES, max_record_bytes(settings))
                // 1000,
                # At 6 it reports every attempt to connect.
                "log_level": 5,
                # The client recovers from these by itself.
                "error_cb": lambda _: None,
            }
        )
        self._reports: deque[tuple[Stored, RecordMetadata]] = deque()
        self._woken = False
        self._unconfirmed, self._last_report_at = 0, 0.0
        self._waiters: dict[Callable[[], None], None] = {}
        self._closed = False
        self.failure: KafkaError | None = None
        threading.Thread(target=self._poll, name="kafka-reports", daemon=True).start()

    @property
    def full(self) -> bool:
        """Whether sources are already waiting for room in the producer's buffer."""
        # With no record out, no report would come to end the wait.
        return bool(self._waiters and self._unconfirmed)

    @property
    def silent_seconds(self) -> float:
        """How long records have been unconfirmed with no delivery report from Kafka."""
        return time.monotonic() - self._last_report_at if self._unconfirmed else 0

    def send(self, key: bytes, headers: Headers, payload: bytes, on_stored: Stored) -> bool:
        """Produce a record, and call `on_stored` in the loop once Kafka has it.

        Returns False if there is no room now.
        """
        on_delivery = partial(self._on_report, on_stored)
        try:
            self._producer.produce(
                INGRESS.name, payload, key, headers=headers, on_delivery=on_delivery
            )
        except BufferError:
            return False
        except KafkaException as error:
            self.failure = error.args[0]
            return False
        if not self._unconfirmed:
            self._last_report_at = time.monotonic()
        self._unconfirmed += 1
        return True

    def call_when_room(self, waiter: Callable[[], None]) -> None:
        """Call `waiter` once after the next delivery reports. Waiters are called in order."""
        self._waiters[waiter] = None

    def close(self) -> None:
        """Stop reporting, and discard the records that Kafka has not confirmed."""
        self._closed = True
        self._producer.purge(blocking=False)

    def _poll(self) -> None:
        while not self._closed:
            try:
                self._producer.poll(1)
            except KafkaException as error:  # A fatal error is raised here, not reported.
                self.failure = error.args[0]

    def _on_report(self, on_stored: Stored, error: KafkaError | None, message: Message) -> None:
        if self._closed:
            return
        if error is None:
            at = message.timestamp()[1]
            record = RecordMetadata(
                message.partition() or 0, message.offset() or 0, at, len(message)
            )
            self._reports.append((on_stored, record))
            if not self._woken:
                self._woken = True
                self._loop.call_soon_threadsafe(self._dispatch_reports)
        else:
            self.failure = error

    def _dispatch_reports(self) -> None:
        self._woken, self._last_report_at = False, time.monotonic()
        while self._reports and not self._closed:
            on_stored, record = self._reports.popleft()
            self._unconfirmed -= 1
            on_stored(record)
        waiters, self._waiters = self._waiters, {}
        for waiter in waiters:
            waiter()
