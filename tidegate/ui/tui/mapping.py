"""The boxes in which an operator changes a review's mapping and chooses its indexes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.coordinate import Coordinate
from textual.screen import ModalScreen
from textual.widgets import DataTable, Input, SelectionList, Static

from tidegate.answers import Json
from tidegate.mirror.rules.mapping import ColumnType, Interval
from tidegate.reviews.models import OfferedIndexView, ReviewDetail
from tidegate.schemas.readings import NUMBER_READINGS
from tidegate.ui.tui import look

_TYPES = [kind.value for kind in ColumnType]
_INTERVALS = [Interval.MONTH, Interval.WEEK, Interval.DAY, Interval.YEAR, None]
_KEYS = "n Name · t Type · o Offer · i Ignore · m Table · p Partition · s Stale"


@dataclass(frozen=True)
class Edits:
    """An operator's changes to a proposal, with columns by the device's names."""

    table: str | None = None
    columns: dict[str, Json] = field(default_factory=dict)
    allow_stale_views: bool = False
    partition: Json | None = None
    indexes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self != Edits()

    def with_column(self, name: str, /, **choice: object) -> "Edits":
        return replace(self, columns=self.columns | {name: self.columns.get(name, {}) | choice})

    def body(self) -> Json:
        """Return them as the routes that preview and approve take them."""
        return {name: value for name, value in vars(self).items() if value}


class MappingEditor(ModalScreen[None]):
    """Lists a review's columns to be renamed, retyped or ignored. On Enter it calls `then`."""

    AUTO_FOCUS = "DataTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "ask('name')"),
        Binding("m", "ask('table')"),
        Binding("t", "next_type"),
        Binding("o", "next_offer"),
        Binding("i", "toggle_ignored"),
        Binding("p", "next_partition"),
        Binding("r", "next_reading"),
        Binding("s", "toggle_stale_views"),
        Binding("enter", "confirm", priority=True),
        Binding("escape", "cancel"),
    ]

    def __init__(self, review: ReviewDetail, edits: Edits, then: Callable[[Edits], None]) -> None:
        super().__init__()
        self._no_partition, self._offers = review.no_partition, review.offers
        self._edits, self._then = edits, then
        self._names = [column.name for column in review.columns]
        mapping = review.proposal or review.mapping
        self._table = mapping.table if mapping else review.source_table
        self._mapped = {each.source: each for each in mapping.columns} if mapping else {}
        self._ignored = set(mapping.ignored if mapping else ())
        self._is_telemetry = review.kind == "telemetry"
        self._asking: str | None = None
        self._caption, self._list = Static(), DataTable[Text](cursor_type="row")
        self._input = Input(max_length=63, compact=True)
        self._input.display = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Edit the mapping", _KEYS
            yield from (self._caption, self._list, self._input)

    def on_mount(self) -> None:
        self._list.add_columns("Column", "In the mirror", "Type")
        self._list.add_rows(map(self._cells, self._names))
        self._change(self._edits)

    def action_ask(self, what: str) -> None:
        self._asking, self._input.display = what, True
        self._input.value = ""
        self._input.placeholder = "Mirror table" if what == "table" else "Its name in the mirror"
        self.set_focus(self._input)

    def action_next_type(self) -> None:
        now = self._type(self._column)
        following = _TYPES[(_TYPES.index(now) + 1) % len(_TYPES)] if now in _TYPES else _TYPES[0]
        choice: Json = {"type": following, "ignore": False}
        if self._edits.columns.get(self._column, {}).get("reading"):
            choice["reading"] = None
        self._change(self._edits.with_column(self._column, **choice))

    def action_next_offer(self) -> None:
        """Take each of the types and readings that the review offers for the column, in turn."""
        offered = [(o.type, o.reading) for o in self._offers if o.column == self._column]
        if not offered:
            self.notify("Its values suggest no other type.")
            return
        choice = self._edits.columns.get(self._column, {})
        now = (choice.get("type"), choice.get("reading"))
        place = next((n + 1 for n, each in enumerate(offered) if each == now), 0)
        kind, reading = offered[place % len(offered)]
        self._change(
            self._edits.with_column(self._column, type=kind, reading=reading, ignore=False)
        )

    def action_toggle_ignored(self) -> None:
        ignore = not self._is_ignored(self._column)
        self._change(self._edits.with_column(self._column, ignore=ignore))

    def action_next_partition(self) -> None:
        """Partition by the column, or telemetry by `_ts`: with each interval in turn, then not."""
        if self._no_partition and not self._edits.partition:
            self.notify(self._no_partition, markup=False)
            return
        column, now = "_ts" if self._is_telemetry else self._column, self._edits.partition
        position = _INTERVALS.index(now["interval"]) + 1 if now and now["column"] == column else 0
        interval = _INTERVALS[position]
        chosen = {"column": column, "interval": interval} if interval else None
        self._change(replace(self._edits, partition=chosen))

    def action_next_reading(self) -> None:
        """Say what the numbers of the partitioning column count: each reading in turn."""
        if now := self._edits.partition:
            readings = [None, *NUMBER_READINGS, None]
            following = readings[readings.index(now.get("reading")) + 1]
            self._change(replace(self._edits, partition=now | {"reading": following}))

    def action_toggle_stale_views(self) -> None:
        self._change(replace(self._edits, allow_stale_views=not self._edits.allow_stale_views))

    def action_confirm(self) -> None:
        if self._asking is None:
            if self.is_active:  # A second Enter may already be waiting.
                self.dismiss()
                self._then(self._edits)
            return
        if (name := self._input.value.strip()) and self._asking == "table":
            self._change(replace(self._edits, table=name))
        elif name:
            self._change(self._edits.with_column(self._column, name=name, ignore=False))
        self.action_cancel()

    def action_cancel(self) -> None:
        if self._asking is None:
            self.dismiss()
            return
        self._asking, self._input.display = None, False
        self.set_focus(self._list)

    @property
    def _column(self) -> str:
        return self._names[self._list.cursor_row]

    def _change(self, edits: Edits) -> None:
        self._edits = edits
        stale = ", even if views go stale" if edits.allow_stale_views else ""
        cut = ", by {column} and {interval}".format(**edits.partition) if edits.partition else ""
        if edits.partition:
            cut += f" (r Reading: {edits.partition.get('reading') or 'as found'})"
        self._caption.update(look.line(f"Into the table {edits.table or self._table}{cut}{stale}"))
        for place, text in enumerate(self._cells(self._column)):
            cell = Coordinate(self._list.cursor_row, place)
            self._list.update_cell_at(cell, text, update_width=True)

    def _cells(self, column: str) -> list[Text]:
        choice, mapped = self._edits.columns.get(column, {}), self._mapped.get(column)
        texts = [choice.get("name") or (mapped.name if mapped else column), self._type(column)]
        if reading := choice.get("reading"):
            texts[1] = reading
        if self._is_ignored(column):
            texts = ["(ignored)", ""]
        return [look.line(text, look.ACCENT if choice else "", 24) for text in (column, *texts)]

    def _type(self, column: str) -> str:
        mapped = self._mapped.get(column)
        return str(self._edits.columns.get(column, {}).get("type", mapped.type if mapped else ""))

    def _is_ignored(self, column: str) -> bool:
        return bool(self._edits.columns.get(column, {}).get("ignore", column in self._ignored))


class IndexChooser(ModalScreen[None]):
    """Lists the offered indexes that do not exist. On Enter it calls `then` with the chosen."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", priority=True),
        Binding("escape", "dismiss"),
    ]

    def __init__(
        self, offered: Sequence[OfferedIndexView], then: Callable[[tuple[str, ...]], None]
    ) -> None:
        super().__init__()
        options = [
            (look.line(f"{each.name} ({', '.join(each.columns)})"), each.name, each.chosen)
            for each in offered
            if not each.exists
        ]
        self._list, self._then = SelectionList[str](*options), then

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "Indexes to make"
            dialog.border_subtitle = "space Choose · enter Done · esc"
            yield self._list

    def action_confirm(self) -> None:
        if self.is_active:  # A second Enter may already be waiting.
            self.dismiss()
            self._then(tuple(self._list.selected))
