"""A lineage's staged rows, and its mirrored ones, with values as the device sent them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias

import msgspec
from rich.text import Text

from tidegate.answers import Json, Page, parse
from tidegate.client import Client
from tidegate.lineages.models import LineageView, MirroredRow, StagedRow
from tidegate.ui.tui import look
from tidegate.ui.tui.dialogs import Fields
from tidegate.ui.tui.listing import Listing
from tidegate.ui.tui.pages import Column

# Enter shows the rest.
_MAX_COLUMNS = 40
_WIDEST = 32

_Row: TypeAlias = StagedRow | MirroredRow

_OWN_COLUMNS: dict[str, Callable[[_Row], object]] = {
    "commit_seq": lambda item: item.commit_seq,
    "op": lambda item: item.op if isinstance(item, StagedRow) else None,
    "ts": lambda item: item.ts and msgspec.to_builtins(item.ts),
}


def _cell(row: Json, name: str) -> Text:
    if name not in row:
        return Text()
    return look.line(row[name], look.QUIET if row[name] is None else "", _WIDEST)


def _values(item: _Row) -> Json:
    """Return the device's columns. A delete has only its key."""
    if isinstance(item, MirroredRow):
        return item.row
    return item.pk if item.row is None else item.row


class Rows(Listing[_Row, Page[_Row]]):
    WHAT: ClassVar[str]
    ROUTE: ClassVar[str]
    PAGE: ClassVar[type[Page[Any]]]

    def __init__(self, client: Client, lineage: LineageView) -> None:
        super().__init__(client)
        self._lineage = lineage

    def fetch(self) -> Page[_Row]:
        path = f"/lineages/{self._lineage.id}/{self.ROUTE}"
        return parse(self.PAGE, self.client.get(path, **self.pages.paging))

    def key_of(self, item: _Row) -> int | str:
        return item.position if isinstance(item, StagedRow) else item.key

    def caption(self, page: Page[_Row]) -> str:
        lineage = self._lineage
        return f"{self.WHAT} of {lineage.source}/{lineage.device}/{lineage.source_table}"

    def columns(self, page: Page[_Row]) -> Sequence[Column[_Row]]:
        def own(name: str) -> Column[_Row]:
            return Column(name, lambda item: look.line(_OWN_COLUMNS[name](item), look.QUIET))

        def value(name: str) -> Column[_Row]:
            return Column(name, lambda item: _cell(_values(item), name))

        items = page.items
        present = [name for name, value_of in _OWN_COLUMNS.items() if any(map(value_of, items))]
        # A page may span two schemas.
        names = list(dict.fromkeys(name for item in items for name in _values(item)))
        return [*map(own, present), *map(value, names[:_MAX_COLUMNS])]

    def open(self, item: _Row) -> None:
        self.app.push_screen(Fields(f"commit_seq {item.commit_seq}", _values(item)))


class StagedRows(Rows):
    WHAT, ROUTE, PAGE = "Staged rows", "staged-rows", Page[StagedRow]


class MirrorRows(Rows):
    WHAT, ROUTE, PAGE = "Mirrored rows", "mirror-rows", Page[MirroredRow]
