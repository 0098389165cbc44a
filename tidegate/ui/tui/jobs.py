"""The list of jobs."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.answers import Page, parse
from tidegate.client import Client
from tidegate.jobs.models import Job
from tidegate.ui import progress, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Fields
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column

_STATES = {None: "Jobs, newest first", "running": "Running jobs", "failed": "Failed jobs"}
_COLUMNS: Sequence[Column[Job]] = (
    Column("Id", lambda job: look.line(job.id), right=True),
    Column("Kind", lambda job: look.line(job.kind)),
    Column("On", lambda job: look.line(progress.job_target(job)), elastic=True),
    Column("State", lambda job: look.said(progress.job_state(job))),
    Column("Progress", lambda job: look.line(progress.job_progress(job)), elastic=True),
    Column("Began", lambda job: Text(wording.ago(job.created_at)), right=True, needs=100),
    Column("Error", lambda job: look.line(job.error or "", look.BAD), elastic=True, needs=120),
)


class JobList(Listing[Job, Page[Job]]):
    FEED = True
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_state", "State")]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._state: str | None = None

    def fetch(self) -> Page[Job]:
        return parse(Page[Job], self.client.get("/jobs", state=self._state, **self.pages.paging))

    def key_of(self, item: Job) -> int:
        return item.id

    def caption(self, page: Page[Job]) -> str:
        return _STATES[self._state]

    def columns(self, page: Page[Job]) -> Sequence[Column[Job]]:
        return _COLUMNS

    def open(self, item: Job) -> None:
        self.app.push_screen(Fields(f"Job {item.id}", self.pages.chosen or {}))

    def action_next_state(self) -> None:
        self._state = next_choice(list(_STATES), self._state)
        self.start_over()
