"""Notices a database that is reached by two paths, so that the agent never opens one.

SQLite keeps its log (-wal and -shm, or -journal) beside the path that it was given. A hard link,
or a container that mounts the file and not its folder, gives the file a second log that the first
path cannot see. A reader then misses changes or reads half of one, and a writer corrupts the file.
"""

from __future__ import annotations

import fcntl
import math
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import TwoPaths
from .locks import READERS_OF_FILE, USERS_OF_LOG, held_lock, is_wal_file

_SCAN_SECONDS = 10.0
# An application that is opening or closing the file has only one of its two locks for a moment.
_SETTLE_SECONDS = 1.0
_MOUNT_THE_FOLDER = "Mount its folder in place of the file, and restart the container"


class Trace(NamedTuple):
    """The database as it was when a second path, which may have a log, was last seen in use."""

    size: int
    modified_ns: int
    # Whether that path was already gone at that moment.
    has_ended: bool


class _Mount(NamedTuple):
    """A mount of the file alone, and a process that sees it."""

    pid: str
    point: str

    @property
    def may_have_log(self) -> bool:
        there = f"/proc/{self.pid}/root{self.point}"
        is_visible, *logs = (os.access(there + end, os.F_OK) for end in ("", "-wal", "-journal"))
        return any(logs) or not is_visible


class PathWatch:
    """Looks for a second path to one database. Keep its `trace` across restarts."""

    def __init__(self) -> None:
        self.trace: Trace | None = None
        self._mount: _Mount | None = None
        self._scanned_at = -math.inf

    def check(self, path: Path) -> None:
        """Raise TwoPaths unless the file is safe to open. May raise OSError.

        Call it with no connection open: closing a file drops all the process's locks on it.
        """
        file, trace = path.stat(), self.trace
        if not stat.S_ISREG(file.st_mode):
            return
        if file.st_nlink > 1:
            fix = "Stop the application, and remove the other link. A symbolic link is safe"
            raise TwoPaths(path, f"it has {file.st_nlink} hard links. {fix}")
        now = Trace(file.st_size, file.st_mtime_ns, has_ended=False)
        has_changed = trace is not None and trace[:2] != now[:2]
        if self._mount or has_changed or time.monotonic() - self._scanned_at > _SCAN_SECONDS:
            self.check_mounts(path)
        is_log_shared = _shares_log(path, 0 if trace and not trace.has_ended else _SETTLE_SECONDS)
        if is_log_shared is False:
            self.trace = now
            cause = "another process has it open, and does not use the -shm file beside it"
            raise TwoPaths(path, f"{cause}. {_MOUNT_THE_FOLDER}")
        if trace and not is_log_shared:
            # A log that was removed from this folder after the last write belonged to this path.
            was_closed_here = path.parent.stat().st_mtime_ns >= file.st_mtime_ns
            if not (has_changed and (trace.has_ended or was_closed_here)):
                self.trace = now._replace(has_ended=True)
                raise TwoPaths(
                    path,
                    "the application last used another path, and may have left changes in a log"
                    " there. Let it close the file cleanly there. Then mount its folder in place"
                    " of the file. The agent goes on when the application has used this path",
                )
        self.trace = None

    def check_mounts(self, path: Path) -> None:
        """Raise TwoPaths if a process has the file alone mounted. A connection may be open."""
        self._scanned_at = time.monotonic()
        self._mount = mount = _find_mount(path, self._mount)
        if mount is None:
            return
        file = path.stat()
        self.trace = Trace(file.st_size, file.st_mtime_ns, False) if mount.may_have_log else None
        raise TwoPaths(path, f"the file alone is mounted at {mount.point}. {_MOUNT_THE_FOLDER}")


def _shares_log(path: Path, timeout: float) -> bool | None:
    """Return whether those who have a WAL database open use this path's log. None if nobody has.

    Each connection holds a read lock on the file, and another on the -shm file that it uses.
    """
    deadline = time.monotonic() + timeout
    with path.open("rb") as file:
        while is_wal_file(file) and held_lock(file.fileno(), READERS_OF_FILE) == fcntl.F_RDLCK:
            try:
                with Path(f"{path}-shm").open("rb") as index:
                    if held_lock(index.fileno(), USERS_OF_LOG) != fcntl.F_UNLCK:
                        return True
            except FileNotFoundError:
                pass
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.005)
    return None


class _MountEntry(NamedTuple):
    """A line of /proc/PID/mountinfo. `root` is the path in the file system that is mounted."""

    parent: str
    device: str
    root: str
    point: str
    is_writable: bool

    def locate(self, path: str) -> tuple[str, str]:
        """Return the file system of a path under this mount, and the path inside that."""
        return self.device, (self.root.rstrip("/") + path.removeprefix(self.point.rstrip("/")))


def _find_mount(path: Path, known: _Mount | None) -> _Mount | None:
    """Find a mount of the file alone into another folder, in any process that this one can see."""
    own = _parse_mounts(_read_mounts("self", set()))
    if (holder := _mount_id(path)) not in own:
        return None
    place = own[holder].locate(str(path))
    # The file's name spares parsing the mounts of most processes, unless it has to be escaped.
    name = re.split(r"[\s\\]", Path(place[1]).name)[0]
    seen: set[bytes] = set()
    for pid in _processes(known):
        mounts = _parse_mounts(text) if name in (text := _read_mounts(pid, seen)) else {}
        for id, entry in mounts.items():
            if (entry.device, entry.root.removesuffix("//deleted")) != place:
                continue
            parent = mounts.get(entry.parent)
            is_onto_itself = parent and parent.locate(entry.point) == place
            is_own = pid == "self" and id == holder
            if not is_onto_itself and (entry.is_writable or is_own):
                return _Mount(pid, entry.point)
    return None


def _mount_id(path: Path) -> str:
    """Return the id of the mount that holds a file. Closing an O_PATH descriptor drops no lock."""
    if not Path("/proc/self/fdinfo").is_dir():
        return ""
    descriptor = os.open(path, os.O_PATH)
    try:
        found = re.search(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
    finally:
        os.close(descriptor)
    return found[1] if found else ""


def _processes(known: _Mount | None) -> Iterator[str]:
    yield "self"
    if known:
        yield known.pid
    yield from (each.name for each in Path("/proc").iterdir() if each.name.isdigit())


def _read_mounts(pid: str, seen: set[bytes]) -> str:
    """Return a process's mounts, or nothing if they are those of a process in `seen`.

    Most processes share theirs, and listing them is slow. The first line tells, by its unique id.
    """
    try:
        with Path(f"/proc/{pid}/mountinfo").open("rb", buffering=128) as file:
            if (first := file.readline()) in seen:
                return ""
            text = os.fsdecode(first + file.read())
        seen.add(first)
        return text
    except OSError:  # It has ended, or is hidden from this user.
        return ""


def _parse_mounts(text: str) -> dict[str, _MountEntry]:
    def unescape(path: str) -> str:
        return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)

    lines = (line.split(" ")[:6] for line in text.split("\n") if line)
    return {
        id: _MountEntry(parent, device, unescape(root), unescape(point), options.startswith("rw"))
        for id, parent, device, root, point, options in lines
    }
