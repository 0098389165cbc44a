"""With `every_change`, the cloud gets each change once, in order, or else it is told of a gap."""

import copy
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.device import replacing
from tests.device.application import bag, fill, query
from tests.device.histories import HISTORIES
from tests.device.test_gaps import REBUILD, causes
from tests.device.verifying import verify
from tidegate.device.capture.schema_discovery import uninstall
from tidegate.device.commands.check import check
from tidegate.device.settings.config import AgentSettings
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.device.sqlite.database import Database

EVERY_CHANGE = Rules(tables=[TableRule("t", every_change=True)])
BRIEF = (
    "INSERT INTO t VALUES (7, 'a'); UPDATE t SET v = 'b' WHERE id = 7; DELETE FROM t WHERE id = 7"
)
BRIEF_CHANGES = [("insert", 7, "a"), ("update", 7, "b"), ("delete", 7)]


@pytest.fixture
def each(rig):
    """`t` has `every_change` and three rows."""
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3)}")
    rig.start(rules=EVERY_CHANGE)
    rig.sync()
    return rig


def changes(rig, table="t"):
    """Each accepted change as its op and its row's values, or for a delete its key's."""
    return [(op, *(row or json.loads(key)).values()) for op, key, row in rig.cloud.changes[table]]


def own_objects(rig):
    found = query(rig.app.path, "SELECT name FROM sqlite_master WHERE name LIKE '%changes%'")
    return [row["name"] for row in found]


def test_the_setting_reaches_the_cloud_for_its_table_alone(synced, tmp_path):
    (tmp_path / "agent.toml").write_text("[tables.t]\nevery_change = true\n")
    synced.start(rules=AgentSettings(tmp_path / "agent.toml", {}).rules)
    synced.sync()

    modes = {name: each.every_change for name, each in synced.cloud.lineages.items()}
    assert modes == {"t": True, "other": False}
    assert (changes(synced), causes(synced)) == ([], [])


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.parametrize("state", ["running", "stopped", "paused", "offline"])
def test_short_lived_rows_under_one_key_all_arrive_in_order(each, state):
    {
        "running": lambda: None,
        "stopped": each.kill,
        "paused": lambda: (each.pause("t"), each.wait(1)),
        "offline": lambda: each.set_online(False),
    }[state]()
    each.app.run(";".join([BRIEF] * 45))
    each.wait(7)
    each.resume("t")
    each.set_online(True)
    each.sync()

    assert changes(each) == BRIEF_CHANGES * 45
    assert (each.epochs("t"), causes(each)) == (1, [])


@pytest.mark.parametrize("name", HISTORIES)
def test_what_trips_capture_fails_no_statement_and_ends_equal(rig, name):
    schema, change = HISTORIES[name]
    rig.app.run(schema)
    rig.start(rules=Rules(tables=[TableRule("*", every_change=True)]))
    rig.sync()
    rig.app.run(change)
    rig.sync()


@pytest.mark.parametrize("name", [name for name in HISTORIES if name.startswith("values_")])
def test_values_are_exact_although_their_rows_are_gone(rig, name):
    schema, change = HISTORIES[name]
    rig.app.run(f"{schema}; DELETE FROM m")
    rig.start(rules=Rules(tables=[TableRule("m", every_change=True)]))
    rig.sync()
    rig.app.run(change)
    written = query(rig.app.path, "SELECT * FROM m")
    rig.app.run("DELETE FROM m")
    rig.sync()

    assert bag(row for _, _, row in rig.cloud.changes["m"] if row) == bag(written) != bag([])


UNIQUE = "CREATE TABLE t(id INTEGER PRIMARY KEY, v UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
PLAIN = UNIQUE.replace(" UNIQUE", "")
TOUCH = (
    "CREATE TRIGGER touch AFTER INSERT ON t BEGIN UPDATE t SET v = v || '!' WHERE id = new.id; END"
)


@pytest.mark.parametrize(
    ("schema", "script", "expected"),
    [
        (PLAIN, "UPDATE t SET v = v WHERE id = 1", [("update", 1, "a")]),
        (PLAIN, "DELETE FROM t", [("delete", 1), ("delete", 2)]),
        (PLAIN, "REPLACE INTO t VALUES (1, 'c')", [("update", 1, "c")]),
        (PLAIN, "UPDATE t SET rowid = 5 WHERE id = 1", [("delete", 1), ("insert", 5, "a")]),
        (
            PLAIN,
            "UPDATE OR REPLACE t SET id = 2 WHERE id = 1",
            [("delete", 1), ("delete", 2), ("insert", 2, "a")],
        ),
        (PLAIN, "BEGIN; DELETE FROM t; ROLLBACK; INSERT OR IGNORE INTO t VALUES (1, 0)", []),
        (
            UNIQUE,
            "REPLACE INTO t VALUES (3, 'a'); INSERT INTO t VALUES (1, 'z')",
            [("delete", 1), ("insert", 3, "a"), ("insert", 1, "z")],
        ),
        (
            "CREATE TABLE t(k TEXT COLLATE NOCASE PRIMARY KEY) WITHOUT ROWID;"
            " INSERT INTO t VALUES ('a')",
            "REPLACE INTO t VALUES ('A'); UPDATE t SET k = 'a'",
            [("delete", "a"), ("insert", "A"), ("delete", "A"), ("insert", "a")],
        ),
        (
            "CREATE TABLE t(v)",
            "INSERT INTO t VALUES ('x'), ('x'); DELETE FROM t WHERE rowid = 1",
            [("insert", "x"), ("insert", "x"), ("delete", 1)],
        ),
        (
            f"{PLAIN}; {TOUCH}",
            "INSERT INTO t VALUES (3, 'c')",
            [("insert", 3, "c"), ("update", 3, "c!")],
        ),
    ],
)
def test_each_kind_of_write_is_reported_as_it_happened(rig, schema, script, expected):
    rig.app.run(schema)
    rig.start(rules=EVERY_CHANGE)
    rig.sync()
    rig.app.run(script)
    rig.sync()

    assert (changes(rig), causes(rig)) == (expected, [])


def test_a_trigger_that_is_added_later_is_put_behind_the_agents(each):
    each.app.run(TOUCH)
    each.sync()
    each.app.run("INSERT INTO t VALUES (4, 'c')")
    each.sync()

    assert (changes(each), causes(each)) == ([("insert", 4, "c"), ("update", 4, "c!")], [])


@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize(
    ("migration", "after", "gaps"),
    [
        ("ALTER TABLE t ADD w DEFAULT 0", [], []),
        ("ALTER TABLE t ADD w; INSERT INTO t VALUES (8, 'x', 9)", [("insert", 8, "x", 9)], []),
        ("ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (8, 'x')", [("insert", 8, "x")], []),
        (f"ALTER TABLE t RENAME id TO n; {BRIEF.replace('id', 'n')}", BRIEF_CHANGES, []),
        (
            "ALTER TABLE t DROP v; INSERT INTO t VALUES (8); DELETE FROM t WHERE id = 8",
            [("insert", 8), ("delete", 8)],
            [],
        ),
        (
            "ALTER TABLE t RENAME v TO x; ALTER TABLE t ADD v INT; ALTER TABLE t DROP x;"
            " INSERT INTO t VALUES (8, '5')",
            [("insert", 8, 5)],
            [],
        ),
        (f"VACUUM; CREATE INDEX i ON t(v); {BRIEF}", BRIEF_CHANGES, []),
        (
            "ALTER TABLE t ADD w; INSERT INTO t VALUES (8, 'x', 1); UPDATE t SET w = 2 WHERE w = 1",
            [("insert", 8, "x", None), ("update", 8, "x", 2)],
            ["values_missed"],
        ),
        (REBUILD, [], ["journal_broken"]),
        ("DROP TABLE t", [], []),
        ("ALTER TABLE t RENAME TO u", [], []),
        ("ALTER TABLE t RENAME TO u; DELETE FROM u", [("delete", n) for n in (1, 2, 3)], []),
        (f"ALTER TABLE t RENAME TO u; {BRIEF.replace(' t ', ' u ')}", BRIEF_CHANGES, []),
    ],
)
def test_a_migration_loses_no_change_before_it(each, migration, after, gaps, is_paused):
    if is_paused:
        each.pause("t")
        each.wait(1)
    each.app.run(f"{BRIEF}; {migration}")
    each.wait(3)
    each.resume("t")
    each.sync()

    assert (changes(each), causes(each)) == (BRIEF_CHANGES + after, gaps)
    assert bool(own_objects(each)) == (migration != "DROP TABLE t")


def test_several_migrations_wait_in_the_journal_while_the_link_is_down(each):
    each.set_online(False)
    expected = []
    for n in range(1, 4):
        each.app.run(f"ALTER TABLE t ADD c{n} DEFAULT {n}")
        each.wait(2)
        each.app.run("INSERT INTO t(id) VALUES (7); DELETE FROM t WHERE id = 7")
        expected += [("insert", 7, None, *range(1, n + 1)), ("delete", 7)]
    each.set_online(True)
    each.sync()

    assert (changes(each), causes(each)) == (expected, [])


def test_turning_it_off_sends_what_was_captured_and_removes_the_journal(each):
    each.app.run(BRIEF)
    each.start(rules=Rules())
    each.sync()
    each.app.run(BRIEF)
    each.sync()

    assert (changes(each), causes(each), own_objects(each)) == (BRIEF_CHANGES, [], [])
    assert not each.cloud.lineages["t"].every_change


def test_a_row_that_comes_and_goes_while_it_is_being_turned_off_is_a_gap(each):
    each.set_online(False)
    each.app.run(BRIEF)
    each.start(rules=Rules())
    each.wait(2)
    for statement in ("INSERT INTO t(id) VALUES (77)", "DELETE FROM t WHERE id IN (1, 77)"):
        each.app.run(statement)
        each.wait(2)
    each.set_online(True)
    each.sync()

    assert [(gap.cause, gap.rows) for gap in each.cloud.lineages["t"].gaps] == [
        ("deleted_unsent", 1)
    ]


def test_uninstall_removes_it_all(each):
    each.kill()
    with closing(Database(each.app.path)) as database:
        uninstall(database)
    assert query(each.app.path, "SELECT name FROM sqlite_master") == [{"name": "t"}]


def test_a_snapshot_under_writes_sends_no_row_ahead_of_its_changes(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 600, '0')}")
    rig.start(rules=EVERY_CHANGE, local_retention_bytes=100_000)
    rig.step()
    for _ in range(30):
        rig.app.run("UPDATE t SET v = v + 1 WHERE id IN (1, 300, 600)")
        rig.step(0.4)
    rig.sync()

    sent = [r["row"]["v"] for b in rig.batches() for r in b["rows"] if r["pk"] == {"id": 600}]
    assert sent == sorted(sent)
    assert changes(rig) == [("update", id, n) for n in range(1, 31) for id in (1, 300, 600)]


def test_a_requested_snapshot_repeats_no_change_whose_receipt_was_lost(each):
    each.downlink = lambda message: []
    each.app.run(BRIEF)
    each.until(lambda: changes(each))
    each.cloud.lineages["t"].snapshot_requested = True
    each.downlink = lambda message: [message]
    each.app.run(BRIEF)
    each.wait(10)
    each.sync()

    # The second epoch carries the unsent changes over, and the third has the snapshot.
    assert (changes(each), each.epochs("t"), causes(each)) == (BRIEF_CHANGES * 2, 3, [])


def test_a_backlog_waits_in_the_journal_whatever_the_other_limits(each):
    each.start(journal_rows=10, local_retention_bytes=20_000)
    each.pause("t")
    each.wait(2)
    each.app.run(";".join([BRIEF] * 300))
    each.wait(3)
    each.resume("t")
    each.sync()

    assert (changes(each), each.epochs("t"), causes(each)) == (BRIEF_CHANGES * 300, 1, [])


def test_the_journal_is_bounded_in_bytes_and_falling_off_it_is_a_gap(each):
    each.start(journal_bytes=200_000)
    each.sync()
    each.kill()
    each.app.run(";".join(["UPDATE t SET v = randomblob(10000) WHERE id = 1"] * 300))
    each.app.disconnect()
    assert 200_000 < each.app.path.stat().st_size < 300_000
    each.sync()
    each.app.run(BRIEF)
    each.sync()

    assert (changes(each), causes(each)) == (BRIEF_CHANGES, ["journal_broken"])
    assert "journal_bytes" in each.cloud.lineages["t"].gaps[0].detail


def lose_the_state_file(rig):
    rig.kill()
    rig.config.state.unlink()


def restore_the_state_file(rig):
    rig.kill()
    old = shutil.copy(rig.config.state, rig.config.state.with_suffix(".old"))
    rig.app.run(BRIEF)
    rig.sync()
    rig.kill()
    rig.cloud.changes.clear()
    shutil.move(old, rig.config.state)


def restore_the_database(rig):
    backup = replacing.back_up(rig.app.path, rig.app.path.with_suffix(".backup"))
    rig.app.run("UPDATE t SET v = 0")
    rig.sync()
    rig.cloud.changes.clear()
    replacing.RESTORES[0](rig.app, backup)


def restore_the_cloud(rig):
    backup = copy.deepcopy(rig.cloud)
    rig.app.run(BRIEF)
    rig.sync()
    backup.clock, rig.cloud = rig.cloud.clock, backup
    rig.wait(65)


def write_too_large_a_row(rig):
    rig.app.run("INSERT INTO t VALUES (9, zeroblob(11000000)); UPDATE t SET v = 1 WHERE id = 9")
    rig.sync()
    rig.cloud.changes.clear()


def write_behind_a_new_trigger(rig):
    rig.app.run(f"{TOUCH}; INSERT INTO t VALUES (4, 'c')")
    rig.sync()
    rig.app.run("DROP TRIGGER touch")
    rig.cloud.changes.clear()


def make_the_table_again(rig):
    rig.app.run("DROP TABLE t")
    rig.settle()
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {BRIEF}")


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (lose_the_state_file, "state_lost"),
        (restore_the_state_file, "state_restored"),
        (restore_the_database, "journal_broken"),
        (restore_the_cloud, "cloud_lost_rows"),
        (write_too_large_a_row, "values_missed"),
        (write_behind_a_new_trigger, "journal_broken"),
        (make_the_table_again, "journal_broken"),
    ],
)
def test_what_may_lose_changes_is_a_gap_and_repeats_none(each, mishap, cause):
    mishap(each)
    each.sync()
    each.app.run(BRIEF)
    each.sync()

    assert cause in causes(each)
    assert changes(each) == BRIEF_CHANGES


def test_with_keep_history_a_deleted_row_stays_in_the_mirror(each):
    each.start(rules=Rules(tables=[TableRule("t", keep_history=True, every_change=True)]))
    each.sync()
    each.app.run(BRIEF)

    assert (causes(each), changes(each)) == ([], BRIEF_CHANGES)
    assert {"id": 7, "v": "b"} in each.cloud.rows("t")


def journal_text(rig):
    with closing(sqlite3.connect(rig.app.path)) as db:
        return "\n".join(line for line in db.iterdump() if line.startswith('INSERT INTO "_tide'))


def test_an_excluded_column_never_enters_the_journal_even_under_another_name(rig):
    rig.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v, pin)")
    rig.start(rules=Rules(tables=[TableRule("t", exclude_columns=["pin"], every_change=True)]))
    rig.sync()
    rig.app.run("INSERT INTO t VALUES (1, 'plain', 'secret')")
    rig.app.run("ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME pin TO v; UPDATE t SET w = 1")
    assert "plain" in journal_text(rig) and "secret" not in journal_text(rig)
    rig.settle()

    assert "secret" not in journal_text(rig) + repr(rig.sent)
    assert changes(rig)[0] == ("insert", 1, "plain")


@pytest.mark.parametrize("is_read", [True, False])
def test_a_new_exclusion_removes_the_column_from_the_journal(each, is_read):
    each.app.run("UPDATE t SET v = 'secret'")
    if is_read:
        each.sync()
    each.sent.clear()
    each.start(rules=Rules(tables=[TableRule("t", exclude_columns=["v"], every_change=True)]))

    assert causes(each) == ([] if is_read else ["journal_broken"])
    assert "secret" not in journal_text(each) + repr(each.sent)
    assert each.cloud.rows("t") == [{"id": n} for n in (1, 2, 3)]


def test_a_table_as_wide_as_a_mirror_can_be_is_captured(rig):
    rig.app.run(f"CREATE TABLE t({', '.join(f'c{n}' for n in range(1500))})")
    rig.start(rules=EVERY_CHANGE)
    rig.sync()
    rig.app.run("ALTER TABLE t DROP c0; INSERT INTO t(c1499) VALUES (5); DELETE FROM t")
    rig.sync()

    assert changes(rig) == [("insert", *[None] * 1498, 5), ("delete", 1)]


def test_verify_sends_the_waiting_changes_first_and_a_repair_is_no_change(each):
    each.cloud.mirror["t"]['{"id":2}'].values["v"] = "wrong"
    each.app.run(f"{BRIEF}; UPDATE t SET v = 1 WHERE id = 1; UPDATE t SET v = 2 WHERE id = 1")
    result, _ = verify(each.cloud, "t", each.tell, each.until, repair=True)
    each.sync()

    assert [difference.key for difference in result.differences] == ['{"id":2}']
    assert changes(each) == [*BRIEF_CHANGES, ("update", 1, 1), ("update", 1, 2)]


def test_check_says_what_it_costs_and_what_fires_no_trigger(rig):
    rig.app.run(f"{UNIQUE}; CREATE TABLE odd(_tidegate_seq)")
    rules = Rules(tables=[TableRule("*", every_change=True)])
    said = "\n".join(check(rig.app.path, rules, None, 38_000).lines())

    assert "grows to 38,000 bytes (journal_bytes) and holds about 1,000 unread changes" in said
    assert "a BLOB written in place" in said and "in order if it conflicts in (v)" in said
    assert "odd: will not sync: every_change cannot copy a column" in said


def test_a_table_that_is_made_again_empty_leaves_its_rows_to_the_history_table(each):
    each.app.run(f"{BRIEF}; DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (4, 'last')")
    each.app.run("DROP TABLE t; CREATE TABLE t(id INTEGER PRIMARY KEY, v)")
    each.sync()

    assert sorted(row["id"] for row in each.cloud.history["t"]) == [1, 2, 4]


def test_kept_history_survives_keys_that_begin_again(each):
    each.start(rules=Rules(tables=[TableRule("t", keep_history=True, every_change=True)]))
    each.sync()
    each.app.run("DELETE FROM t; INSERT INTO t(v) VALUES ('new')")

    assert causes(each) == []
    assert sorted(row["v"] for row in each.cloud.rows("t")) == ["new", "row 1", "row 2", "row 3"]


@pytest.mark.parametrize(
    ("setup", "unseen"),
    [
        (
            "CREATE UNIQUE INDEX one_v ON t(v)",
            "INSERT INTO t VALUES (7, 'a'); REPLACE INTO t VALUES (8, 'a');"
            "INSERT INTO t VALUES (7, 'b'); CREATE TABLE other(x)",
        ),
        (
            "",
            "CREATE TRIGGER stop AFTER UPDATE ON t BEGIN SELECT RAISE(IGNORE); END;"
            "UPDATE t SET v = 'a' WHERE id = 1; UPDATE t SET v = 'b' WHERE id = 1",
        ),
        (
            "CREATE TABLE u(id);"
            "CREATE TRIGGER back AFTER INSERT ON u BEGIN UPDATE t SET v = 'done' WHERE id = 7; END",
            "CREATE TRIGGER forth AFTER INSERT ON t BEGIN INSERT INTO u VALUES (1); END;"
            "INSERT INTO t VALUES (7, 'new')",
        ),
    ],
)
def test_changes_that_a_migration_may_have_hidden_are_a_gap(each, setup, unseen):
    each.app.run(setup)
    each.sync()
    assert causes(each) == []
    each.app.run(unseen)
    each.sync()
    assert len(causes(each)) == 1


def test_no_delete_is_made_up_for_an_index_that_was_gone_for_a_while(each):
    each.app.run("CREATE UNIQUE INDEX i ON t(v)")
    each.sync()
    each.app.run(
        "DROP INDEX i; INSERT INTO t VALUES (7, 'row 1'); DELETE FROM t WHERE id = 7;"
        "CREATE UNIQUE INDEX i ON t(v)"
    )
    each.sync()
    assert changes(each) == [("insert", 7, "row 1"), ("delete", 7)]
