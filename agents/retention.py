"""The retention service: deletes what has outlived its retention, and makes mirrors' partitions.

It also copies the mirrors' row security to the tables beside them. Workers take turns at it.
"""

from tidegate.access.row_security import follow_all_mirrors
from tidegate.agents.runtime.service import PostgresService
from tidegate.db.periodic_tasks import claim_task
from tidegate.retention.maintenance import MirrorMaintenance
from tidegate.retention.own_tables import delete_expired
from tidegate.settings import Settings

_PERIOD_SECONDS = 30
# A stack that sweeps faster than the default, as in tests, also deletes sooner.
_PERIOD_SWEEPS = 15
# Between two steps on users' tables, which leaves Postgres time for ingest.
_PAUSE_SECONDS = 0.05


class Retention(PostgresService):
    """Claims the periodic task, and then deletes expired rows until none are left."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("retention", settings)
        self._period = min(_PERIOD_SECONDS, _PERIOD_SWEEPS * settings.sweep_seconds)
        self._short_period = min(self._period, 2 * settings.sweep_seconds)
        self._mirrors = MirrorMaintenance(min_rest_seconds=self._period / 2)
        self._more_left = self._more_in_mirrors = False

    async def step(self) -> float:
        if await self.call(claim_task, "row_security", self._short_period):
            await self.call(follow_all_mirrors)
        is_turn = await self.call(claim_task, "retention", self._period)
        if is_turn or self._more_left:
            self._more_left = await self.call(delete_expired, self.settings)
        if is_turn or self._more_in_mirrors:
            self._more_in_mirrors = await self.call(self._mirrors.step)
        if self._more_left:
            return 0
        return _PAUSE_SECONDS if self._more_in_mirrors else self._short_period
