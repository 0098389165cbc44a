"""The documented queries on a table's past, before and after its history expires."""

import random
import re
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest

from tests.pipeline.kept import Kept, maintain, set_policy
from tidegate.mirror.rules.mapping import ColumnChoice, ColumnType, PartitionChoice

PAGE = Path(__file__).parents[2] / "docs/how-to/history.md"
AS_IT_WAS, DELETED = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)


def ask(kept, query, moment):
    query = query.replace("plant.orders", kept.table).replace("2026-03-01 12:00+00", str(moment))
    return [row[1:3] for row in kept.rig.db.execute(query)]


def orders(statuses):
    return [{"id": n, "status": status, "at": None} for n, status in statuses.items()]


def now(rig):
    return rig.column("SELECT clock_timestamp()")[0]


def let_days_pass(kept, days):
    earlier = f"- interval '{days * 24} hours'"
    for table in (kept.table, f"{kept.table}__history"):
        kept.rig.db.execute(f"UPDATE {table} SET _mirrored_at = _mirrored_at {earlier}")
    kept.rig.db.execute(f"UPDATE {kept.table}__history SET _recorded_at = _recorded_at {earlier}")


def entries(kept):
    query = f"SELECT id, status, _reason FROM {kept.table}__history ORDER BY _history_id"
    return kept.rig.db.execute(query).fetchall()


def expire(rig):
    for _ in range(2):  # A row's last entry goes a pass after those before it.
        maintain(rig)
    assert set(rig.column("SELECT maintenance_error FROM tidegate.mirror_tables")) == {None}


@pytest.mark.parametrize("seed", range(3))
def test_the_past_reads_the_same_until_it_expires(rig, seed):
    chance, kept = random.Random(seed), Kept(rig, keep_history=False)
    table = dict.fromkeys(range(12), "first")
    kept.send(orders(table))
    kept.approve()
    set_policy(rig, history="all", history_retention_days=5)
    past, deleted, replaced = [], [], []
    for day in range(14):
        past.append((now(rig), sorted(table.items()), len(deleted)))
        changed = dict.fromkeys(chance.sample(range(14), 2), f"day {day}")
        table |= changed
        gone = chance.choice(sorted(table))
        deleted.append((gone, table.pop(gone)))
        if day % 5 == 4 and gone not in changed:
            kept.snapshot(orders(table), database := chance.choice(["same", "replaced"]))
            replaced += [day] * (database == "replaced")
        else:
            kept.send(orders(changed), deletes=[{"id": gone}])
        let_days_pass(kept, 1)
        expire(rig)
        past = [(moment - timedelta(days=1), *then) for moment, *then in past][-4:]
        for moment, rows, deletes in past:
            assert sorted(ask(kept, AS_IT_WAS, moment)) == rows
            assert ask(kept, DELETED, moment) == deleted[deletes:]
    by_delete = [row for day, row in enumerate(deleted) if day not in replaced]
    assert ask(kept, DELETED, "-infinity") == by_delete, "they are part of the record"
    set_policy(rig, history="displaced", history_retention_days=5)
    expire(rig)
    assert deleted[0] not in ask(kept, DELETED, "-infinity")


@pytest.mark.parametrize("partition", [None, PartitionChoice("at")], ids=["plain", "cut"])
def test_versions_expire_and_displaced_rows_never(rig, partition):
    kept = Kept(rig)
    set_policy(rig, history="all")
    kept.send(orders({1: "new", 2: "new"}))
    kept.approve(partition=partition, columns={"at": ColumnChoice(type=ColumnType.DATE)})
    kept.snapshot(orders({1: "other", 2: "new"}), "unknown")
    kept.send(orders({2: "paid"}))
    let_days_pass(kept, 89)
    expire(rig)
    assert len(entries(kept)) == 6

    set_policy(rig)
    let_days_pass(kept, 2)
    expire(rig)
    assert entries(kept) == [(1, "new", "unproven_epoch"), (2, "new", "unproven_epoch")]


def test_a_last_version_stays_while_its_device_is_being_written(rig, dsn):
    kept = Kept(rig)
    set_policy(rig, history="all")
    kept.send(orders({1: "new"}) + orders({1: "paid"}))
    kept.approve()
    let_days_pass(kept, 100)
    with psycopg.connect(dsn) as ingest:
        ingest.execute("SELECT FROM tidegate.edge_table_lineages FOR NO KEY UPDATE")
        expire(rig)
    assert entries(kept) == [(1, "paid", "device")]


def test_a_baseline_is_not_dated_by_a_devices_mirrored_at(rig):
    kept, start = Kept(rig), now(rig)
    row = {"id": 1, "status": "new", "_mirrored_at": "2001-01-01 00:00:00Z"}
    kept.send([row])
    kept.approve(columns={"_mirrored_at": ColumnChoice(type=ColumnType.TIMESTAMPTZ)})
    set_policy(rig, history="all")
    kept.send([{**row, "status": "paid"}])
    assert rig.column(f"SELECT min(_recorded_at) FROM {kept.table}__history")[0] > start
