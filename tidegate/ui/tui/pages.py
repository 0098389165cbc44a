"""A table that holds one screenful of a list, so that a long list costs no more than a short."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.widgets import DataTable

from tidegate.answers import Json, M, Page
from tidegate.ui.tui import look

_PADDING = 2
_NARROWEST = 6


@dataclass(frozen=True)
class Column(Generic[M]):
    title: str
    cell: Callable[[M], Text]
    right: bool = False
    elastic: bool = False
    """Whether it may be cut when the terminal is too narrow."""
    needs: int = 0
    """The narrowest terminal that shows it."""


class Pages(DataTable[Text], Generic[M]):
    """Shows one page of a list. Its screen fetches with `paging`, and hands the answer to `fill`.

    `reload` is called when `paging` has changed. In a `feed`, a cursor at the top stays there.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "select_cursor", "Open"),
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("home", "scroll_top", show=False),
        Binding("end", "scroll_bottom", show=False),
    ]

    def __init__(
        self, key: Callable[[M], object], reload: Callable[[], None], *, feed: bool
    ) -> None:
        super().__init__(cursor_type="row", cursor_foreground_priority="renderable")
        self.items: list[M] = []
        self._raw_items: list[Json] = []
        self._key, self._reload, self._feed = key, reload, feed
        self._room = Size()
        self._cursors: list[str | None] = [None]  # Of each page up to this one.
        self._next: str | None = None
        self._landing: int | None = 0  # The row to go to, while a turn waits for its answer.
        self._drawn: object = None

    @property
    def paging(self) -> Json:
        # One line is the header's, and one is kept for a scroll bar.
        return {"limit": min(max(self._room.height - 2, 1), 1000), "cursor": self._cursors[-1]}

    @property
    def selected(self) -> M | None:
        """The item under the cursor."""
        return self.items[self.cursor_row] if self.items else None

    @property
    def chosen(self) -> Json | None:
        """The item under the cursor, as the API sent it."""
        return self._raw_items[self.cursor_row] if self.items else None

    @property
    def place(self) -> str:
        """Which page this is, in words. It is empty if the list has only one."""
        page = len(self._cursors)
        return f"page {page}, more below" if self._next else f"page {page}, last" * (page > 1)

    def cut(self, items: list[Json]) -> Json:
        """Make the present page from a short list that the API sends whole."""
        start = int(self.paging["cursor"] or 0)
        end = start + self.paging["limit"]
        return {"items": items[start:end], "next": str(end) if end < len(items) else None}

    def fill(self, page: Page[M], columns: Sequence[Column[M]]) -> None:
        if not page.items and len(self._cursors) > 1:  # Its items have gone.
            self._turn(self._cursors[:-1], -1)
            return
        row = self._row_among(page.items)
        self.items, self._next, self._landing = page.items, page.next, None
        self._raw_items = page.raw["items"]
        self._draw([column for column in columns if column.needs <= self.size.width])
        self.move_cursor(row=row, scroll=False)

    def on_resize(self) -> None:
        if self.size != self._room:  # New content is reported as a resize too.
            self._room = self.size
            self._reload()

    def action_cursor_down(self) -> None:
        if self.cursor_row < len(self.items) - 1:
            super().action_cursor_down()
        else:
            self.action_page_down()

    def action_cursor_up(self) -> None:
        if self.cursor_row > 0:
            super().action_cursor_up()
        elif self._landing is None and len(self._cursors) > 1:
            self._turn(self._cursors[:-1], -1)

    def action_page_down(self) -> None:
        if self._next is None:
            self.action_scroll_bottom()
        elif self._landing is None:
            self._turn([*self._cursors, self._next], 0)

    def action_page_up(self) -> None:
        self._turn(self._cursors[:-1] or [None], 0)

    def action_scroll_top(self) -> None:
        self._turn([None], 0)

    def on_mouse_scroll_down(self) -> None:
        self.action_cursor_down()

    def on_mouse_scroll_up(self) -> None:
        self.action_cursor_up()

    def _turn(self, cursors: list[str | None], landing: int) -> None:
        self._cursors, self._landing = cursors, landing
        self._reload()

    def _row_among(self, items: list[M]) -> int:
        """Return the row for the cursor, which stays with its item when others come and go."""
        if self._landing is not None:
            return self._landing % (len(items) or 1)
        keys, selected = [self._key(item) for item in items], self.selected
        if selected and self._key(selected) in keys and (self.cursor_row or not self._feed):
            return keys.index(self._key(selected))
        return self.cursor_row

    def _draw(self, columns: list[Column[M]]) -> None:
        rows = [[look.line(column.title, width=40) for column in columns]]
        rows += [[column.cell(item) for column in columns] for item in self.items]
        widths = [max(text.cell_len for text in cells) for cells in zip(*rows, strict=True)]
        elastic = [n for n, column in enumerate(columns) if column.elastic]
        while elastic and sum(widths) + _PADDING * len(widths) > self.size.width:
            if widths[widest := max(elastic, key=widths.__getitem__)] <= _NARROWEST:
                break
            widths[widest] -= 1
        for row in rows:
            for text, column, width in zip(row, columns, widths, strict=True):
                text.truncate(width, overflow="ellipsis")
                text.align("right" if column.right else "left", width)
        drawn = [[text.markup for text in row] for row in rows]
        if drawn != self._drawn:
            self._drawn, scrolled = drawn, self.scroll_x
            self.clear(columns=True)
            for title, width in zip(rows[0], widths, strict=True):
                self.add_column(title, width=width)
            self.add_rows(rows[1:])
            self.scroll_x = self.scroll_target_x = scrolled
