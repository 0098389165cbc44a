"""The publisher service: turns changes to published tables into releases."""

import asyncio

from tidegate.agents.runtime.backoff import RETRY_SECONDS
from tidegate.agents.runtime.service import PostgresService, PostgresThread
from tidegate.publications.publisher import Turn, find_turns, take_turn
from tidegate.settings import Settings

READERS = 4
"""How many publications one worker serves at once."""
# Under many small commits or reports, this lets one turn serve several.
_GATHER_SECONDS = 0.1


class PublisherLane(PostgresService):
    """Serves each publication in a task of its own, so that a slow one delays no other.

    It needs no partition. Workers take turns on a publication, under its lock.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("publisher", settings)
        self._heard: set[str] = set()
        # Last in, first out: a reader connects only when those before it are busy.
        self._readers = asyncio.LifoQueue[PostgresThread]()
        for _ in range(READERS):
            self._readers.put_nowait(PostgresThread(self.name, settings))
        # By the publication's id.
        self._waiting: dict[int, Turn] = {}
        self._serving: dict[int, asyncio.Task[None]] = {}

    def hear(self, payload: str) -> None:
        """Take a notification. Call it on the event loop."""
        self._heard.add(payload)
        self.wake.set()

    async def step(self) -> float:
        heard, self._heard = self._heard, set()
        try:
            turns, seconds = await self.call(find_turns, heard, set(self._serving))
        except Exception:
            self._heard |= heard
            raise
        for turn in turns:
            self._add(turn)
        for number in self._waiting.keys() - self._serving.keys():
            self._serving[number] = asyncio.create_task(self._serve(number))
        await asyncio.sleep(_GATHER_SECONDS)
        return seconds

    def _add(self, turn: Turn) -> None:
        """Have a turn wait, as one with any that already does."""
        number = turn.publication.id
        both = (turn, self._waiting.get(number, turn))
        times = [each.read_after for each in both if each.read_after]
        self._waiting[number] = Turn(turn.publication, max(times, default=None))

    async def _serve(self, number: int) -> None:
        reader = await self._readers.get()
        turn, pause = self._waiting.pop(number), 0.0
        try:
            await reader.call(take_turn, turn)
            self.backoff.forget(turn.publication.source)
        except Exception as error:
            self.backoff.record_failure(turn.publication.source, error)
            pause = RETRY_SECONDS
            self._add(turn)
        self._readers.put_nowait(reader)
        await asyncio.sleep(pause)
        del self._serving[number]
        self.wake.set()
