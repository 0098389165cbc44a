"""The publisher service: turns changes to published tables into releases."""

import asyncio

from tidegate.agents.runtime.service import PostgresService
from tidegate.publications.publisher import take_turn
from tidegate.settings import Settings

# Under many small commits or reports, this lets one turn serve several.
_GATHER_SECONDS = 0.1


class PublisherLane(PostgresService):
    """It needs no partition. Workers take turns on a publication, under its lock."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("publisher", settings)
        self._heard: set[str] = set()

    def hear(self, payload: str) -> None:
        """Take a notification. Call it on the event loop."""
        self._heard.add(payload)
        self.wake.set()

    async def step(self) -> float:
        heard, self._heard = self._heard, set()
        try:
            seconds = await self.call(take_turn, heard)
        except Exception:
            self._heard |= heard
            raise
        await asyncio.sleep(_GATHER_SECONDS)
        return seconds
