"""The devices' databases: copies of the user's, or made up."""

import random
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from tidegate.device.sqlite.catalog import OWN_PREFIX, Table, read_catalog
from tidegate.device.sqlite.database import quote
from tidegate.local.errors import StackError
from tidegate.wire.values import decode_text

_WAL_HEADER = b"\2\2"
_PUMP = """
CREATE TABLE readings (
    id INTEGER PRIMARY KEY, taken_at DATETIME NOT NULL, bar REAL, running BOOLEAN, frame BLOB
);
CREATE TABLE alarms (id INTEGER PRIMARY KEY, raised_at DATETIME NOT NULL, message TEXT);
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
"""
_ALARMS = ("pressure low", "seal worn", "bearing at 80 °C", "valve's position unknown")


def prepare(folder: Path, original: Path | None, devices: int) -> list[Path]:
    """One file in `folder` for each device, named after it."""
    kind = "device" if original else "pump"
    paths = [folder / f"{kind}-{number}.db" for number in range(1, devices + 1)]
    for number, path in enumerate(paths, 1):
        if original is None:
            make_up(path, seed=number)
        elif number == 1:
            _copy(original, path)
        else:
            shutil.copy(paths[0], path)
    return paths


def make_up(target: Path, seed: int, readings: int = 6000) -> None:
    """Write a water pump's database."""
    chance = random.Random(seed)
    times = [str(datetime(2025, 3, 1) + timedelta(minutes=n)) for n in range(readings)]
    rows = [(at, chance.gauss(4, 0.3), chance.random() < 0.9, chance.randbytes(8)) for at in times]
    alarms = [(at, chance.choice(_ALARMS)) for at in times[::20]]
    # One column with three types in it, as SQLite allows.
    settings = {"site": f"Well {seed}", "serial": 2**62 + seed, "limit": 5.5, "unit": "bar"}
    with closing(sqlite3.connect(target)) as connection, connection:
        connection.executescript(_PUMP)
        connection.executemany("INSERT INTO readings VALUES (NULL, ?, ?, ?, ?)", rows)
        connection.executemany("INSERT INTO alarms VALUES (NULL, ?, ?)", alarms)
        connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())


def _copy(original: Path, target: Path) -> None:
    """A consistent copy, even of a database in use, without its triggers."""
    try:
        with (
            closing(_open_untouched(original.resolve())) as source,
            closing(sqlite3.connect(target, isolation_level=None)) as connection,
        ):
            # `backup` would wait for ever on a lock. This fails instead, or keeps writers out.
            source.execute("BEGIN")
            source.execute("SELECT count(*) FROM sqlite_master").fetchall()
            source.backup(connection)
            connection.text_factory = decode_text
            if not any(isinstance(table, Table) for table in read_catalog(connection)):
                raise StackError(f"{original} has no table to mirror")
            # They would fire on the demo's writes. The journals are another agent's.
            for kind, name in connection.execute(
                "SELECT type, name FROM sqlite_master"
                " WHERE type = 'trigger' OR (type = 'table' AND name GLOB ?) ORDER BY type DESC",
                [f"{OWN_PREFIX}*"],
            ).fetchall():
                connection.execute(f"DROP {kind} {quote(name)}")
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise StackError(f"cannot read {original} as a SQLite database: {cause}") from None


def _open_untouched(path: Path) -> sqlite3.Connection:
    with path.open("rb") as file:
        in_wal_mode = file.read(20)[18:] == _WAL_HEADER
    # Even a reader leaves -wal and -shm files behind. Where there is none, nobody is writing.
    at_rest = in_wal_mode and not Path(f"{path}-wal").exists()
    return sqlite3.connect(f"{path.as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}", uri=True)
