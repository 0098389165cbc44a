"""A source's publications, and one publication's rollout."""

from collections.abc import Sequence
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from tidegate.answers import Page, parse
from tidegate.client import Client
from tidegate.publications.models import Delivery, PublicationView
from tidegate.ui import progress, wording
from tidegate.ui.tui import look
from tidegate.ui.tui.devices import DeviceDetail
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column

_RELEASES_SHOWN = 3


def _latest(publication: PublicationView) -> Text:
    return look.line("".join(map(progress.release_name, publication.releases[:1])))


_PUBLICATIONS: Sequence[Column[PublicationView]] = (
    Column("Name", lambda each: look.line(each.name), elastic=True),
    Column("State", lambda each: look.said(progress.rollout_state(each))),
    Column("Release", _latest, elastic=True),
    Column("Devices", lambda each: look.line(progress.rollout_progress(each)), elastic=True),
)
_DELIVERIES: Sequence[Column[Delivery]] = (
    Column("Device", lambda each: look.line(each.device), elastic=True),
    Column("State", lambda each: look.said(progress.delivery_state(each))),
    Column("Wanted", lambda each: look.line(each.wanted_release or ""), right=True),
    Column("Applied", lambda each: look.line(each.applied_release or ""), right=True),
    Column("Error", lambda each: look.line(each.error or ""), elastic=True),
)


class PublicationList(Listing[PublicationView, Page[PublicationView]]):
    def __init__(self, client: Client, source: str) -> None:
        super().__init__(client)
        self._source = source

    def fetch(self) -> Page[PublicationView]:
        listed = self.client.get(f"/sources/{self._source}/publications")
        return parse(Page[PublicationView], self.pages.cut(listed["items"]))

    def key_of(self, item: PublicationView) -> str:
        return item.name

    def caption(self, page: Page[PublicationView]) -> str:
        return f"Publications of {self._source}"

    def columns(self, page: Page[PublicationView]) -> Sequence[Column[PublicationView]]:
        return _PUBLICATIONS

    def open(self, item: PublicationView) -> None:
        self.app.push_screen(Rollout(self.client, item.source, item.name))


class _RolloutPage(Page[Delivery]):
    items: list[Delivery]
    publication: PublicationView


class Rollout(Listing[Delivery, _RolloutPage]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_state", "State")]

    def __init__(self, client: Client, source: str, name: str) -> None:
        super().__init__(client)
        self._source, self._path = source, f"/sources/{source}/publications/{name}"
        self._state: str | None = None

    def body(self) -> ComposeResult:
        yield Static(id="attention")
        yield from super().body()

    def fetch(self) -> _RolloutPage:
        page = self.client.get(f"{self._path}/devices", state=self._state, **self.pages.paging)
        return parse(_RolloutPage, page | {"publication": self.client.get(self._path)})

    def display_answer(self, answer: _RolloutPage) -> None:
        super().display_answer(answer)
        shown = answer.publication
        name = look.line(f"{shown.source}/{shown.name}", "bold")
        state = look.said(progress.rollout_state(shown))
        releases = look.grid(
            (
                look.line(f"Release {progress.release_name(each)}"),
                look.line(f"{wording.ago(each.created_at)}, by {each.created_by}", look.QUIET),
            )
            for each in shown.releases[:_RELEASES_SHOWN]
        )
        title = Text("  ").join([name, state, look.line(progress.rollout_progress(shown))])
        notes = map(look.said, progress.rollout_notes(shown))
        self.query_one("#attention", Static).update(Group(title, *notes, releases))

    def key_of(self, item: Delivery) -> str:
        return item.device

    def caption(self, page: _RolloutPage) -> str:
        return f"Devices ({self._state})" if self._state else "Devices"

    def columns(self, page: _RolloutPage) -> Sequence[Column[Delivery]]:
        return _DELIVERIES

    def open(self, item: Delivery) -> None:
        self.app.push_screen(DeviceDetail(self.client, self._source, item.device))

    def action_next_state(self) -> None:
        self._state = next_choice([None, *reversed(progress.DELIVERY_TONES)], self._state)
        self.start_over()
