"""The errors that the agent's user is meant to read, and what the cloud may be told of each."""

from __future__ import annotations

from pathlib import Path

# The kinds of condition that stop the whole agent.
CANNOT_RUN = "cannot_run"
DATABASE_UNREADABLE = "database_unreadable"
DISK_FULL = "disk_full"
STATE_UNWRITABLE = "state_unwritable"
TWO_PATHS = "two_paths"


class DeviceError(Exception):
    """An error for the user, whose text names the cause and any remedy.

    The cloud is told `public`, as a condition of this `kind`. Give `public` if the text may quote a
    secret or an exclusion, and no `kind` if the cloud need not be told.
    """

    def __init__(self, text: str, *, kind: str | None = CANNOT_RUN, public: str = "") -> None:
        super().__init__(text)
        self.kind, self.public = kind, public or text


def public_text(text: str) -> dict[str, str]:
    """Return the `extra` of a log line that the cloud may read only as this other text."""
    return {"public": text}


class Busy(DeviceError):
    """The application is using the database. Try again soon."""


class Behind(Busy):
    """The journal has to be read before any row can be."""


class TwoPaths(DeviceError):
    """The database is reached by two paths, so opening it could damage it."""

    def __init__(self, path: Path, detail: str) -> None:
        text = f"will not open {path}, which is reached by two paths: {detail}"
        super().__init__(text, kind=TWO_PATHS)
