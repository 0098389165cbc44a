"""A screen that is a list: a caption, a box to filter it by, and its pages."""

from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from tidegate.answers import M, Page
from tidegate.client import Client
from tidegate.ui.tui import look
from tidegate.ui.tui.pages import Column, Pages
from tidegate.ui.tui.view import View

T = TypeVar("T")
P = TypeVar("P", bound=Page[Any])

_TYPING_SECONDS = 0.1


class Listing(View[P], Generic[M, P]):
    """Lists items `M`, which it fetches in pages `P`.

    The API does the filtering. With no `PROMPT` there is no filter box.
    """

    FEED: ClassVar[bool] = False
    PROMPT: ClassVar[str] = ""
    AUTO_FOCUS = "Pages"
    # With priority it acts before the next key is read, so what is typed ahead lands in the box.
    BINDINGS: ClassVar[list[BindingType]] = [Binding("slash", "search", "Filter", priority=True)]

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self.pages: Pages[M] = Pages(self.key_of, self._turned, feed=self.FEED)
        self.search = ""
        self._box = Input(placeholder=self.PROMPT, compact=True, max_length=700)
        self._box.display = False

    def key_of(self, item: M) -> object:
        """Return what identifies an item from one answer to the next."""
        raise NotImplementedError

    def caption(self, page: P) -> str:
        raise NotImplementedError

    def columns(self, page: P) -> Sequence[Column[M]]:
        raise NotImplementedError

    def open(self, item: M) -> None:
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield Static(id="caption")
        yield self._box
        yield self.pages

    def display_answer(self, answer: P) -> None:
        self.pages.fill(answer, self.columns(answer))
        place = self.pages.place if answer.items else "none"
        caption = Text.assemble(look.line(self.caption(answer), "bold"), "  ", (place, look.QUIET))
        self.query_one("#caption", Static).update(caption)

    def start_over(self) -> None:
        """Go back to the first page. Call it when a filter has changed."""
        self.pages.action_scroll_top()

    def _turned(self) -> None:
        self.reload(_TYPING_SECONDS if self._box.has_focus else 0)

    def on_data_table_row_selected(self) -> None:
        if item := self.pages.selected:
            self.open(item)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.search = event.value.strip()
        self.start_over()

    def on_input_submitted(self) -> None:
        self.pages.focus()
        self._box.display = bool(self.search)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "search":
            return bool(self.PROMPT) and self.focused is not self._box
        return self._box.display or super().check_action(action, parameters)

    def action_search(self) -> None:
        self._box.display = True
        self.set_focus(self._box)

    def action_back(self) -> None:
        if self._box.display:
            self._box.value, self._box.display = "", False
            self.pages.focus()
        else:
            super().action_back()


def next_choice(choices: Sequence[T], present: T) -> T:
    return choices[(choices.index(present) + 1) % len(choices)]
