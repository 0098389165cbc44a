"""What every operator command shares: the API, its exit statuses, and asking before harm."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TYPE_CHECKING, NoReturn

import typer

from tidegate.terminal import inert

if TYPE_CHECKING:
    from tidegate.client import ApiError, Client


class Exit(IntEnum):
    """The exit statuses. Scripts depend on them."""

    NO = 1
    """The command ran, and the answer is no: something is behind, differs, or was declined."""
    USAGE = 2
    NOT_FOUND = 3
    CONFLICT = 4
    DENIED = 5
    UNAVAILABLE = 6
    INTERRUPTED = 130


_BY_STATUS = {
    400: Exit.USAGE,
    401: Exit.DENIED,
    403: Exit.DENIED,
    404: Exit.NOT_FOUND,
    409: Exit.CONFLICT,
    413: Exit.USAGE,
    422: Exit.USAGE,
}


def fail(message: str, status: Exit = Exit.USAGE) -> NoReturn:
    typer.echo(f"error: {inert(message)}", err=True)
    raise typer.Exit(status)


def exit_for(error: "ApiError") -> Exit:
    return _BY_STATUS.get(error.status or 0, Exit.UNAVAILABLE)


@contextmanager
def connect(source: str | None = None) -> Iterator["Client"]:
    """Open a client. A failed request in the block ends the command with one line and a status.

    Pass the `--source` filter: a misspelt one matches nothing, which would read as all being well.
    """
    # Late, so that help and the roles do not load an HTTP client.
    from tidegate.client import ApiError, Client

    try:
        with Client.find() as client:
            if source is not None:
                client.get(f"/sources/{source}")
            yield client
            if client.warning:
                typer.echo(f"warning: {inert(client.warning)}", err=True)
    except ApiError as error:
        fail(str(error), exit_for(error))
    except KeyboardInterrupt:
        raise typer.Exit(Exit.INTERRUPTED) from None


def confirm(action: str, yes: bool) -> None:
    """Return if the action may go ahead. A script has nobody to ask, so it must say `--yes`."""
    if yes:
        return
    if not is_interactive():
        fail(f"this would {action}. Add --yes to go ahead")
    if not typer.confirm(f"This will {inert(action)}. Go ahead?", err=True):
        fail("nothing was changed", Exit.NO)


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
