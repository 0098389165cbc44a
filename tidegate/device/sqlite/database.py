"""The application's database, opened so that the application does not notice.

A connection lasts for one step of the agent. One that stayed open would go on reading a file that
has been replaced, and would keep the write-ahead log alive after the application has closed, for
SQLite to apply to whatever file is restored in its place.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tidegate.wire.values import decode_text

from ..errors import Busy, DeviceError
from .locks import ReaderLocks
from .paths import PathWatch
from .permissions import may_create_log, pin_log

_BUSY_TIMEOUT_MS = 250


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def is_busy(error: Exception) -> bool:
    """Return whether an error only means that the application is using the database."""
    # Python has error codes only from 3.11.
    return isinstance(error, Busy) or str(error).endswith("is locked")


def change_stamp(path: Path) -> object:
    """Return a value that is equal between two calls only if nobody wrote to the database."""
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
        # The file itself, as of the last connection: a link on the way to it may change.
        self.path = Path(os.path.realpath(path))
        self.paths = PathWatch()
        self._given_path = path
        self._read_only = read_only
        self._inode = 0
        self._version: tuple[int, int] | None = None
        self._connection: sqlite3.Connection | None = None
        self._log_pin = ExitStack()

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = self._version = None
        self._log_pin.close()

    def require_one_path(self) -> None:
        """Close any connection, and raise TwoPaths if the file is reached by a second path."""
        self.close()
        self.path = Path(os.path.realpath(self._given_path))
        with self._opening():
            self.paths.check(self.path)

    def schema_version(self) -> tuple[int, int]:
        """Return a value that changes with every DDL statement, VACUUM or swap of the file."""
        number = self.connection.execute("PRAGMA schema_version").fetchone()[0]
        if self._version is None or self._version[0] != number:
            # A file that is restored in place may reach the same number with another schema.
            query = "SELECT CAST(group_concat(sql, ';') AS BLOB) FROM sqlite_master"
            self._version = number, hash((self._inode, *self.connection.execute(query).fetchall()))
        return self._version

    def in_wal_mode(self) -> bool:
        return bool(self.connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal")

    @contextmanager
    def reading(self, schema_version: tuple[int, int] | None = None) -> Iterator[None]:
        """Open a read transaction. Keep it short: in rollback mode the application waits for it.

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
        """Open a write transaction, if no other process has a transaction open.

        Raises Busy otherwise, or if the schema is no longer the one given.
        """
        connection = self.connection
        locks = ReaderLocks(self.path)
        try:
            with self._opening():
                self.paths.check_mounts(self.path)
            connection.execute("PRAGMA query_only = OFF")
            with self.reading(schema_version):
                in_wal_mode = self.in_wal_mode()
            if in_wal_mode:
                locks.prepare_log()
            with self.reading(schema_version):
                locks.acquire(self.in_wal_mode())
                yield
                self.connection.commit()
        finally:
            self.close()
            locks.release()

    @contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DeviceError(f"cannot open the database {self.path}: {error.strerror}") from None

    def _connect(self) -> sqlite3.Connection:
        self.require_one_path()
        with self._opening():
            self._inode = self.path.stat().st_ino
            if not may_create_log(self.path):
                self._log_pin.enter_context(pin_log(self.path))
        # A read-only connection cannot remove the log files that it has made.
        mode = "ro" if self._read_only and Path(f"{self.path}-wal").exists() else "rw"
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode={mode}",
            uri=True,
            isolation_level=None,
            timeout=_BUSY_TIMEOUT_MS / 1000,
        )
        connection.text_factory = decode_text
        connection.execute("PRAGMA query_only = ON")
        return connection
