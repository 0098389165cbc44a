"""The terminal interface: six tabs, each with a stack of screens."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from tidegate.client import Client
from tidegate.ui.tui import look
from tidegate.ui.tui.devices import DeviceList
from tidegate.ui.tui.dialogs import Fields
from tidegate.ui.tui.events import EventFeed
from tidegate.ui.tui.fleet import Fleet
from tidegate.ui.tui.jobs import JobList
from tidegate.ui.tui.lineages import LineageList
from tidegate.ui.tui.reviews import ReviewList
from tidegate.ui.tui.view import TABS, View

_KEYS = {
    "1 to 6": "Fleet, lineages, reviews, events, devices, jobs",
    "c, p": "In the fleet, a source's completeness or publications",
    "↑ ↓ or k j": "Move, and past the edge, turn the page",
    "PgUp PgDn Home": "Turn the page, or go to the first",
    "← →": "Scroll wide rows",
    "Enter, Esc": "Open, and go back or clear the filter",
    "/": "Filter lineages, events or devices by name",
    "s, t, o": "Step through states, types of event, or orders",
    "d, w": "A lineage's staged rows, or its mirrored rows",
    "x": "Reset a lineage's materialization error",
    "p, v": "Pause or resume it, or open the review it waits for",
    "a, r": "Approve or reject a review",
    "q": "Quit",
}


class Tui(App[None]):
    TITLE = "tidegate tui"
    CSS_PATH = "tui.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(key), f"open('{tab}')", show=False) for key, tab in enumerate(TABS, 1)),
        Binding("question_mark", "keys", "Keys"),
        Binding("q,ctrl+c", "quit", "Quit"),
    ]

    def __init__(self, client: Client) -> None:
        super().__init__()
        self.animation_level = "none"
        self.register_theme(look.THEME)
        self.theme = look.THEME.name
        screens: list[Callable[[Client], View[Any]]] = [
            Fleet,
            LineageList,
            ReviewList,
            EventFeed,
            DeviceList,
            JobList,
        ]
        for tab, screen in zip(TABS, screens, strict=True):
            self.add_mode(tab, partial(screen, client))

    async def on_mount(self) -> None:
        await self.switch_mode(TABS[0])

    async def action_open(self, tab: str) -> None:
        """Go to a tab as it was left, or if it is this one, back to its list."""
        if tab != self.current_mode:
            await self.switch_mode(tab)
            return
        while len(self.screen_stack) > 1:
            await self.pop_screen()

    def action_keys(self) -> None:
        self.push_screen(Fields("Keys", _KEYS))


def run_tui(client: Client) -> None:
    """Run the interface until the user quits."""
    app = Tui(client)
    app.run()
    if app.return_code:
        raise SystemExit(app.return_code)
