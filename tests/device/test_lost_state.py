"""What the record misses while the agent has no state file, or does not sync a table, is a gap."""

import pytest

from tests.device.rig import ROOM
from tidegate.device.link.pacing import Link
from tidegate.device.settings.selection import Rules

SHAPE = "(id INTEGER PRIMARY KEY, item)"


@pytest.fixture
def till(rig):
    rig.app.run(f"CREATE TABLE orders{SHAPE}; CREATE TABLE log{SHAPE}")
    rig.app.run("INSERT INTO orders(item) VALUES ('tea')")
    rig.start(journal_rows=20)
    rig.sync()
    return rig


def lose_state(till):
    till.kill()
    till.config.state.unlink()


def gaps(till, table="orders"):
    till.wait(12)
    till.sync()
    return [(gap.cause, gap.rows) for gap in till.cloud.lineages[table].gaps]


def test_a_quiet_table_counts_its_lost_rows_after_its_bookmark_is_trimmed(till):
    for _ in range(3):
        till.app.run("; ".join(["INSERT INTO log(item) VALUES (1)"] * 15))
        till.sync()
    lose_state(till)
    till.app.run("INSERT INTO orders(item) VALUES ('a'), ('b'); DELETE FROM orders WHERE id > 1")
    assert (gaps(till), gaps(till, "log")) == ([("deleted_unsent", 2)], [])


@pytest.mark.parametrize("how", ["rebuilt", "excluded"])
def test_a_row_that_is_overwritten_without_triggers_is_kept_and_is_a_gap(till, how):
    if how == "rebuilt":
        lose_state(till)
        till.app.run(f"CREATE TABLE new{SHAPE}; INSERT INTO new SELECT * FROM orders")
        till.app.run("DROP TABLE orders; ALTER TABLE new RENAME TO orders")
    else:
        till.start(rules=Rules(exclude_tables=["orders"]))
        till.settle()
    till.app.run("DELETE FROM orders; INSERT INTO orders(item) VALUES ('coffee')")
    till.start(rules=Rules())
    assert (gaps(till), gaps(till, "log")) == ([("journal_broken", 0)], [])
    assert till.cloud.history["orders"] == [{"id": 1, "item": "tea"}]


def test_one_quick_void_does_not_hide_a_day_that_the_agent_missed(till):
    till.app.run("INSERT INTO orders VALUES (9, 'void'); DELETE FROM orders WHERE id = 9")
    till.wait(2)
    till.kill()
    till.app.run("INSERT INTO orders(item) VALUES ('a'), ('b'); DELETE FROM orders")
    assert gaps(till) == [("deleted_unsent", 2)]


def test_a_queue_gets_no_gap_from_a_restart(till):
    jobs = "INSERT INTO log VALUES (1, 'job'); DELETE FROM log;" * 6
    for _ in range(2):
        till.app.run(jobs)
        till.wait(2)
    till.kill()
    till.app.run(jobs)
    assert gaps(till, "log") == []


def test_a_row_that_replace_evicts_unread_is_counted(till):
    till.app.run("CREATE UNIQUE INDEX one ON orders(item)")
    till.sync()
    till.app.run("REPLACE INTO orders(item) VALUES ('a'); REPLACE INTO orders(item) VALUES ('a')")
    assert gaps(till) == []
    assert [each.detail for each in till.cloud.status.conditions] == [
        "1 rows came and went between two reads"
    ]


def test_a_backlog_that_is_pruned_and_lost_with_the_state_file_is_a_gap(till):
    till.start(journal_rows=1000)
    till.sync()
    till.link = Link(1, batch_bytes=300)
    till.app.run("INSERT INTO orders(item) VALUES " + ", ".join(["('tea')"] * 100))
    till.until(lambda: len(till.cloud.rows("orders")) > 5)
    till.kill()
    till.config.state.unlink()
    till.app.run("DELETE FROM orders")
    till.link = Link(ROOM)
    assert [cause for cause, _ in gaps(till)] == ["deleted_unsent"]
