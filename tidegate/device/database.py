"""The application's database, opened so that the application does not notice.

A connection lasts for one step of the agent. One that stayed open would go on reading a file that
has been replaced, and would keep the write-ahead log alive after the application has closed, for
SQLite to apply to whatever file is restored in its place.
"""

from __future__ import annotations

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import DeviceError
from .values import decode_text

# Length and offset of the bytes that SQLite's file format sets aside for its readers' locks.
_READERS_OF_FILE = (510, 0x40000002)
_READERS_OF_LOG = (5, 123)
_READ_PATIENCE_MS = 250


class Busy(DeviceError):
    """The application is using the database. Try again soon."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def is_busy(error: Exception) -> bool:
    # Python has error codes only from 3.11.
    return isinstance(error, Busy) or str(error).endswith("is locked")


def change_stamp(path: Path) -> object:
    """Something that is equal between two calls only if nobody wrote to the database."""
    stamp = []
    for file in (path, Path(f"{os.path.realpath(path)}-wal")):
        with suppress(OSError):
            status = file.stat()
            if abs(time.time() - status.st_mtime) < 2:
                return object()  # File times are coarse: another write could get the same one.
            stamp.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return stamp


class Database:
    """One connection, made on first use. Close it at the end of the step."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = Path(os.path.realpath(path))
        self._read_only = read_only
        self._inode = 0
        self._connection: sqlite3.Connection | None = None
        self._lock_files: dict[str, int] = {}

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        # Only now: closing any descriptor of a file drops all the process's locks on it.
        while self._lock_files:
            os.close(self._lock_files.popitem()[1])

    def schema_version(self) -> tuple[int, int]:
        """Changes with every DDL statement and VACUUM, and when the file is swapped."""
        return self.connection.execute("PRAGMA schema_version").fetchone()[0], self._inode

    def in_wal_mode(self) -> bool:
        return bool(self.connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal")

    @contextmanager
    def reading(self, schema_version: tuple[int, int] | None = None) -> Iterator[None]:
        """One consistent view. Keep it short: in rollback mode the application waits for it.

        Raises Busy if the schema is no longer the one given.
        """
        self.connection.execute("BEGIN")
        try:
            if schema_version not in (self.schema_version(), None):
                raise Busy("the schema has just changed")
            yield
        finally:
            self.connection.rollback()

    @contextmanager
    def writing(self, schema_version: tuple[int, int]) -> Iterator[None]:
        """A write transaction at a moment when no other process has a transaction open.

        A transaction that has read and then wants to write fails at once if someone else wrote
        meanwhile, whatever its busy timeout. So the agent first takes the readers' own lock bytes
        for itself. That succeeds only if there is no reader, and makes new ones wait their turn.
        Raises Busy otherwise, or if the schema is no longer the one given.
        """
        self.connection.execute("PRAGMA query_only = OFF")
        try:
            with self.reading(schema_version):
                self._shut_out_readers()
                yield
                self.connection.commit()
        finally:
            self.close()  # Which lets the readers in again.

    def _shut_out_readers(self) -> None:
        # A connection in WAL mode holds the first lock even while idle.
        if self._try_lock("", _READERS_OF_FILE):
            return
        if not (self.in_wal_mode() and self._try_lock("-shm", _READERS_OF_LOG)):
            raise Busy("the application has a transaction open")

    def _try_lock(self, suffix: str, span: tuple[int, int]) -> bool:
        if suffix not in self._lock_files:
            try:
                self._lock_files[suffix] = os.open(f"{self.path}{suffix}", os.O_RDWR)
            except OSError as error:
                raise DeviceError(f"cannot write to {error.filename}: {error.strerror}") from None
        try:
            fcntl.lockf(self._lock_files[suffix], fcntl.LOCK_EX | fcntl.LOCK_NB, *span)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _connect(self) -> sqlite3.Connection:
        try:
            self._inode = self.path.stat().st_ino
        except OSError as error:
            raise DeviceError(f"cannot open the database {self.path}: {error.strerror}") from None
        # A read-only connection cannot remove the log files that it has made.
        mode = "ro" if self._read_only and Path(f"{self.path}-wal").exists() else "rw"
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}",
            uri=True,
            isolation_level=None,
            timeout=_READ_PATIENCE_MS / 1000,
        )
        connection.text_factory = decode_text
        connection.execute("PRAGMA query_only = ON")
        return connection
