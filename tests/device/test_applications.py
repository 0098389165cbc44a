"""Applications that meet the agent's journals and triggers in unusual ways."""

import sqlite3
from contextlib import closing, nullcontext

import pytest

from tests.device.application import fill, query
from tests.device.test_conditions import reported
from tidegate.device.capture.schema_discovery import uninstall
from tidegate.device.commands.check import check
from tidegate.device.settings.selection import Rules
from tidegate.device.sqlite.database import Database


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


def test_check_foresees_a_generated_column_that_fails_on_a_later_row(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3000, '1')}")
    rig.app.run("UPDATE t SET v = '{' WHERE id = 3000; ALTER TABLE t ADD COLUMN j AS (json(v))")
    (verdict,) = check(rig.app.path, Rules(), None).tables
    rig.wait(5)
    assert verdict.reason == rig.status("t").problem == "it cannot be read: malformed JSON"


# Each of the rest is a limit that docs/how-to/migration-tools.md states, and its way round.


@pytest.mark.parametrize("allows_triggers", [False, True])
def test_an_authorizer_has_to_allow_the_agents_triggers(synced, allows_triggers):
    def authorize(action, table, column, database, trigger):
        is_agent = allows_triggers and (trigger or "").startswith("_tidegate_")
        is_denied = action == sqlite3.SQLITE_DELETE and not is_agent
        return sqlite3.SQLITE_DENY if is_denied else sqlite3.SQLITE_OK

    with closing(sqlite3.connect(synced.app.path)) as own:
        own.set_authorizer(authorize)
        with nullcontext() if allows_triggers else pytest.raises(sqlite3.Error, match="authorized"):
            own.executescript("INSERT INTO t VALUES (4, 'new')")
    synced.sync()
    assert len(synced.cloud.rows("t")) == 3 + allows_triggers


def saved_schema(rig):
    saved = query(rig.app.path, "SELECT sql FROM sqlite_master WHERE tbl_name = 't' ORDER BY type")
    return [each["sql"] for each in saved]


def test_uninstall_frees_a_table_that_was_copied_with_its_triggers(synced):
    copy = synced.app.path.with_name("copy.db")
    with closing(sqlite3.connect(copy)) as own:
        own.executescript(";".join(saved_schema(synced)))
    with pytest.raises(sqlite3.Error, match="no such table"):
        query(copy, "INSERT INTO t VALUES (1, 'a') RETURNING id")
    with closing(Database(copy)) as database:
        uninstall(database)
    assert query(copy, "INSERT INTO t VALUES (1, 'a') RETURNING id") == [{"id": 1}]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_saved_triggers_can_be_restored_in_the_rebuilds_transaction(synced, in_transaction):
    table, *triggers = saved_schema(synced)
    synced.app.run(f"{'BEGIN;' * in_transaction} DROP TABLE t; {table}")
    synced.wait(3)
    error = synced.app.attempt(";".join(triggers) + "; COMMIT")
    assert error is None if in_transaction else "already exists" in error
    synced.app.run("INSERT INTO t VALUES (9, 'new')")
    synced.sync()


def test_the_journal_mode_can_change_between_the_agents_reads(synced):
    with closing(Database(synced.app.path)) as database, database.reading():
        assert "locked" in synced.app.attempt("PRAGMA journal_mode = DELETE")
    for mode in ("DELETE", "WAL"):
        synced.app.run(f"PRAGMA journal_mode = {mode}; INSERT INTO t(v) VALUES ('{mode}')")
        synced.sync()
