"""Priorities, budgets and comparisons, with the real agent and the cloud in memory."""

import pytest

from tests.device.application import fill
from tidegate.device.commands.status import status
from tidegate.device.link.pacing import Link
from tidegate.device.settings.selection import Rules, TableRule

NOISE = "hex(randomblob(50))"
SLOW = Link(room=1500, batch_bytes=1500)


def rules(**tables):
    return Rules(None, [], [TableRule(name, **settings) for name, settings in tables.items()])


def tables_sent(rig):
    return [batch["source_table"] for batch in rig.batches()]


def test_batches_follow_the_size_that_the_link_asks_for(synced):
    synced.link = SLOW
    synced.app.run(fill("t", 1000, NOISE, start=4))
    synced.wire.clear()
    synced.sync()
    sizes = sorted(len(message.payload) for message in synced.wire)
    assert 1000 < sizes[len(sizes) // 2] < 2000


def test_an_urgent_row_goes_out_while_a_backlog_fills_the_link(synced):
    synced.start(rules=rules(other={"priority": "urgent"}))
    synced.link = SLOW
    synced.app.run(fill("t", 2000, NOISE, start=4))
    synced.until(lambda: len(synced.batches()) > 3)
    synced.link, synced.sent = SLOW._replace(room=0), []
    synced.app.run(fill("other", 1, start=4))
    synced.wait(2)
    assert tables_sent(synced) == ["other"]


def test_a_low_priority_gets_a_smaller_share_and_still_moves(synced):
    synced.start(rules=rules(other={"priority": "low"}))
    synced.link = Link(room=1, batch_bytes=1500)
    synced.app.run(f"{fill('t', 2000, NOISE, start=4)}; {fill('other', 2000, NOISE, start=4)}")
    synced.until(lambda: len(synced.batches()) >= 50)
    assert 7 <= tables_sent(synced).count("other") <= 14


def test_a_live_row_goes_ahead_of_the_rest_of_its_table_s_snapshot(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 2000, NOISE)}")
    rig.link = SLOW
    rig.until(lambda: len(rig.batches()) > 3)
    rig.sent.clear()
    rig.app.run("UPDATE t SET v = 'live' WHERE id = 2000")
    rig.step(1)
    rig.until(lambda: {"id": 2000} in [pk for _, pk in rig.changes()])
    assert len(rig.batches()) <= 3
    rig.sync()


def test_each_table_keeps_its_own_flush_interval(synced):
    synced.start(flush_interval=5, rules=rules(other={"flush_interval": 60}))
    synced.wait(2)
    for value in range(120):
        synced.app.run(f"UPDATE t SET v = {value}; UPDATE other SET v = {value}")
        synced.wait(1)
    assert tables_sent(synced).count("other") == 2
    assert 22 <= tables_sent(synced).count("t") <= 25


def test_past_the_budget_only_urgent_tables_go_and_the_cloud_is_told(synced):
    synced.start(monthly_bytes=32 * 50_000, rules=rules(other={"priority": "urgent"}))
    synced.app.run(fill("t", 2000, NOISE, start=4))
    synced.wait(30)
    held_at = len(synced.cloud.rows("t"))
    synced.start()
    synced.app.run(fill("other", 1, start=4))
    synced.wait(90)
    assert 3 < held_at == len(synced.cloud.rows("t")) < 1200
    assert len(synced.cloud.rows("other")) == 4
    assert [each.kind for each in synced.cloud.status.conditions] == ["budget_spent"]
    shown = status(synced.config.state)
    assert shown.is_budget_spent and 45_000 < shown.tables[1].bytes_this_month < 60_000

    for _ in range(4):
        synced.step(86_400)
        synced.wait(30)
    synced.sync()
    assert synced.cloud.status.conditions == []


def test_a_spent_budget_counts_the_rows_that_a_full_queue_could_not_take(synced):
    synced.start(rules=rules(other={"keep_history": True}), local_retention_bytes=200_000)
    synced.sync()
    synced.start(monthly_bytes=32 * 5000)
    synced.app.run(fill("t", 3000, NOISE, start=4))
    synced.wait(10)
    for number in range(4, 24):
        synced.app.run(fill("other", 1, start=number))
        synced.wait(1)
    synced.app.run("DELETE FROM other")
    synced.wait(5)
    synced.start(monthly_bytes=None)
    synced.settle()
    lost = sum(gap.rows for gap in synced.cloud.lineages["other"].gaps)
    assert (len(synced.cloud.rows("t")), len(synced.cloud.rows("other")) + lost) == (3003, 23)


def cut_at_large_rows(rig, connections, lasting=30, each_time=""):
    """A large message ends the connection. Returns how many did."""

    def carry(message):
        cuts.extend([message] * (len(message.payload) > 20_000))
        return [] if cuts else [message]

    rig.link, rig.uplink, cuts, count = SLOW._replace(age=lasting), carry, [], 0
    for _ in range(connections):
        rig.app.run(each_time)
        rig.wait(6)
        rig.set_online(True)
        count += bool(cuts)
        cuts.clear()
    rig.wait(6)
    rig.uplink = lambda message: [message]
    return count


def test_a_row_that_no_connection_lasts_for_is_reported_and_starves_nothing(synced):
    synced.app.run(f"INSERT INTO t VALUES (4, randomblob(100000)); {fill('t', 5, start=5)}")
    again = "UPDATE t SET v = randomblob(100000) WHERE id = 4"
    assert cut_at_large_rows(synced, 10, each_time=again) == 3
    assert sorted(row["id"] for row in synced.cloud.rows("t")) == [1, 2, 3, 5, 6, 7, 8, 9]
    (condition,) = synced.cloud.status.conditions
    assert condition.kind == "rows_skipped" and "before the connection is cut" in condition.detail

    synced.link = SLOW._replace(age=100)
    synced.sync()


def test_a_few_cuts_lose_no_change_of_an_every_change_table(synced):
    synced.start(rules=rules(t={"every_change": True}))
    synced.sync()
    synced.app.run("INSERT INTO t VALUES (4, randomblob(40000))")
    assert cut_at_large_rows(synced, 5) == 5
    synced.sync()
    assert synced.epochs("t") == 2 and not synced.cloud.status.tables[1].gap


def test_a_snapshot_that_skips_a_row_leaves_it_in_the_history(synced):
    synced.app.run("UPDATE t SET v = randomblob(100000) WHERE id = 2")
    synced.sync()
    synced.app.run("ALTER TABLE t RENAME v TO w")
    cut_at_large_rows(synced, 6)
    assert sorted(row["id"] for row in synced.cloud.rows("t")) == [1, 3]
    assert 2 in [row["id"] for row in synced.cloud.history["t"]]


def test_a_long_comparison_shows_as_under_way_until_the_mirror_is_equal(synced):
    synced.start(status_interval=10)
    synced.app.run(fill("t", 4000, NOISE, start=4))
    synced.sync()
    synced.link = SLOW
    synced.app.run("ALTER TABLE t ADD w TEXT DEFAULT 'all'")
    for _ in range(60):
        synced.step(1)
    progress = synced.cloud.status.tables[1].snapshot
    done = sum(row.get("w") == "all" for row in synced.cloud.rows("t"))
    assert progress.rows == 4003 and 0.7 * done < progress.rows_done <= done < 3000
    synced.link = Link(10**6)
    synced.sync()
    synced.wait(2)
    assert synced.cloud.status.tables[1].snapshot is None


def test_a_long_snapshot_reports_its_progress_and_the_time_left(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 5000, NOISE)}")
    rig.link = SLOW
    rig.start(status_interval=20)
    for _ in range(61):
        rig.step(1)
    progress, done = rig.cloud.status.tables[0].snapshot, len(rig.cloud.rows("t"))
    assert progress.rows == 5000 and 0.6 * done < progress.rows_done <= done
    assert progress.seconds_left == pytest.approx((5000 - done) * 61 / done, rel=0.3)


@pytest.mark.parametrize(
    ("migration", "rows_sent"),
    [
        ("ALTER TABLE t ADD w TEXT", 1),
        ("ALTER TABLE t ADD w TEXT; UPDATE t SET w = 'set' WHERE id > 1990", 14),
        ("ALTER TABLE t ADD w TEXT DEFAULT 'all'", 2003),
        (
            "CREATE TABLE n(id INTEGER PRIMARY KEY, v); INSERT INTO n SELECT * FROM t WHERE id > 2;"
            "DROP TABLE t; ALTER TABLE n RENAME TO t",
            2,
        ),
    ],
)
def test_after_a_migration_only_what_differs_is_sent(synced, migration, rows_sent):
    synced.app.run(fill("t", 2000, start=4))
    synced.sync()
    synced.sent.clear()
    synced.app.run(migration)
    synced.sync()
    assert (len(synced.changes("t")), synced.epochs("t")) == (rows_sent, 1)
