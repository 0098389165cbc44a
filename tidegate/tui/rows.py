"""A lineage's staged rows, and its mirrored ones, with values as the device sent them."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text

from tidegate.client import Client, Json
from tidegate.tui import look
from tidegate.tui.dialogs import Fields
from tidegate.tui.listing import Listing
from tidegate.tui.pages import Column

# Enter shows the rest.
_MOST_COLUMNS = 40
_WIDEST = 32


def _cell(row: Json, name: str) -> Text:
    if name not in row:
        return Text()
    return look.line(row[name], look.QUIET if row[name] is None else "", _WIDEST)


def _values(item: Json) -> Json:
    """A delete has only its key."""
    values: Json = item.get("pk", {}) if item["row"] is None else item["row"]
    return values


class Rows(Listing):
    WHAT: ClassVar[str]
    ROUTE: ClassVar[str]

    def __init__(self, client: Client, lineage: Json) -> None:
        super().__init__(client)
        self._lineage = lineage

    def fetch(self) -> Json:
        path = f"/lineages/{self._lineage['id']}/{self.ROUTE}"
        page: Json = self.client.get(path, **self.pages.paging)
        return page

    def caption(self, page: Json) -> str:
        return self.WHAT + " of {source}/{device}/{source_table}".format_map(self._lineage)

    def columns(self, page: Json) -> Sequence[Column]:
        def own(name: str) -> Column:
            return Column(name, lambda item: look.line(item[name], look.QUIET))

        def value(name: str) -> Column:
            return Column(name, lambda item: _cell(_values(item), name))

        items = page["items"]
        present = [name for name in ("commit_seq", "op", "ts") if any(i.get(name) for i in items)]
        # A page may span two schemas.
        names = list(dict.fromkeys(name for item in items for name in _values(item)))
        return [*map(own, present), *map(value, names[:_MOST_COLUMNS])]

    def open(self, item: Json) -> None:
        self.app.push_screen(Fields(f"commit_seq {item['commit_seq']}", _values(item)))


class StagedRows(Rows):
    WHAT, ROUTE, KEY = "Staged rows", "staged-rows", "position"


class MirrorRows(Rows):
    WHAT, ROUTE, KEY = "Mirrored rows", "mirror-rows", "key"
