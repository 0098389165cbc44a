"""Whatever the application does, none of its statements fails and the mirror ends up equal."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.device.application import fill, query
from tests.device.histories import HISTORIES, UNIQUE
from tests.device.rig import Rig
from tidegate.device.sqlite.catalog import MAX_NAME_LENGTH
from tidegate.device.sqlite.database import Database
from tidegate.wire.messages import DROPPED

both_modes = pytest.mark.parametrize("journal_mode", ["wal", "delete"])

FREE_READ_LOCKS = """
import contextlib, fcntl, sys
for byte in range(123, 128):
    with open(sys.argv[1]) as file, contextlib.suppress(OSError):
        fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)
        print(byte)
"""


@both_modes
@pytest.mark.parametrize("agent", ["running", "stopped"])
@pytest.mark.parametrize("history", HISTORIES)
def test_a_history_ends_equal(rig, history, agent):
    setup, change = HISTORIES[history]
    rig.app.run(setup)
    rig.sync()
    if agent == "stopped":
        rig.kill()
    rig.app.run(change)
    rig.sync()


def test_a_utf16_database_ends_equal(tmp_path):
    with closing(Rig(tmp_path, encoding="UTF-16le")) as rig:
        rig.app.run("CREATE TABLE t(k TEXT PRIMARY KEY, v); INSERT INTO t VALUES ('é', '😀')")
        rig.sync()
        rig.app.run("INSERT INTO t VALUES ('a' || char(0), 'b'); UPDATE t SET k = '😀' || k")
        rig.sync()


@pytest.mark.parametrize(
    "key", ["a, b", "a DESC, b", "a, b DESC", "a COLLATE NOCASE DESC, b DESC"], ids=str
)
def test_a_snapshot_in_many_pieces_misses_no_row(rig, key):
    rig.app.run(f"CREATE TABLE t(b, a, PRIMARY KEY ({key})) WITHOUT ROWID")
    kinds = "CASE n % 5 WHEN 0 THEN 'a' WHEN 1 THEN 'B' WHEN 2 THEN x'00' WHEN 3 THEN 1.5 ELSE"
    rig.app.run(fill("t", 200, f"{kinds} CAST(x'ff' AS TEXT) END"))
    rig.start(local_retention_bytes=10_000)
    rig.sync()
    assert len(rig.changes()) == 200
    assert len(rig.batches()) > 10


def test_only_what_changed_is_sent(synced):
    synced.app.run(
        "UPDATE t SET v = v; UPDATE t SET v = 1 WHERE id = 2; UPDATE t SET v = 2 WHERE id = 2;"
        "DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 0), (5, 0);"
        "DELETE FROM t WHERE id = 5; CREATE INDEX i ON t(v); VACUUM"
    )
    synced.sync()
    synced.start()
    synced.sync()
    assert synced.changes() == [("delete", {"id": 3}), ("update", {"id": 2}), ("insert", {"id": 4})]


def test_an_eviction_costs_a_delete_and_no_snapshot(rig):
    rig.app.run(UNIQUE)
    rig.sync()
    rig.sent.clear()
    rig.app.run("REPLACE INTO m VALUES (9, 'aa', '.9')")
    rig.sync()
    assert rig.changes() == [("insert", {"id": 9}), ("delete", {"id": 1})]


def test_a_blob_written_in_place_is_found(rig):
    rig.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, b); INSERT INTO t VALUES (1, zeroblob(4))")
    rig.sync()
    rig.app.disconnect()
    with closing(sqlite3.connect(rig.app.path)) as own, own.blobopen("t", "b", 1) as blob:
        blob.write(b"data")
    rig.wait(40)
    assert rig.cloud.rows("t") == [{"id": 1, "b": b"data"}]


def test_a_dropped_table_is_reported_and_keeps_its_mirror(synced):
    synced.app.run("DROP TABLE t")
    synced.sync()
    assert synced.status("t").problem == DROPPED
    assert any(DROPPED.encode() in payload for _, payload in synced.sent)
    assert len(synced.cloud.rows("t")) == 3
    synced.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (8, 'new')")
    synced.sync()
    assert synced.status("t").problem is None


def test_a_virtual_table_is_skipped_with_one_notice(synced, caplog):
    synced.app.run("CREATE VIRTUAL TABLE words USING fts5(text)")
    synced.sync()
    synced.app.run("CREATE INDEX i ON t(v)")
    synced.sync()
    assert set(synced.cloud.lineages) == {"t", "other"}
    assert caplog.text.count("'words' is not synced: it is a virtual table") == 1


@pytest.mark.parametrize(
    ("module", "own"),
    [
        ("fts5(body, content = 'notes_content')", "notes_content"),
        ('"FTS4"(content="notes_content", body)', "notes_content"),
        ("fts5(content)", "notes_parent"),
        ("rtree(id, low, high)", "notes_data"),
    ],
)
def test_a_table_that_is_only_named_like_storage_is_synced(rig, module, own):
    rig.app.run(f"CREATE TABLE {own}(body); CREATE VIRTUAL TABLE notes USING {module}")
    rig.settle()
    assert set(rig.cloud.lineages) == {own}


def test_a_name_too_long_for_the_cloud_stops_no_other_table(rig, caplog):
    longest = "é" * MAX_NAME_LENGTH
    rig.app.run(f"CREATE TABLE {longest}(v); CREATE TABLE {longest}s(v)")
    rig.settle()
    assert set(rig.cloud.lineages) == {longest}
    assert "is not synced: its name is over 512 characters" in caplog.text


def test_an_eviction_through_a_collation_of_the_application_is_found(rig):
    with closing(sqlite3.connect(rig.app.path)) as own:
        own.create_collation("private", lambda a, b: (a > b) - (a < b))
        own.executescript("CREATE TABLE t(tag TEXT COLLATE private UNIQUE, a TEXT, b TEXT)")
        for value in "12":
            own.executescript(f"REPLACE INTO t VALUES ('same', {value}, 0)")
            rig.sync()
    assert rig.status("t").problem is None


@both_modes
def test_a_database_that_stays_locked_is_reported(synced):
    synced.app.run("PRAGMA locking_mode = EXCLUSIVE; DELETE FROM t")
    for is_reported in (False, False, True):
        synced.step(40)
        assert ("keeps it locked" in str(synced.agent.database_error)) is is_reported
    assert b"keeps it locked" in synced.sent[-1].payload
    synced.app.disconnect()
    synced.sync()
    assert synced.agent.database_error is None


def test_a_table_that_cannot_be_read_stops_no_other(synced):
    with closing(sqlite3.connect(synced.app.path)) as own:
        own.create_collation("private", lambda a, b: (a > b) - (a < b))
        own.executescript("CREATE TABLE odd(k COLLATE private PRIMARY KEY) WITHOUT ROWID")
    synced.app.run("UPDATE t SET v = 0")
    synced.wait(10)
    assert [row["v"] for row in synced.cloud.rows("t")] == [0, 0, 0]
    assert "odd" not in synced.cloud.lineages


@both_modes
def test_an_open_transaction_is_never_failed_by_the_install(rig):
    """In WAL mode, one that has read fails at its first write if anyone else wrote meanwhile."""
    rig.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v); BEGIN; SELECT * FROM t")
    rig.wait(15)
    assert "no transaction open" in rig.status("t").problem
    rig.app.run("INSERT INTO t VALUES (1, 'a'); COMMIT")
    rig.sync()
    assert rig.status("t").problem is None


@pytest.mark.parametrize(
    "checkpoint", ["", "PRAGMA wal_checkpoint", "PRAGMA wal_checkpoint(TRUNCATE)"]
)
def test_no_reader_gets_in_while_the_agent_writes(rig, checkpoint):
    """SQLite changes its own locks when it first writes to a log that is all checkpointed."""
    rig.app.run(f"CREATE TABLE t(v); {checkpoint}")
    probe = [sys.executable, "-IS", "-c", FREE_READ_LOCKS, f"{rig.app.path}-shm"]
    database = Database(rig.app.path)
    with database.writing(database.schema_version()):
        database.connection.execute("INSERT INTO t VALUES (zeroblob(5000000))")  # Past the cache.
        assert subprocess.check_output(probe) == b""
    assert len(subprocess.check_output(probe).split()) == 5


@both_modes
def test_the_agent_writes_only_to_install(synced):
    def written():
        return [file.read_bytes() for file in sorted(synced.app.path.parent.glob("app.db*"))[::2]]

    synced.app.run(fill("t", 50, start=10))
    before = written()
    synced.sync()
    synced.start()
    synced.sync()
    assert written() == before


def test_the_application_sees_its_own_rowid_and_count(synced):
    synced.app.run(
        "INSERT INTO t VALUES (40, 'x'), (41, 'y');"
        "INSERT INTO other VALUES (9, last_insert_rowid() || ' ' || changes())"
    )
    assert query(synced.app.path, "SELECT v FROM other WHERE id = 9") == [{"v": "41 2"}]


def test_an_application_that_empties_every_table_ends_equal(synced):
    for table in query(synced.app.path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        synced.app.run(f"DELETE FROM {table['name']}")
    synced.sync()
    synced.app.run("INSERT INTO t VALUES (1, 'again')")
    synced.sync()
