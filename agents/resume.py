"""Has Postgres confirm the resumes that the backlog agent starts, and sweeps for missed ones."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from tidegate.agents.backlog import BacklogAgent
from tidegate.agents.runtime import metrics
from tidegate.agents.runtime.driver import App
from tidegate.agents.runtime.service import POLL_SECONDS, OnCommit, PostgresService
from tidegate.db import clock
from tidegate.errors import NotFound
from tidegate.holds.resume import Recheck, approve_additive, recheck_holds, reconsider_holds
from tidegate.holds.rules.backlog import Backlog
from tidegate.ingest.unit_of_work import Outcome
from tidegate.lineages.store import Share
from tidegate.settings import Settings

_LINEAGES_AT_ONCE = 200


class Resumer(PostgresService):
    """Reconsiders the holds of just the lineages that it is given, under their locks.

    It works beside the backlog agent, so that a wait for a lock does not hold up the table.
    A request may be dropped. The agent repeats it while the entry stays below its threshold.
    """

    def __init__(self, settings: Settings, on_commit: OnCommit) -> None:
        super().__init__("resume", settings)
        self._on_commit = on_commit
        self._requested: defaultdict[str, dict[int, Backlog]] = defaultdict(dict)

    def request_resume(self, entry: Backlog) -> None:
        self._requested[entry.source][entry.lineage_id] = entry
        self.wake.set()

    async def step(self) -> float | None:
        if not self._requested:
            return None
        source = next(iter(self._requested))
        entries = list(self._requested.pop(source).values())
        # Postgres declines while the source as a whole is over its threshold. A sample shows that,
        # and saves locking the rest of a fleet.
        random.shuffle(entries)
        for start in range(0, len(entries), _LINEAGES_AT_ONCE):
            outcome = await self._confirm(source, entries[start : start + _LINEAGES_AT_ONCE])
            await self._on_commit(outcome)
            if all(entry.may_resume for entry in outcome.backlogs):
                break
        return 0

    async def _confirm(self, source: str, entries: list[Backlog]) -> Outcome:
        """Run the transaction. Its outcome has each of these lineages, even one that is gone."""
        try:
            outcome = await self.call(reconsider_holds, source, [e.lineage_id for e in entries])
        except NotFound:
            outcome = Outcome(source)
        behind = {entry.lineage_id for entry in outcome.backlogs}
        outcome.backlogs += [
            replace(entry, staged_rows=0, staged_bytes=0, holds=())
            for entry in entries
            if entry.lineage_id not in behind
        ]
        return outcome


class ResumeSweep(PostgresService):
    """Approves the reviews that policy allows, reconsiders holds, and corrects the table.

    It is the safety net under the backlog agent, and runs every `sweep_seconds`. It also runs at
    once after a rebalance, and after a change that no transaction of this worker shows, such as an
    approval or a new policy.
    """

    def __init__(
        self,
        app: App,
        settings: Settings,
        backlog: BacklogAgent,
        on_commit: OnCommit,
        wake_replay: Callable[[], None],
    ) -> None:
        super().__init__("sweep", settings)
        self._swept_at = time.monotonic()
        metrics.SWEEP_AGE.set_function(lambda: time.monotonic() - self._swept_at)
        metrics.SWEEP_INTERVAL.set(settings.sweep_seconds)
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
        self._swept_at = time.monotonic()
        metrics.LAST_SWEEP.set(clock.now().timestamp())
        return swept
