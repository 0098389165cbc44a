"""The bases of screens: `View` follows the API while it is in front, and `Detail` adds actions."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import ClassVar, Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static
from textual.worker import Worker

from tidegate.access.models import Scope, Token
from tidegate.access.rules import allows
from tidegate.answers import Json, parse
from tidegate.client import ApiError, Client
from tidegate.terminal import inert
from tidegate.ui.tui import look

T = TypeVar("T")

TABS = ("fleet", "lineages", "reviews", "events", "devices", "jobs")
REFRESH_SECONDS = 1.0
_PATIENCE_SECONDS = 5


class View(Screen[None], Generic[T]):
    """A screen that fetches an answer from the API every second, and displays it.

    `fetch` runs on a thread and must touch no widget. `display_answer` gets what it returned.
    Call `reload` after changing anything that `fetch` goes by: an older answer is then dropped.
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "back", "Back")]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client = client

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def fetch(self) -> T:
        raise NotImplementedError

    def display_answer(self, answer: T) -> None:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            for key, tab in enumerate(TABS, 1):
                label = Content.from_markup(f"[@click=app.open('{tab}')]{key} {tab.title()}[/]")
                yield Static(label, classes="tab here" if tab == self.app.current_mode else "tab")
            yield Static(look.line(self.client.url), id="address")
        yield Static(id="trouble")
        yield from self.body()
        yield Footer(show_command_palette=False)

    def on_screen_resume(self) -> None:
        self.reload()

    def on_screen_suspend(self) -> None:
        self.workers.cancel_group(self, "follow")

    def reload(self, delay: float = 0) -> None:
        if self.is_active:
            follow = partial(self._follow, delay)
            _: Worker[None] = self.run_worker(follow, group="follow", exclusive=True)

    def act(self, path: str, body: Json | None, done: Callable[[Json], str]) -> None:
        """Post, and say what `done` makes of the answer, even if the user has left this screen."""
        app = self.app

        async def post() -> None:
            try:
                answer = await _in_thread(lambda: self.client.post(path, body, patient=True))
                app.notify(inert(done(answer)), markup=False)
            except ApiError as error:
                app.notify(inert(str(error)), severity="error", timeout=15, markup=False)
            self.reload()

        app.run_worker(post())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "back" or len(self.app.screen_stack) > 1

    def action_back(self) -> None:
        self.app.pop_screen()

    async def _follow(self, delay: float) -> None:
        await asyncio.sleep(delay)
        while True:
            await self._fetch_once()
            await asyncio.sleep(REFRESH_SECONDS)

    async def _fetch_once(self) -> None:
        slow = f"Waiting for the API at {self.client.url}"
        timer = self.set_timer(_PATIENCE_SECONDS, lambda: self._show_error(slow))
        try:
            answer = await _in_thread(self.fetch)
        except ApiError as error:
            self._show_error(str(error))
        else:
            self._show_error("")
            if self._is_shown:
                self.display_answer(answer)
        finally:
            timer.stop()

    @property
    def _is_shown(self) -> bool:
        """Whether it still has its widgets. On leaving, they go before its workers end."""
        return self.app.is_running and self.is_active

    def _show_error(self, error: str) -> None:
        """Show an error, or clear it with "". Meanwhile the last answer stays, faded."""
        if error and self._is_shown:
            self.query_one("#trouble", Static).update(look.line(error))
        self.set_class(bool(error), "stale")


async def _in_thread(function: Callable[[], T]) -> T:
    """Run a function on a thread. It is a daemon, so that quitting never waits for the API."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


class Detail(View[T]):
    """Shows a caption and scrolling content, and enables the keys that apply.

    `subject` is the last answer. It is set before any of the screen's own keys is enabled.
    """

    AUTO_FOCUS = "VerticalScroll"
    subject: T

    def __init__(self, client: Client, path: str) -> None:
        super().__init__(client)
        self.path = path
        self._token: Token | None = None
        self._available: set[str] = set()

    def fetch(self) -> T:
        if self._token is None:
            self._token = parse(Token, self.client.get("/tokens/current"))
        return self.fetch_subject()

    @property
    def scope(self) -> Scope:
        return self._token.scope if self._token else "monitor"

    def may(self, needed: Scope) -> bool:
        return allows(self.scope, needed)

    def fetch_subject(self) -> T:
        raise NotImplementedError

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
