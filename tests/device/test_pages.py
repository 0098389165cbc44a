"""A page that is read and queued as a set gives what its rows give one at a time."""

import copy
import hashlib
import math
import random
import sqlite3
from contextlib import closing

import pytest

from tests.device.application import fill
from tidegate.device.capture.capture import Capture
from tidegate.device.link.scheduler import Scheduler
from tidegate.device.queue.changed_rows import FREE
from tidegate.device.queue.lineage import LocalLineage
from tidegate.device.queue.pages import observe_rows
from tidegate.device.queue.record import CaptureRecord
from tidegate.device.queue.state import State, StateDamaged
from tidegate.device.queue.stream import Progress
from tidegate.device.queue.timeline import Timeline
from tidegate.device.sqlite.catalog import read_catalog
from tidegate.device.sqlite.rows import Reader, make_row
from tidegate.wire.keys import key_text, key_texts
from tidegate.wire.values import decode_text, dump_rows, dumps, encode_text, to_wire

NUMBERS = [0, 1, -7, 2**63 - 1, -(2**63), 1.0, -0.0, 0.1, 1e-5, 1e300]
TEXTS = ["", "1", "a", "A", "a ", "é😀", "%s", "a\nb", '",\\', "\\u0000", "\u2028"]
TAGGED = [b"", b"1", b"\n\xff", math.inf, -math.inf, "a\0b", "\udcff"]
VALUES = [*NUMBERS, *TEXTS, *TAGGED, None]
POOLS = [VALUES, TEXTS, NUMBERS[:5], [*NUMBERS, *TEXTS, None], [*TEXTS, "a\0b"], [*TEXTS, "\udcff"]]
NAMES = ["id", "100%", "%s", 'a"\nb', "é"]


def test_rows_and_keys_are_written_alike_alone_and_together():
    rng = random.Random(0)
    for _ in range(500):
        names, pool = rng.sample(NAMES, rng.randrange(5)), rng.choice(POOLS)
        rows = [rng.choices(pool, k=len(names)) for _ in range(rng.randrange(5))]
        named = [dict(zip(names, row, strict=True)) for row in rows]
        wire = [{name: to_wire(value) for name, value in row.items()} for row in named]
        assert dump_rows(names, rows) == list(map(dumps, wire))
        if names:
            columns = {name: [row[name] for row in named] for name in names}
            assert key_texts(columns) == list(map(key_text, named))


SHAPES = [
    "(a, b, c)",
    "(a PRIMARY KEY, b, c)",
    "(a TEXT COLLATE NOCASE PRIMARY KEY, b REAL, c)",
    "(a INTEGER PRIMARY KEY, b TEXT, c NUMERIC)",
    "(a NUMERIC, b TEXT COLLATE RTRIM, c, PRIMARY KEY (b DESC, a))",
    "(a, b, c, PRIMARY KEY (a, b DESC)) WITHOUT ROWID",
]


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16"])
@pytest.mark.parametrize("shape", SHAPES)
def test_pages_and_missing_keys_agree_with_single_lookups(shape, encoding):
    rng = random.Random(shape)
    for pool in POOLS:
        with closing(sqlite3.connect(":memory:")) as db:
            db.text_factory = decode_text
            db.executescript(f"PRAGMA encoding = '{encoding}'; CREATE TABLE t{shape}")
            for n in range(60):
                row = rng.choices([v for v in pool if encoding == "UTF-8" or v != "\udcff"], k=3)
                row[0] = n if "INTEGER" in shape else row[0]
                marks = ", ".join("? || ''" if v == "\udcff" else "?" for v in row)
                bound = [encode_text(v) if v == "\udcff" else v for v in row]
                db.execute(f"INSERT OR IGNORE INTO t VALUES ({marks})", bound)
            reader, rows, ended = Reader(read_catalog(db)[0], "abc", 1000), [], False
            while not ended:
                after = rows[-1].place if rows else []
                page = reader.page(db, after, 7, 600)
                assert reader.first_key(db, after) == next(iter(page.keys), None)
                rows, ended = rows + page.rows, page.has_ended
            keys = [row.key for row in rows]
            assert len(set(keys)) == db.execute("SELECT count(*) FROM t").fetchone()[0]
            assert repr([row[:3] for row in rows]) == repr([reader.find(db, k)[:3] for k in keys])
            db.execute("DELETE FROM t WHERE length(quote(c) || quote(b)) % 2")
            db.execute("UPDATE OR IGNORE t SET a = upper(a) WHERE a = 'a'")
            assert reader.missing(db, keys) == [key for key in keys if not reader.has(db, key)]


@pytest.mark.parametrize("shape", SHAPES)
def test_keys_are_looked_up_by_index_and_within_the_limits_of_old_sqlite(shape):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"CREATE TABLE t{shape}; {fill('t', 3000, 'n, n')}")
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        reader, statements, steps = Reader(read_catalog(db)[0], "abc", 1000), [], []
        keys = reader.page(db, [], 2048, 10**9).keys
        db.set_trace_callback(statements.append)
        db.set_progress_handler(lambda: steps.append(1), 1000)
        assert reader.missing(db, keys) == []
        assert len(statements) == 8
        assert len(steps) < 100


@pytest.mark.parametrize("kind", ["", "TEXT", "NUMERIC", "REAL", "TEXT COLLATE NOCASE"])
def test_a_large_value_is_left_unread_in_a_column_of_any_type(kind):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE t(v {kind})")
        db.executemany("INSERT INTO t VALUES (?)", [["x" * 101], [bytes(101)], ["x" * 100], [1.5]])
        rows = Reader(read_catalog(db)[0], "v", 100).page(db, [], 9, 9999).rows
        assert [row.too_large for row in rows] == [True, True, False, False]


def new_lineage(path):
    record = CaptureRecord(heading="{}", columns=["a", "b", "c"])
    return LocalLineage(State(path), Timeline(), 1, "t", Progress("epoch"), record)


def stored(lineage):
    tables = ("queue", "ledger", "changed")
    rows = [lineage.state.open().execute(f"SELECT * FROM {name}").fetchall() for name in tables]
    record = copy.copy(lineage.record)
    record.gap = record.gap and {**record.gap, "id": None}
    return rows, record, lineage.progress


@pytest.mark.parametrize("seed", range(30))
def test_a_page_is_queued_as_its_rows_would_be(tmp_path, seed):
    rng = random.Random(seed)
    together, singly = both = [new_lineage(tmp_path / name) for name in "ab"]
    every_change, added, table = rng.random() < 0.3, rng.choice([0, 0, 1, 2]), {}
    for each in both:
        each.state.open().execute("BEGIN")
    for turn in range(1, 15):
        settings = {
            "every_change": every_change,
            "added_columns": added,
            "snapshot_after": rng.choice([None, []]),
            "blind_at": rng.choice([0, 3]),
            "unproven_to": rng.choice([0, 2**62]),
        }
        keys = [key_text({"id": n}) for n in rng.sample(range(15 * turn), 15)]
        keys += keys[:1] * (rng.random() < 0.1)
        for key in keys:
            if key not in table or rng.random() < 0.3:
                table[key] = tuple(rng.choices([*VALUES, None, None, "x" * 300], k=3))
        marks = {key: (rng.choice([0, FREE, 1 << 30]), rng.choice([None, 5])) for key in keys[5:7]}
        max_payload, receipted = (
            rng.choice([1200, 10**6]),
            rng.randrange(together.progress.queued + 1),
        )
        limit = rng.choice([math.inf, math.inf, 200])
        for each in both:
            vars(each.record).update(settings)
            each.timeline.position, each.row_limit.max_bytes = [turn, 0], limit
            each.timeline.seconds = 10.0 * turn
            each.queue.remove_through(receipted)
            for key, mark in marks.items() if turn % 2 else ():
                each.changed.put(key, *mark, each.changed.get(key))
        rows = [make_row(key, table[key]) for key in keys]
        size = rng.choice([math.inf, 500])
        count, _ = observe_rows(together, rows, max_payload, size)
        assert count == len(rows) or sum(row.size for row in rows[:count]) >= size
        for row in rows[:count]:
            singly.observe(row.key, row, max_payload)
        assert stored(together) == stored(singly)
    for each in both:
        each.state.close()


@pytest.mark.parametrize(
    ("added", "digested"), [(0, b'{"a":null,"b":1.5,"c":null}'), (2, b'{"a":null,"b":1.5}')]
)
def test_a_digest_is_what_earlier_agents_stored(tmp_path, added, digested):
    lineage = new_lineage(tmp_path / "state")
    lineage.record.added_columns = added
    digest = int.from_bytes(hashlib.blake2b(digested, digest_size=8).digest(), signed=True)
    encoded = lineage.sent_rows.encode(make_row("{}", (None, 1.5, None)))
    assert encoded == (b'{"a":null,"b":1.5,"c":null}', digest)


@pytest.mark.parametrize("key", ['{"id":7', '{"id":7},{}', "", b"{}"])
def test_one_damaged_key_among_many_is_found(tmp_path, key):
    lineage = new_lineage(tmp_path / "state")
    with closing(lineage.state) as state, state.transaction():
        lineage.sent_rows.add_all([key_text({"id": n}) for n in range(2000)], [0] * 2000, 1, 0)
        state.verify()
        state.open().execute("UPDATE ledger SET key = ? WHERE seq = 8", [key])
        with pytest.raises(StateDamaged):
            state.verify()


def test_on_a_slow_link_a_comparison_reads_whole_pages_and_queues_one_batch(rig, monkeypatch):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 5000)}")
    rig.sync()
    rig.kill()
    with closing(sqlite3.connect(rig.config.state)) as state, state:
        state.execute("UPDATE ledger SET digest = 0 WHERE seq > 4900")
    pages, original = [], Capture.observe_page

    def observe_page(capture, *arguments):
        queued = capture.lineage.progress.queued
        page = original(capture, *arguments)
        pages.append((len(page), capture.lineage.progress.queued - queued))
        return page

    monkeypatch.setattr(Capture, "observe_page", observe_page)
    monkeypatch.setattr(Scheduler, "batch_size", lambda *_: 1000)
    rig.start()
    rig.sync()

    assert pages[:2] == [(2048, 0), (2048, 0)]
    assert [sum(each) for each in zip(*pages, strict=True)] == [5000, 100]
    assert max(queued for _, queued in pages) == 10
