"""Counts the messages that full queues refused, and disconnects their MQTT publishers.

RabbitMQ only withholds the PUBACK, and an MQTT 3.1.1 client would wait for it for ever. A classic
queue passes on each message that it refuses. A quorum queue tells nobody, so its depth is watched.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable

from tidegate.connectors.rabbitmq.definitions import queue_caps, session_queue, username_prefix
from tidegate.connectors.rabbitmq.management import RabbitMQ, RefusedMessage
from tidegate.db.connections import Connection
from tidegate.sources.store import Depth, Source, all_sources, record_overflows, record_too_large

log = logging.getLogger(__name__)

_GIVE_UP_SECONDS = 15
_STILL_FULL_SECONDS = 30
_REOPEN_FRACTION = 0.8
"""A full quorum queue accepts messages again only when it is down to this much of its limits."""


class Publishers:
    """The connections of devices whose QoS 1 message was refused, until they are disconnected."""

    def __init__(self, broker: RabbitMQ) -> None:
        self._broker = broker
        self._since: dict[str, float] = {}

    def __bool__(self) -> bool:
        return bool(self._since)

    def add(self, refusals: list[RefusedMessage]) -> None:
        """Note the connections of the devices that sent these messages."""
        senders = {(*r.routing_key.split("."), "")[:2] for r in refusals if r.persistent}
        self._add_prefixes(
            {username_prefix(source, device) for source, device in senders if device}
        )

    def add_sources(self, names: Iterable[str]) -> None:
        """Note the connections of all these sources' devices."""
        self._add_prefixes({username_prefix(name) for name in names})

    def _add_prefixes(self, prefixes: set[str]) -> None:
        for connection, username in self._broker.connections().items() if prefixes else []:
            parts = username.split(".")
            if any(".".join([*parts[:length], ""]) in prefixes for length in (2, 3)):
                self._since.setdefault(connection, time.monotonic())

    def disconnect(self) -> None:
        """Close the noted MQTT connections. An AMQP publisher got a `basic.nack`, and stays."""
        for connection, since in list(self._since.items()):
            protocol = self._broker.protocol_of(connection)
            if protocol and "MQTT" in protocol:
                self._broker.close_connection(connection, "the source's queue is full")
            if protocol or time.monotonic() - since > _GIVE_UP_SECONDS:
                del self._since[connection]


class FullQuorumQueues:
    """Decides when the devices of a quorum queue must be disconnected. No I/O and no clock."""

    def __init__(self) -> None:
        self._disconnected_at: dict[int, float] = {}

    def observe(self, source: Source, depth: Depth, now: float) -> bool:
        """Note a queue's depth, and return whether it may have refused messages since the last yes.

        That is when it gets nearly full, twice a minute while it stays so, and when it has room
        again. A nearly full queue may have been full since the last look, and still be refusing.
        """
        caps = queue_caps(source.policy.incoming_queue_bytes)
        used = max(depth.bytes / caps["max-length-bytes"], depth.messages / caps["max-length"])
        last = self._disconnected_at.get(source.id)
        if used <= _REOPEN_FRACTION:
            return self._disconnected_at.pop(source.id, None) is not None
        if due := last is None or now - last >= _STILL_FULL_SECONDS:
            self._disconnected_at[source.id] = now
        return due


def count_overflows(connection: Connection, by_queue: Counter[str]) -> None:
    """Add each queue's refused messages to its source's count in Postgres.

    Empties the counter as it goes, so that after an error it holds just what is left.
    """
    names = {session_queue(source.client_id): source.name for source in all_sources(connection)}
    for queue, count in list(by_queue.items()):
        if name := names.get(queue):
            log.warning("the queue is full, and refused %d messages", count, extra={"source": name})
            record_overflows(connection, name, count)
        del by_queue[queue]


def note_too_large(connection: Connection, refusals: list[RefusedMessage]) -> None:
    """Record the messages that their queue would refuse even if it were empty."""
    largest = {each.queue: each.size for each in sorted(refusals, key=lambda each: each.size)}
    for source in all_sources(connection):
        size = largest.get(session_queue(source.client_id), 0)
        if size > source.policy.incoming_queue_bytes:
            record_too_large(connection, source, size)
