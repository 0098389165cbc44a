"""`tidegate console` and `tidegate tui`, which open the other two front ends."""

import sys
from typing import TYPE_CHECKING

from tidegate.access.models import IssuedToken, Token
from tidegate.answers import parse
from tidegate.ui.cli import output
from tidegate.ui.cli.session import connect, fail, is_interactive

if TYPE_CHECKING:
    from tidegate.client import Client

LINK_HOURS = 12


def console() -> None:
    """Print a link that signs in to the web console, with a new token that lasts 12 hours."""
    with connect() as api:
        output.say(sign_in_link(api))


def sign_in_link(api: "Client") -> str:
    """Make a token with the caller's rights. A browser sends no server what follows the `#`."""
    own = parse(Token, api.get("/tokens/current"))
    if own.scope != "manage":  # It can make none, so its owner pastes it into the form.
        return f"{api.url}/sign-in"
    wanted = {"name": f"{own.name[:90]} console", "scope": own.scope, "console_link": True}
    issued = api.post("/tokens", wanted | {"expires_in_seconds": LINK_HOURS * 3600})
    return f"{api.url}/sign-in#token={parse(IssuedToken, issued).token}"


def tui() -> None:
    """Watch and run the fleet in a full-screen interface."""
    with connect() as api:
        api.get("/tokens/current")  # A wrong address or token gets one line, not a screen.
        if not (is_interactive() and sys.stdout.isatty()):
            fail("the TUI needs a terminal. For the other commands, see --help")
        from tidegate.ui.tui.app import run_tui

        run_tui(api)
