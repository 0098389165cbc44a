"""The jobs service: takes the steps of running jobs in turn, apart from ingest and replay."""

from tidegate.agents.runtime.service import PostgresService
from tidegate.jobs.runner import run_next
from tidegate.settings import Settings

_POLL_SECONDS = 0.5


class JobLane(PostgresService):
    """Any worker may take a step of any job, so a job outlasts the worker that began it."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("jobs", settings)

    async def step(self) -> float:
        return 0 if await self.call(run_next) else _POLL_SECONDS
