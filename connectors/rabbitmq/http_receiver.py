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
from tidegate.store.sources import Source

log = logging.getLogger(__name__)


class HttpReceiver:
    """Replaces a `SessionConnection` for up to `MAX_WINDOW` messages, fetched one at a time.

    That is as many as the broker may send ahead. Each stays in the queue until it is acknowledged.
    """

    connected = True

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
            for _ in range(MAX_WINDOW):
                if self.leaving or not await self._fetch_message():
                    break
        except Unavailable as error:
            return str(error)
        return None

    async def _fetch_message(self) -> bool:
        oldest = await asyncio.to_thread(self._broker.oldest_message, self._queue, remove=False)
        if oldest is None:
            return False
        self._on_delivery(*oldest, 1)
        if not await self._stored.get():
            return False
        removed = await asyncio.to_thread(self._broker.oldest_message, self._queue, remove=True)
        if removed and removed != oldest:
            # The first has expired meanwhile, and the broker has removed this one instead.
            self._on_delivery(*removed, None)
        return True
