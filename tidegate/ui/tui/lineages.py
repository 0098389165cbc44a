"""The list of lineages."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from tidegate.api.models import Json, Page, parse
from tidegate.client import Client
from tidegate.lineages.models import Lineage
from tidegate.lineages.rules.state import Hold
from tidegate.terminal import size
from tidegate.ui.tui import look
from tidegate.ui.tui.lineage import LineageDetail
from tidegate.ui.tui.listing import Listing, next_choice
from tidegate.ui.tui.pages import Column

_FILTERS: dict[str, Json] = {
    "Lineages": {},
    "Paused lineages": {"status": "paused"},
    **{f"Lineages held for {hold}": {"hold": hold.value} for hold in Hold},
    "Lineages with a gap": {"open_gaps": "true"},
    "Lineages with a materialization error": {"error": ""},
    "Active lineages": {"status": "active"},
}


def _state(lineage: Lineage) -> Text:
    if not lineage.holds and lineage.materialization_last_error is not None:
        return Text("failing", look.BAD)
    return look.holds(lineage.states)


_COLUMNS: Sequence[Column[Lineage]] = (
    Column("Source", lambda each: look.line(each.source), elastic=True),
    Column("Device", lambda each: look.line(each.device), elastic=True),
    Column("Table", lambda each: look.line(each.source_table), elastic=True),
    Column("State", _state, elastic=True),
    Column("Staged", lambda each: look.number(each.staged_rows), right=True),
    Column("Size", lambda each: Text(size(each.staged_bytes)), right=True, needs=120),
    Column("Backlog", lambda each: look.gauge(each.share_of_cap, 6)),
    Column("Watermark", lambda each: look.number(each.server_watermark), right=True, needs=100),
    Column("Last batch", lambda each: Text(look.ago(each.last_batch_at)), right=True, needs=110),
)


class LineageList(Listing[Lineage, Page[Lineage]]):
    PROMPT = "any part of source/device/table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "next_filter", "State")]

    def __init__(
        self, client: Client, source: str | None = None, device: str | None = None
    ) -> None:
        super().__init__(client)
        self._source, self._device, self._wanted = source, device, next(iter(_FILTERS))

    def fetch(self) -> Page[Lineage]:
        wanted = _FILTERS[self._wanted] | {"source": self._source, "search": self.search or None}
        page = self.client.get("/lineages", device=self._device, **wanted, **self.pages.paging)
        return parse(Page[Lineage], page)

    def key_of(self, item: Lineage) -> int:
        return item.id

    def caption(self, page: Page[Lineage]) -> str:
        where = "/".join(filter(None, [self._source, self._device]))
        return f"{self._wanted} in {where}" if where else self._wanted

    def columns(self, page: Page[Lineage]) -> Sequence[Column[Lineage]]:
        return _COLUMNS[1:] if self._source else _COLUMNS

    def open(self, item: Lineage) -> None:
        self.app.push_screen(LineageDetail(self.client, item.id))

    def action_next_filter(self) -> None:
        self._wanted = next_choice(list(_FILTERS), self._wanted)
        self.start_over()
