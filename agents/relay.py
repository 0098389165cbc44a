"""The relay service: publishes the outbox's integration events and downlinks to Kafka."""

from tidegate.agents.runtime.service import POLL_SECONDS, PostgresService
from tidegate.outbox.relay import relay
from tidegate.settings import Settings
from tidegate.topics.producer import OutboxProducer


class Relay(PostgresService):
    """Empties the outbox. It needs no partition, and Postgres lets one worker relay at a time."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("relay", settings)
        self._producer = OutboxProducer(settings)

    async def step(self) -> float:
        more = await self.call(relay, self._producer.deliver)
        return 0 if more else POLL_SECONDS
