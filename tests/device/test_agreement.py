"""`check` and `run` agree on tables that use what only the application has."""

import sqlite3
from contextlib import closing

import pytest

from tests.device.test_conditions import reported
from tidegate.device.commands.check import check
from tidegate.device.settings.selection import Rules, TableRule

KEYED = "(k TEXT PRIMARY KEY, v"
UNKNOWN_MODULE = (
    "PRAGMA writable_schema = ON;"
    "INSERT INTO sqlite_master VALUES ('table', 'u', 'u', 0, 'CREATE VIRTUAL TABLE u USING own(a)')"
)
REFUSED = [
    "(k TEXT COLLATE own PRIMARY KEY, v)",
    "(k TEXT COLLATE own PRIMARY KEY, v) WITHOUT ROWID",
    "(k TEXT, v, PRIMARY KEY (v, k COLLATE own))",
]
SYNCED = [
    "(k INTEGER COLLATE own PRIMARY KEY, v COLLATE own UNIQUE)",
    "(k TEXT COLLATE own, v, PRIMARY KEY (k COLLATE BINARY)) WITHOUT ROWID",
    "(k COLLATE own, v COLLATE own)",
    f"{KEYED} CHECK (own(v)), g AS (own(v)) UNIQUE, h AS (own(v)) STORED)",
    f"{KEYED}); CREATE UNIQUE INDEX i ON t(own(v)); CREATE INDEX j ON t(k COLLATE own, v)",
    f"{KEYED}); CREATE TRIGGER x AFTER INSERT ON t BEGIN SELECT own(1); END",
    f"{KEYED}); {UNKNOWN_MODULE}",
]


def as_the_application(rig, script):
    rig.app.disconnect()
    with closing(sqlite3.connect(rig.app.path)) as own:
        own.create_collation("own", lambda a, b: (a > b) - (a < b))
        own.create_function("own", 1, lambda value: value, deterministic=True)
        own.executescript(script)


@pytest.mark.parametrize("mode", ["keep_history", "every_change", None])
@pytest.mark.parametrize("table", REFUSED + SYNCED)
def test_a_table_syncs_wholly_or_not_at_all(rig, table, mode):
    rules = Rules(tables=[TableRule("t", **{mode: True})] if mode else [])
    as_the_application(rig, f"CREATE TABLE t{table}; INSERT INTO t(k, v) VALUES (1, 1)")
    verdict = check(rig.app.path, rules, None).tables[0]
    rig.start(rules=rules)
    rig.wait(8)
    assert rig.agent.problems.get("t") == verdict.reason
    as_the_application(rig, "INSERT INTO t(k, v) VALUES (2, 2); UPDATE t SET v = 3 WHERE v = 1")
    rig.wait(15)
    mirrored = sorted(row["v"] for row in rig.cloud.rows("t"))
    assert (verdict.syncs, mirrored) == ((True, [2, 3]) if table in SYNCED else (False, []))
    assert rig.agent.problems.get("t") == verdict.reason


def test_a_mirrored_table_that_is_rebuilt_with_such_a_key_is_reported(synced):
    as_the_application(synced, f"DROP TABLE t; CREATE TABLE t{REFUSED[0]}")
    synced.wait(3)
    assert reported(synced) == {("table_withheld", "t", None)}
    assert "no such collation sequence: own" in synced.status("t").problem
