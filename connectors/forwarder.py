"""Moves one source's messages from its queue at the broker into Kafka.

A message is acknowledged once Kafka has it. If the source may send no more for a while, or its
receive window has changed, the forwarder disconnects. What the broker had sent ahead then goes back
into the queue, where the cap counts it, and the connector holds none of it.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tidegate.connectors.flow_control import FlowControl, RecordMetadata
from tidegate.connectors.metrics import SourceStats
from tidegate.connectors.mqtt.connection import SessionConnection
from tidegate.connectors.producer import CUT_BYTES, IngressProducer
from tidegate.connectors.rabbitmq.hazards import QueueOrder
from tidegate.connectors.rabbitmq.http_receiver import HttpReceiver
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.schemas.compact import expanded_size
from tidegate.schemas.ingress import ingress_headers, ingress_key
from tidegate.settings import Settings
from tidegate.sources.leases import Flow
from tidegate.sources.store import Source

log = logging.getLogger(__name__)

MAX_BLOCKED_SECONDS = 2
_DROPPED_AGAIN_SECONDS = 10
_NOTABLE_WAIT_SECONDS = 5
_READ_AHEAD_BYTES = 2**20
_MAX_QOS_0_BYTES = 32 * 2**20
_MESSAGE_OVERHEAD = 400


@dataclass(slots=True)
class LeaseTimes:
    """When a connector's leases were last renewed and when they end, on the monotonic clock."""

    renewed_at: float = 0.0
    until: float = 0.0


@dataclass(slots=True)
class _Delivery:
    key: bytes
    channel: str
    payload: bytes
    size: int
    link: SessionConnection | HttpReceiver | None
    """Where to acknowledge it. None at QoS 0, where the broker keeps no copy."""
    packet_id: int
    stored: bool = False
    sent_at: float = math.inf


class Forwarder:
    """Receives one source's messages, produces them to Kafka, then acknowledges them."""

    def __init__(
        self,
        settings: Settings,
        broker: RabbitMQ | None,
        source: Source,
        producer: IngressProducer,
        lease_times: LeaseTimes,
        on_halt: Callable[[], None],
    ) -> None:
        self._settings, self._producer, self._lease_times = settings, producer, lease_times
        self._broker, self._on_halt = broker, on_halt
        self.source = source
        self.flow_control = FlowControl(source.policy, settings.max_payload_bytes)
        self._order = QueueOrder(broker, source.client_id)
        self._window = self.flow_control.receive_window
        self._link: SessionConnection | HttpReceiver | None = None
        self._waiting: deque[_Delivery] = deque()
        self._qos_0_bytes = 0
        """The memory of the waiting messages that the receive window does not limit."""
        self._unconfirmed: deque[_Delivery] = deque()
        self._next_size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._blocked_at: float | None = None
        self._lost_at, self._dropped_at = 0.0, -math.inf
        self._use_http = False
        self._stopping = False
        self.stats = SourceStats()
        self._problem: str | None = None
        self._unreachable_at = math.inf
        self.last_sent_at = -math.inf
        """When it sent the last message that Kafka has confirmed."""

    @property
    def connected(self) -> bool:
        return bool(self._link and self._link.connected)

    @property
    def problem(self) -> str | None:
        """Why it has no connection. None if it is connected, or needs no connection now."""
        wants_none = self.stats.halted_at or self._waiting or self._use_http
        return None if self.connected or wants_none else self._problem

    def flow(self, now: float) -> Flow:
        """Return the source's live figures, with how long its oldest message has been on its way.

        A broker that cannot be reached counts as such a message, since it may hold one.
        """
        since, partition = self._unreachable_at, None
        if self._unconfirmed:
            since = min(since, self._unconfirmed[0].sent_at)
        if (oldest := self.flow_control.in_flight.oldest()) and oldest.sent_at < since:
            since, partition = oldest.sent_at, oldest.partition
        waiting = (now - since, partition) if now - since > _NOTABLE_WAIT_SECONDS else (None, None)
        return Flow(self.source.id, self.flow_control.used, self.stats.halted_for(now), *waiting)

    def update_source(self, source: Source) -> None:
        """Take the source's current row, and apply its policy."""
        self.source = source
        self.flow_control.apply_policy(source.policy)

    def check_connection(self) -> None:
        """Keep the connection alive, or close it if it has been blocked for too long.

        Call it about once a second.
        """
        self._cancel_timer()
        self._window.tick()
        self._unreachable_at = (
            min(self._unreachable_at, time.monotonic()) if self.problem else math.inf
        )
        self.pump()
        if not (link := self._link):
            return
        link.keep_alive()
        since = self._blocked_at or self.stats.halted_at
        blocked_too_long = since is not None and time.monotonic() - since > MAX_BLOCKED_SECONDS
        would_reorder = self._window.messages >= link.window and self._leaving_may_reorder()
        if blocked_too_long and not (self._unconfirmed or would_reorder):
            self._disconnect()

    def pump(self) -> None:
        """Send the waiting messages that the limits allow, then pause or resume reading.

        Call it whenever there may be more room.
        """
        now = time.monotonic()
        if resizing := self._needs_new_window():
            asyncio.get_running_loop().call_soon(self._resize_window)
        while self._waiting and not resizing and self._send(self._waiting[0], now):
            self._unconfirmed.append(sent := self._waiting.popleft())
            if not sent.link:
                self._qos_0_bytes -= sent.size + _MESSAGE_OVERHEAD
        if self._link is None:
            self._connect_if_useful(now)
        elif not self._waiting:
            self._blocked_at = None
            if not self._stopping:
                self._link.resume()
        elif self._qos_0_bytes > _READ_AHEAD_BYTES:
            self._blocked_at = self._blocked_at or now
            self._link.pause()
        elif self._window.bytes > _READ_AHEAD_BYTES:
            # It reads on, or it could not see how much the broker has sent ahead.
            self._blocked_at = self._blocked_at or now

    async def stop(self, seconds: float) -> None:
        """Stop reading, acknowledge what Kafka confirms within `seconds`, and disconnect."""
        self._stopping = True
        deadline = time.monotonic() + seconds
        if self._link:
            self._link.pause()
        while (self._link or self._unconfirmed) and time.monotonic() < deadline:
            if not self._unconfirmed:
                self._disconnect()
            await asyncio.sleep(0.01)
        self.abandon()

    def abandon(self) -> None:
        """Disconnect at once. The broker redelivers whatever is unacknowledged."""
        self._stopping = True
        self._waiting.clear()
        self._cancel_timer()
        if self._link:
            self._link.close()

    def _on_delivery(self, topic: str | None, payload: bytes, packet_id: int | None) -> None:
        assert self._link
        if packet_id:
            self._window.deliver(len(payload))
            if self._window.overrun:
                # Until it closes, the broker sends on and accepts more from publishers.
                asyncio.get_running_loop().call_soon(self._link.close)
            if self._link.leaving or self._stopping:
                return
        link = self._link if packet_id else None
        source, _, rest = (topic or "").partition("/")
        device, _, channel = rest.partition("/")
        key = ingress_key(source, device)
        delivery = _Delivery(key, channel, payload, len(payload), link, packet_id or 0)
        if source != self.source.name:
            # It was forwarded from a downlink, or is a copy that an AMQP `CC` header routed here.
            delivery.stored = True
            self._unconfirmed.append(delivery)
            self._acknowledge()
            return
        self._window.sample(len(payload))
        if link or self._qos_0_bytes < _MAX_QOS_0_BYTES:
            self._waiting.append(delivery)
            if not link:
                self._qos_0_bytes += delivery.size + _MESSAGE_OVERHEAD
            self.pump()
        else:
            self.stats.dropped += 1

    def _send(self, delivery: _Delivery, now: float) -> bool:
        payload, limit = delivery.payload, self.flow_control.limit
        if delivery.size > limit:
            payload = payload[: min(CUT_BYTES, limit)]
        size = expanded_size(payload, limit)
        if not self._may_send(size, now):
            return False
        stored = partial(self._on_stored, delivery, size)
        headers = ingress_headers(self.source.id, delivery.channel, delivery.size)
        if not self._producer.send(delivery.key, headers, payload, stored):
            self._producer.call_when_room(self.pump)
            return False
        delivery.sent_at = now
        self.flow_control.spend(size, now)
        self.stats.peak_in_flight_bytes = max(
            self.stats.peak_in_flight_bytes, self.flow_control.used
        )
        self._next_size = 0
        return True

    def _may_send(self, size: int, now: float) -> bool:
        if not self.flow_control.has_room(size):
            self._next_size = size
            if self.stats.halted_at is None:
                self.stats.halted_at = now
                self._on_halt()
            return False
        if self.stats.halted_at is not None:
            self.stats.end_halt(now)
            self._blocked_at = None
        if (delay := self.flow_control.due_at - now) > 0:
            if not self._timer:
                self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)
            return False
        if self._producer.full:
            self._producer.call_when_room(self.pump)
            return False
        # After a stall, another connector may have the source by now.
        return now < self._lease_times.until

    def _on_timer(self) -> None:
        self._timer = None
        self.pump()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _on_stored(self, delivery: _Delivery, size: int, record: RecordMetadata) -> None:
        delivery.stored, delivery.payload = True, b""
        self.flow_control.unconfirmed_bytes -= size
        self.flow_control.in_flight.add(record._replace(size=size, sent_at=delivery.sent_at))
        self.last_sent_at = delivery.sent_at
        self.stats.messages += 1
        self.stats.bytes += record.size
        self._acknowledge()
        if self._waiting or not self._link or self._link.window != self.flow_control.window:
            self.pump()

    def _acknowledge(self) -> None:
        # Partitions confirm in any order, but MQTT wants acknowledgements in the order received.
        while self._unconfirmed and self._unconfirmed[0].stored:
            delivery = self._unconfirmed.popleft()
            if delivery.link and delivery.link is self._link:
                delivery.link.ack(delivery.packet_id)
                self._window.acknowledge()

    def _needs_new_window(self) -> bool:
        link, window = self._link, self.flow_control.window
        if not isinstance(link, SessionConnection) or link.window == window or link.leaving:
            return False
        urgent = window < link.window and self._window.bytes > self._window.limit
        return urgent or not self._leaving_may_reorder()

    def _leaving_may_reorder(self) -> bool:
        return bool(self._link and self._link.redelivering and self._order.may_reorder())

    def _resize_window(self) -> None:
        # Leaving before Kafka has confirmed would have those messages delivered twice.
        if self._needs_new_window() and not self._unconfirmed:
            self._disconnect()
        elif not self._unconfirmed:
            self.pump()

    def _connect_if_useful(self, now: float) -> None:
        # A lost connection may mean that the source has a new owner: wait for a lease renewal.
        if self._stopping or self._waiting or self._lost_at > self._lease_times.renewed_at:
            return
        next_size = min(self._next_size, self.flow_control.limit)
        if not self._unconfirmed and self._may_send(next_size, now):
            self._blocked_at = None
            arguments = self.source, self.flow_control.window, self._on_delivery, self._on_closed
            if self._broker and self._use_http:
                self._link, self._use_http = HttpReceiver(self._broker, *arguments), False
            else:
                self._link = SessionConnection(self._settings, *arguments)

    def _disconnect(self) -> None:
        if self._link:
            self._discard_unacknowledged()
            self._link.leave()

    def _discard_unacknowledged(self) -> None:
        """Drop the waiting messages that the broker will redeliver. QoS 0 messages stay."""
        self._waiting = deque(delivery for delivery in self._waiting if not delivery.link)

    def _on_closed(self, problem: str | None) -> None:
        link, self._link = self._link, None
        self._window.release_all()
        self._discard_unacknowledged()
        if problem:
            self._lost_at = time.monotonic()
            if self._broker and isinstance(link, SessionConnection) and link.accepted:
                self._use_http = self._lost_at - self._dropped_at < _DROPPED_AGAIN_SECONDS
                self._dropped_at = self._lost_at
            if problem != self._problem:
                log.warning("no MQTT broker: %s", problem, extra={"source": self.source.name})
        else:
            asyncio.get_running_loop().call_soon(self.pump)
        self._problem = problem
