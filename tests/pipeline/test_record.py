"""What `<table>__all` has after a till prunes, voids, or is restored, replaced or copied."""

import shutil
from contextlib import ExitStack, closing
from datetime import timedelta

import pytest

from tests.device.replacing import back_up, copy_over, start_afresh
from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tests.pipeline.rig import EVERYTHING
from tidegate.db.connections import connect
from tidegate.device.link.messages import ROWS
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.diagnosis.service import diagnose_device
from tidegate.errors import Conflict
from tidegate.holds.resume import recheck_holds
from tidegate.ingest.replay import REPLAY_LANES, replay
from tidegate.ingest.transaction import ingest
from tidegate.mirror.history.view import follow_all_records
from tidegate.mirror.rules.mapping import Choices, ColumnChoice, ColumnType
from tidegate.reviews import store as reviews
from tidegate.reviews.service import approve
from tidegate.schemas.ingress import Uplink
from tidegate.sources.store import get_source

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


def why(till, cause):
    """The figures of each such finding about the orders."""
    db = till.cloud.db
    (table,) = diagnose_device(db, get_source(db, "shop"), till.cloud.device, None, "orders").tables
    return [each.figures for each in table.findings if each.cause == cause]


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
    assert why(till, "new_generation") == [{"generation": 2, "set_back_rows": 2}]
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
    assert why(till, "data_gap") == [{"gaps": 1, "rows": 20}]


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
    assert (why(twin, "copied_rows"), why(till, "copied_rows")) == ([{"rows": 2}], [])


@pytest.mark.parametrize("first", ["till", "twin"])
def test_a_copy_is_marked_although_both_waited_for_the_review(open_till, first):
    tills = {name: open_till(name) for name in ("till", "twin")}
    till, db = tills["till"], tills["till"].cloud.db
    db.execute("""UPDATE tidegate.sources SET policy = policy || '{"auto_approve_tables": []}'""")
    till.app.run(CREATE)
    sell(till, "a")
    till.settle()
    till.app.disconnect()
    tills["twin"].app.disconnect()
    shutil.copyfile(till.app.path, tills["twin"].app.path)
    tills["twin"].settle()
    (review,) = reviews.of_table(db, till.cloud.lineages["orders"].source_id, "orders", "queued")
    approve(db, review, Choices(), None, "test")
    recheck_holds(db, EVERYTHING)
    replay(db, EVERYTHING, tills[first].cloud.lineages["orders"].id % REPLAY_LANES)
    for _ in range(2):
        db.execute("UPDATE tidegate.edge_table_lineages SET replay_at = now()")
        till.cloud.replay()
    copied = "SELECT _device, _copied_from FROM shop.orders__all ORDER BY 1"
    assert till.query(copied) == [("till", None), ("twin", "till")]


def test_a_copy_is_marked_although_both_arrive_in_one_transaction(open_till):
    till, twin, held = open_till("till"), open_till("twin"), []
    till.app.run(CREATE)
    sell(till, "a")
    for each in (till, twin):
        each.uplink = lambda message: [] if message.channel == ROWS else [message]
        each.wait(3)
        held += [(each.cloud.device, *sent) for sent in each.wire if sent.channel == ROWS]
        each.app.disconnect()
        twin.app.disconnect()
        if each is till:
            shutil.copyfile(till.app.path, twin.app.path)
    db = till.cloud.db
    ingest(db, [Uplink("shop", *sent, len(sent[2]), 1, n, 0) for n, sent in enumerate(held)])
    copied = "SELECT _device, _copied_from FROM shop.orders__all ORDER BY 1"
    assert till.query(copied) == [("till", None), ("twin", "till")]


def test_a_retype_reaches_the_deleted_rows_and_the_views_on_the_record(till):
    sell(till, "a", total=7)
    till.settle()
    till.app.run("DELETE FROM orders")
    till.settle()
    db = till.cloud.db
    db.execute("CREATE VIEW shop.ours AS SELECT total, _ended_by FROM shop.orders__all")
    db.execute("CREATE MATERIALIZED VIEW shop.stored AS TABLE shop.ours")
    (review,) = reviews.of_table(db, till.cloud.lineages["orders"].source_id, "orders", "approved")
    choice = ColumnChoice(name="sum", type=ColumnType.TEXT)
    approve(db, review, Choices(columns={"total": choice}), None, "test")
    assert till.query("SELECT sum FROM shop.orders__all") == [("7",)]
    assert till.query("TABLE shop.ours") == till.query("TABLE shop.stored") == [("7", "delete")]


@pytest.mark.parametrize(
    "choices", [Choices("sales"), Choices(columns={"total": ColumnChoice(ignore=True)})]
)
def test_an_amendment_does_not_leave_a_view_on_the_record_stale_unasked(till, choices):
    db = till.cloud.db
    db.execute("CREATE VIEW shop.revenue AS SELECT sum(total) FROM shop.orders__all")
    (review,) = reviews.of_table(db, till.cloud.lineages["orders"].source_id, "orders", "approved")
    with pytest.raises(Conflict, match=r"is read by shop\.revenue"):
        approve(db, review, choices, None, "test")


def test_a_mirror_that_moves_takes_its_rows_along_and_leaves_those_that_ended(till):
    sell(till, "a")
    sell(till, "b")
    till.settle()
    till.app.run("DELETE FROM orders WHERE id = 1")
    till.settle()
    db, rows = till.cloud.db, "SELECT id, _row, _life FROM shop.{}__all ORDER BY 1"
    ended, alive = till.query(rows.format("orders"))
    (review,) = reviews.of_table(db, till.cloud.lineages["orders"].source_id, "orders", "approved")
    approve(db, review, Choices("sales"), None, "test")
    till.settle()
    assert till.query(rows.format("sales")) == [alive]
    assert till.query(rows.format("orders"))[0] == ended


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


def test_a_row_keeps_its_birth_when_its_insert_and_an_update_are_written_together(till):
    sell(till, "coffee")
    till.settle()
    till.app.run("DELETE FROM lines; DELETE FROM orders")
    till.settle()
    till.cloud.is_lagging = True
    sell(till, "tea")
    till.wait(6)
    till.app.run("UPDATE orders SET total = 5")
    till.wait(6)
    assert len(till.cloud.waiting) > 1
    till.cloud.is_lagging = False
    for answer in till.cloud.catch_up():
        till.tell(answer)
    till.settle()
    assert till.query(JOIN) == [(1, "delete", ["coffee"]), (1, None, ["tea"])]


@either_way
@pytest.mark.parametrize("is_reused", [False, True])
def test_a_restore_keeps_the_last_version_of_a_deleted_row_that_it_brings_back(
    till, rules, is_reused, tmp_path
):
    start(till, rules)
    sell(till, "coffee")
    backup = back_up(till.app.path, tmp_path / "backup")
    for change in ("UPDATE orders SET total = 9", "DELETE FROM orders; DELETE FROM lines"):
        till.app.run(change)
        till.settle()
    if is_reused:
        sell(till, "tea", total=5)
        till.settle()
    copy_over(till.app, backup)
    till.settle()
    ever = "SELECT total, _ended_by FROM shop.orders__all ORDER BY 1"
    assert till.query(ever) == [(3, None), *[(5, "restore")] * is_reused]
    assert till.query("SELECT id FROM shop.orders__history WHERE total = 9") == [(1,)]


@either_way
def test_the_right_backup_after_one_that_was_too_old_doubles_nothing(till, rules, tmp_path):
    start(till, rules)
    backups = []
    for item in ("coffee", "tea"):
        sell(till, item)
        till.settle()
        backups.append(back_up(till.app.path, tmp_path / item))
    for backup in backups:
        copy_over(till.app, backup)
        till.settle()
    assert till.query(JOIN) == [(1, None, ["coffee"]), (2, None, ["tea"])]


def test_a_kept_row_is_not_overwritten_by_a_write_that_begins_with_an_empty_batch(till):
    start(till, KEPT)
    sell(till, "coffee")
    till.settle()
    till.app.run("DELETE FROM lines; DELETE FROM orders")
    till.settle()
    till.cloud.is_lagging = True
    till.agent._tables.wake_all()
    till.agent._tables.lineages["orders"].queue.append(b"")  # As a cut may end.
    till.wait(6)
    sell(till, "tea", total=5)
    till.wait(6)
    assert [len(each["rows"]) for each in till.batches("orders")[-2:]] == [0, 1]
    till.cloud.catch_up()
    assert till.query("SELECT total FROM shop.orders__all ORDER BY 1") == [(3,), (5,)]
