"""Pauses, the two bounds, and snapshots."""

import json

import pytest

from tests.device.application import contents, fill, query
from tidegate.device.queue.stream import WINDOW
from tidegate.device.settings.selection import Rules, TableRule

SMALL_READS = {"local_retention_bytes": 40_000}
KEEP_HISTORY = Rules(tables=[TableRule("t", keep_history=True)])


def journal_rows(rig):
    names = query(
        rig.app.path,
        "SELECT name FROM sqlite_master WHERE name GLOB '_tidegate_*' AND type = 'table'",
    )
    return max(len(query(rig.app.path, f"SELECT seq FROM {each['name']}")) for each in names)


def test_a_pause_holds_one_table_across_a_restart_and_loses_nothing(synced, caplog):
    synced.pause("t")
    synced.app.run(f"{fill('t', 5, start=4)}; {fill('other', 5, start=4)}")
    synced.wait(10)
    synced.start()
    synced.wait(10)
    assert synced.batches("t") == []
    assert len(synced.cloud.rows("other")) == 8
    assert (synced.status("t").state, synced.status("t").buffered_rows) == ("paused", 5)

    synced.resume("t")
    synced.sync()
    assert [(b["prev_commit_seq"], b["last_commit_seq"]) for b in synced.batches("t")] == [(3, 8)]
    assert len(synced.cloud.acknowledged) == 2
    assert "'t' paused at watermark 3: 'testing'" in caplog.text
    assert "'t' resumed from watermark 3, 5 rows buffered" in caplog.text


def test_a_pause_that_arrives_after_its_resume_is_acknowledged_and_ignored(synced):
    pause = synced.cloud.control("t", paused=True)
    synced.resume("t")
    synced.tell(pause)
    synced.step()
    assert synced.status("t").state == "synced"
    assert json.loads(pause[1])["control_id"] in synced.cloud.acknowledged


@pytest.mark.parametrize("paused", [True, False])
def test_a_lost_control_is_made_up_for_by_the_next_status(synced, paused):
    synced.tell(synced.cloud.control("t", paused=not paused))
    synced.step()
    synced.cloud.control("t", paused=paused)
    synced.wait(61)
    assert (synced.status("t").state == "paused") is paused


def test_changes_made_offline_wait_in_the_state_file(synced):
    synced.set_online(False)
    synced.app.run("INSERT INTO t VALUES (4, 'first')")
    synced.wait(2)
    synced.app.run("DELETE FROM t WHERE id = 3")
    synced.wait(2)
    assert synced.status("t").buffered_rows == 2
    synced.start()
    synced.set_online(True)
    synced.sync()
    assert synced.changes() == [("insert", {"id": 4}), ("delete", {"id": 3})]


def test_a_full_queue_leaves_further_rows_unread(synced):
    synced.start(**SMALL_READS)
    synced.pause("t")
    synced.app.run(f"DELETE FROM t WHERE id = 1; {fill('t', 2000, start=4)}")
    sizes = []
    synced.until(lambda: sizes.append(synced.status("t").buffered_bytes) or len(sizes) > 80)
    assert 30_000 < max(sizes) <= 40_000
    assert synced.batches("t") == []
    synced.resume("t")
    synced.sync()
    assert (synced.epochs("t"), synced.epochs("other")) == (1, 1)
    assert sorted(pk["id"] for _, pk in synced.changes("t")) == [1, *range(4, 2004)]


def test_a_burst_larger_than_the_queue_needs_no_snapshot_while_the_cloud_takes_it(synced):
    synced.start(**SMALL_READS)
    synced.sync()
    synced.app.run(fill("t", 2000, start=4))
    synced.sync()
    assert synced.epochs("t") == 1


def test_the_journal_stays_bounded_with_the_agent_dead(synced, caplog):
    synced.start(journal_rows=100)
    synced.sync()
    synced.kill()
    synced.app.run(f"DELETE FROM t WHERE id = 1; {fill('t', 3000, start=4)}")
    assert 100 <= journal_rows(synced) <= 200
    synced.sync()
    assert "'t' is compared with what was sent: more rows changed than the journal" in caplog.text


def test_a_prune_larger_than_the_journal_is_read_in_full(synced):
    synced.app.run(fill("t", 500, start=4))
    synced.sync()
    synced.start(journal_rows=100)
    synced.sync()
    synced.app.run("DELETE FROM t; INSERT INTO t VALUES (1, 'row 1')")
    synced.sync()
    assert (len(synced.cloud.record("t")), synced.cloud.lineages["t"].gaps) == (504, [])
    synced.app.run(fill("other", 1500, start=4))
    assert journal_rows(synced) <= 201, "and it shrinks again"


@pytest.fixture
def halfway(rig):
    """A second snapshot of `t` is under way. Row 1000 was deleted before it began."""
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 1000)}")
    rig.sync()
    rig.kill()
    rig.config.state.unlink()
    rig.app.run("DELETE FROM t WHERE id = 1000")
    rig.sent.clear()
    rig.start(**SMALL_READS)
    rig.until(lambda: len(rig.changes()) > 300)
    assert len(rig.changes()) < 600
    return rig


def test_a_snapshot_goes_on_after_a_kill(halfway):
    halfway.start()
    halfway.sync()
    assert halfway.epochs("t") == 2
    assert len(halfway.changes()) == 999


def test_a_snapshot_obeys_a_pause_and_stays_within_the_queue(halfway):
    halfway.pause("t")
    halfway.step()
    sent = len(halfway.batches())
    halfway.wait(70)
    assert len(halfway.batches()) == sent
    assert halfway.status("t").buffered_bytes <= SMALL_READS["local_retention_bytes"]
    assert len(halfway.cloud.rows("t")) == 1000, "readers keep the old rows until it is complete"
    halfway.resume("t")
    halfway.sync()


def test_a_snapshot_runs_beside_writes_behind_and_ahead_of_it(halfway):
    halfway.app.run(
        "DELETE FROM t WHERE id IN (5, 900); UPDATE t SET v = 'new' WHERE id IN (6, 901);"
        "UPDATE t SET id = -1 WHERE id = 902; UPDATE t SET id = 5000 WHERE id = 7"
    )
    halfway.sync()
    assert halfway.epochs("t") == 2


def test_at_most_four_batches_go_unreceipted(halfway):
    halfway.downlink = lambda _: []
    halfway.wait(100)
    receipted = halfway.status("t").receipted_commit_seq
    assert len([b for b in halfway.batches() if b["last_commit_seq"] > receipted]) == WINDOW == 4


def test_kept_history_outlives_deletes_and_snapshots(synced):
    synced.start(rules=KEEP_HISTORY)
    synced.sync()
    before = contents(synced.app.path, "t")
    synced.app.run("DELETE FROM t WHERE id = 1; DELETE FROM other")
    synced.settle()
    synced.kill()
    synced.config.state.unlink()
    synced.app.run("DELETE FROM t WHERE id = 2")
    synced.settle()
    assert synced.mirrored("t") == before
    assert synced.cloud.rows("other") == []


def test_history_that_was_queued_and_then_pruned_survives_a_snapshot(synced):
    synced.start(rules=KEEP_HISTORY, journal_rows=10)
    synced.sync()
    synced.pause("t")
    synced.app.run("INSERT INTO t VALUES (4, 'only in the queue')")
    synced.wait(2)
    synced.app.run(f"DELETE FROM t; {fill('t', 50, start=5)}")
    synced.wait(2)
    synced.resume("t")
    synced.settle()
    assert sorted(row["id"] for row in synced.cloud.rows("t")) == list(range(1, 55))


def test_a_full_queue_gives_up_no_row_that_it_has(synced):
    synced.start(rules=KEEP_HISTORY, **SMALL_READS)
    synced.sync()
    synced.set_online(False)
    synced.app.run(fill("t", 350, start=4))
    synced.wait(2)
    synced.app.run(f"DELETE FROM t; {fill('other', 350, start=4)}")
    synced.wait(2)
    synced.set_online(True)
    synced.settle()
    assert (len(synced.cloud.rows("t")), len(synced.cloud.rows("other"))) == (353, 353)
    assert synced.cloud.lineages["t"].gaps == []
