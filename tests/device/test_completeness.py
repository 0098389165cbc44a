"""`complete_through` never runs ahead of the application's commits, and does not trail far."""

import os
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.device import replacing
from tests.device.application import fill
from tests.device.rig import Rig
from tests.device.test_scheduling import cut_at_large_rows
from tidegate.device.agent import Agent
from tidegate.device.link import cutter
from tidegate.device.link.pacing import Link
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.lineages.rules import gaps

START = datetime(2026, 1, 1, tzinfo=UTC)
TABLES = ("a", "b")
SCHEMA = (
    "CREATE TABLE a(id INTEGER PRIMARY KEY, v); CREATE TABLE b(id INTEGER PRIMARY KEY, v UNIQUE)"
)


class TimedRig(Rig):
    """The cloud's clock keeps step with the test's. Every step checks each table's word."""

    def __init__(self, folder):
        super().__init__(folder)
        self.commits = []
        self.app.run(SCHEMA)

    @property
    def time(self):
        return max(START + timedelta(seconds=self.now), self.cloud.clock)

    def write(self, table):
        """In `b` the new row evicts the one before, which fires no trigger."""
        number = len(self.commits) + 1
        self.app.run(f"REPLACE INTO {table} VALUES ({number}, 'same')")
        self.commits.append((self.time, table, number))

    def step(self, seconds=0.0):
        self.cloud.clock = max(self.cloud.clock, START + timedelta(seconds=self.now + seconds))
        self.now = (self.cloud.clock - START).total_seconds() - seconds
        super().step(seconds)
        for table in TABLES:
            through = self.through(table) or START
            due = [number for at, name, number in self.commits if name == table and at < through]
            ids = [row["id"] for row in self.cloud.rows(table)]
            assert set(due) <= set(ids) if table == "a" else min(ids, default=0) >= max([0, *due])

    def through(self, table):
        return (lineage := self.cloud.lineages.get(table)) and lineage.complete_through

    def lag(self, table):
        return (self.time - self.through(table)).total_seconds()


@pytest.fixture
def rig(tmp_path):
    with closing(TimedRig(tmp_path)) as made:
        yield made


@pytest.mark.parametrize("wire_format", ["json", "compact"])
@pytest.mark.parametrize(("flush", "every"), [(5, 1), (5, 1000), (45, 1), (300, 7)])
def test_it_trails_by_the_longer_interval_and_a_few_seconds(rig, wire_format, flush, every):
    rig.start(wire_format=wire_format, flush_interval=flush)
    rig.wait(3)
    lags = []
    for second in range(400):
        if second % every == 0:
            rig.write("a")
        rig.wait(1)
        lags += map(rig.lag, TABLES)
    assert max(lags) < max(flush, 60) + 6


def test_it_costs_an_idle_gateway_no_more_statuses_and_a_few_bytes_in_each(rig):
    rig.start()
    rig.wait(100)
    rig.wire.clear()
    rig.wait(1200)
    assert len(rig.wire) == 20
    assert max(len(each.payload) for each in rig.wire) <= 1 + 5 + 5 + 3 + 6


def test_a_paused_table_stops_and_the_others_go_on(rig):
    rig.start()
    rig.wait(3)
    rig.pause("a")
    rig.wait(1)
    rig.write("a")
    rig.wait(200)
    assert rig.lag("a") >= 200 > 65 > rig.lag("b")
    rig.resume("a")
    rig.wait(12)
    assert rig.lag("a") < 20


def test_it_is_null_until_the_first_sync_is_complete(rig):
    rig.app.run(fill("a", 500))
    rig.link = Link(1500, batch_bytes=1500)
    rig.until(lambda: rig.through("a"))
    assert len(rig.cloud.rows("a")) == 500


def test_it_stops_at_a_gap_until_that_is_acknowledged(rig):
    rig.start()
    rig.wait(3)
    rig.kill()
    lost_at = rig.time
    rig.app.run("INSERT INTO a VALUES (1, 1); DELETE FROM a")
    rig.wait(200)
    assert rig.through("a") <= lost_at and rig.lag("b") < 65
    gaps.acknowledge_gaps(rig.cloud.lineages["a"], "test", rig.cloud._decisions())
    rig.wait(61)
    assert rig.lag("a") < 65


def test_it_stops_at_a_row_that_no_connection_lasts_for(rig):
    rig.start()
    rig.wait(3)
    rig.app.run("INSERT INTO a VALUES (1, randomblob(100000))")
    written_at = rig.time
    assert cut_at_large_rows(rig, 5) == 3
    rig.wait(70)
    assert not rig.cloud.rows("a") and rig.through("a") <= written_at


def test_a_new_epoch_does_not_begin_with_the_empty_change_of_a_promise(rig, monkeypatch):
    rig.app.run(fill("a", 3000))
    rig.sync()
    monkeypatch.setattr(cutter, "CUT_ROWS", 1)
    rig.set_online(False)
    rig.app.run("BEGIN; UPDATE a SET v = v; INSERT INTO b VALUES (1, 1); COMMIT")
    rig.wait(2)
    rig.cloud.ask_for_snapshot("a")
    rig.set_online(True)
    rig.sync()
    assert rig.epochs("a") == 2 and not rig.cloud.lineages["a"].gaps


def test_the_proof_follows_soon_after_a_snapshot(rig):
    rig.start()
    rig.wait(3)
    rig.cloud.ask_for_snapshot("a")
    rig.set_online(True)
    rig.wait(15)
    assert rig.epochs("a") == 2 and not rig.cloud.lineages["a"].in_first_sync


def test_a_unit_that_is_replaced_after_a_long_silence_leaves_a_gap(rig):
    rig.start()
    rig.wait(3)
    rig.set_online(False)
    rig.write("a")
    rig.wait(600)
    rig.kill()
    rig.config.state.unlink()
    replacing.start_afresh(rig.app)
    rig.app.run(SCHEMA)
    rig.set_online(True)
    rig.wait(100)
    assert [gap.cause for gap in rig.cloud.lineages["a"].open_gaps] == ["database_replaced"]


def test_a_single_run_ends_only_when_the_cloud_has_its_word(rig):
    rig.write("a")
    began, rig.agent = rig.time, Agent(rig.config, once=True)
    rig.set_online(True)
    rig.until(lambda: rig.agent.is_settled)
    assert min(map(rig.through, TABLES)) >= began


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 20))))
def test_it_never_runs_ahead_whatever_the_devices_clock_does(rig, seed):
    rng, paused = random.Random(seed), set()
    rules = Rules(tables=[TableRule("a", every_change=seed % 2 == 1)])
    rig.start(status_interval=4, rules=rules, wire_format=rng.choice(["json", "compact"]))
    rig.wait(3)
    rig.uplink = rig.downlink = lambda message: [message] * rng.choice([0, 1, 1, 1, 1, 2])

    def toggle():
        (rig.resume if (table := rng.choice(TABLES)) in paused else rig.pause)(table)
        paused.symmetric_difference_update({table})

    def set_clock():
        rig.wall_offset += rng.choice([-1, 1]) * 10 ** rng.randrange(8)

    writes = [lambda: rig.write(rng.choice(TABLES))] * 8
    others = [lambda: rig.set_online(not rig.online), lambda: rig.cloud.ask_for_snapshot("a")]
    for _ in range(80):
        rng.choice([*writes, *others, toggle, set_clock, rig.start])()
        for _ in range(rng.randrange(4)):
            rig.step(rng.choice([0.01, 1, 3]))
    rig.uplink = rig.downlink = lambda message: [message]
    for table in sorted(paused):
        rig.resume(table)
    rig.set_online(True)
    rig.wait(30)
    for lineage in (each for each in rig.cloud.lineages.values() if each.open_gaps):
        gaps.acknowledge_gaps(lineage, "test", rig.cloud._decisions())
    rig.wait(10)
    assert max(map(rig.lag, TABLES)) < 10
