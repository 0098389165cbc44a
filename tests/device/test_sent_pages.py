"""A comparison passes over pages that it knows, and still finds every change with no trigger."""

import random
import sqlite3
from contextlib import closing

import pytest

from tests.device.application import fill
from tests.device.verifying import verify
from tidegate.device.capture import capture
from tidegate.device.queue import pages, sent_rows
from tidegate.device.queue.sent_rows import SentRows
from tidegate.device.sqlite.rows import Reader
from tidegate.wire.inserts import insert_rows

SHAPES = {
    "(id INTEGER PRIMARY KEY, v)": "{}",
    "(id TEXT PRIMARY KEY, v)": "'k' || ({} * 37 % 1000)",
    "(id, v, PRIMARY KEY (id DESC)) WITHOUT ROWID": "{}",
}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(capture, "READ_ROWS", 8)
    monkeypatch.setattr(pages, "_MIN_PAGE_BYTES", 250)
    monkeypatch.setattr(sent_rows, "_SEARCHED_KEYS", 20)


def unseen(rig, script):
    """Write with the triggers off, as an incremental write to a BLOB does."""
    with closing(sqlite3.connect(rig.app.path, isolation_level=None)) as db:
        last = db.execute("SELECT max(seq) FROM _tidegate_v2_journal").fetchone()[0]
        db.executescript(f"{script}; DELETE FROM _tidegate_v2_journal WHERE seq > {last}")


def restart_and_count(rig, monkeypatch):
    """Return how many rows a restart encodes, and how many keys it looks up."""
    encoded, looked_up, encode, missing = [], [], SentRows.encode_all, Reader.missing
    with monkeypatch.context() as patch:
        patch.setattr(SentRows, "encode_all", lambda s, r: encoded.extend(r) or encode(s, r))
        patch.setattr(Reader, "missing", lambda s, c, k: looked_up.extend(k) or missing(s, c, k))
        rig.start()
        rig.sync()
    return len(encoded), len(looked_up)


def test_a_restart_encodes_only_the_pages_that_have_changed(rig, monkeypatch):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 80)}")
    rig.sync()
    assert restart_and_count(rig, monkeypatch) == (0, 0)

    rig.app.run("DELETE FROM t WHERE id <= 11; UPDATE t SET v = 1 WHERE id = 50")
    rig.sync()
    assert restart_and_count(rig, monkeypatch) == (5 + 8, 0)
    assert restart_and_count(rig, monkeypatch) == (0, 0)


@pytest.mark.parametrize(
    ("seen", "hidden"),
    [
        ("", "UPDATE t SET v = 20.0 WHERE id = 20"),
        ("", "DELETE FROM t WHERE id BETWEEN 9 AND 16"),
        ("", "DELETE FROM t WHERE id = 12"),
        ("", "DELETE FROM t"),
        ("UPDATE t SET v = 0 WHERE id = 20", "UPDATE t SET v = 20 WHERE id = 20"),
        ("DELETE FROM t WHERE id = 20", "INSERT INTO t VALUES (20, 20)"),
    ],
)
def test_a_change_with_no_trigger_is_found_even_if_it_brings_a_page_back(rig, seen, hidden):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 40, 'n')}")
    rig.sync()
    rig.app.run(seen)
    rig.sync()
    rig.sent.clear()
    unseen(rig, hidden)
    rig.start()
    rig.sync()
    assert rig.changes()


def test_blobs_in_a_known_page_are_still_compared_often(rig):
    rig.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v); {fill('t', 16, 'zeroblob(4)')}")
    rig.sync()
    rig.start()
    rig.sync()
    unseen(rig, "UPDATE t SET v = x'01020304' WHERE id = 3")
    rig.wait(35)
    rig.sync()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", SHAPES)
def test_after_any_changes_a_comparison_makes_the_mirror_equal(rig, shape, seed):
    rng, key = random.Random(seed), SHAPES[shape].format

    def change():
        first = rng.randrange(90)
        numbers = range(first, first + rng.choice([1, 1, 3, 20]))
        sql = rng.choice(["DELETE FROM t WHERE id = {}", *["REPLACE INTO t VALUES ({}, {})"] * 2])
        return ";".join(sql.format(key(n), rng.randrange(2)) for n in numbers)

    rows = ", ".join(f"({key(n)}, 0)" for n in range(70))
    rig.app.run(f"CREATE TABLE t{shape}; INSERT INTO t VALUES {rows}")
    rig.sync()
    for _ in range(8):
        unseen(rig, change())
        rig.start()
        for _ in range(rng.randrange(12)):
            rig.step(0.3)
        rig.app.run(change())
        rig.sync()
    assert verify(rig.cloud, "t", rig.tell, rig.until)[0].equal


@pytest.mark.parametrize("width", [1, 5, 130, 1200])
def test_rows_of_any_width_are_inserted_in_order(width):
    names, marks = ", ".join(f"c{n}" for n in range(width)), ", ".join("?" * width)
    rows = [tuple(range(n, n + width)) for n in range(1017 // width + 10)]
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE t({names})")
        db.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, max(width, 999))
        insert_rows(db.execute, f"INSERT INTO t VALUES ({marks});\n", rows)
        assert db.execute("SELECT * FROM t").fetchall() == rows
