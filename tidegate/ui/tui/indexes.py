"""The box in which an operator chooses which of a device's indexes the mirror gets."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import SelectionList

from tidegate.reviews.models import OfferedIndex
from tidegate.ui.tui import look


class IndexChooser(ModalScreen[None]):
    """Lists the offered indexes that do not exist. On Enter it calls `then` with the chosen."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", priority=True),
        Binding("escape", "dismiss"),
    ]

    def __init__(
        self, offered: Sequence[OfferedIndex], then: Callable[[tuple[str, ...]], None]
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
