"""The retention service: deletes what has outlived its retention, on one worker at a time."""

from tidegate.agents.runtime.service import PostgresService
from tidegate.settings import Settings
from tidegate.store.periodic_tasks import claim_task
from tidegate.store.retention import delete_expired

_PERIOD_SECONDS = 30
# A stack that sweeps faster than the default, as in tests, also deletes sooner.
_PERIOD_SWEEPS = 15


class Retention(PostgresService):
    """Claims the periodic task, and then deletes expired rows until none are left."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("retention", settings)
        self._period = min(_PERIOD_SECONDS, _PERIOD_SWEEPS * settings.sweep_seconds)
        self._more_left = False

    async def step(self) -> float:
        if self._more_left or await self.call(claim_task, "retention", self._period):
            self._more_left = await self.call(delete_expired, self.settings)
        return 0 if self._more_left else self._period
