"""The event feed, newest first. Its first page is live, and the others go back in time."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.api.models import Page, parse
from tidegate.client import Client
from tidegate.events.models import (
    ControlRequested,
    Event,
    GapRecorded,
    GenerationBegan,
    MaterializationFailed,
    Materialized,
    Paused,
    PresenceChanged,
    Resumed,
    ReviewApproved,
    ReviewQueued,
    ReviewRejected,
)
from tidegate.schemas.events import EVENT_TYPES, SegmentMaterialized
from tidegate.terminal import counted
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Fields
from tidegate.ui.tui.lineages import LineageDetail
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.reviews import ReviewDetail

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


def _describe(event: Event) -> tuple[str, str, str]:
    """Return a word for the event, its colour, and the rest in brief."""
    word = event.name
    match data := event.payload:
        case ControlRequested():
            return "control", look.ACCENT, f"{data.control_kind} at {data.server_watermark:,}"
        case Paused():
            colour = look.HOLD_COLOURS.get(data.hold, look.WARN)
            return "paused", colour, f"{data.hold}: {data.reason}"
        case Resumed():
            return "resumed", look.GOOD, f"{data.released_hold} released"
        case GenerationBegan():
            return "replaced", look.WARN, f"generation {data.generation} began"
        case GapRecorded():
            return "gap", look.BAD, data.detail
        case Materialized():
            rows = counted(data.row_count, "row")
            return "mirrored", look.QUIET, f"{rows}, up to {data.last_commit_seq:,}"
        case MaterializationFailed():
            return "failed", look.BAD, data.error
        case ReviewQueued():
            return word, look.WARN, f"review {data.review_id}, {data.classification}"
        case ReviewApproved() | ReviewRejected():
            colour = look.GOOD if word == "approved" else look.BAD
            return word, colour, f"review {data.review_id} by {data.actor}"
        case PresenceChanged():
            state = ("offline", look.WARN) if word == "went_offline" else ("online", look.GOOD)
            return *state, event.summary
    return word, "", ""  # From a newer server.


def _subject(event: Event) -> Text:
    return look.line(f"{event.source}/{event.device or '*'}/{event.source_table}".removesuffix("/"))


_COLUMNS: Sequence[Column[Event]] = (
    Column("Time", lambda event: Text(look.clock(event.occurred_at), look.QUIET)),
    Column("Event", lambda event: look.line(*_describe(event)[:2])),
    Column("Lineage", _subject, elastic=True),
    Column("Detail", lambda event: look.line(_describe(event)[2]), elastic=True),
)


class EventFeed(Listing[Event, Page[Event]]):
    FEED = True
    PROMPT = "source, source/device or source/device/table, in full; * for any"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "next_type", "Type"),
        Binding("g", "go", "Go to lineage or review"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._wanted = next(iter(_TYPES))

    def fetch(self) -> Page[Event]:
        names = zip(("source", "device", "source_table"), self.search.split("/", 2), strict=False)
        wanted = {part: name for part, name in names if name not in ("", "*")}
        page = self.client.get(
            "/events", order="newest", type=_TYPES[self._wanted], **wanted, **self.pages.paging
        )
        return parse(Page[Event], page)

    def key_of(self, item: Event) -> int:
        return item.position

    def caption(self, page: Page[Event]) -> str:
        return f"{self._wanted}, newest first"

    def columns(self, page: Page[Event]) -> Sequence[Column[Event]]:
        return _COLUMNS

    def open(self, item: Event) -> None:
        self.app.push_screen(Fields(item.type, item.data))

    def action_next_type(self) -> None:
        self._wanted = next_choice(list(_TYPES), self._wanted)
        self.start_over()

    def action_go(self) -> None:
        match self.pages.selected:
            case Event(data={"lineage_id": int(number)}):
                self.app.push_screen(LineageDetail(self.client, number))
            case Event(data={"review_id": int(number)}):
                self.app.push_screen(ReviewDetail(self.client, number))
