"""The state file: a SQLite database that is the agent's alone."""

from __future__ import annotations

import errno
import fcntl
import json
import os
import pkgutil
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import DeviceError

_APPLICATION_ID = int.from_bytes(b"TdGt", "big")

# Through pkgutil, which also reads from inside the bundle.
_parts = re.split(r"-- name: (\w+)\n", (pkgutil.get_data(__name__, "state.sql") or b"").decode())
_QUERIES = dict(zip(_parts[1::2], _parts[2::2]))

# `create` makes format 1, and the query `upgrade_N` turns format N - 1 into format N.
FORMAT_VERSION = 1 + sum(name.startswith("upgrade_") for name in _QUERIES)


class StateError(DeviceError):
    """The state file failed. Whatever the transaction did is undone."""

    is_disk_full = False


class State:
    """The agent's connection to its state file, made by `open` or on first use."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._lock: int | None = None
        self._connection: sqlite3.Connection | None = None

    def open(self) -> sqlite3.Connection:
        """Lock the file, create or upgrade it, and connect, unless that is done already.

        With `read_only` it changes nothing. Raises DeviceError if another agent has the lock.
        """
        if self._connection is not None:
            return self._connection
        path = self.path
        if self._read_only and not path.is_file():
            raise DeviceError(f"there is no state file at {path}: has the agent run?")
        try:
            if not self._read_only:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._lock = _take_lock(path)
                if not path.exists():
                    path.touch(mode=0o600)  # It holds copies of rows.
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection = self._prepare(self._connection)
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise self._explain(error) from None
        except DeviceError:
            self.close()
            raise
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def run(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        """Execute a named query of state.sql."""
        try:
            return (self._connection or self.open()).execute(_QUERIES[query], parameters)
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def fetch_rows(self, query: str) -> list[sqlite3.Row]:
        """Execute a named query, and return rows that are read by column name."""
        cursor = self.run(query)
        cursor.row_factory = sqlite3.Row
        return cursor.fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit the block's changes, or roll them back if it raises."""
        connection = self.open()
        try:
            connection.execute("BEGIN")
            yield
            connection.commit()
        except sqlite3.Error as error:
            raise self._explain(error) from None
        finally:
            connection.rollback()

    def note(self, name: str, default: Any = None) -> Any:
        """Return a JSON value that `set_note` stored under this name, or `default`."""
        row = self.run("note", name).fetchone()
        return json.loads(row[0]) if row else default

    def set_note(self, name: str, value: Any) -> None:
        if self.note(name) != value:
            self.run("set_note", name, json.dumps(value))

    def _prepare(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        execute, read_only = connection.execute, self._read_only
        owner = execute("PRAGMA application_id").fetchone()[0]
        version = execute("PRAGMA user_version").fetchone()[0]
        is_new = not execute("SELECT 1 FROM sqlite_master").fetchall()
        if owner != _APPLICATION_ID and (read_only or not is_new):
            raise DeviceError(f"{self.path} is not a state file of this agent")
        if not is_new and not 1 <= version <= FORMAT_VERSION:
            raise DeviceError(
                f"the state file {self.path} has format {version}, and this agent reads"
                f" {FORMAT_VERSION}: use a newer agent, or delete the file to start with a snapshot"
            )
        if read_only:
            if version < FORMAT_VERSION:  # An older agent may be running on it: upgrade a copy.
                with closing(connection) as original:
                    original.backup(connection := sqlite3.connect("", isolation_level=None))
                _upgrade(connection, version)
            connection.execute("PRAGMA query_only = ON")
            return connection
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        execute(f"PRAGMA journal_size_limit = {4 * 2**20}")
        _upgrade(connection, 0 if is_new else version)
        return connection

    def _explain(self, error: Exception) -> StateError:
        text = f"cannot use the state file {self.path}: {error}"
        is_disk_full = False
        if "malformed" in text or "not a database" in text:
            text += ". If it is the agent's, delete it, and every table is sent afresh"
        elif "disk" in str(error) or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
            is_disk_full = True
            text += ". Is the disk full? Nothing is lost: changes wait in the database"
        explained = StateError(text)
        explained.is_disk_full = is_disk_full
        return explained


def is_locked(path: Path) -> bool:
    """Whether an agent is running on a state file."""
    try:
        with Path(f"{path}.lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    """Bring a file of this format, or an empty one (0), to the current format in one commit."""
    steps = [
        _QUERIES["create" if number == 1 else f"upgrade_{number}"]
        for number in range(version + 1, FORMAT_VERSION + 1)
    ]
    if steps:
        connection.executescript(
            f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
            f" PRAGMA user_version = {FORMAT_VERSION};\n{''.join(steps)} COMMIT;"
        )


def _take_lock(path: Path) -> int:
    descriptor = os.open(f"{path}.lock", os.O_RDONLY | os.O_CREAT, 0o600)
    for pause in (0, 0.2):  # `is_locked` holds the lock for an instant.
        time.sleep(pause)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
    os.close(descriptor)
    raise DeviceError(f"an agent is already running on the state file {path}")
