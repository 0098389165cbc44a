"""Boxes that open over a screen."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from tidegate.answers import Json
from tidegate.ui.tui import look

_LONGEST_VALUE = 10_000


class Confirm(ModalScreen[None]):
    """Asks a question. On Enter it calls `then`, with the reason if one was given."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", priority=True),
        Binding("escape", "dismiss"),
    ]

    def __init__(
        self,
        question: str,
        verb: str,
        then: Callable[[str | None], None],
        *,
        with_reason: bool = False,
    ) -> None:
        super().__init__()
        self._question, self._verb, self._then = question, verb, then
        self._reason = Input(placeholder="Reason, if you like", max_length=500, compact=True)
        self._reason.display = with_reason

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_subtitle = f"enter {self._verb} · esc Cancel"
            yield Static(look.line(self._question))
            yield self._reason

    def action_confirm(self) -> None:
        if self.is_active:  # A second Enter may already be waiting.
            self.dismiss()
            self._then(self._reason.value.strip() or None)


class Fields(ModalScreen[None]):
    """A row or an event in full."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q", "dismiss")]

    def __init__(self, title: str, fields: Json) -> None:
        super().__init__()
        self._heading, self._fields = look.line(title), fields

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._heading, "esc Close"
            values = self._fields.items()
            yield Static(look.facts((k, look.line(v, width=_LONGEST_VALUE)) for k, v in values))
