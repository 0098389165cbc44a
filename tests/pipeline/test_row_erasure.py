"""Erasing rows, and expiring deleted ones, with the real agent and the cloud's transactions."""

import json
import os
import random
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.device.application import query
from tests.pipeline.postgres_cloud import PostgresRig, new_source
from tests.pipeline.test_erasure import SECRET, holders
from tidegate.db.connections import connect
from tidegate.device.settings.selection import Rules, TableRule
from tidegate.erasure.rows.service import Where, erase_rows, readmit_rows
from tidegate.errors import NotFound
from tidegate.retention.maintenance import MirrorMaintenance
from tidegate.retention.service import settle_retentions
from tidegate.sources.rules import Policy
from tidegate.sources.store import get_source

GONE = f"tel{SECRET}"
WHERE = Where("t", "mail", GONE)
SHOP = SimpleNamespace(name="shop")


@pytest.fixture
def rig(dsn, tmp_path):
    with connect(dsn, "test") as db, closing(PostgresRig(tmp_path, db)) as made:
        db.execute("TRUNCATE tidegate.erased_values CASCADE")
        made.app.run("CREATE TABLE t (id INTEGER PRIMARY KEY, mail TEXT, name TEXT)")
        yield made


def write(rig, *scripts):
    for script in scripts:
        rig.app.run(script)
        settle(rig)


def settle(rig):
    rig.settle(), rig.cloud.replay(), rig.settle()


def snapshot(rig):
    rig.cloud.ask_for_snapshot("t")
    rig.set_online(True), settle(rig)


def erase(rig, where=WHERE, dry_run=False):
    report = erase_rows(rig.cloud.db, "shop", where, "test", dry_run=dry_run)
    rig.cloud.replay()
    return report


def names(rig, *tables):
    tables = tables or ("t", "t__history")
    return {name for each in tables for (name,) in rig.query(f"SELECT name FROM shop.{each}")}


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.parametrize("history", ["deleted", "all"])
def test_all_versions_go_and_stay_away_and_other_rows_of_the_key_stay(rig, history, keep_history):
    new_source(rig.cloud.db, history=history)
    rig.start(rules=Rules(tables=[TableRule("t", keep_history=keep_history)]))
    write(
        rig,
        "INSERT INTO t VALUES (1, 'a', 'earlier'), (2, 'b', 'other')",
        "DELETE FROM t WHERE id = 1",
        f"INSERT INTO t VALUES (1, 'old', 'ann'), (3, '{GONE}', 'ann')",
        f"UPDATE t SET mail = '{GONE}' WHERE id = 1; DELETE FROM t WHERE id = 3",
        "INSERT INTO t VALUES (3, 'c', 'later')",
    )
    planned = erase(rig, dry_run=True)
    assert "ann" in names(rig)
    done = erase(rig)
    assert (done.rows, done.devices, done.tables) == (2, ["till"], planned.tables)
    assert planned.rows == 2
    assert names(rig) == names(rig, "t__all") == {"earlier", "other", "later"}

    write(
        rig, "UPDATE t SET mail = NULL WHERE id = 1", f"INSERT INTO t VALUES (4, '{GONE}', 'ann')"
    )
    snapshot(rig)
    assert rig.epochs("t") == 2
    assert names(rig) == {"earlier", "other", "later"}
    write(rig, "DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (1, 'd', 'next')")
    write(rig, "UPDATE t SET mail = 'e' WHERE id = 1", f"UPDATE t SET mail = '{GONE}' WHERE id = 2")
    assert names(rig) == {"earlier", "later", "next"}
    assert rig.query("SELECT mail FROM shop.t WHERE name = 'next'") == [("e",)]
    assert holders(SHOP, rig.cloud.db) == set()
    assert rig.cloud.lineages["t"].gaps == []

    with pytest.raises(NotFound):
        readmit_rows(rig.cloud.db, "shop", WHERE._replace(value="other"), "test")
    readmit_rows(rig.cloud.db, "shop", WHERE, "test")
    snapshot(rig)
    assert {"ann", "other"} <= names(rig, "t")


def test_a_restored_device_does_not_bring_back_a_version_from_before_the_value(rig, tmp_path):
    new_source(rig.cloud.db)
    rig.start(), settle(rig)
    write(rig, "INSERT INTO t VALUES (1, 'old', 'ann'), (2, 'b', 'other')")
    rig.app.run(f"VACUUM INTO '{tmp_path}/backup.db'")
    write(rig, f"UPDATE t SET mail = '{GONE}' WHERE id = 1", "DELETE FROM t WHERE id = 1")
    assert erase(rig).rows == 1
    rig.kill(), rig.app.disconnect()
    for each in tmp_path.glob("app.db*"):
        each.unlink()
    shutil.copy(tmp_path / "backup.db", rig.app.path)
    rig.start(), settle(rig)
    assert rig.epochs("t") == 2
    assert names(rig) == {"other"}


def test_a_key_that_is_the_value_is_kept_nowhere_and_one_device_can_be_chosen(rig, tmp_path):
    new_source(rig.cloud.db)
    script = "CREATE TABLE u (mail TEXT PRIMARY KEY); INSERT INTO u VALUES ('{}'), ('b')"
    write(rig, script.format(GONE))
    with closing(PostgresRig(tmp_path / "2", rig.cloud.db, "second")) as second:
        write(second, script.format(GONE))
        assert erase(rig, Where("u", "mail", GONE, "second")).devices == ["second"]
        assert rig.query(f"SELECT _device FROM shop.u WHERE mail = '{GONE}'") == [("till",)]
    assert erase(rig, Where("u", "mail", GONE)).devices == ["till"]
    write(rig, f"DELETE FROM u; INSERT INTO u VALUES ('{GONE}')")
    assert holders(SHOP, rig.cloud.db) == set()


def test_the_statistics_of_a_table_that_is_left_empty_lose_the_value(rig):
    new_source(rig.cloud.db)
    write(rig, f"INSERT INTO t VALUES (1, '{GONE}', 'a'), (2, '{GONE}', 'b')")
    rig.cloud.db.execute("ANALYZE shop.t")
    assert "pg_stats" in holders(SHOP, rig.cloud.db)
    erase(rig)
    assert holders(SHOP, rig.cloud.db) == set()


def test_a_dead_letter_keeps_its_other_rows(rig):
    new_source(rig.cloud.db)
    write(rig, "INSERT INTO t VALUES (1, 'a', 'other')")
    rows = [{"pk": {"id": 1}, "row": {"mail": mail}} for mail in (GONE, "stays")]
    whole = json.dumps({"rows": rows}).encode()
    for payload in (whole, whole[:-9]):
        rig.cloud.receive("rows", payload)
    assert erase(rig).dead_letters == 2
    for payload in (whole + b" ", whole[:-8]):
        rig.cloud.receive("rows", payload)
    kept = rig.query(
        "SELECT position('stays' IN payload) > 0 FROM tidegate.dead_letters ORDER BY id"
    )
    assert kept == [(True,), (None,)] * 2
    assert holders(SHOP, rig.cloud.db) == set()


@pytest.mark.parametrize("seed", range(int(os.environ.get("TIDEGATE_TEST_SEEDS", 4))))
def test_any_history_leaves_exactly_the_rows_that_never_had_the_value(rig, seed):
    """Each row has a name of its own. Rows are staged while a constraint refuses them."""
    db, dice = rig.cloud.db, random.Random(seed)
    new_source(db, history="all" if seed % 2 else "deleted")
    write(rig, "INSERT INTO t VALUES (9, 'a', 'first')")
    every, erased = {"first"}, set()
    for step in range(36):
        key, mail = dice.randrange(3), dice.choice([GONE, "a", "b", "c"])
        found = query(rig.app.path, f"SELECT name FROM t WHERE id = {key}")
        name = found[0]["name"] if found else f"row {step}"
        if found and dice.random() < 0.4:
            rig.app.run(f"DELETE FROM t WHERE id = {key}")
        else:
            upsert = f"INSERT INTO t VALUES ({key}, '{mail}', '{name}') ON CONFLICT DO UPDATE"
            rig.app.run(f"{upsert} SET mail = excluded.mail")
            every.add(name)
            if mail == GONE:
                erased.add(name)
            elif step <= 8 and not seed % 2:  # The mirror overwrites the value, and keeps no copy.
                erased.discard(name)
        rig.settle()
        if step in (8, 24):
            db.execute("ALTER TABLE shop.t ADD CONSTRAINT refuse CHECK (false) NOT VALID")
        if step == 18:
            assert rig.cloud.lineages["t"].staged_rows
            erase_rows(db, "shop", WHERE, "test", dry_run=False)
            assert holders(SHOP, db) == set()
        if step in (20, 30):
            db.execute("ALTER TABLE shop.t DROP CONSTRAINT refuse")
            db.execute("UPDATE tidegate.edge_table_lineages SET replay_at = now()")
            rig.cloud.replay()
    snapshot(rig)
    lineage = rig.cloud.lineages["t"]
    assert (lineage.staged_rows, lineage.staged_bytes) == (0, 0)
    assert names(rig) == every - erased
    wanted = [row for row in query(rig.app.path, "SELECT * FROM t") if row["name"] not in erased]
    assert rig.query("SELECT id, mail, name FROM shop.t ORDER BY id") == [
        tuple(e.values()) for e in wanted
    ]


@pytest.mark.parametrize("keep_history", [False, True])
@pytest.mark.parametrize("column", ["mail", "_deleted_at"])
def test_a_retention_expires_deleted_rows_with_their_versions(rig, column, keep_history):
    db = rig.cloud.db
    new_source(db, history="deleted" if keep_history else "all")
    rig.start(rules=Rules(tables=[TableRule("t", keep_history=keep_history)]))
    write(
        rig,
        "INSERT INTO t VALUES (1, '2999-01-01 x', 'recent'), (3, NULL, 'alive')",
        "DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES (1, 'soon', 'old')",
        "UPDATE t SET mail = '2020-01-01' WHERE id = 1",
        "DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES (1, 'later', 'next')",
    )
    earlier = "_tg_deleted_at = _tg_deleted_at - interval '40 days'"
    for table in ("t", "t__history"):
        db.execute(f"UPDATE shop.{table} SET {earlier} WHERE name = 'old'")
    wanted = Policy(
        tables={"t": {"retention": {"column": column, "days": 30, "reading": "iso8601"}}}
    )
    policy, (preview,) = settle_retentions(db, get_source(db, "shop"), wanted)
    assert (preview.rows, preview.expired_rows) == (4, 1)
    db.execute("UPDATE tidegate.sources SET policy = %s::jsonb", [policy.model_dump_json()])
    maintenance = MirrorMaintenance(60)
    while maintenance.step(db):
        pass
    assert names(rig) == names(rig, "t__all") == {"recent", "alive", "next"}
