"""What `<table>__all` has after a till prunes, voids, or is restored, replaced or copied."""

import shutil
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from tests.device.replacing import back_up, copy_over, start_afresh
from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tidegate.db.connections import connect
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.mirror.history.view import follow_all_records

CREATE = (
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, total INT);"
    "CREATE TABLE lines(order_id INT NOT NULL, n INT NOT NULL, item TEXT,"
    " PRIMARY KEY (order_id, n))"
)
JOIN = """
    SELECT o.id, o._ended_by, array_agg(l.item ORDER BY l.n) FROM shop.orders__all o
    JOIN shop.lines__all l ON l._device = o._device AND l.order_id = o.id AND l._life && o._life
    GROUP BY o._row, 1, 2, lower(o._life) ORDER BY lower(o._life)
"""
KEPT = Rules(tables=[TableRule("*", keep_history=True)])
either_way = pytest.mark.parametrize("rules", [Rules(), KEPT], ids=["default", "keep_history"])


@pytest.fixture
def open_till(dsn, tmp_path):
    with connect(dsn, "test") as db, ExitStack() as stack:
        new_source(db)
        yield lambda name: stack.enter_context(closing(PostgresRig(tmp_path / name, db, name)))


@pytest.fixture
def till(open_till):
    rig = open_till("till")
    rig.app.run(CREATE)
    rig.settle()
    return rig


def sell(till, *items, total=3):
    lines = (f"((SELECT max(id) FROM orders), {n}, '{item}')" for n, item in enumerate(items, 1))
    till.app.run(
        f"INSERT INTO orders(total) VALUES ({total}); INSERT INTO lines VALUES {', '.join(lines)}"
    )


def start(till, rules):
    till.start(rules=rules)
    till.settle()


def gaps(till, table="orders"):
    return [(gap.cause, gap.rows) for gap in till.cloud.lineages[table].open_gaps]


def test_a_prune_loses_no_revenue_even_of_rows_that_were_never_sent(till):
    sell(till, "tea", total=10)
    till.settle()
    till.set_online(False)
    sell(till, "tea", total=20)
    till.wait(2)
    till.now += 3600
    till.app.run("DELETE FROM orders; DELETE FROM lines")
    sell(till, "tea", total=40)
    till.wait(2)
    till.set_online(True)
    till.settle()
    assert till.query("SELECT sum(total) FROM shop.orders") == [(40,)]
    assert till.query("SELECT sum(total) FROM shop.orders__all") == [(70,)]
    ((lived,),) = till.query(
        "SELECT _deleted_at - _created_at FROM shop.orders__all WHERE total = 20"
    )
    assert timedelta(seconds=3595) < lived < timedelta(seconds=3610)


@either_way
def test_a_replaced_till_that_sells_the_same_has_sold_twice(till, rules):
    start(till, rules)
    sell(till, "coffee")
    till.settle()
    till.kill()
    till.config.state.unlink()
    start_afresh(till.app)
    till.app.run(CREATE)
    sell(till, "coffee")
    till.settle()
    assert till.query(JOIN) == [(1, "replacement", ["coffee"]), (1, None, ["coffee"])]
    assert till.query("SELECT count(*) FROM shop.lines") == [(2 if rules == KEPT else 1,)]


@either_way
def test_a_restore_doubles_nothing_and_keeps_the_edits_that_it_sets_back(till, rules, tmp_path):
    start(till, rules)
    for item in "abc":
        sell(till, item)
    backup = back_up(till.app.path, tmp_path / "backup")
    till.settle()
    till.app.run("UPDATE orders SET total = 9 WHERE id < 3")
    till.app.run("DELETE FROM orders WHERE id = 3; DELETE FROM lines WHERE order_id = 3")
    sell(till, "lost")
    till.settle()
    copy_over(till.app, backup)
    sell(till, "d")
    till.settle()
    alive = [(n, None, [item]) for n, item in enumerate("abc", 1)]
    assert till.query(JOIN) == [*alive, (3, "restore", ["lost"]), (4, None, ["d"])]
    assert till.query("SELECT id FROM shop.orders__history WHERE total = 9 ORDER BY 1") == [
        (1,),
        (2,),
    ]
    assert till.cloud.lineages["orders"].record_counts == {"set_back": 2}
    stretches = "SELECT (SELECT count(*) FROM unnest(_life)) FROM shop.lines__all WHERE item = 'c'"
    assert till.query(stretches) == [(2,)]


@either_way
def test_a_void_and_emptied_tables_leave_each_order_its_own_lines(till, rules):
    start(till, rules)
    sell(till, "a", "b", "c")
    for item in ("tea", "tea"):
        till.settle()
        till.app.run("DELETE FROM lines; DELETE FROM orders")
        sell(till, item)
    till.settle()
    ended = [(1, "delete", ["a", "b", "c"]), (1, "delete", ["tea"])]
    assert till.query(JOIN) == [*ended, (1, None, ["tea"])]
    assert (gaps(till), till.cloud.lineages["orders"].generation) == ([], 1)


def test_rows_that_were_held_on_a_replaced_till_are_counted(till):
    till.pause("orders")
    till.wait(2)
    for _ in range(20):
        sell(till, "tea")
    till.wait(12)
    till.kill()
    till.config.state.unlink()
    start_afresh(till.app)
    till.app.run(CREATE)
    till.wait(2)
    till.resume("orders")
    till.settle()
    assert (gaps(till), gaps(till, "lines")) == ([("database_replaced", 20)], [])


def test_rows_that_come_and_go_while_the_agent_is_stopped_are_counted(till):
    for count in (7, 12):
        till.kill()
        for _ in range(7 if count == 7 else 5):
            sell(till, "tea")
        till.app.run("DELETE FROM orders; DELETE FROM lines")
        till.wait(12)
        till.settle()
        assert gaps(till) == [("deleted_unsent", count)]


def test_a_copy_under_a_new_name_marks_the_rows_that_came_with_it(till, open_till):
    for item in "ab":
        sell(till, item)
    till.settle()
    till.app.disconnect()
    twin = open_till("twin")
    twin.app.disconnect()
    shutil.copyfile(till.app.path, twin.app.path)
    for each in (till, twin):
        sell(each, "same")
        each.settle()
    copied = "SELECT id, _copied_from FROM shop.orders__all WHERE _device = 'twin' ORDER BY 1"
    assert till.query(copied) == [(1, "till"), (2, "till"), (3, None)]
    assert till.query("SELECT count(*) FROM shop.orders__all WHERE _copied_from IS NULL") == [(4,)]
    assert twin.cloud.lineages["orders"].record_counts == {"copied": 2}


def test_displaced_keeps_no_deleted_row(open_till):
    till = open_till("till")
    new_source(till.cloud.db, history="displaced")
    till.app.run(CREATE)
    sell(till, "a")
    till.settle()
    till.kill()
    sell(till, "b")
    till.app.run("DELETE FROM orders")
    till.wait(12)
    assert (till.query("SELECT * FROM shop.orders__all"), gaps(till)) == ([], [])


def test_a_device_or_a_day_is_found_by_the_indexes_and_the_view_blocks_no_change(till):
    db = till.cloud.db
    db.execute("CREATE INDEX ON shop.orders (total); ALTER TABLE shop.orders ADD ours text")
    follow_all_records(db)
    for where in ("_device = 'till'", "total BETWEEN 1 AND 2"):
        with db.transaction():
            db.execute("SET LOCAL enable_seqscan = off")
            plan = str(till.query(f"EXPLAIN SELECT ours FROM shop.orders__all WHERE {where}"))
        assert plan.count(f"Index Cond: ({'(' * ('AND' in where)}{where.split()[0]}") == 2, plan

    db.execute("ALTER TABLE shop.orders DROP ours; ALTER TABLE shop.orders RENAME total TO sum")
    follow_all_records(db)
    assert till.query("SELECT count(sum) FROM shop.orders__all") == [(0,)]
