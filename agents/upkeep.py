"""The periodic services that move no rows. They need no partition, so workers take turns."""

from tidegate.access.row_security import follow_all_mirrors
from tidegate.agents.runtime.service import PostgresService
from tidegate.completeness.announcing import announce_completeness
from tidegate.completeness.store import settle
from tidegate.db.periodic_tasks import claim_task
from tidegate.fleet.presence import check_presence
from tidegate.retention.maintenance import MirrorMaintenance
from tidegate.retention.own_tables import delete_expired
from tidegate.reviews.upkeep import keep_values
from tidegate.revocations.keeper import ROUND_SECONDS, Keeper
from tidegate.settings import Settings

_PRESENCE_SECONDS = 10
# A stack that sweeps faster than the default, as in tests, also checks sooner.
_PRESENCE_SWEEPS = 5
_SETTLE_SECONDS = 2.5
_RETENTION_SECONDS = 30
# A stack that sweeps faster than the default, as in tests, also deletes sooner.
_RETENTION_SWEEPS = 15
# Between two steps on users' tables, which leaves Postgres time for ingest.
_PAUSE_SECONDS = 0.05


class PresenceWatch(PostgresService):
    """Announces the devices that go offline or come back, and how far each source is complete."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("presence", settings)
        self._period = min(_PRESENCE_SECONDS, _PRESENCE_SWEEPS * settings.sweep_seconds)

    async def step(self) -> float:
        if await self.call(claim_task, "settle", _SETTLE_SECONDS):
            await self.call(settle)
        if await self.call(claim_task, "presence", self._period):
            errors = await self.call(check_presence)
            self.backoff.keep_only(errors)
            for source, error in errors.items():
                self.backoff.record_failure(source, error)
            await self.call(announce_completeness, errors.keys())
        return min(self._period, _SETTLE_SECONDS)


class Retention(PostgresService):
    """Deletes what has outlived its retention, and makes mirrors' partitions.

    It also carries the mirrors' row security, columns and indexes to the tables beside them,
    and counts the values that do not fit their columns.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__("retention", settings)
        self._period = min(_RETENTION_SECONDS, _RETENTION_SWEEPS * settings.sweep_seconds)
        self._short_period = min(self._period, 2 * settings.sweep_seconds)
        self._mirrors = MirrorMaintenance(min_rest_seconds=self._period / 2)
        self._more_left = self._more_in_mirrors = False

    async def step(self) -> float:
        if await self.call(claim_task, "row_security", self._short_period):
            await self.call(follow_all_mirrors)
        if await self.call(claim_task, "values", self._short_period):
            await self.call(keep_values)
        is_turn = await self.call(claim_task, "retention", self._period)
        if is_turn or self._more_left:
            self._more_left = await self.call(delete_expired, self.settings)
        if is_turn or self._more_in_mirrors:
            self._more_in_mirrors = await self.call(self._mirrors.step)
        if self._more_left:
            return 0
        return _PAUSE_SECONDS if self._more_in_mirrors else self._short_period


class RecordKeeper(PostgresService):
    """Runs the keeper, for which every other service waits when Postgres may have gone back."""

    waits_for_record = False

    def __init__(self, settings: Settings) -> None:
        super().__init__("revocations", settings)
        self._keeper = Keeper(settings)

    async def step(self) -> float:
        await self.call(self._keeper.keep)
        return ROUND_SECONDS
