"""The errors that the agent's user is meant to read."""

from __future__ import annotations

from pathlib import Path


class DeviceError(Exception):
    """An error for the user, whose text names the cause and any remedy."""


class Busy(DeviceError):
    """The application is using the database. Try again soon."""


class TwoPaths(DeviceError):
    """The database is reached by two paths, so opening it could damage it."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(f"will not open {path}, which is reached by two paths: {detail}")
