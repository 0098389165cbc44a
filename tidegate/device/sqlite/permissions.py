"""Keeps an agent that runs as another user from leaving files that the application cannot write.

Whoever first reads a closed WAL database creates its -wal and -shm files, and owns them. If the
application cannot write those, all its writes fail as read-only.
"""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import Busy, DeviceError
from .locks import READERS_OF_FILE, is_wal_file


def is_writable(path: Path) -> bool:
    """Return whether this user can write the database, and make its journal or log beside it."""
    has_log = Path(f"{path}-wal").exists()
    return _may_write(path) and (has_log or _may_write(path.parent))


def may_create_log(path: Path) -> bool:
    """Return whether the application could write log files that this user creates.

    SQLite gives them the database's permissions. Only root also gives them its owner and group.
    """
    if not (_may_write(path) and _may_write(path.parent)):
        return False
    file, folder = path.stat(), path.parent.stat()
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    return os.geteuid() in (0, file.st_uid) or group == file.st_gid or bool(file.st_mode & 0o002)


@contextmanager
def pin_log(path: Path) -> Iterator[None]:
    """Keep the application's log files in place, so that a connection need not create its own.

    Raises DeviceError if a WAL database has none. Close the connection before leaving.
    """
    with path.open("rb") as file:
        try:  # The last connection removes the files only if nobody holds this lock.
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, *READERS_OF_FILE)
        except (BlockingIOError, PermissionError):
            raise Busy("the application has the database locked") from None
        has_log = all(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-shm"))
        if is_wal_file(file) and not has_log:
            raise DeviceError(
                f"will not open {path}: it is a closed WAL database, and this user lacks the"
                " permission to make -wal and -shm files that the application can write."
                " Run as the application's user, with write access to the file and its folder"
            )
        yield


def _may_write(path: Path) -> bool:
    return os.access(path, os.W_OK)
