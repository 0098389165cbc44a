"""Takes a source's oldest messages through the management API, when MQTT cannot bring them.

RabbitMQ accepts AMQP messages that it then fails to turn into MQTT, such as one with a header of
over 65,535 bytes. It drops the connector's connection each time it tries, so that one message
would block its source for ever.
"""

import asyncio
import logging
from collections.abc import Callable

from tidegate.connectors.flow_control import MAX_WINDOW
from tidegate.connectors.mqtt.receiver import OnDelivery
from tidegate.connectors.rabbitmq.definitions import session_queue
from tidegate.connectors.rabbitmq.management import RabbitMQ
from tidegate.errors import Unavailable
from tidegate.sources.store import Source

log = logging.getLogger(__name__)


class HttpReceiver:
    """Replaces a `SessionConnection` for up to `MAX_WINDOW` messages, fetched one at a time.

    That is as many as the broker may send ahead. Each stays in the queue until it is acknowledged.
    """

    connected, redelivering = True, False

    def __init__(
        self,
        broker: RabbitMQ,
        source: Source,
        window: int,
        on_delivery: OnDelivery,
        on_closed: Callable[[str | None], None],
    ) -> None:
        log.warning(
            "the broker keeps hanging up, perhaps over an AMQP message's headers:"
            " fetching through its management API",
            extra={"source": source.name},
        )
        self._broker, self._queue = broker, session_queue(source.client_id)
        self._on_delivery, self._on_closed = on_delivery, on_closed
        self._stored: asyncio.Queue[bool] = asyncio.Queue()
        self.window, self.leaving = window, False
        self._task = asyncio.create_task(self._run())
        self._task.add_done_callback(self._on_done)

    def ack(self, packet_id: int) -> None:
        self._stored.put_nowait(True)

    def leave(self) -> None:
        self.leaving = True
        self._stored.put_nowait(False)

    close = leave

    def pause(self) -> None:
        """Do nothing: it never reads ahead, and has no connection to keep alive."""

    resume = keep_alive = pause

    def _on_done(self, task: "asyncio.Task[str | None]") -> None:
        if not task.cancelled():
            self._on_closed(task.result())

    async def _run(self) -> str | None:
        try:
            left = MAX_WINDOW
            while left > 0 and (stored := await self._store_oldest()):
                await self._remove(stored)
                left -= len(stored)
        except Unavailable as error:
            return str(error)
        return None

    async def _store_oldest(self) -> list[int]:
        """Deliver the queue's first message until one comes twice, and return their hashes.

        A classic queue shows the same message again at once. A quorum queue first shows all the
        others that were given back to it.
        """
        stored: list[int] = []
        while not self.leaving and (oldest := await self._fetch(remove=False)):
            if hash(oldest) in stored:
                return stored
            self._on_delivery(*oldest, 1)
            if not await self._stored.get():
                break
            stored.append(hash(oldest))
        return []

    async def _remove(self, stored: list[int]) -> None:
        for _ in stored:
            if (removed := await self._fetch(remove=True)) and hash(removed) not in stored:
                # One has expired meanwhile, and the broker has removed this one instead.
                self._on_delivery(*removed, None)

    async def _fetch(self, *, remove: bool) -> tuple[str | None, bytes] | None:
        return await asyncio.to_thread(self._broker.oldest_message, self._queue, remove=remove)
