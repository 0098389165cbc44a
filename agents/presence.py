"""The presence service: announces the devices that go offline or come back. Workers take turns."""

from tidegate.agents.runtime.service import PostgresService
from tidegate.db.periodic_tasks import claim_task
from tidegate.fleet.presence import check_presence
from tidegate.settings import Settings

_PERIOD_SECONDS = 10
# A stack that sweeps faster than the default, as in tests, also checks sooner.
_PERIOD_SWEEPS = 5


class PresenceWatch(PostgresService):
    def __init__(self, settings: Settings) -> None:
        super().__init__("presence", settings)
        self._period = min(_PERIOD_SECONDS, _PERIOD_SWEEPS * settings.sweep_seconds)

    async def step(self) -> float:
        if await self.call(claim_task, "presence", self._period):
            errors = await self.call(check_presence)
            self.backoff.keep_only(errors)
            for source, error in errors.items():
                self.backoff.record_failure(source, error)
        return self._period
