"""Counts the messages that full queues refused, and disconnects their MQTT publishers.

RabbitMQ only withholds the PUBACK, and an MQTT 3.1.1 client would wait for it for ever.
"""

import logging
import time
from collections import Counter

from tidegate.connectors.rabbitmq.definitions import session_queue, username_prefix
from tidegate.connectors.rabbitmq.management import RabbitMQ, RefusedMessage
from tidegate.store.database import Connection
from tidegate.store.sources import all_sources, record_overflows

log = logging.getLogger(__name__)

_GIVE_UP_SECONDS = 15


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
        prefixes = tuple(username_prefix(source, device) for source, device in senders if device)
        for connection, username in self._broker.connections().items() if prefixes else []:
            if username.startswith(prefixes):
                self._since.setdefault(connection, time.monotonic())

    def disconnect(self) -> None:
        """Close the noted MQTT connections. An AMQP publisher got a `basic.nack`, and stays."""
        for connection, since in list(self._since.items()):
            protocol = self._broker.protocol_of(connection)
            if protocol and "MQTT" in protocol:
                self._broker.close_connection(connection, "the source's queue is full")
            if protocol or time.monotonic() - since > _GIVE_UP_SECONDS:
                del self._since[connection]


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
