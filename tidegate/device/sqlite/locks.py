"""Keeps the application's readers waiting while the agent installs its triggers.

A transaction that has read and then wants to write fails at once if someone else wrote meanwhile,
whatever its busy timeout. So before it writes, the agent takes for itself the bytes that SQLite's
file format sets aside for the readers' locks. That succeeds only if no transaction is open, and
makes new ones wait their turn.
"""

from __future__ import annotations

import fcntl
import os
import struct
import sys
from pathlib import Path
from typing import BinaryIO

from ..errors import Busy, DeviceError

# Length and offset, in the database and in its -shm file.
READERS_OF_FILE = (510, 0x40000002)
# With the two bytes before them, one of which a new reader locks on its way in.
_ALL_OF_FILE = (512, 0x40000000)
USERS_OF_LOG = (1, 128)
_READERS_OF_LOG = (5, 123)
_READERS_PAST_LOG = (1, 123)
_READERS_IN_LOG = (4, 124)
# Linux's `struct flock`: type, whence, start, length and process.
_FLOCK = struct.Struct("hhqqi0q")
# Where the file's header says which kind of journal it uses, and the value for WAL.
_JOURNAL_OFFSET, _WAL = 19, b"\x02"


def is_wal_file(file: BinaryIO) -> bool:
    return os.pread(file.fileno(), 1, _JOURNAL_OFFSET) == _WAL


def held_lock(descriptor: int, span: tuple[int, int]) -> int | None:
    """Return the type of another process's lock on a span, or F_UNLCK. None if not on Linux."""
    if sys.platform != "linux":
        return None
    answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, _write_lock(span))
    return int(_FLOCK.unpack(answer)[0])


def _write_lock(span: tuple[int, int]) -> bytes:
    length, start = span
    return _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)


class ReaderLocks:
    """Takes SQLite's reader locks on the application's file.

    Methods raise Busy if the application has a transaction open.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptors: dict[str, int] = {}
        self._rest_of_log = _READERS_OF_LOG

    def prepare_log(self) -> None:
        """Take the log's first reader lock. In WAL mode, call it before the agent's transaction.

        When the log is all checkpointed, SQLite reads under the first lock, and at its first write
        trades that for another, which would drop the agent's too. Linux has a kind of lock that
        binds its own process as well. With it, the agent's SQLite takes another from the start.
        """
        if not hasattr(fcntl, "F_OFD_SETLK"):
            return
        try:
            fcntl.fcntl(self._open("-shm"), fcntl.F_OFD_SETLK, _write_lock(_READERS_PAST_LOG))
        except (BlockingIOError, PermissionError):
            raise Busy("the application has a transaction open") from None
        except OSError:  # A kernel before 3.15.
            return
        self._rest_of_log = _READERS_IN_LOG

    def acquire(self, in_wal_mode: bool) -> None:
        """Lock all readers out. Call it inside the agent's transaction, once that has read."""
        if self._try_lock("", _ALL_OF_FILE):  # Alone, so closing moves the log into the file.
            return
        # A connection in WAL mode holds its lock on the file even while idle. It must use this
        # log, and not one beside another path, or the agent's write would corrupt the file.
        shares_log = in_wal_mode and held_lock(self._open("-shm"), USERS_OF_LOG) != fcntl.F_UNLCK
        if not (shares_log and self._try_lock("-shm", self._rest_of_log)):
            raise Busy("the application has a transaction open")

    def release(self) -> None:
        """Release the locks.

        Close the connection first: closing a file drops all the process's locks on it.
        """
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])

    def _try_lock(self, suffix: str, span: tuple[int, int]) -> bool:
        try:
            fcntl.lockf(self._open(suffix), fcntl.LOCK_EX | fcntl.LOCK_NB, *span)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _open(self, suffix: str) -> int:
        if suffix not in self._descriptors:
            try:
                self._descriptors[suffix] = os.open(f"{self._path}{suffix}", os.O_RDWR)
            except OSError as error:
                raise DeviceError(f"cannot write to {error.filename}: {error.strerror}") from None
        return self._descriptors[suffix]
