"""The row relay service: publishes row events to Kafka, and runs backfills."""

from tidegate.agents.runtime.service import POLL_SECONDS, PostgresService
from tidegate.row_events.backfill import backfill
from tidegate.row_events.relay import relay_rows
from tidegate.settings import Settings
from tidegate.topics.row_producer import RowProducer


class RowRelay(PostgresService):
    """Empties the row outbox. It is apart from the relay, so no control waits behind rows."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("row_relay", settings)
        self._producer = RowProducer(settings)

    async def step(self) -> float:
        relayed = await self.call(relay_rows, self._producer)
        return 0 if await self.call(backfill) or relayed else POLL_SECONDS
