"""The service that keeps the record of revocations, and applies it after a restore."""

from tidegate.agents.runtime.service import PostgresService
from tidegate.revocations.keeper import ROUND_SECONDS, Keeper
from tidegate.settings import Settings


class RecordKeeper(PostgresService):
    """Runs the keeper, for which every other service waits when Postgres may have gone back."""

    waits_for_record = False

    def __init__(self, settings: Settings) -> None:
        super().__init__("revocations", settings)
        self._keeper = Keeper(settings)

    async def step(self) -> float:
        await self.call(self._keeper.keep)
        return ROUND_SECONDS
