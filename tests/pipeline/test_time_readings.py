"""A retention destroys no row on a guess, and none that has just arrived."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.pipeline.kept import Kept, ago, maintain, readings
from tidegate.errors import Invalid
from tidegate.ingest.transaction import ingest
from tidegate.mirror.rules.mapping import ColumnChoice, PartitionChoice
from tidegate.retention import service as retention
from tidegate.schemas.readings import Reading
from tidegate.sources.rules import Policy
from tidegate.sources.store import get_source
from tidegate.testing.script import TableScript
from tidegate.topics.mqtt import Up


def ticks(second):
    return (second + 62_135_596_800) * 10**7


# How applications write a Unix second.
WRITERS = {
    "unix_seconds": lambda second: second,
    "unix_milliseconds": lambda second: second * 10**3,
    "unix_microseconds": lambda second: second * 10**6,
    "unix_nanoseconds": lambda second: second * 10**9,
    "dotnet_ticks": ticks,
    "dotnet_binary_utc": lambda second: ticks(second) | 1 << 62,
    "dotnet_binary_local": lambda second: ticks(second) - (1 << 63),
    "ef_core_offset": lambda second: ticks(second - 8 * 3600) // 1000 << 11 | -480 & 0x7FF,
    "julian_days": lambda second: second / 86_400 + 2_440_587.5,
    "seconds_since_2001": lambda second: second - 978_307_200,
}


def written(reading, **ages):
    now = int(datetime.now(UTC).timestamp())
    return [{"id": name, "at": WRITERS[reading](now - n * 86_400)} for name, n in ages.items()]


def preview(rig, **fields):
    wanted = Policy(tables={"r": {"retention": {"column": "at", "days": 31, **fields}}})
    return retention.settle_retentions(rig.db, get_source(rig.db, rig.name), wanted)[1][0]


def problems(rig):
    return retention.retention_problems(rig.db, get_source(rig.db, rig.name))


@pytest.mark.parametrize("reading", WRITERS)
def test_a_column_of_times_expires_by_its_own_reading(rig, reading):
    kept, rows = Kept(rig), [*written(reading, today=0, old=100), {"id": "unset", "at": 0}]
    kept.send(rows, "DATETIME", snapshot_complete=True)
    kept.approve(columns={"at": ColumnChoice(reading=Reading(reading))})
    shown = preview(rig)
    assert (shown.reading, shown.expired_rows, shown.unreadable_rows) == (reading, 1, 1)
    kept.retain(30)
    maintain(rig)
    assert (kept.ids(), problems(rig)) == (["today", "unset"], {})
    kept.snapshot(rows)
    assert kept.ids() == ["today", "unset"]


@pytest.mark.parametrize("reading", WRITERS)
def test_numbers_expire_only_by_a_named_reading(rig, reading):
    kept, rows = Kept(rig), [*written(reading, today=0, old=100), {"id": "unset", "at": 0}]
    kept.send(rows, "INTEGER", snapshot_complete=True)
    kept.approve()
    kept.retain(30)  # As an earlier release stored it.
    maintain(rig)
    assert kept.ids() == ["old", "today", "unset"]
    assert "retention.reading" in problems(rig)["r"]

    shown = preview(rig, reading=reading)
    assert (shown.rows, shown.expired_rows, shown.unreadable_rows) == (3, 1, 1)
    if reading in ("dotnet_ticks", "ef_core_offset", "seconds_since_2001"):  # A review asks too.
        with pytest.raises(Invalid, match=rf"as unix_\w+ it is .*as {reading}"):
            preview(rig)
    else:
        assert preview(rig) == shown
    kept.retain(30, reading=reading)
    maintain(rig)
    assert (kept.ids(), problems(rig)) == (["today", "unset"], {})
    assert rig.column("SELECT max(unreadable_rows) FROM tidegate.mirror_tables") == [1]
    kept.snapshot(rows)
    assert kept.ids() == ["today", "unset"]


@pytest.mark.parametrize("first", [1, 2_455_000, 50_000_000, 1_200_000_000, 1_300 * 10**15])
def test_a_column_of_ids_is_not_taken_for_times(rig, first):
    kept = Kept(rig)
    kept.send([{"id": n, "at": first + n} for n in range(3)], "INTEGER")
    kept.approve()
    kept.retain(30)
    maintain(rig)
    assert kept.ids() == [0, 1, 2]
    with pytest.raises(Invalid, match=r"retention\.reading"):
        preview(rig)


@pytest.mark.parametrize("reading", WRITERS)
def test_partitions_follow_the_reading(rig, reading):
    kept = Kept(rig)
    kept.send(written(reading, today=0, old=100), "")
    kept.approve(partition=PartitionChoice("at", reading=Reading(reading)))
    maintain(rig)
    homes = kept.homes()
    assert "default" != homes["old"] < homes["today"] != "default"
    kept.retain(30, reading=reading)
    maintain(rig)
    assert kept.ids() == ["today"]
    assert rig.column(f"SELECT to_regclass('{kept.table}__{homes['old']}')") == [None]


def test_a_partition_is_not_dropped_by_another_reading_than_the_retentions(rig):
    kept = Kept(rig)
    kept.send(written("unix_seconds", old=100), "INTEGER")
    kept.approve(partition=PartitionChoice("at"))
    kept.retain(30, reading="seconds_since_2001")
    maintain(rig)
    assert kept.ids() == ["old"]


@pytest.mark.parametrize("partition", [None, PartitionChoice("at")], ids=["plain", "cut"])
def test_a_live_row_is_as_old_as_its_arrival(rig, partition):
    kept, old = Kept(rig), readings(old=100)
    kept.send(old, snapshot_complete=True)
    kept.approve(partition=partition)
    kept.retain(30)
    live = [*readings(slow=100, new=0), {"id": "unset", "at": "1970-01-01 00:00:07", "v": 1}]
    kept.send(live)
    maintain(rig)
    assert kept.ids() == ["new", "slow", "unset"]
    kept.snapshot([*old, *live])
    maintain(rig)
    assert kept.ids() == ["new", "slow", "unset"]
    kept.snapshot([{"id": "slow", "at": ago(0), "v": 2}], "replaced")
    maintain(rig)
    assert kept.ids() == ["new", "slow", "slow", "unset"]

    rig.db.execute("UPDATE tidegate.late_rows SET kept_until = kept_until - interval '31 days'")
    maintain(rig)
    kept.snapshot(old)
    assert kept.ids() == ["new", "slow", "unset"]


def test_a_sample_with_a_wrong_clock_stays(rig):
    def send(number, time):
        ingest(rig.db, [rig.record(script.telemetry({time: {"id": number}}), Up.TELEMETRY)])

    kept, script, now = Kept(rig), TableScript("r"), datetime.now(UTC)
    send(1, datetime(1970, 1, 1, tzinfo=UTC))
    kept.approve(partition=PartitionChoice("_ts"))
    kept.retain(30, "_ts")
    send(2, now - timedelta(days=100))
    maintain(rig)
    assert kept.ids() == [1, 2]
