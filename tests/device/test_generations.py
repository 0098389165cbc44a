"""The agent tells a replaced database from the same one, with or without its state file."""

import copy
import shutil

import pytest

from tests.device.application import fill, query
from tests.device.replacing import RESTORES, back_up, copy_over, empty_every_table, start_afresh
from tidegate.device.settings.selection import Rules, TableRule

CREATE = "CREATE TABLE t(id INTEGER PRIMARY KEY, v)"
KEPT = Rules(tables=[TableRule("t", keep_history=True)])
LATER = "UPDATE t SET v = 'later' WHERE id = 2; INSERT INTO t VALUES (4, 'later')"
REBUILD = (
    "BEGIN; CREATE TABLE new(id INTEGER PRIMARY KEY, v); INSERT INTO new SELECT * FROM t;"
    " DROP TABLE t; ALTER TABLE new RENAME TO t; COMMIT"
)
FIRST_ROWS = [(1, "row 1"), (2, "row 2"), (3, "row 3")]


def pairs(rows):
    return sorted((row["id"], row["v"]) for row in rows)


def outcome(rig):
    """The generation of `t`, and its history table."""
    return rig.cloud.lineages["t"].generation, pairs(rig.cloud.history["t"])


def lose_state(rig):
    rig.kill()
    rig.config.state.unlink()


@pytest.fixture
def backup(synced, tmp_path):
    """A backup of the first three rows and of the state file, after which the table changed."""
    synced.kill()
    shutil.copyfile(synced.config.state, tmp_path / "state.backup")
    back_up(synced.app.path, tmp_path / "backup")
    synced.app.run(LATER)
    synced.sync()
    return tmp_path / "backup"


@pytest.mark.parametrize("restore", RESTORES)
@pytest.mark.parametrize("agent", ["running", "stopped", "state lost", "state restored"])
@pytest.mark.parametrize("since", ["SELECT 1", REBUILD, "UPDATE t SET v = v;" * 3])
def test_a_restore_is_a_generation(synced, backup, restore, agent, since):
    if agent != "running":
        synced.kill()
    if agent == "state lost":
        synced.config.state.unlink()
    if agent == "state restored":
        shutil.copyfile(backup.with_name("state.backup"), synced.config.state)
    restore(synced.app, backup)
    synced.app.run(since)
    synced.sync()
    assert outcome(synced) == (2, [(2, "later"), (4, "later")])
    assert synced.cloud.lineages["other"].generation == 2
    assert [len(synced.cloud.record(table)) for table in ("t", "other")] == [4, 3]


@pytest.mark.parametrize("state", ["kept", "lost", "restored"])
@pytest.mark.parametrize("migration", ["SELECT 1", "ALTER TABLE t ADD c", "VACUUM", REBUILD])
def test_the_same_database_is_no_generation(synced, backup, state, migration):
    synced.kill()
    if state == "lost":
        synced.config.state.unlink()
    if state == "restored":
        shutil.copyfile(backup.with_name("state.backup"), synced.config.state)
    synced.app.run(f"DELETE FROM t WHERE id = 1; {migration}")
    synced.sync()
    unproven = FIRST_ROWS[:1] if (state, migration) == ("lost", REBUILD) else []
    assert (outcome(synced), len(synced.cloud.record("t"))) == ((1, unproven), 4)


@pytest.mark.parametrize("state", ["kept", "lost", "lost, and the cloud has no bookmark"])
def test_a_new_database_is_a_generation(synced, state):
    if state != "kept":
        lose_state(synced)
    if "bookmark" in state:
        synced.cloud.lineages["t"].bookmark = None
    start_afresh(synced.app)
    synced.app.run(f"{CREATE}; INSERT INTO t VALUES (1, 'new')")
    synced.sync()
    assert outcome(synced) == (2, FIRST_ROWS)
    assert len(synced.cloud.rows("other")) == 3, "the table that it lacks"

    synced.app.run("CREATE TABLE other(id INTEGER PRIMARY KEY, v); UPDATE t SET v = 'changed'")
    synced.sync()
    assert outcome(synced) == (2, FIRST_ROWS)
    assert synced.cloud.lineages["other"].generation == 2
    assert pairs(synced.cloud.history["other"]) == FIRST_ROWS


@pytest.mark.parametrize("order", ["ASC", "DESC"], ids=["journals first", "journals last"])
def test_a_database_that_is_emptied_with_its_journals(synced, order):
    empty_every_table(synced.app, order)
    synced.sync()
    synced.app.run("INSERT INTO t VALUES (1, 'new')")
    synced.sync()
    assert outcome(synced) == (2, FIRST_ROWS)


@pytest.mark.parametrize("link", ["current", "current/app.db"], ids=["folder", "file"])
def test_the_agent_follows_a_link_that_is_pointed_elsewhere(synced, tmp_path, link):
    (tmp_path / "v2").mkdir()
    (tmp_path / link).parent.mkdir(exist_ok=True)
    name = "app.db" if link.endswith(".db") else ""
    (tmp_path / link).symlink_to(tmp_path / name)
    synced.start(db=tmp_path / "current/app.db")
    synced.sync()
    query(tmp_path / "v2/app.db", "PRAGMA journal_mode = wal")
    synced.app.run(f"ATTACH '{tmp_path}/v2/app.db' AS v2; {CREATE.replace(' t(', ' v2.t(')}")
    synced.app.run("INSERT INTO v2.t VALUES (7, 'v2'); DETACH v2")
    (tmp_path / link).unlink()
    (tmp_path / link).symlink_to(tmp_path / "v2" / name)
    synced.settle()
    assert (pairs(synced.cloud.rows("t")), outcome(synced)) == ([(7, "v2")], (2, FIRST_ROWS))


@pytest.mark.parametrize("rules", [Rules(), KEPT], ids=["plain", "keep_history"])
def test_changes_queued_during_a_pause_outlive_two_replacements(synced, rules):
    synced.start(rules=rules)
    synced.sync()
    synced.pause("t")
    synced.app.run("INSERT INTO t VALUES (4, 'queued')")
    synced.wait(2)
    for value in ("second", "third"):
        start_afresh(synced.app)
        synced.app.run(CREATE)
        synced.wait(2)
        synced.app.run(f"INSERT INTO t VALUES (4, '{value}')")
        synced.wait(2)
        synced.start()
    synced.resume("t")
    synced.settle()
    first = [*FIRST_ROWS, (4, "queued")]
    if rules == KEPT:
        assert pairs(synced.cloud.rows("t")) == [*first, (4, "second"), (4, "third")]
        assert outcome(synced) == (3, [])
    else:
        assert (pairs(synced.cloud.rows("t")), outcome(synced)) == (
            [(4, "third")],
            (3, [*first, (4, "second")]),
        )


def test_a_replacement_between_a_lost_state_file_and_its_snapshot(synced):
    synced.pause("t")
    lose_state(synced)
    synced.wait(3)
    empty_every_table(synced.app)
    synced.resume("t")
    synced.sync()
    assert outcome(synced) == (2, FIRST_ROWS)


def test_a_restore_in_the_middle_of_a_comparison(rig, tmp_path):
    """The rest of the comparison would otherwise be sent as the application's own changes."""
    rig.app.run(f"{CREATE}; {fill('t', 1000)}")
    rig.sync()
    backup = back_up(rig.app.path, tmp_path / "backup")
    rig.app.run(fill("t", 2, "'later'", start=1001))
    rig.sync()
    rig.start(local_retention_bytes=100_000)
    for _ in range(3):
        rig.step()
    assert rig.agent.has_work
    copy_over(rig.app, backup)
    rig.sync()
    assert outcome(rig) == (2, [(1001, "later"), (1002, "later")])


def test_a_restored_cloud_is_told_of_the_generation_again(synced, backup):
    cloud = copy.deepcopy(synced.cloud)
    copy_over(synced.app, backup)
    for _ in range(5):
        synced.sync()
        synced.cloud.lineages["t"].snapshot_requested = True
        synced.wait(61)
    cloud.clock, synced.cloud = synced.cloud.clock, cloud
    synced.wait(61)
    synced.sync()
    assert outcome(synced) == (2, [(2, "later"), (4, "later")])


@pytest.mark.parametrize("cause", ["overflow", "dropped table", "dropped journal"])
def test_what_cannot_be_told_is_kept_and_is_no_generation(synced, cause):
    synced.start(journal_rows=10)
    synced.sync()
    synced.app.run("DELETE FROM t WHERE id = 1")
    if cause == "overflow":
        synced.app.run("UPDATE t SET v = v;" * 20)
    elif cause == "dropped table":
        synced.app.run("ALTER TABLE t RENAME TO old")
        synced.wait(3)
        synced.app.run(f"{CREATE}; INSERT INTO t SELECT * FROM old; DROP TABLE old")
    else:
        journals = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB '_tide*'"
        for journal in query(synced.app.path, journals):
            synced.app.run(f"DROP TABLE {journal['name']}")
    synced.sync()
    assert synced.cloud.lineages["t"].generation == 1
    assert pairs(each.values for each in synced.cloud.record("t")) == FIRST_ROWS
