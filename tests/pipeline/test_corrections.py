"""What Tidegate itself does to a mirror reaches row events and incremental models."""

import json
from datetime import UTC, datetime

import pytest

from tests.consumers.following import Copy, assert_events_give_the_mirror, replay_strictly
from tests.consumers.shop import Shop, Till
from tests.pipeline.helpers import drained, rows, start_syncing
from tests.pipeline.kept import Kept, maintain, readings, set_policy
from tests.pipeline.test_generations import amend
from tests.pipeline.test_values import send
from tidegate.lineages.store import LineageFilter, all_lineages
from tidegate.local.waiting import wait_until
from tidegate.mirror import pages
from tidegate.mirror.read.reads import mirror_rows
from tidegate.mirror.rules.mapping import ColumnChoice, ColumnType, PartitionChoice
from tidegate.mirror.schema import shadows
from tidegate.outbox.store import decode_rows
from tidegate.testing.row_events import read_row_events

RETAINED = {"r": {"retention": {"column": "at", "days": 30}}}


def order(number, total):
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"
    blank = {"quantity": 1, "note": "", "customer": "", "card": ""}
    return {"id": number, "total": total, "sold_at": now, **blank}


def waiting_events(rig):
    """The keys of the row events in the outbox, each with whether it has a row before and after."""
    topic = f"integration.rows.{rig.name}.r"
    taken = "DELETE FROM tidegate.outbox WHERE topic = %s RETURNING parcel"
    return sorted(
        (json.loads(key.partition(b"/")[2])["id"], len(before) > 1, len(after) > 1)
        for batch in (decode_rows(parcel) for (parcel,) in rig.db.execute(taken, [topic]))
        for key, before, after in zip(batch.keys, batch.before, batch.after, strict=True)
    )


def test_after_a_random_history_both_kinds_of_consumer_equal_postgres(source, db):
    shop = Shop(source, db, seed=1)
    copy = Copy(db, source)
    shop.play(after_each=copy.refresh)

    copy.catch_up()
    assert_events_give_the_mirror(db, source, "orders", erasures=True)
    reasons = {(each["source"]["reason"], each["op"]) for each in source.row_events("orders")}
    assert {("amendment", "u"), ("expiry", "d"), ("operator", "d"), ("operator", "u")} <= reasons


def test_a_rename_that_is_followed_late_corrects_revenue_everywhere(source, db):
    source.set_policy(row_events=True)
    till = Till(source, "device-1")
    till.send([order(1, 5)])
    source.approve("orders")
    till.rename_total()
    till.send([order(2, 7), order(3, 9)])
    till.send(deletes=[3])
    review = source.approve("orders", columns={"amount": {"name": "amount"}})
    drained(source, till.device, "orders")
    (copy := Copy(db, source)).catch_up()
    ((began,),) = db.execute("SELECT now()")

    choices = {"columns": {"amount": {"name": "total"}}}
    source.call("POST", f"/schema-reviews/{review['id']}/approve", choices)

    changed = "SELECT id, total FROM orders__all WHERE _mirrored_at > %s ORDER BY id"
    assert db.execute(changed, [began]).fetchall() == [(2, 7), (3, 9)]
    copy.catch_up()
    published = replay_strictly(source.row_events("orders")).values()
    assert sorted(row["total"] for row in published) == [5, 7]


def test_a_copy_forgets_an_erased_column_and_row_and_a_purged_device(source, db):
    def erase(what, **chosen):
        path = f"/sources/{source.name}/erase-{what}"
        source.call("POST", path, {"source_table": "orders", **chosen})

    tills = [Till(source, name) for name in "abc"]
    for till in tills:
        till.send([order(n, n) | {"card": "4111", "customer": f"c{n}"} for n in (1, 2, 3)])
        till.send(deletes=[3])
    source.approve("orders")
    for till in tills:
        drained(source, till.device, "orders")
    (copy := Copy(db, source)).catch_up()
    erase("column", column="card")
    copy.catch_up()
    erase("rows", column="customer", value="c3", device="a")
    source.call("DELETE", f"/sources/{source.name}/devices/b", purge=True)
    copy.catch_up()

    lines = db.execute("SELECT _device, reason FROM _corrections ORDER BY 1").fetchall()
    assert lines == [("a", "operator"), ("b", "operator")]


def test_what_tidegate_retypes_or_reads_again_by_itself_is_published(source, device, db):
    source.set_policy(row_events=True)
    device.table("t").columns = {"id": "INTEGER", "n": "INTEGER", "at": "NUMERIC"}
    first = {"id": 1, "n": 5, "at": "2026-05-01 10:00:00"}
    device.send("t", [first, first | {"id": 2}], declared_types={"at": "DATETIME"})
    source.approve("t")
    send(source, device, first | {"id": 3, "n": 2.5})
    assert_events_give_the_mirror(db, source, "t")
    (table,) = source.call("GET", f"/sources/{source.name}/devices/{device.name}/why")["tables"]
    noted = [each["details"] for each in table["findings"] if each["cause"] == "row_events_retyped"]
    assert noted == [["n, n_as_numeric"]]
    # A consumer that has only the first schema finds the value where it finds any misfit.
    after = {each["after"]["id"]: each["after"] for each in source.row_events("t")}
    assert [(after[n]["n"], after[n]["_exact"]) for n in (2, 3)] == [(5, None), (None, '{"n":2.5}')]

    # Alone, this number is no certain time. The next one shows what both count.
    send(source, device, first | {"id": 4, "at": 86_400_000})
    stamp = "SELECT at, _mirrored_at FROM t WHERE id = 4"
    ((unread, before),) = db.execute(stamp)
    send(source, device, first | {"id": 5, "at": 1777629600000})
    ((read, after),) = db.execute(stamp)
    assert (unread, read, after > before) == (None, datetime(1970, 1, 2), True)
    assert_events_give_the_mirror(db, source, "t")


def test_a_column_that_is_left_out_or_renamed_is_restated_only_in_events(source, device, db):
    source.set_policy(row_events=True)
    start_syncing(source, device, first=rows(1, 1, w=2))
    stamps = [row["_mirrored_at"] for row in source.mirror("t")]
    amend(source, columns={"w": {"ignore": True}, "v": {"name": "value"}})

    (row,) = replay_strictly(source.row_events("t")).values()
    assert (row["value"], row["v"], row.get("w")) == ("v1", "v1", None)
    assert [row["_mirrored_at"] for row in source.mirror("t")] == stamps
    lines = db.execute("SELECT mirror_table, _device, reason FROM _corrections").fetchall()
    assert lines == [("t", None, "amendment")]


def test_a_mirror_that_moved_to_another_table_loses_each_row_once(source, device):
    source.set_policy(row_events=True)
    lineage = start_syncing(source, device, first=rows(1, 2))
    amend(source, table="a_new_one")
    source.call("DELETE", f"/lineages/{lineage['id']}")

    events = source.row_events("t")
    assert (sorted(each["op"] for each in events), replay_strictly(events)) == ([*"ccdd"], {})


def test_purging_a_source_publishes_a_delete_for_each_row(source, device):
    source.set_policy(row_events=True)
    start_syncing(source, device, first=rows(1, 3))
    where = (source.endpoints.kafka_bootstrap, source.endpoints.registry_url, source.row_topic("t"))
    source.call("DELETE", f"/sources/{source.name}", purge=True)

    wait_until(lambda: len(read_row_events(*where)) == 6, "the deletes do not come", 60)
    assert replay_strictly(read_row_events(*where)) == {}


def test_a_large_retype_restates_every_row_after_its_last_change(rig, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 2)
    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", 2)
    set_policy(rig, row_events=True)
    (kept := Kept(rig)).send(readings(a=1, b=1, c=1, d=1, e=1))
    kept.approve()
    waiting_events(rig)
    ((began,),) = rig.db.execute("SELECT now()")
    kept.approve(columns={"v": ColumnChoice(type=ColumnType.TEXT)})

    assert waiting_events(rig) == [(name, True, True) for name in "abcde"]
    assert rig.column(f"SELECT _mirrored_at > '{began}' FROM {kept.table}") == [True] * 5


@pytest.mark.parametrize(
    ("before", "last", "after", "keeps_values"),
    [
        (ColumnType.BIGINT, 2, ColumnType.NUMERIC, True),
        (ColumnType.BIGINT, 2, ColumnType.DOUBLE, True),
        (ColumnType.NUMERIC, None, ColumnType.BIGINT, True),
        (ColumnType.NUMERIC, 2.5, ColumnType.BIGINT, False),
        (ColumnType.BIGINT, 2**53 + 1, ColumnType.DOUBLE, False),
        (ColumnType.BIGINT, 2.5, ColumnType.NUMERIC, False),
    ],
)
def test_a_large_retype_stamps_its_rows_unless_every_number_stays(
    rig, monkeypatch, before, last, after, keeps_values
):
    monkeypatch.setattr(pages, "PAGE_ROWS", 2)
    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", 2)
    set_policy(rig, row_events=True)
    sent = readings(a=1, b=1, c=1, d=1, e=1)
    sent[2]["v"] = last
    (kept := Kept(rig)).send(sent)
    kept.approve(columns={"v": ColumnChoice(type=before)})
    waiting_events(rig)
    ((began,),) = rig.db.execute("SELECT now()")
    kept.approve(columns={"v": ColumnChoice(type=after)})

    assert waiting_events(rig) == [(each["id"], True, True) for each in sent if each["v"]]
    assert rig.column(f"SELECT _mirrored_at < '{began}' FROM {kept.table}") == [keeps_values] * 5
    lines = f"SELECT reason FROM tidegate.corrections WHERE mirrored_through > '{began}'"
    assert rig.column(lines) == ["amendment"] * keeps_values
    (lineage,) = all_lineages(rig.db, LineageFilter(rig.name, "d", "r"))
    assert repr([row.values["v"] for row in mirror_rows(rig.db, lineage)]) == repr(
        [1, 1, last, 1, 1]
    )


def test_a_restated_row_keeps_its_past_when_every_version_is_kept(rig):
    (kept := Kept(rig)).send(readings(a=1))
    kept.approve()
    stood_since = rig.column(f"SELECT _mirrored_at FROM {kept.table}")
    set_policy(rig, history="all")
    kept.approve(columns={"v": ColumnChoice(type=ColumnType.TEXT)})

    assert rig.column(f"SELECT _recorded_at FROM {kept.table}__history") == stood_since


@pytest.mark.parametrize("row_events", [False, True])
def test_an_expired_partition_is_announced_before_it_is_dropped(rig, row_events):
    (kept := Kept(rig)).send(readings(old=100, older=200, fresh=1))
    kept.approve(partition=PartitionChoice("at"))
    maintain(rig)
    homes = kept.homes()
    (mirrored,) = rig.column(f"SELECT max(_mirrored_at) FROM {kept.table}")
    kept.send(readings(later=0))
    set_policy(rig, row_events=row_events, tables=RETAINED)
    maintain(rig)
    maintain(rig)

    assert waiting_events(rig) == [("old", True, False), ("older", True, False)] * row_events
    assert rig.column(f"SELECT to_regclass('{kept.table}__{homes['old']}')") == [None]
    lines = "SELECT mirror_table, device, mirrored_through, reason FROM tidegate.corrections"
    assert rig.db.execute(lines).fetchall() == [("r", None, mirrored, "expiry")]


def test_expiry_waits_while_the_row_events_lane_is_full(rig):
    set_policy(rig, row_events=True)
    (kept := Kept(rig)).send(readings(old=100))
    kept.approve()
    set_policy(rig, row_events=True, row_outbox_bytes=1, tables=RETAINED)
    maintain(rig)
    assert (kept.ids(), waiting_events(rig)) == (["old"], [("old", False, True)])

    maintain(rig)
    assert (kept.ids(), waiting_events(rig)) == ([], [("old", True, False)])


def test_a_reader_under_row_security_is_told_of_a_purge_but_not_whose(source, db):
    for name in ("mine", "theirs"):
        source.device(name).send("t", rows(1, 1))
    source.approve("t")
    source.lineage("t", "theirs", staged_batches=0, server_watermark=1)
    source.call("DELETE", f"/sources/{source.name}/devices/theirs", purge=True)
    lines = "SELECT _device, reason FROM _corrections"
    assert db.execute(lines).fetchall() == [("theirs", "operator")]

    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert db.execute(lines).fetchall() == [(None, "operator")]
