"""The replay service: moves this worker's staged batches to the mirror."""

from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.service import POLL_SECONDS, OnCommit, PostgresService
from tidegate.pipeline.replay import replay
from tidegate.pipeline.unit_of_work import Outcome
from tidegate.settings import Settings


class ReplayLane(PostgresService):
    """Replays one transaction after another. Each lane has lineages of its own."""

    def __init__(self, app: App, settings: Settings, lane: int, on_commit: OnCommit) -> None:
        super().__init__("replay", settings)
        self._app, self._lane, self._on_commit = app, lane, on_commit

    async def step(self) -> float:
        result = await self.call(replay, self._app.share, self._lane)
        if isinstance(result, Outcome):
            await self._on_commit(result)
            return 0
        return POLL_SECONDS if result is None else min(result, POLL_SECONDS)
