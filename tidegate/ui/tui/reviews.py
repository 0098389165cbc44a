"""The list of schema reviews."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.api.models import Page, parse
from tidegate.client import Client
from tidegate.reviews.models import Review
from tidegate.ui.tui import look
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column
from tidegate.ui.tui.review import ReviewDetail, classification

_STATUSES = ("queued", "rejected", "approved")

_COLUMNS: Sequence[Column[Review]] = (
    Column("Id", lambda review: Text(str(review.id), look.QUIET), right=True),
    Column("Source", lambda review: look.line(review.source), elastic=True),
    Column("Table", lambda review: look.line(review.source_table), elastic=True),
    Column("Change", classification),
    Column("Devices", lambda review: look.number(review.device_count), right=True),
    Column("Staged", lambda review: look.number(review.staged_rows), right=True),
    Column("Queued", lambda review: Text(look.ago(review.created_at)), right=True, needs=100),
    Column("Decided by", lambda r: look.line(r.decided_by or ""), elastic=True, needs=120),
)


class ReviewList(Listing[Review, Page[Review]]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_status", "Status")]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._status = _STATUSES[0]

    def fetch(self) -> Page[Review]:
        page = self.client.get("/schema-reviews", status=self._status, **self.pages.paging)
        return parse(Page[Review], page)

    def key_of(self, item: Review) -> int:
        return item.id

    def caption(self, page: Page[Review]) -> str:
        return f"{self._status.title()} schema reviews"

    def columns(self, page: Page[Review]) -> Sequence[Column[Review]]:
        return _COLUMNS

    def open(self, item: Review) -> None:
        self.app.push_screen(ReviewDetail(self.client, item.id))

    def action_next_status(self) -> None:
        self._status = next_choice(_STATUSES, self._status)
        self.start_over()
