"""Applications that meet the agent's journals and triggers in unusual ways."""

import sqlite3
from contextlib import closing

import pytest

from tests.device.application import fill, query
from tests.device.test_conditions import reported
from tidegate.device.check import check
from tidegate.device.selection import Rules

JOURNALS = "SELECT name, sql FROM sqlite_master WHERE name GLOB '_tidegate_*' AND type = 'table'"


def remove_journal_types(rig):
    """Leave the journals as the first release made them."""
    rig.app.disconnect()
    rig.app.run("PRAGMA writable_schema = ON")
    for name in [each["name"] for each in query(rig.app.path, JOURNALS)]:
        sql = f"CREATE TABLE {name}(seq INTEGER PRIMARY KEY, nonce, k0)"
        rig.app.run(f"UPDATE sqlite_master SET sql = '{sql}' WHERE name = '{name}'")
    rig.app.disconnect()


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_untyped_journals_get_types_in_place_and_keep_their_entries(synced):
    typed = query(synced.app.path, JOURNALS)
    synced.kill()
    remove_journal_types(synced)
    synced.app.run("INSERT INTO t VALUES (4, 'unread')")
    entries = [query(synced.app.path, f"SELECT * FROM {each['name']}") for each in typed]
    synced.sync()
    assert query(synced.app.path, JOURNALS) == typed
    assert [query(synced.app.path, f"SELECT * FROM {each['name']}") for each in typed] == entries
    assert query(synced.app.path, "PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    synced.app.run(fill("t", 300, start=5))
    synced.sync()
    assert (synced.epochs("t"), len(synced.changes())) == (1, 301)


def test_an_untyped_journal_is_read_while_its_upgrade_waits(synced):
    synced.kill()
    remove_journal_types(synced)
    synced.app.run("INSERT INTO t VALUES (4, 'unread'); BEGIN; SELECT * FROM t")
    synced.wait(15)
    assert (synced.changes(), synced.status("t").problem) == ([("insert", {"id": 4})], None)


def test_a_column_that_only_the_application_can_compute_is_withheld_alone(rig):
    with closing(sqlite3.connect(rig.app.path)) as own:
        own.create_function("twice", 1, lambda value: 2 * value, deterministic=True)
        own.create_collation("private", lambda a, b: (a > b) - (a < b))
        own.executescript(
            "CREATE TABLE t(id INTEGER PRIMARY KEY, v CHECK (twice(v)), own AS (twice(v)),"
            " derived AS (own + 1), sorted AS ('a' < v COLLATE private),"
            " kept AS (twice(v)) STORED, plain AS (v + 1));"
            "CREATE INDEX i ON t(twice(v)); INSERT INTO t(v) VALUES (5)"
        )
        (verdict,) = check(rig.app.path, Rules(), None).tables
        rig.settle()
        own.executescript("INSERT INTO t(v) VALUES (6); DELETE FROM t WHERE v = 5")
        rig.settle()
    assert rig.cloud.rows("t") == [{"id": 2, "v": 6, "kept": 12, "plain": 7}]
    assert verdict.columns == ["id", "v", "kept", "plain"]
    assert "unknown function: twice()" in verdict.withheld_columns["own"]
    assert reported(rig) == {("column_withheld", "t", c) for c in ("own", "derived", "sorted")}
