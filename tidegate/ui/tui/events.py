"""The event feed, newest first. Its first page is live, and the others go back in time."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.answers import Page, parse
from tidegate.client import Client
from tidegate.events.models import PublishedEvent
from tidegate.schemas.events import EVENT_TYPES, SegmentMaterialized
from tidegate.ui import wording
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Fields
from tidegate.ui.tui.lineages import LineageDetail
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.reviews import ReviewScreen

_TYPES: dict[str, list[str]] = {
    "Events": [],
    "Events other than mirror writes": [
        e.TYPE for e in EVENT_TYPES if e is not SegmentMaterialized
    ],
    "Pauses and resumes": ["ingestion_paused", "ingestion_resumed", "edge_ingest_control"],
    "Failed mirror writes": ["materialization_failed"],
    "Events of schema reviews": ["edge_schema_review"],
    "Devices going offline and coming back": ["edge_device"],
}


def _subject(event: PublishedEvent) -> Text:
    return look.line(f"{event.source}/{event.device or '*'}/{event.source_table}".removesuffix("/"))


_COLUMNS: Sequence[Column[PublishedEvent]] = (
    Column("Time", lambda event: Text(look.clock(event.occurred_at), look.QUIET)),
    Column("Event", lambda event: look.said(wording.event_title(event))),
    Column("Lineage", _subject, elastic=True),
    Column("Detail", lambda event: look.line(event.summary), elastic=True),
)


class EventFeed(Listing[PublishedEvent, Page[PublishedEvent]]):
    FEED = True
    PROMPT = "source, source/device or source/device/table, in full; * for any"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "next_type", "Type"),
        Binding("g", "go", "Go to lineage or review"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._wanted = next(iter(_TYPES))

    def fetch(self) -> Page[PublishedEvent]:
        names = zip(("source", "device", "source_table"), self.search.split("/", 2), strict=False)
        wanted = {part: name for part, name in names if name not in ("", "*")}
        page = self.client.get(
            "/events", order="newest", type=_TYPES[self._wanted], **wanted, **self.pages.paging
        )
        return parse(Page[PublishedEvent], page)

    def key_of(self, item: PublishedEvent) -> int:
        return item.position

    def caption(self, page: Page[PublishedEvent]) -> str:
        return f"{self._wanted}, newest first"

    def columns(self, page: Page[PublishedEvent]) -> Sequence[Column[PublishedEvent]]:
        return _COLUMNS

    def open(self, item: PublishedEvent) -> None:
        self.app.push_screen(Fields(item.type, item.data))

    def action_next_type(self) -> None:
        self._wanted = next_choice(list(_TYPES), self._wanted)
        self.start_over()

    def action_go(self) -> None:
        match self.pages.selected:
            case PublishedEvent(data={"lineage_id": int(number)}):
                self.app.push_screen(LineageDetail(self.client, number))
            case PublishedEvent(data={"review_id": int(number)}):
                self.app.push_screen(ReviewScreen(self.client, number))
