"""The state file: a SQLite database that is the agent's alone.

A damaged one is set aside as STATE.damaged, and a snapshot makes up for it. What no snapshot can
bring back, such as where an excluded column went, is also kept in STATE.memory.
"""

from __future__ import annotations

import errno
import fcntl
import json
import logging
import os
import pkgutil
import re
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tidegate.files import make_folder, write_durably
from tidegate.wire.inserts import insert_rows

from ..errors import DISK_FULL, STATE_UNWRITABLE, DeviceError

log = logging.getLogger(__name__)

_APPLICATION_ID = int.from_bytes(b"TdGt", "big")
_MEMORY_VERSION = 1
# Fewer than the 999 parameters that a statement may have before SQLite 3.32.
_KEYS_AT_ONCE = 512
# How SQLite words the damage that it does not class as corruption.
_DAMAGE = re.compile("unsupported file format|Could not decode")

# Through pkgutil, which also reads from inside the bundle.
_parts = re.split(r"-- name: (\w+)\n", (pkgutil.get_data(__name__, "state.sql") or b"").decode())
_QUERIES = dict(zip(_parts[1::2], _parts[2::2]))

# `create` makes format 1, and the query `upgrade_N` turns format N - 1 into format N.
FORMAT_VERSION = 1 + sum(name.startswith("upgrade_") for name in _QUERIES)

T = TypeVar("T")


class StateError(DeviceError):
    """The state file failed. Whatever the transaction did is undone."""

    @property
    def is_disk_full(self) -> bool:
        return self.kind == DISK_FULL


class StateDamaged(StateError):
    """The state file does not hold what the agent wrote."""

    def __init__(self, path: Path, cause: str) -> None:
        text = f"the state file {path} is damaged"
        remedy = "The agent sets it aside, and sends every table afresh"
        public = f"{text}. {remedy}"  # The cause may quote a row.
        super().__init__(f"{text} ({cause[:200]}). {remedy}", kind=STATE_UNWRITABLE, public=public)


class _Cursor(sqlite3.Cursor):
    """Turns a failed fetch into StateError, so that the application's file is not blamed."""

    path: Path

    def __next__(self) -> Any:
        return self._fetch(super().__next__)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        try:  # A loop is much faster without a call of `__next__` above for each row.
            yield from iter(super().__next__, None)
        except sqlite3.Error as error:
            raise _explain(self.path, error) from None

    def fetchone(self) -> Any:
        return next(self, None)

    def fetchall(self) -> list[Any]:
        return self._fetch(super().fetchall)

    def fetchmany(self, size: int | None = 1) -> list[Any]:
        return self._fetch(super().fetchmany, size)

    def _fetch(self, method: Callable[..., T], *arguments: object) -> T:
        try:
            return method(*arguments)
        except sqlite3.Error as error:
            raise _explain(self.path, error) from None


class State:
    """The agent's connection to its state file, made by `open` or on first use."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._lock: int | None = None
        self._connection: sqlite3.Connection | None = None
        self._damaged_file, self._memory_file = Path(f"{path}.damaged"), Path(f"{path}.memory")
        self._memory: dict[str, Any] | None = None
        self._was_damaged = False

    def open(self) -> sqlite3.Connection:
        """Lock the file, check it, create or upgrade it, and connect, unless that is done already.

        With `read_only` it changes nothing. Raises DeviceError if another agent has the lock.
        """
        if self._connection is not None:
            return self._connection
        try:
            return self._connect()
        except StateDamaged as error:
            if self._read_only:
                raise
            self.recover(error)
            return self._connect()

    def close(self) -> None:
        self._disconnect()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def recover(self, error: StateError) -> None:
        """After a failure, set a damaged file aside. The next use opens the file and checks it."""
        if "disk is full" in str(error):  # Opening it again would need space.
            return
        self._disconnect()
        if isinstance(error, StateDamaged):
            log.error("%s. The old file is now %s", error, self._damaged_file)
            try:
                for suffix in ("-wal", "-shm", "-journal"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    self.path.replace(self._damaged_file)
            except OSError as failure:
                raise _explain(self.path, failure) from None

    def verify(self) -> None:
        """Read the whole file. Raises StateDamaged unless its pages, tables and JSON are sound."""
        if (found := self.run("check_integrity").fetchone()[0]) != "ok":
            raise StateDamaged(self.path, found)
        with closing(sqlite3.connect(":memory:")) as new:
            _upgrade(new, 0)
            if set(new.execute(_QUERIES["schema"])) - set(self.run("schema")):
                raise StateDamaged(self.path, "its tables are not as the agent made them")
        with self.decoding():
            for (text,) in self.run("all_json"):
                json.loads(text)
            keys = self.run("all_keys")
            while some := keys.fetchmany(_KEYS_AT_ONCE):
                if len(json.loads(f"[{','.join([key for (key,) in some])}]")) != len(some):
                    raise ValueError("a key is not one JSON value")

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """Raise StateDamaged if the block fails to make sense of what it reads from the file."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise StateDamaged(self.path, f"{type(error).__name__}: {error}") from None

    def run(self, query: str, *parameters: Any) -> sqlite3.Cursor:
        """Execute a named query of state.sql."""
        return self._execute(_Cursor.execute, _QUERIES[query], parameters)

    def run_many(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        """Execute a named query once for each row of parameters."""
        self._execute(_Cursor.executemany, _QUERIES[query], rows)

    def insert(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        """Like `run_many`, and faster, for a query that ends in its VALUES."""
        insert_rows(partial(self._execute, _Cursor.execute), _QUERIES[query], rows)

    def fetch_by_keys(self, query: str, lineage_id: int, keys: Sequence[str]) -> list[Any]:
        """Return the rows of a named query in which `IN (?)` stands for all of these keys."""
        found = []
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            some = list(keys[start : start + _KEYS_AT_ONCE])
            # Padded to one of a few lengths, so that the statement is seldom compiled.
            count = 1 << (len(some) - 1).bit_length()
            sql = _QUERIES[query].replace("IN (?)", f"IN (?{',?' * (count - 1)})")
            bound = [lineage_id, *some, *some[-1:] * (count - len(some))]
            found += self._execute(_Cursor.execute, sql, bound).fetchall()
        return found

    def _execute(self, method: Callable[..., _Cursor], sql: str, bound: object) -> _Cursor:
        try:
            cursor = (self._connection or self.open()).cursor(_Cursor)
            cursor.path = self.path
            return method(cursor, sql, bound)
        except sqlite3.Error as error:
            raise _explain(self.path, error) from None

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
            raise _explain(self.path, error) from None
        finally:
            connection.rollback()

    def note(self, name: str, default: Any = None) -> Any:
        """Return a JSON value that `set_note` stored under this name, or `default`."""
        row = self.run("note", name).fetchone()
        with self.decoding():
            return json.loads(row[0]) if row else default

    def set_note(self, name: str, value: Any) -> None:
        if self.note(name) != value:
            self.run("set_note", name, json.dumps(value))

    def remember(self, name: str, value: Any) -> None:
        """Store a note that has to outlast the state file. Call it before acting on the value."""
        self.set_note(name, value)
        if (memory := self._read_memory()).get(name) != value:
            notes = json.dumps({**memory, name: value})
            stored = {"format_version": _MEMORY_VERSION, "crc32": _crc(notes), "notes": notes}
            try:
                write_durably(self._memory_file, json.dumps(stored).encode(), 0o600)
            except OSError as error:
                raise _explain(self.path, error) from None
            self._memory = json.loads(notes)

    def recall(self, name: str) -> Any:
        """Return what `remember` stored, even if the state file has been lost since, or None."""
        remembered = self._read_memory().get(name)
        if not self._read_only:
            return self.note(name, remembered)
        try:
            return self.note(name, remembered) if self.path.exists() else remembered
        except StateDamaged:
            self._was_damaged = True
            return remembered

    @property
    def was_damaged(self) -> bool:
        """Whether a damaged file was set aside, or `recall` has found this one damaged."""
        return self._was_damaged or self._damaged_file.exists()

    def _read_memory(self) -> dict[str, Any]:
        if self._memory is None:
            try:
                stored = json.loads(self._memory_file.read_bytes())
                if stored["format_version"] > _MEMORY_VERSION:
                    raise DeviceError(f"{self._memory_file} is from a newer agent: use that one")
                is_whole = stored["crc32"] == _crc(stored["notes"])
                self._memory = json.loads(stored["notes"]) if is_whole else {}
            except (FileNotFoundError, ValueError, TypeError, LookupError, AttributeError):
                self._memory = {}
            except OSError as error:
                # A run as root leaves a copy that is root's. It is replaced from the state file.
                if not (isinstance(error, PermissionError) and self.run("note", "seen").fetchone()):
                    raise _explain(self.path, error) from None
                self._memory = {}
        return self._memory or {}

    def _connect(self) -> sqlite3.Connection:
        path = self.path
        try:
            if self._read_only and not path.is_file():
                raise DeviceError(f"there is no state file at {path}: has the agent run?")
            if not self._read_only:
                make_folder(path.parent)
                self._lock = _take_lock(path) if self._lock is None else self._lock
                if not path.exists():
                    path.touch(mode=0o600)  # It holds copies of rows.
                elif not path.stat().st_size:  # It may have been cut, but there is nothing to keep.
                    self._damaged_file.touch(mode=0o600)
            self._connection = sqlite3.connect(path, isolation_level=None)
            self._connection = self._prepare(self._connection)
            if not self._read_only:
                self.verify()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            self._disconnect()
            raise _explain(path, error) from None
        except DeviceError:
            self._disconnect()
            raise
        return self._connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _prepare(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        execute, read_only = connection.execute, self._read_only
        is_ours = execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
        version = execute("PRAGMA user_version").fetchone()[0]
        if is_ours and version > FORMAT_VERSION:
            raise DeviceError(
                f"the state file {self.path} has format {version}, and this agent reads"
                f" {FORMAT_VERSION}: use a newer agent, or delete the file to start with a snapshot"
            )
        is_new = not execute("SELECT 1 FROM sqlite_master").fetchall()
        if not (is_ours or is_new or self._memory_file.exists()):
            raise DeviceError(f"{self.path} is not a state file of this agent")
        if read_only if is_new else (not is_ours or version < 1):
            raise StateDamaged(self.path, "it is empty" if is_new else "its header is wrong")
        if read_only:
            if version < FORMAT_VERSION:  # An older agent may be running on it: upgrade a copy.
                with closing(connection) as original:
                    original.backup(connection := sqlite3.connect("", isolation_level=None))
                _upgrade(connection, version)
            connection.execute("PRAGMA query_only = ON")
            return connection
        execute("PRAGMA cell_size_check = ON")  # Or a damaged page may just seem to lack rows.
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        # Above the size of a checkpoint, or a snapshot would keep cutting and growing the log.
        execute(f"PRAGMA journal_size_limit = {5 * 2**20}")
        _upgrade(connection, 0 if is_new else version)
        return connection


def _explain(path: Path, error: Exception) -> StateError:
    # Python has SQLite's error codes only from 3.11, and gives corruption the base class.
    is_corrupt = type(error) in (sqlite3.DatabaseError, sqlite3.IntegrityError, UnicodeDecodeError)
    if is_corrupt or (isinstance(error, sqlite3.Error) and _DAMAGE.match(str(error))):
        return StateDamaged(path, str(error))
    text = f"cannot use the state file {path}: {error}"
    is_full = isinstance(error, sqlite3.Error) and "disk" in str(error)
    if is_full or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        text += ". Is the disk full? Nothing is lost: changes wait in the database"
        return StateError(text, kind=DISK_FULL)
    return StateError(text, kind=STATE_UNWRITABLE)


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())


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
