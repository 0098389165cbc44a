"""A screen about one thing, with keys that are offered only while they apply."""

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widgets import Static

from tidegate.client import Client, Json
from tidegate.tui.view import View


class Detail(View):
    """`subject` is the last answer, and empty before the first."""

    AUTO_FOCUS = "VerticalScroll"

    def __init__(self, client: Client, path: str) -> None:
        super().__init__(client)
        self.path = path
        self.subject: Json = {}
        self._offered: set[str] = set()

    def caption(self, subject: Json, /) -> Text:
        raise NotImplementedError

    def content(self, subject: Json, /) -> RenderableType:
        raise NotImplementedError

    def offers(self, subject: Json, /) -> dict[str, bool]:
        """For each of the screen's own actions, whether it applies."""
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield Static(id="caption")
        yield VerticalScroll(Static(id="content"))

    def fetch(self) -> Json:
        subject: Json = self.client.get(self.path)
        return subject

    def display_answer(self, answer: Json) -> None:
        self.subject = answer
        self.query_one("#caption", Static).update(self.caption(answer))
        self.query_one("#content", Static).update(self.content(answer))
        offered = {action for action, applies in self.offers(answer).items() if applies}
        if offered != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        own = any(isinstance(key, Binding) and key.action == action for key in self.BINDINGS)
        return action in self._offered if own else super().check_action(action, parameters)
