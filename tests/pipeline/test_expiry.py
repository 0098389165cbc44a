"""Retention and partitions, with the transactions called one by one so that time is exact."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from tests.pipeline.kept import Kept, ago, maintain, readings, set_policy
from tests.rules.test_retention import CUTOFF, NO_TIMES, spellings
from tidegate.erasure.service import erase_column
from tidegate.errors import Invalid
from tidegate.ingest.transaction import ingest
from tidegate.mirror.rules.cells import to_cells
from tidegate.mirror.rules.mapping import (
    ColumnChoice,
    ColumnType,
    Interval,
    MappedColumn,
    Mapping,
    PartitionChoice,
)
from tidegate.mirror.rules.spellings import DATE_ONLY
from tidegate.mirror.tables import array_literal, run
from tidegate.mirror.write.copy import FEWEST_ROWS
from tidegate.retention import store as expiry
from tidegate.retention.store import TimeColumn
from tidegate.schemas.readings import Reading
from tidegate.schemas.uplink import Row
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up

BY_MONTH = PartitionChoice("at")
WILD = {"none": None, "text": "soon", "early": "1970-01-01 00:00:00", "late": "9999-01-01 00:00:00"}
WILD_ROWS = [{"id": name, "at": at, "v": 1} for name, at in WILD.items()]
plain_and_partitioned = pytest.mark.parametrize("partition", [None, BY_MONTH], ids=["plain", "cut"])


@pytest.fixture
def kept(rig):
    return Kept(rig)


def month(days):
    return ago(days)[:7].replace("-", "_")


def failures(rig):
    return [e for e in rig.column("SELECT maintenance_error FROM tidegate.mirror_tables") if e]


@pytest.mark.parametrize("kind", ["timestamp", "timestamptz", "date", "text", "bigint", "numeric"])
@pytest.mark.parametrize("has_reading", [False, True])
def test_postgres_expires_just_what_verify_leaves_out(rig, kind, has_reading):
    zone = datetime.fromisoformat("2000-01-01T00:00-09:30").tzinfo
    times = [CUTOFF + timedelta(hours=hours) for hours in (-50, -5, 0, 5, 50)]
    sent = [value for time in times for _, value in spellings(time, zone)]
    sent += ["2026-02-30", *(each for each in NO_TIMES if isinstance(each, str | int))]
    for reading in Reading:
        own = reading if has_reading and "time" in kind and reading != "iso8601" else None
        spelling = DATE_ONLY if kind == "date" else None
        column = MappedColumn("c", "c", ColumnType(kind), spelling=spelling, reading=own)
        rows = [Row(1, "insert", {}, {"c": value}) for value in sent]
        cells, span = to_cells(rows, Mapping("t", (column,))), reading.before(CUTOFF)
        old = TimeColumn("c", kind, ["c"], own, ((1, own),) if own else ()).within(span)
        query = (
            f"SELECT {old} FROM unnest($2::text[]::{kind}[], $3::jsonb[]) AS t (c, _exact),"
            " (SELECT 1) AS s (_schema)"
        )
        found = run(rig.db, query, [["c"], *map(array_literal, (*cells.columns, cells.exact))])
        gone = [value for value, (is_old,) in zip(sent, found, strict=True) if is_old]
        assert gone == list(filter(span.holds, sent)) != []


@plain_and_partitioned
def test_expired_rows_go_and_no_snapshot_brings_them_back(rig, kept, partition):
    rows = [*readings(old=100, fresh=1, aged=2), *WILD_ROWS]
    kept.send(rows)
    kept.approve(partition=partition)
    maintain(rig)
    assert len(kept.ids()) == len(rows)

    kept.retain(30)
    maintain(rig)
    left = ["aged", "early", "fresh", "late", "none", "text"]
    assert (kept.ids(), failures(rig)) == (left, [])
    kept.snapshot(rows)
    assert kept.ids() == left

    kept.snapshot([*readings(aged=200, brief=1), *readings(brief=200)])
    old = rig.column(f"SELECT id FROM {kept.table} WHERE at < '{ago(150)}' ORDER BY id")
    assert old == ["aged", "brief", "early"], "an earlier version must not stay"
    maintain(rig)
    assert kept.ids() == left[1:]

    set_policy(rig)
    kept.snapshot(rows)
    assert len(kept.ids()) == len(rows)


@plain_and_partitioned
def test_a_device_without_keep_history_keeps_its_rows(rig, kept, partition):
    other = Kept(rig, "other", keep_history=False)
    kept.send(readings(a=100))
    kept.approve(partition=partition)
    kept.retain(30)
    other.send(readings(b=100))
    maintain(rig)
    assert kept.ids() == ["b"]


def test_a_large_table_expires_in_steps_and_waits_for_no_row(rig, kept, dsn, monkeypatch):
    monkeypatch.setattr(expiry, "PAGES_AT_ONCE", 2)
    kept.send(readings(**{f"r{n}": 100 * (n % 2) for n in range(1000)}))
    kept.approve()
    kept.retain(30)
    with psycopg.connect(dsn) as user:
        user.execute(f"SELECT FROM {kept.table} WHERE id = 'r1' FOR UPDATE")
        assert maintain(rig) > 5
    assert kept.ids() == sorted(["r1", *(f"r{n}" for n in range(0, 1000, 2))])


def test_each_row_has_one_home_whatever_its_time(rig, kept):
    many = readings(**{f"r{n}": 0 for n in range(FEWEST_ROWS)})
    kept.send([*many, *readings(old=400, ahead=-25), *WILD_ROWS])
    kept.approve(partition=BY_MONTH)
    rig.db.execute(
        f"ALTER TABLE {kept.table} ADD note text, ADD twice int GENERATED ALWAYS AS (v * 2) STORED"
    )
    rig.db.execute(f"UPDATE {kept.table} SET note = 'mine'")
    before = rig.db.execute(f"SELECT * FROM {kept.table} ORDER BY id").fetchall()
    maintain(rig)
    assert rig.db.execute(f"SELECT * FROM {kept.table} ORDER BY id").fetchall() == before
    homes = {row["id"]: month(0) for row in many} | dict.fromkeys(WILD, "default")
    assert kept.homes() == homes | {"old": month(400), "ahead": month(-25)}

    # As inserts, which would be copied in if nothing looked in the other partitions.
    kept.send([*({**row, "at": None} for row in many), *readings(none=0)], deletes=[{"id": "old"}])
    kept.send([{**row, "at": ago(400)} for row in many])
    homes |= {row["id"]: month(400) for row in many} | {"none": month(0), "ahead": month(-25)}
    homes["old"] = month(400)  # A deleted row stays in such a mirror.
    assert kept.homes() == homes
    assert rig.column(f"SELECT note FROM {kept.table}") == ["mine"] * len(homes)


def test_partitions_are_made_ahead_and_dropped_whole(rig, kept):
    kept.send(readings(old=100, fresh=0))
    kept.approve(partition=PartitionChoice("at", Interval.DAY))
    ahead, old = (f"{kept.table}__{ago(days)[:10].replace('-', '_')}" for days in (-5, 100))
    rig.db.execute(f"DROP TABLE {ahead}")
    maintain(rig)
    rig.db.execute(f"CREATE VIEW {rig.name}.v AS SELECT * FROM {old}")
    kept.retain(30)
    maintain(rig)
    assert "other objects depend on it" in failures(rig)[0]

    rig.db.execute(f"DROP VIEW {rig.name}.v")
    maintain(rig)
    found = rig.column(f"SELECT to_regclass(unnest(ARRAY['{ahead}', '{old}'])) IS NOT NULL")
    assert (found, kept.ids(), failures(rig)) == ([True, False], ["fresh"], [])


def test_unix_milliseconds_are_times(rig, kept):
    now = datetime.now(UTC).timestamp()
    rows = [{"id": str(days), "at": int(now - days * 86400) * 1000} for days in (0, 100)]
    kept.send([*rows, {"id": "unset", "at": 0}], declared="INTEGER")
    kept.approve(partition=BY_MONTH)
    maintain(rig)
    assert kept.homes() == {"0": month(0), "100": month(100), "unset": "default"}
    kept.retain(30, reading="unix_milliseconds")
    maintain(rig)
    assert kept.ids() == ["0", "unset"]


def test_telemetry_expires_by_its_samples_time(rig, kept):
    def send(*ages):
        samples = {datetime.now(UTC) - timedelta(days=days): {"id": days} for days in ages}
        ingest(rig.db, [rig.record(script.telemetry(samples), Up.TELEMETRY)])

    script = TableScript("r")
    send(0, 100)
    kept.approve(partition=PartitionChoice("_ts"))
    kept.retain(30, "_ts")
    send(1)
    assert kept.ids() == [0, 1, 100]
    maintain(rig)
    assert kept.ids() == [0, 1]


def test_a_partitioned_mirror_is_amended_replaced_erased_and_published(rig, kept, servers):
    database = {"dbname": rig.db.info.dbname, "autocommit": True}
    with psycopg.connect(servers.postgres_admin_dsn, **database) as admin:
        admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        try:
            amend_replace_and_erase(rig, kept)
        finally:
            admin.execute("DROP PUBLICATION everything")


def amend_replace_and_erase(rig, kept):
    def values(columns, table=kept.table):
        return rig.db.execute(f"SELECT {columns} FROM {table} ORDER BY id, _generation").fetchall()

    rows = [
        {**row, "v": v} for row, v in zip(readings(a=0, b=40, c=80), (1, "two", 3), strict=True)
    ]
    kept.send(rows)
    kept.approve(partition=BY_MONTH)
    maintain(rig)  # Each row is now the first of its partition, and so all have one `ctid`.
    with pytest.raises(Invalid, match="is partitioned by 'at'"):
        kept.approve(columns={"at": ColumnChoice(type=ColumnType.TEXT)})
    with pytest.raises(Invalid, match="cannot be partitioned anew"):
        kept.approve(partition=PartitionChoice("at", Interval.DAY))
    kept.approve(columns={"v": ColumnChoice(type=ColumnType.TEXT), "at": ColumnChoice(name="t")})
    assert values("v") == [("1",), ("two",), ("3",)]

    kept.snapshot([rows[0], {**rows[1], "at": ago(120), "v": "new"}], "replaced")
    maintain(rig)
    assert values("id, v, _generation") == [
        ("a", "1", 2),
        ("b", "two", 1),
        ("b", "new", 2),
        ("c", "3", 1),
    ]
    kept.snapshot([{**rows[0], "v": "unproven"}], "unknown")
    displaced = [("a", "1", 1, "new_generation"), ("a", "1", 2, "unproven_epoch")]
    assert values("id, v, _generation, _reason", f"{kept.table}__history") == displaced

    erase_column(rig.db, rig.name, "r", "v", "test", dry_run=False)
    assert values("v, v_was_bigint, _exact") == [(None, None, None)] * 4
    kept.retain(35)  # By the device's name for the column.
    maintain(rig)
    assert set(kept.ids()) <= {"a", "b"}
    assert (month(120) in kept.homes().values(), failures(rig), rig.errors()) == (False, [], [])

    kept.approve(table="weekly", partition=PartitionChoice("t", Interval.WEEK))
    assert sorted(rig.ids("weekly")) == kept.ids()


@pytest.mark.parametrize(
    ("keep_history", "column", "said"),
    [
        (False, "at", "no device has keep_history"),
        (True, "nothing", "no column 'nothing'"),
        (True, "id", "'id' is text"),
        (True, "v", "do not show what the numbers in 'v' count"),
    ],
)
def test_a_partition_that_cannot_work_is_refused(rig, keep_history, column, said):
    kept = Kept(rig, keep_history=keep_history)
    kept.send(readings(a=0))
    with pytest.raises(Invalid, match=said):
        kept.approve(partition=PartitionChoice(column))
