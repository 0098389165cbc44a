"""Every way in which kept history can miss changes is a gap in the cloud, and nothing else is."""

import copy

import pytest

from tests.device.application import fill
from tidegate.device.link.messages import STATUS
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.lineages.rules.gaps import acknowledge_gaps
from tidegate.lineages.rules.state import Decisions

KEEP_HISTORY = Rules(tables=[TableRule("t", keep_history=True)])
REBUILD = (
    "BEGIN; CREATE TABLE new(id INTEGER PRIMARY KEY, v); INSERT INTO new SELECT * FROM t;"
    " DROP TABLE t; ALTER TABLE new RENAME TO t; COMMIT"
)


@pytest.fixture
def kept(rig):
    """`t` keeps history, and `other` does not."""
    for table in ("t", "other"):
        rig.app.run(f"CREATE TABLE {table}(id INTEGER PRIMARY KEY, v); {fill(table, 3)}")
    rig.start(rules=KEEP_HISTORY, journal_rows=2000, local_retention_bytes=40_000)
    rig.sync()
    return rig


def causes(rig, table="t"):
    rig.wait(12)
    rig.settle()
    return [gap.cause for gap in rig.cloud.lineages[table].open_gaps]


def on_both(rig, script):
    rig.app.run(script)
    rig.app.run(script.replace(" t;", " other;").replace(" t ", " other "))


def overflow_the_queue(rig):
    rig.pause("t")
    rig.app.run(fill("t", 1000, start=4))
    rig.wait(3)
    rig.resume("t")


def overflow_the_journal(rig):
    rig.kill()
    rig.app.run(f"{fill('t', 3000, start=4)}; {fill('other', 3000, start=4)}")


def overflow_the_journal_across_a_migration(rig):
    overflow_the_journal(rig)
    rig.app.run("ALTER TABLE t ADD w")


def lose_the_triggers(rig):
    on_both(rig, REBUILD)


def lose_the_state_file(rig):
    rig.kill()
    rig.config.state.unlink()


def prune_while_the_agent_is_stopped(rig):
    rig.kill()
    on_both(rig, "INSERT INTO t VALUES (4, 'brief'); DELETE FROM t WHERE id = 4")


def prune_and_migrate_while_the_agent_is_stopped(rig):
    prune_while_the_agent_is_stopped(rig)
    rig.app.run("ALTER TABLE t ADD w")


def drop_with_rows_unread(rig):
    rig.kill()
    rig.app.run("INSERT INTO t VALUES (4, 'last'); DROP TABLE t")


def prune_a_row_too_large_to_send(rig):
    rig.cloud.max_payload_bytes = 5000
    rig.wait(61)
    rig.app.run("INSERT INTO t VALUES (4, zeroblob(9000))")
    rig.wait(3)
    rig.app.run("DELETE FROM t WHERE id = 4")


def restore_the_cloud(rig):
    backup = copy.deepcopy(rig.cloud)
    on_both(rig, "INSERT INTO t VALUES (4, 'after the backup')")
    rig.sync()
    backup.clock, rig.cloud = rig.cloud.clock, backup
    rig.wait(61)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (overflow_the_queue, "queue_discarded"),
        (overflow_the_journal, "journal_broken"),
        (overflow_the_journal_across_a_migration, "journal_broken"),
        (lose_the_triggers, "journal_broken"),
        (lose_the_state_file, "state_lost"),
        (prune_while_the_agent_is_stopped, "deleted_unsent"),
        (prune_and_migrate_while_the_agent_is_stopped, "deleted_unsent"),
        (drop_with_rows_unread, "deleted_unsent"),
        (prune_a_row_too_large_to_send, "deleted_unsent"),
        (restore_the_cloud, "cloud_lost_rows"),
    ],
)
def test_a_way_to_miss_changes_is_a_gap_in_kept_history_alone(kept, fault, cause):
    assert causes(kept) == []
    fault(kept)
    assert (causes(kept), causes(kept, "other")) == ([cause], [])
    kept.wait(61)
    assert not any(table.gap for table in kept.cloud.status.tables), "the device has forgotten it"


def prune_what_was_sent(rig):
    rig.app.run("UPDATE t SET v = 'read' WHERE id = 1; DELETE FROM t WHERE id < 3")


def prune_while_paused(rig):
    rig.pause("t")
    rig.app.run(fill("t", 20, start=4))
    rig.wait(3)
    rig.app.run("DELETE FROM t")
    rig.wait(3)
    rig.resume("t")


def prune_during_a_snapshot(rig):
    rig.pause("t")
    rig.cloud.lineages["t"].snapshot_requested = True
    rig.until(lambda: rig.status("t").published_commit_seq == 0)
    rig.app.run("DELETE FROM t WHERE id = 1")
    rig.wait(3)
    rig.resume("t")


def add_a_column(rig):
    rig.app.run("ALTER TABLE t ADD w; DELETE FROM t WHERE id = 1")


def drop_what_was_sent(rig):
    rig.app.run("DROP TABLE t")


def restart_after_writes(rig):
    rig.kill()
    rig.app.run(f"{fill('t', 50, start=4)}; DELETE FROM t WHERE id = 1")


@pytest.mark.parametrize(
    "routine",
    [
        prune_what_was_sent,
        prune_while_paused,
        prune_during_a_snapshot,
        add_a_column,
        drop_what_was_sent,
        restart_after_writes,
    ],
)
def test_routine_is_no_gap(kept, routine):
    routine(kept)
    assert causes(kept) == []


def test_a_gap_outlasts_a_restart_and_lost_statuses(kept):
    kept.uplink = lambda message: [] if message.channel == STATUS else [message]
    prune_while_the_agent_is_stopped(kept)
    kept.wait(5)
    kept.start()
    kept.wait(5)
    assert kept.cloud.lineages["t"].gaps == []
    kept.uplink = lambda message: [message]
    assert causes(kept) == ["deleted_unsent"]


def test_an_acknowledged_gap_stays_closed_and_the_next_one_opens(kept):
    prune_while_the_agent_is_stopped(kept)
    assert causes(kept) == ["deleted_unsent"]
    acknowledge_gaps(kept.cloud.lineages["t"], "ann", Decisions(kept.cloud.clock))
    for message in kept.sent:
        kept.cloud.receive(*message)
    assert causes(kept) == []
    prune_while_the_agent_is_stopped(kept)
    assert causes(kept) == ["deleted_unsent"]


def test_a_gap_from_before_the_first_batch_is_recorded_after_it(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 3)}")
    rig.online = False
    rig.start(rules=KEEP_HISTORY)
    rig.wait(3)
    rig.app.run("DELETE FROM t WHERE id = 1")
    rig.wait(3)
    rig.set_online(True)
    assert causes(rig) == ["deleted_unsent"]
