"""A SQLite transaction shows in Postgres whole. The agent and the cloud's transactions are real.

The application moves money between two tables, and the mirrors are read after every commit.
`TIDEGATE_TEST_SEEDS` runs more histories.
"""

import os
import random
import sqlite3
from contextlib import closing
from datetime import timedelta

import psycopg
import pytest

from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tidegate.db.connections import connect
from tidegate.device.capture.capture import Capture
from tidegate.device.link import cutter
from tidegate.device.link.messages import ROWS
from tidegate.device.link.pacing import Link
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.device.sqlite.database import Database
from tidegate.ingest.cuts import rules
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import Scope
from tidegate.jobs.runner import run_next
from tidegate.lineages import service
from tidegate.reviews import store as reviews
from tidegate.reviews.amendment import Amend
from tidegate.reviews.views import detail_review

SCHEMA = """
    CREATE TABLE debits(id INTEGER PRIMARY KEY, amount INT);
    CREATE TABLE credits(id INTEGER PRIMARY KEY REFERENCES debits, amount INT);
    CREATE TABLE notes(id INTEGER PRIMARY KEY);
    INSERT INTO debits VALUES (0, 0); INSERT INTO credits VALUES (0, 0);
    INSERT INTO notes VALUES (0)"""
SAMPLE = """
    SELECT (SELECT sum(amount) FROM shop.debits), (SELECT sum(amount) FROM shop.credits),
           ARRAY(SELECT split_by FROM shop._tables
                 WHERE source_table <> 'notes' AND split_by > '')"""
TOGETHER = [["debits", "credits"]]


class Bank:
    def __init__(self, rig):
        self.rig, self.last, self.moved, self.excuses, self.sums = rig, 0, 0, set(), []

    def open(self, policy=None, **settings):
        rig = self.rig
        self.source = new_source(rig.cloud.db, **(policy or {}))
        rig.app.run(SCHEMA)
        rig.start(**{"wire_format": "json", **settings})
        self.drain()
        assert rig.query(SAMPLE) == [(0, 0, [])]
        rig.cloud.after_commit = self.sample
        return self

    def sample(self):
        ((debits, credits, splits),) = self.rig.query(SAMPLE)
        assert debits + credits == 0 or splits, "out of balance, and nothing says so"
        self.excuses.update(splits if debits + credits else ())
        self.sums.append(credits)

    def move(self, rows=1):
        first, self.last, self.moved = self.last + 1, self.last + rows, self.moved + rows + 1
        ids = (
            f"WITH n(id) AS (SELECT {first} UNION ALL SELECT id + 1 FROM n WHERE id < {self.last})"
        )
        self.rig.app.run(f"""BEGIN;
            {ids} INSERT INTO debits SELECT id, -1 FROM n;
            {ids} INSERT INTO credits SELECT id, 1 FROM n;
            UPDATE debits SET amount = amount - 1 WHERE id = 0;
            UPDATE credits SET amount = amount + 1 WHERE id = 0; COMMIT""")

    def drain(self):
        for _ in range(3):
            self.rig.wait(6)
            self.rig.settle()
            self.rig.cloud.replay()

    def assert_whole(self, excuses=()):
        self.drain()
        assert self.rig.query(SAMPLE) == [(-self.moved, self.moved, [])]
        assert not any(
            each.holds or each.staged_batches for each in self.rig.cloud.lineages.values()
        )
        assert self.excuses == set(excuses)


@pytest.fixture
def bank(dsn, tmp_path):
    with connect(dsn, "test") as db, closing(PostgresRig(tmp_path, db)) as rig:
        yield Bank(rig)


@pytest.mark.parametrize("wire_format", ["json", "compact"])
def test_a_transaction_larger_than_a_message_is_shown_at_once(bank, wire_format):
    bank.open(wire_format=wire_format).move(12_000)
    bank.assert_whole()
    assert set(bank.sums) == {0, 12_001}


def test_a_backlog_arrives_in_whole_cuts_below_the_caps_even_after_a_restart(bank, monkeypatch):
    monkeypatch.setattr(cutter, "CUT_ROWS", 60)
    rig = bank.open({"max_pending_rows_per_lineage": 100}).rig
    rig.set_online(False)
    for _ in range(40):
        bank.move(10)
        rig.wait(1)
    rig.start()
    rig.link = Link(1500, batch_bytes=1500)
    rig.set_online(True)
    bank.assert_whole()
    assert len(set(bank.sums)) > 10


def test_a_transaction_beyond_the_caps_goes_in_parts_and_says_so(bank):
    rig = bank.open({"max_pending_rows_per_lineage": 100, "together": TOGETHER}).rig
    rig.link = Link(3000, batch_bytes=3000)
    bank.move(1000)
    for _ in range(20):
        rig.set_online(True)  # The agent hears of a pause or a resume in the answer to its status.
        rig.wait(6)
    bank.assert_whole({"oversize"})


def test_rows_that_were_written_without_a_change_keep_nobody_waiting(bank, monkeypatch):
    rig = bank.open().rig
    bank.move(3000)
    bank.assert_whole()
    monkeypatch.setattr(cutter, "CUT_ROWS", 1)
    rig.app.run("BEGIN; UPDATE debits SET amount = amount; INSERT INTO notes VALUES (1); COMMIT")
    bank.assert_whole()
    assert rig.query("SELECT count(*) FROM shop.notes") == [(2,)]


@pytest.mark.parametrize("together", [[], TOGETHER])
def test_a_paused_table_splits_a_transaction_only_outside_its_group(bank, together):
    rig = bank.open({"together": together}).rig
    rig.pause("credits")
    bank.move()
    rig.app.run("INSERT INTO notes VALUES (1)")
    rig.wait(12)
    assert rig.query(SAMPLE) == [(0, 0, ["hold"] * 2) if together else (-2, 0, ["hold"])]
    assert rig.query("SELECT count(*) FROM shop.notes") == [(2,)]
    rig.resume("credits")
    bank.assert_whole([] if together else ["hold"])


@pytest.mark.parametrize("own", [{"flush_interval": 7.0}, {"priority": "urgent"}])
def test_a_group_stays_whole_whatever_pace_its_tables_have(bank, own):
    rig = bank.open({"together": TOGETHER}, rules=Rules(tables=[TableRule("credits", **own)])).rig
    for _ in range(30):
        bank.move()
        rig.wait(1)
    assert len(set(bank.sums)) > 3
    bank.assert_whole()


def test_a_groups_first_sync_is_shown_at_once(bank):
    rig = bank.open({"together": TOGETHER}).rig
    bank.move(500)
    bank.assert_whole()
    rig.link = Link(3000, batch_bytes=3000)
    rig.cloud.ask_for_snapshot("credits")
    rig.set_online(True)
    for _ in range(10):
        bank.move()
        rig.step(5)
    bank.assert_whole()


def test_a_locked_mirror_keeps_its_partners_back_only_for_a_while(bank, dsn, monkeypatch):
    rig = bank.open(wire_format="compact").rig
    monkeypatch.setattr(rules, "PATIENCE", timedelta(hours=1))
    with psycopg.connect(dsn) as user:
        user.execute("LOCK shop.credits IN SHARE MODE")
        bank.move()
        rig.wait(6)
        assert rig.query(SAMPLE) == [(0, 0, [])]
        monkeypatch.setattr(rules, "PATIENCE", timedelta(0))
        rig.cloud.replay()
        assert rig.query(SAMPLE) == [(-2, 0, ["fault"])]
    bank.assert_whole({"fault"})


@pytest.mark.parametrize("together", [[], TOGETHER])
@pytest.mark.parametrize("is_slow", [False, True])
def test_a_column_that_widens_keeps_its_partners_back(bank, monkeypatch, together, is_slow):
    rig = bank.open({"together": together}, wire_format="compact").rig
    monkeypatch.setattr(rules, "PATIENCE", timedelta(hours=0 if is_slow else 1))
    rig.app.run("""BEGIN; INSERT INTO debits VALUES (-1, -1);
        INSERT INTO credits VALUES (-1, 0.5), (-2, 0.5); COMMIT""")
    bank.moved, is_split = 1, is_slow and not together
    bank.drain()
    assert rig.query(SAMPLE)[0][:2] == (-is_split, 0)
    while run_next(rig.cloud.db):
        bank.sample()
    bank.assert_whole(["job"] * is_split)


def test_a_group_waits_for_a_job_that_another_device_has_caused(bank):
    rig = bank.open({"together": TOGETHER}, wire_format="compact").rig
    jobs.create(rig.cloud.db, Scope(bank.source.id, "shop", "credits"), Amend([]), "test")
    bank.move()
    bank.drain()
    assert rig.query(SAMPLE)[0][:2] == (0, 0)
    while run_next(rig.cloud.db):
        pass
    bank.assert_whole()


def test_a_refused_row_stops_its_own_cut_and_trips_its_own_breaker(bank):
    rig = bank.open().rig
    rig.cloud.db.execute("ALTER TABLE shop.credits ADD CHECK (id <> 2)")
    for _ in range(2):
        bank.move()
        rig.wait(6)
    assert rig.query(SAMPLE) == [(-2, 2, [])]
    for _ in range(6):
        rig.cloud.replay()
    held = {name: [*each.holds] for name, each in rig.cloud.lineages.items() if each.holds}
    assert (held, rig.query(SAMPLE)) == ({"credits": ["materialization"]}, [(-4, 2, ["hold"])])


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_first_sync_is_shown_until_its_partners_have_caught_up(bank, is_paused):
    rig = bank.open(flush_interval=30).rig
    if is_paused:
        rig.pause("credits")
    bank.move()
    rig.wait(2)
    rig.cloud.ask_for_snapshot("debits")
    rig.set_online(True)
    rig.wait(70)
    if is_paused:
        assert rig.query(SAMPLE) == [(-2, 0, ["hold"])]
        rig.resume("credits")
    bank.assert_whole(bank.excuses & {"first_sync", "hold"})


def test_a_transaction_in_the_last_page_of_a_snapshot_is_shown_as_a_split(bank, monkeypatch):
    rig, observe_page = bank.open().rig, Capture.observe_page

    def move_first(*arguments):
        if not bank.moved:
            bank.move()
        return observe_page(*arguments)

    rig.pause("credits")
    monkeypatch.setattr(Capture, "observe_page", move_first)
    rig.cloud.ask_for_snapshot("debits")
    rig.wait(70)
    assert rig.query(SAMPLE) == [(-2, 0, ["hold"])]


def test_a_transaction_over_more_tables_than_a_batch_names_is_shown_at_once(bank):
    rig, names, seen = bank.open().rig, [f"t{number}" for number in range(20)], set()
    for name in names:
        rig.app.run(f"CREATE TABLE {name}(id INTEGER PRIMARY KEY); INSERT INTO {name} VALUES (0)")
    bank.drain()
    count = "SELECT " + " + ".join(f"(SELECT count(*) FROM shop.{name})" for name in names)
    rig.cloud.after_commit = lambda: seen.update(*rig.query(count))
    rig.app.run(f"BEGIN; {''.join(f'INSERT INTO {name} VALUES (1); ' for name in names)} COMMIT")
    bank.drain()
    assert seen == {20, 40}


@pytest.mark.parametrize("together", [[], TOGETHER])
def test_a_table_that_gains_a_column_does_not_run_ahead_in_silence(bank, together):
    rig = bank.open({"together": together}, flush_interval=30).rig
    bank.move()
    rig.wait(2)
    rig.app.run("ALTER TABLE debits ADD memo TEXT")
    rig.wait(70)
    bank.assert_whole(bank.excuses & (set() if together else {"first_sync"}))


def test_a_row_too_large_to_send_is_shown_as_a_split(bank):
    rig = bank.open({"in_flight_bytes": 200_000}).rig
    rig.cloud.after_commit = lambda: None
    rig.app.run("""BEGIN; INSERT INTO debits VALUES (1, -1);
        INSERT INTO credits VALUES (1, zeroblob(200000)); COMMIT""")
    rig.wait(12)
    assert rig.query(SAMPLE) == [(-1, 0, ["fault"])]
    rig.app.run("UPDATE credits SET amount = 1 WHERE id = 1")
    bank.moved = 1
    bank.assert_whole()


def fail(*_):
    raise sqlite3.DatabaseError("disk I/O error")


def test_a_table_that_cannot_be_read_is_shown_as_a_split_until_its_rows_come(bank, monkeypatch):
    rig = bank.open().rig
    with monkeypatch.context() as patch:
        patch.setattr(rig.agent._tables.captures["credits"].reader, "find", fail)
        bank.move()
        rig.wait(12)
        assert rig.query(SAMPLE) == [(-2, 0, ["fault"])]
    rig.wait(12)
    bank.assert_whole({"fault"})


def test_a_database_that_fails_in_the_middle_of_a_transaction_shows_a_split(bank, monkeypatch):
    rig = bank.open().rig
    rig.app.run("""BEGIN; INSERT INTO debits VALUES (1, -3000);
        WITH n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 3000)
        INSERT INTO credits SELECT id, 1 FROM n; COMMIT""")
    bank.moved = 3000
    rig.step(1)
    with monkeypatch.context() as patch:
        patch.setattr(Database, "reading", fail)
        rig.wait(12)
        assert bank.excuses == {"fault"}
    bank.assert_whole({"fault"})


def test_discarded_rows_are_shown_as_a_split_until_the_snapshot(bank, dsn):
    rig = bank.open().rig
    late = []
    rig.uplink = lambda message: late.append(message) or []
    for _ in range(2):
        bank.move()
        rig.wait(6)
    credits = [each for each in late if each.channel == ROWS and b'table":"credits' in each.payload]
    debits = [each for each in late if each.channel == ROWS and each not in credits]
    rig.cloud.receive(*credits[0])
    service.discard_staged(rig.cloud.db, rig.cloud.lineages["credits"], "test", force=False)
    for message in (*debits, *credits[1:]):
        rig.cloud.receive(*message)
    assert rig.query(SAMPLE) == [(-4, 3, ["first_sync"])]
    rig.uplink = lambda message: [message]
    rig.set_online(True)
    bank.assert_whole({"first_sync"})


def test_a_foreign_key_between_the_mirrors_is_met(bank):
    bank.open(wire_format="compact").rig.cloud.db.execute("""
        ALTER TABLE shop.debits ADD UNIQUE (id);
        ALTER TABLE shop.credits ADD FOREIGN KEY (id) REFERENCES shop.debits (id)""")
    bank.move(3)
    bank.assert_whole()


def test_the_review_offers_the_group_of_a_foreign_key(bank):
    db = bank.open().rig.cloud.db
    (review,) = reviews.of_table(db, bank.source.id, "credits", "approved")
    offer = detail_review(db, review, None).notes[-1]
    assert offer.endswith("tidegate policy set shop together=credits+debits")


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 4))))
def test_no_history_shows_part_of_a_transaction_in_silence(bank, seed, monkeypatch):
    rng, together = random.Random(seed), TOGETHER * (seed % 2)
    monkeypatch.setattr(cutter, "CUT_ROWS", rng.choice([20, 10_000]))
    every_change = Rules(tables=[TableRule("debits", every_change=seed % 4 > 1)])
    policy = {"together": together, "max_pending_rows_per_lineage": rng.choice([30, 1000])}
    rig = bank.open(policy, rules=every_change, wire_format=rng.choice(["json", "compact"])).rig
    rig.link, paused = Link(1500, batch_bytes=1500), set()
    rig.uplink = lambda message: [message] * rng.choice([0, 1, 1, 1, 1, 1, 2])

    def toggle():
        table = rng.choice(["debits", "credits", "notes"])
        (rig.resume if table in paused else rig.pause)(table)
        paused.symmetric_difference_update({table})

    def note():
        rig.app.run("INSERT INTO notes VALUES (NULL)")

    moves = [bank.move] * 6 + [lambda: bank.move(50), note, note]
    for _ in range(40):
        rng.choice([*moves, toggle, rig.start, lambda: rig.set_online(not rig.online)])()
        for _ in range(rng.randrange(3)):
            rig.step(rng.choice([0.1, 5]))
    rig.uplink = lambda message: [message]
    for table in sorted(paused):
        rig.resume(table)
    for _ in range(10):
        rig.set_online(True)
        rig.wait(6)
    bank.assert_whole(bank.excuses & ({"oversize"} if together else {"oversize", "hold"}))
