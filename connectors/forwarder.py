"""Moves one source's messages from its queue at the broker into Kafka.

A message is acknowledged once Kafka has it. When the source may send no more, the intake stops
reading. If that lasts, it leaves the session: what the broker had sent ahead then goes back into
the queue, where the cap counts it, and the connector holds none of it.
"""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tidegate.connectors.flow_control import FlowControl
from tidegate.connectors.in_flight import Record
from tidegate.connectors.mqtt.connection import SessionConnection
from tidegate.connectors.producer import CUT_BYTES, IngressProducer
from tidegate.connectors.rabbitmq.http_receiver import HttpReceiver
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.connectors.source_stats import SourceStats
from tidegate.schemas.ingress import ingress_headers, ingress_key
from tidegate.settings import Settings
from tidegate.store.sources import Source

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 2
_DROPPED_AGAIN_SECONDS = 10
_READ_AHEAD_BYTES = 2**20
_MAX_WAITING_BYTES = 32 * 2**20
_MESSAGE_OVERHEAD = 400


@dataclass(slots=True)
class LeaseTimes:
    """A connector's right to its sources, on the monotonic clock."""

    renewed_at: float = 0.0
    until: float = 0.0


@dataclass(slots=True)
class _Taken:
    key: bytes
    channel: str
    payload: bytes
    size: int
    link: SessionConnection | HttpReceiver | None
    """Where to acknowledge it. None at QoS 0, where the broker has already let go."""
    packet_id: int
    stored: bool = False


class Forwarder:
    def __init__(
        self,
        settings: Settings,
        broker: RabbitMQ | None,
        source: Source,
        outlet: IngressProducer,
        tenure: LeaseTimes,
        on_halt: Callable[[], None],
    ) -> None:
        self._settings, self._outlet, self._tenure = settings, outlet, tenure
        self._broker, self._on_halt = broker, on_halt
        self.source = source
        self.allowance = FlowControl(source.policy, settings.max_payload_bytes)
        self._link: SessionConnection | HttpReceiver | None = None
        self._waiting: deque[_Taken] = deque()
        self._waiting_bytes = 0
        self._unconfirmed: deque[_Taken] = deque()
        self._next_size = 0
        self._timer: asyncio.TimerHandle | None = None
        self._blocked_at: float | None = None
        self._lost_at, self._dropped_at = 0.0, -math.inf
        self._wants_detour = False
        self._stopping = False
        self.tally = SourceStats()
        self._problem: str | None = None

    @property
    def connected(self) -> bool:
        return bool(self._link and self._link.connected)

    @property
    def problem(self) -> str | None:
        """Why it has no connection, if it wants one."""
        wants_none = self.tally.halted_at or self._waiting or self._wants_detour
        return None if self.connected or wants_none else self._problem

    def follow(self, source: Source) -> None:
        self.source = source
        self.allowance.follow(source.policy)

    def tend(self) -> None:
        """Call it every second or so."""
        self._cancel_timer()
        self.pump()
        if not (link := self._link):
            return
        link.keep_alive()
        since = self._blocked_at or self.tally.halted_at
        impatient = since is not None and time.monotonic() - since > PATIENCE_SECONDS
        if (impatient or link.window != self.allowance.window) and not self._unconfirmed:
            self._leave()

    def pump(self) -> None:
        """Send what may be sent. Call it whenever there may be more room."""
        now = time.monotonic()
        while self._waiting and self._send(self._waiting[0], now):
            self._waiting_bytes -= len(self._waiting[0].payload) + _MESSAGE_OVERHEAD
            self._unconfirmed.append(self._waiting.popleft())
        if self._link is None:
            self._connect_if_useful(now)
        elif not self._waiting:
            self._blocked_at = None
            if not self._stopping:
                self._link.resume()
        elif self._waiting_bytes > _READ_AHEAD_BYTES:
            self._blocked_at = self._blocked_at or now
            self._link.pause()

    async def stop(self, seconds: float) -> None:
        """Take no more, and acknowledge what Kafka confirms in this time."""
        self._stopping = True
        deadline = time.monotonic() + seconds
        if self._link:
            self._link.pause()
        while (self._link or self._unconfirmed) and time.monotonic() < deadline:
            if not self._unconfirmed:
                self._leave()
            await asyncio.sleep(0.01)
        self.abandon()

    def abandon(self) -> None:
        """Hang up at once. The broker sends again whatever is unacknowledged."""
        self._stopping = True
        self._waiting.clear()
        self._cancel_timer()
        if self._link:
            self._link.close()

    def _on_delivery(self, topic: str, payload: bytes, packet_id: int | None) -> None:
        assert self._link
        if packet_id and (self._link.leaving or self._stopping):
            return
        link = self._link if packet_id else None
        source, _, rest = topic.partition("/")
        device, _, channel = rest.partition("/")
        key = ingress_key(source, device)
        taken = _Taken(key, channel, payload, len(payload), link, packet_id or 0)
        if source != self.source.name:
            # An AMQP `CC` header can route a copy here. The original is in its own queue.
            taken.stored = True
            self._unconfirmed.append(taken)
            self._acknowledge()
        elif link or self._waiting_bytes < _MAX_WAITING_BYTES:
            self._waiting.append(taken)
            self._waiting_bytes += taken.size + _MESSAGE_OVERHEAD
            self.pump()
        else:
            self.tally.dropped += 1

    def _send(self, taken: _Taken, now: float) -> bool:
        payload, limit = taken.payload, self.allowance.limit
        if taken.size > limit:
            payload = payload[: min(CUT_BYTES, limit)]
        size = len(payload)
        if not self._may_send(size, now):
            return False
        stored = partial(self._on_stored, taken, size)
        headers = ingress_headers(self.source.id, taken.channel, taken.size)
        if not self._outlet.send(taken.key, headers, payload, stored):
            self._outlet.call_when_room(self.pump)
            return False
        self.allowance.spend(size, now)
        self.tally.peak_in_flight_bytes = max(self.tally.peak_in_flight_bytes, self.allowance.used)
        self._next_size = 0
        return True

    def _may_send(self, size: int, now: float) -> bool:
        if not self.allowance.has_room(size):
            self._next_size = size
            if self.tally.halted_at is None:
                self.tally.halted_at = now
                self._on_halt()
            return False
        if self.tally.halted_at is not None:
            self.tally.end_halt(now)
            self._blocked_at = None
        if (delay := self.allowance.due_at - now) > 0:
            if not self._timer:
                self._timer = asyncio.get_running_loop().call_later(delay, self._on_timer)
            return False
        if self._outlet.full:
            self._outlet.call_when_room(self.pump)
            return False
        # After a stall, another connector may have the source by now.
        return now < self._tenure.until

    def _on_timer(self) -> None:
        self._timer = None
        self.pump()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _on_stored(self, taken: _Taken, size: int, record: Record) -> None:
        taken.stored, taken.payload = True, b""
        self.allowance.unconfirmed_bytes -= size
        self.allowance.in_flight.add(record)
        self.tally.messages += 1
        self.tally.bytes += record.size
        self._acknowledge()
        if self._waiting or not self._link:
            self.pump()

    def _acknowledge(self) -> None:
        # Partitions confirm in any order, but MQTT wants acknowledgements in the order received.
        while self._unconfirmed and self._unconfirmed[0].stored:
            taken = self._unconfirmed.popleft()
            if taken.link:
                taken.link.ack(taken.packet_id)

    def _connect_if_useful(self, now: float) -> None:
        # A lost connection may mean that the source has a new owner: wait for word that it has not.
        if self._stopping or self._waiting or self._lost_at > self._tenure.renewed_at:
            return
        next_size = min(self._next_size, self.allowance.limit)
        if not self._unconfirmed and self._may_send(next_size, now):
            self._blocked_at = None
            terms = self.source, self.allowance.window, self._on_delivery, self._on_closed
            if self._broker and self._wants_detour:
                self._link, self._wants_detour = HttpReceiver(self._broker, *terms), False
            else:
                self._link = SessionConnection(self._settings, *terms)

    def _leave(self) -> None:
        if self._link:
            self._give_back()
            self._link.leave()

    def _give_back(self) -> None:
        self._waiting = deque(taken for taken in self._waiting if not taken.link)
        self._waiting_bytes = sum(len(t.payload) + _MESSAGE_OVERHEAD for t in self._waiting)

    def _on_closed(self, problem: str | None) -> None:
        link, self._link = self._link, None
        self._give_back()
        if problem:
            self._lost_at = time.monotonic()
            if self._broker and isinstance(link, SessionConnection) and link.let_in:
                self._wants_detour = self._lost_at - self._dropped_at < _DROPPED_AGAIN_SECONDS
                self._dropped_at = self._lost_at
            if problem != self._problem:
                log.warning("no MQTT broker: %s", problem, extra={"source": self.source.name})
        else:
            asyncio.get_running_loop().call_soon(self.pump)
        self._problem = problem
