"""Every way in which the record can miss rows is a gap in the cloud, and nothing else is."""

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
    rig.app.run("DELETE FROM t WHERE id > 900")
    rig.wait(3)
    rig.resume("t")


def overflow_the_journal(rig):
    rig.kill()
    rig.app.run(f"{fill('t', 3000, start=4)}; {fill('other', 3000, start=4)}")


def overflow_the_journal_across_a_migration(rig):
    overflow_the_journal(rig)
    rig.app.run("ALTER TABLE t ADD w")


def rebuild(rig):
    on_both(rig, REBUILD)


def write_without_triggers(rig):
    rig.app.run(f"{REBUILD}; UPDATE t SET v = 'unseen' WHERE id = 1")


def lose_the_state_file(rig):
    rig.kill()
    rig.config.state.unlink()


def lose_the_state_file_with_rows(rig):
    rig.set_online(False)
    rig.app.run("INSERT INTO t VALUES (4, 'queued'), (5, 'queued')")
    rig.wait(3)
    rig.app.run("DELETE FROM t WHERE id > 2")
    lose_the_state_file(rig)
    rig.set_online(True)


def prune_while_the_agent_is_stopped(rig):
    rig.kill()
    rig.app.run("INSERT INTO t VALUES (4, 'brief'); DELETE FROM t WHERE id = 4")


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
    rig.app.run("DELETE FROM t WHERE id = 4")
    rig.settle()
    backup.clock, rig.cloud = rig.cloud.clock, backup
    rig.wait(61)


@pytest.mark.parametrize(
    ("fault", "cause", "rows"),
    [
        (overflow_the_queue, "deleted_unsent", 103),
        (overflow_the_journal, "journal_broken", 0),
        (overflow_the_journal_across_a_migration, "journal_broken", 0),
        (write_without_triggers, "journal_broken", 0),
        (lose_the_state_file_with_rows, "deleted_unsent", 2),
        (prune_while_the_agent_is_stopped, "deleted_unsent", 1),
        (prune_and_migrate_while_the_agent_is_stopped, "deleted_unsent", 1),
        (drop_with_rows_unread, "deleted_unsent", 1),
        (prune_a_row_too_large_to_send, "deleted_unsent", 1),
        (restore_the_cloud, "cloud_lost_rows", 0),
    ],
)
def test_a_way_to_miss_rows_is_a_gap_that_counts_them(kept, fault, cause, rows):
    assert causes(kept) == []
    fault(kept)
    shared = [cause] * fault.__name__.startswith("overflow_the_journal")
    assert (causes(kept), causes(kept, "other")) == ([cause], shared)
    assert kept.cloud.lineages["t"].gaps[0].rows == rows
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
        rebuild,
        lose_the_state_file,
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
    prune_while_the_agent_is_stopped(rig)
    rig.wait(3)
    rig.set_online(True)
    assert causes(rig) == ["deleted_unsent"]


def test_a_table_that_is_a_queue_gets_a_count_and_no_gap(kept):
    for _ in range(4):
        kept.app.run("INSERT INTO other VALUES (4, 'job'); DELETE FROM other WHERE id = 4")
        kept.wait(2)
    assert causes(kept, "other") == []
    (said,) = kept.cloud.status.conditions
    assert (said.kind, said.source_table, said.detail[:7]) == ("brief_rows", "other", "4 rows ")


def test_rows_whose_last_values_were_never_read_are_counted(kept):
    kept.kill()
    kept.app.run("UPDATE other SET v = 'last' WHERE id < 3; DELETE FROM other")
    assert causes(kept, "other") == []
    (said,) = kept.cloud.status.conditions
    assert said.detail == "2 rows were changed and then deleted between two reads"


def test_unread_rows_that_go_with_a_rebuilt_table_are_counted(kept):
    kept.kill()
    kept.app.run(f"{fill('t', 5, start=4)}; {REBUILD}; DELETE FROM t")
    assert causes(kept) == ["deleted_unsent"]
    assert kept.cloud.lineages["t"].gaps[0].rows == 5


def test_a_cloud_that_reads_old_messages_again_costs_no_snapshot_and_no_gap(synced):
    """After a restore of Postgres, the workers answer every message since the backup once more."""
    backup, first = copy.deepcopy(synced.cloud), len(synced.wire)
    for key in (1, 2):
        synced.app.run(f"DELETE FROM t WHERE id = {key}")
        synced.sync()
    backup.clock, synced.cloud = synced.cloud.clock, backup
    again, waiting = synced.wire[first:], []
    synced.uplink = lambda message: waiting.append(message) or []
    for message in again:
        for answer in backup.receive(*message):
            synced.tell(answer)
        synced.step()
    synced.uplink = lambda message: [message]
    for answer in (each for message in waiting for each in backup.receive(*message)):
        synced.tell(answer)
    synced.sync()
    assert (synced.epochs("t"), backup.lineages["t"].gaps) == (1, [])
