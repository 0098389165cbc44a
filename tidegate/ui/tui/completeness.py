"""How complete a source is, and which devices hold it back."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from tidegate.answers import Page, parse
from tidegate.client import Client
from tidegate.completeness.models import Completeness, Laggard
from tidegate.ui import progress, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.devices import DeviceDetail
from tidegate.ui.tui.listing import Listing
from tidegate.ui.tui.pages import Column

_COLUMNS: Sequence[Column[Laggard]] = (
    Column("Device", lambda each: look.line(each.device), elastic=True),
    Column("Complete through", lambda e: look.said(progress.completeness(e.complete_through))),
    Column("Last seen", lambda each: Text(wording.ago(each.last_seen_at)), right=True),
    Column("Tables", lambda each: look.line(", ".join(each.tables)), elastic=True),
)


class _LaggardPage(Page[Laggard]):
    items: list[Laggard]
    whole: Completeness


class Laggards(Listing[Laggard, _LaggardPage]):
    def __init__(self, client: Client, source: str) -> None:
        super().__init__(client)
        self._source = source

    def body(self) -> ComposeResult:
        yield Static(id="attention")
        yield from super().body()

    def fetch(self) -> _LaggardPage:
        whole = self.client.get(f"/sources/{self._source}/completeness")
        return parse(_LaggardPage, self.pages.cut(whole["laggards"]) | {"whole": whole})

    def display_answer(self, answer: _LaggardPage) -> None:
        super().display_answer(answer)
        whole = answer.whole
        said = progress.completeness_in_full(
            whole.complete_through, whole.unproven, whole.never_seen
        )
        self.query_one("#attention", Static).update(look.said(said))

    def key_of(self, item: Laggard) -> str:
        return item.device

    def caption(self, page: _LaggardPage) -> str:
        count = f"{len(page.whole.laggards)} of {page.whole.behind:,}"
        return f"The devices of {self._source} that are furthest behind, {count}"

    def columns(self, page: _LaggardPage) -> Sequence[Column[Laggard]]:
        return _COLUMNS

    def open(self, item: Laggard) -> None:
        self.app.push_screen(DeviceDetail(self.client, self._source, item.device))
