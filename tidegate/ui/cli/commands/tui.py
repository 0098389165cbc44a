"""`tidegate tui`: the fleet, live, in the terminal."""

import sys

from tidegate.ui.cli.session import connect, fail, is_interactive


def tui() -> None:
    """Watch and run the fleet in a full-screen interface."""
    with connect() as api:
        api.get("/tokens/current")  # A wrong address or token gets one line, not a screen.
        if not (is_interactive() and sys.stdout.isatty()):
            fail("the TUI needs a terminal. For the other commands, see --help")
        from tidegate.ui.tui.app import run_tui

        run_tui(api)
