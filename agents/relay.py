"""The relay's services: publish the outbox to Kafka. They need no partition."""

import asyncio

from tidegate.agents.runtime.service import POLL_SECONDS, PostgresService
from tidegate.outbox.relay import relay
from tidegate.outbox.rules import Traffic
from tidegate.settings import Settings
from tidegate.topics.producer import OutboxProducer

# Under many small transactions, this lets one turn take the events of several.
_GATHER_SECONDS = 0.02
_RETRY_POLL_SECONDS = 0.5


class Relay(PostgresService):
    """Empties the lanes of one kind of traffic."""

    def __init__(self, settings: Settings, traffic: Traffic) -> None:
        super().__init__("relay", settings)
        self._producer, self._traffic = OutboxProducer(settings), traffic

    async def step(self) -> float:
        more = await self.call(relay, self._producer, self._traffic)
        if self._traffic is Traffic.EVENTS and not more:
            await asyncio.sleep(_GATHER_SECONDS)
        if more:
            return 0
        return _RETRY_POLL_SECONDS if self._traffic is Traffic.FAILING else POLL_SECONDS
