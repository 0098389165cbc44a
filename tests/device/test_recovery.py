"""Any of the three that hold state may be lost or go back in time. Nobody has to step in."""

import copy
import shutil

import pytest

from tests.device.application import fill, query
from tests.device.cloud import Cloud

LATER = "DELETE FROM t WHERE id = 1; UPDATE t SET v = 'later'; INSERT INTO t VALUES (9, 'later')"


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
@pytest.mark.parametrize("put_back", [shutil.copyfile, shutil.move], ids=["in place", "renamed"])
@pytest.mark.parametrize("writes_since", [0, 20])
def test_a_restored_database(synced, tmp_path, put_back, writes_since):
    """With enough writes since, the journal has the agent's position again, with other entries."""
    synced.app.disconnect()
    shutil.copyfile(synced.app.path, tmp_path / "backup")
    synced.app.run(LATER)
    synced.sync()
    synced.app.disconnect()
    put_back(tmp_path / "backup", synced.app.path)
    for _ in range(writes_since):
        synced.app.run("UPDATE t SET v = v || '+' WHERE id = 3")
    synced.sync()
    assert (synced.epochs("t"), synced.epochs("other")) == (2, 2)


def test_a_restored_database_that_reaches_the_same_schema_version(synced, tmp_path):
    synced.app.disconnect()
    shutil.copyfile(synced.app.path, tmp_path / "backup")
    for column in "ab":
        synced.app.disconnect()
        shutil.copyfile(tmp_path / "backup", synced.app.path)
        synced.app.run(f"ALTER TABLE t ADD COLUMN {column} DEFAULT 1")
        synced.sync()


def test_a_database_that_is_emptied_with_its_journals_and_then_restored(synced, tmp_path):
    synced.app.disconnect()
    shutil.copyfile(synced.app.path, tmp_path / "backup")
    for table in query(synced.app.path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        synced.app.run(f"DELETE FROM {table['name']}")
    synced.sync()
    synced.app.disconnect()
    shutil.copyfile(tmp_path / "backup", synced.app.path)
    synced.sync()


def test_a_database_that_is_deleted_and_made_anew(synced, caplog):
    synced.app.disconnect()
    synced.app.path.unlink()
    synced.wait(5)
    assert caplog.text.count("cannot open the database") == 1
    assert not synced.app.path.exists()
    assert len(synced.cloud.rows("t")) == 3
    synced.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 2, start=3)}")
    synced.sync()


def test_a_lost_state_file(synced):
    synced.kill()
    synced.config.state.unlink()
    synced.app.run(LATER)
    synced.sync()


@pytest.mark.parametrize("writes_since", [0, 20])
def test_a_restored_state_file(synced, tmp_path, caplog, writes_since):
    """With enough writes since, the device would use the cloud's numbers for other changes."""
    synced.kill()
    shutil.copyfile(synced.config.state, tmp_path / "backup")
    synced.app.run(LATER)
    synced.sync()
    synced.kill()
    shutil.copyfile(tmp_path / "backup", synced.config.state)
    synced.app.run(f"DELETE FROM t WHERE id = 9; {fill('t', writes_since + 1, start=10)}")
    synced.sync()
    assert "the cloud is ahead of the state file" in caplog.text


def test_a_state_file_from_an_outranked_epoch(synced, tmp_path):
    synced.kill()
    shutil.move(synced.config.state, tmp_path / "backup")
    synced.app.run(LATER)
    synced.sync()
    synced.kill()
    shutil.move(tmp_path / "backup", synced.config.state)
    synced.sync()
    assert synced.epochs("t") == 3


def test_a_restored_cloud_whose_clock_went_back_too(synced, caplog):
    backup = copy.deepcopy(synced.cloud)
    synced.app.run(LATER)
    synced.sync()
    synced.cloud = backup
    synced.wait(61)
    synced.sync()
    assert "the cloud has lost rows that it had receipted" in caplog.text
    assert (synced.epochs("t"), synced.epochs("other")) == (2, 1)


def test_a_cloud_that_has_forgotten_the_device(synced):
    synced.cloud = Cloud()
    synced.wait(61)
    synced.sync()


def test_a_snapshot_that_the_cloud_asks_for_is_sent_once(synced):
    synced.cloud.mirror["t"].clear()
    synced.cloud.lineages["t"].snapshot_requested = True
    synced.wait(200)
    synced.sync()
    assert synced.epochs("t") == 2


@pytest.mark.parametrize(
    "removal", ["REPLACE INTO t VALUES (3, 'b')", "DELETE FROM t WHERE id = 2"]
)
def test_a_snapshot_removes_a_queued_row_that_has_gone_with_no_trigger(rig, removal):
    rig.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v UNIQUE); INSERT INTO t VALUES (1, 'a')")
    rig.sync()
    rig.app.run("CREATE TRIGGER hush AFTER DELETE ON t BEGIN SELECT RAISE(IGNORE); END")
    rig.sync()
    rig.set_online(False)
    for write in ("INSERT INTO t VALUES (2, 'b')", removal):
        rig.app.run(write)
        rig.wait(2)
    rig.cloud.ask_for_snapshot("t")
    rig.set_online(True)
    rig.sync()
    assert rig.epochs("t") == 2
    assert 2 in [each.values["id"] for each in rig.cloud.record("t")]


def test_a_change_that_no_trigger_saw_is_found_by_the_routine_rescan(synced):
    synced.start(rescan_interval=100)
    synced.app.run("CREATE TRIGGER hush AFTER UPDATE ON t BEGIN SELECT RAISE(IGNORE); END")
    synced.sync()
    synced.app.run("UPDATE t SET v = 'unseen'")
    synced.wait(50)
    assert synced.changes() == []
    synced.wait(60)
    synced.sync()
