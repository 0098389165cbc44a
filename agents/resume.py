"""The resume service: has Postgres confirm the resumes that the backlog agent starts."""

import random
from collections import defaultdict

from msgspec.structs import replace

from tidegate.agents.runtime.service import OnCommit, PostgresService
from tidegate.errors import NotFound
from tidegate.holds.resume import reconsider_holds
from tidegate.holds.rules.backlog import Backlog
from tidegate.ingest.unit_of_work import Outcome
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
