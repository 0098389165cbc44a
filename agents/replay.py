"""The replay service: moves this worker's staged batches to the mirror."""

from tidegate.agents.runtime.backoff import RETRY_SECONDS
from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.service import POLL_SECONDS, OnCommit, PostgresService
from tidegate.ingest.replay import Stalled, replay
from tidegate.ingest.unit_of_work import Outcome
from tidegate.settings import Settings

_AFTER_FAILURE_SECONDS = 0.05


class ReplayLane(PostgresService):
    """Replays one transaction after another. Each lane has lineages of its own."""

    def __init__(self, app: App, settings: Settings, lane: int, on_commit: OnCommit) -> None:
        super().__init__("replay", settings)
        self._app, self._lane, self._on_commit = app, lane, on_commit

    async def step(self) -> float:
        resting = self.backoff.resting
        result = await self.call(replay, self._app.share, self._lane, resting)
        if isinstance(result, Stalled):
            self.backoff.record_failure(result.source, result.error)
            return _AFTER_FAILURE_SECONDS
        if isinstance(result, Outcome):
            self.backoff.forget(result.source)
            await self._on_commit(result)
            return 0
        self.backoff.keep_only(resting)  # The others have nothing to replay.
        longest = RETRY_SECONDS if resting else POLL_SECONDS
        return longest if result is None else min(result, longest)
