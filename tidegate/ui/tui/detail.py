"""A screen about one thing, with keys that are offered only while they apply."""

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from tidegate.client import Client
from tidegate.ui.tui.view import T, View


class Detail(View[T]):
    """Shows a caption and scrolling content, and enables the keys that apply.

    `subject` is the last answer. It is set before any of the screen's own keys is enabled.
    """

    AUTO_FOCUS = "VerticalScroll"
    subject: T

    def __init__(self, client: Client, path: str) -> None:
        super().__init__(client)
        self.path = path
        self._available: set[str] = set()

    def caption(self, subject: T, /) -> Text:
        raise NotImplementedError

    def content(self, subject: T, /) -> RenderableType:
        raise NotImplementedError

    def available_actions(self, subject: T, /) -> dict[str, bool]:
        """For each of the screen's own actions, whether it applies."""
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield Static(id="caption")
        yield VerticalScroll(Static(id="content"))

    def display_answer(self, answer: T) -> None:
        self.subject = answer
        self.query_one("#caption", Static).update(self.caption(answer))
        self.query_one("#content", Static).update(self.content(answer))
        available = {
            action for action, applies in self.available_actions(answer).items() if applies
        }
        if available != self._available:
            self._available = available
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        own = any(isinstance(key, Binding) and key.action == action for key in self.BINDINGS)
        return action in self._available if own else super().check_action(action, parameters)
