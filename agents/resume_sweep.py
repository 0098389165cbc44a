"""The resume sweep: checks this worker's holds, and its backlog table, against Postgres.

It is the safety net under the backlog agent, and runs every `sweep_seconds`. It also runs at once
after a rebalance, and after a change that no transaction of this worker shows, such as an approval
or a new policy.
"""

import asyncio
import math
import time
from collections.abc import Callable

from tidegate.agents.backlog import BacklogAgent
from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.service import POLL_SECONDS, OnCommit, PostgresService
from tidegate.holds.resume import Recheck, approve_additive, recheck_holds
from tidegate.lineages.store import Share
from tidegate.settings import Settings


class ResumeSweep(PostgresService):
    """Approves the reviews that policy allows, reconsiders holds, and corrects the table."""

    def __init__(
        self,
        app: App,
        settings: Settings,
        backlog: BacklogAgent,
        on_commit: OnCommit,
        wake_replay: Callable[[], None],
    ) -> None:
        super().__init__("sweep", settings)
        self._app, self._backlog = app, backlog
        self._on_commit, self._wake_replay = on_commit, wake_replay

    async def step(self) -> float:
        share, began = self._app.share, time.monotonic()
        try:
            errors = await self.call(approve_additive)
        finally:  # Holds are released even while no review can be listed.
            swept = await self._recheck_holds(share)
        errors |= swept.errors
        self.backoff.keep_only(errors)
        for source, error in errors.items():
            self.backoff.record_failure(source, error)
        # However often it is woken, it takes no more than a third of the time.
        await asyncio.sleep(min(2 * (time.monotonic() - began), 1))
        return min(self.settings.sweep_seconds, POLL_SECONDS if errors else math.inf)

    async def _recheck_holds(self, share: Share) -> Recheck:
        self._backlog.begin_correction()
        swept = await self.call(recheck_holds, share)
        for outcome in swept.outcomes:
            await self._on_commit(outcome)
        if share == self._app.share:
            await self._backlog.correct(swept.backlogs)
        if swept.backlogs:
            self._wake_replay()
        metrics.SWEEP_INTERVAL.set(self.settings.sweep_seconds)
        metrics.LAST_SWEEP.set_to_current_time()
        return swept
