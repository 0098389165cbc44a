"""Works the TUI as a person does: by its keys, and by reading the screen."""

import asyncio
import re
import time
from contextlib import asynccontextmanager

from textual.events import Key

from tidegate.ui.tui.app import Tui
from tidegate.ui.tui.pages import Pages

_TIMEOUT = 60
_NAMES = {"/": "slash", "?": "question_mark"}


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def text(self):
        """What is on the screen, with runs of spaces as one."""
        lines = (strip.text for strip in self.app.screen._compositor.render_strips())
        return "\n".join(" ".join(line.split()) for line in lines)

    @property
    def chosen(self):
        return self.app.screen.query_one(Pages).chosen

    def type_ahead(self, *keys):
        """All at once, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(Key(_NAMES.get(key, key), key if len(key) == 1 else None))

    async def press(self, *keys):
        """Unlike the pilot's own, it does not wait for the machine to be idle."""
        for key in keys:
            self.type_ahead(key)
            for _ in range(2):  # To the focused widget, and back up to the bindings.
                await self.pilot.pause(0)

    async def until(self, condition, what):
        deadline = time.monotonic() + _TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, f"expected {what}, and saw:\n{self.text}"
            await asyncio.sleep(0.02)

    async def see(self, *wanted, without=()):
        """Wait for a screen with all of `wanted`, which are texts or compiled patterns."""

        def shown():
            text = self.text
            found = (w.search(text) if isinstance(w, re.Pattern) else w in text for w in wanted)
            return all(found) and not any(word in text for word in without)

        await self.until(shown, f"{wanted} without {without}")

    async def open_lineage(self, row):
        """Open the first of the list, once it shows this text."""
        await self.press("2")
        await self.see(row)
        await self.press("enter")
        await self.see("d Staged")


@asynccontextmanager
async def driving(client, size=(80, 24)):
    async with Tui(client).run_test(size=size, notifications=True) as pilot:
        yield Driver(pilot)
