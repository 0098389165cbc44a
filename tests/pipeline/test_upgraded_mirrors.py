"""What the record makes of the mirrors, indexes and grants that an earlier release left."""

from contextlib import nullcontext

import psycopg
import pytest

from tests.pipeline.test_row_security import ONLY_A, tenant
from tidegate import startup
from tidegate.db.migrate import migrate
from tidegate.mirror.history.view import follow_all_records
from tidegate.ui.cli.commands import roles

COLUMNS = """
    _device text COLLATE "C" NOT NULL, id bigint, at timestamptz, _exact jsonb,
    _generation integer NOT NULL DEFAULT 1, _key text COLLATE "C" NOT NULL,
    _epoch integer DEFAULT 1, _seq bigint DEFAULT 1, _schema bigint DEFAULT 1"""
HISTORY = f"""
    CREATE TABLE s.r__history ({COLUMNS}, _op text, _reason text,
        _recorded_at timestamptz DEFAULT now(), _history_id bigint GENERATED ALWAYS AS IDENTITY);
    CREATE INDEX ON s.r__history (_device, _key);
    UPDATE tidegate.mirror_tables SET history_table = 'r__history';
    INSERT INTO s.r__history (_device, id, _key, _op, _reason) VALUES
        ('a', 2, '2', 'insert', 'device'), ('a', 2, '2', 'delete', 'device'),
        ('b', 3, '3', 'delete', 'new_generation'), ('b', 1, '1', 'update', 'unproven_epoch')"""
RECORD = "SELECT _device, id, _ended_by FROM s.r__all ORDER BY 1, 2"


@pytest.fixture
def db(released):
    released.execute(f"""
        INSERT INTO tidegate.sources (name, client_id, policy)
        VALUES ('s', 'c', '{{"history": "displaced"}}');
        INSERT INTO tidegate.mirror_tables (source_id, name, source_table, kind)
        VALUES (1, 'r', 'r', 'rows');
        SELECT tidegate.create_views('s');
        CREATE TABLE s.r ({COLUMNS}, PRIMARY KEY (_device, _key));
        INSERT INTO s.r (_device, id, _key) VALUES ('a', 1, '1'), ('b', 1, '1')""")
    return released


@pytest.fixture
def reader(servers, db):
    with tenant(servers.postgres_admin_dsn, db, "s") as connection:
        yield connection


@pytest.fixture
def run_migrate(db, monkeypatch, capsys):
    """The command, on this database alone. It returns what that printed."""
    monkeypatch.setattr(roles, "_role", lambda *_: nullcontext())
    monkeypatch.setattr(startup, "wait_for_postgres", lambda _: nullcontext(db))
    for step in ("guard_postgres", "wait_for_kafka", "guard_topics", "apply_record"):
        monkeypatch.setattr(startup, step, lambda _: None)
    return lambda: roles.migrate() or "".join(capsys.readouterr())


def upgrade(db):
    migrate(db)
    follow_all_records(db)


def readable(reader):
    found = []
    for table in ("r", "r__history", "r__all"):
        try:
            reader.execute(f"SELECT FROM {table}")
        except psycopg.errors.InsufficientPrivilege:
            continue
        found.append(table)
    return found


def test_migrate_says_once_that_deleted_rows_are_kept_and_how_to_keep_none(run_migrate):
    said = run_migrate()
    assert "are now kept" in said and "policy set SOURCE history=displaced" in said
    assert "kept" not in run_migrate()


def test_earlier_history_joins_the_record_and_no_table_is_rewritten(db):
    db.execute(HISTORY)
    files = "SELECT pg_relation_filenode('s.r'), pg_relation_filenode('s.r__history')"
    before = db.execute(files).fetchall()
    upgrade(db)
    assert db.execute(RECORD).fetchall() == [
        *(("a", 1, None), ("a", 2, "delete"), ("b", 1, None), ("b", 3, "replacement"))
    ]
    assert db.execute(files).fetchall() == before
    assert db.execute("SELECT policy ->> 'history' FROM tidegate.sources").fetchall() == [
        ("deleted",)
    ]


def test_a_mirror_with_an_index_on_its_generation_gets_its_view(db):
    db.execute("CREATE UNIQUE INDEX ON s.r (_device, id, _generation)")
    upgrade(db)
    assert db.execute(RECORD).fetchall() == [("a", 1, None), ("b", 1, None)]
    indexes = db.execute("SELECT indexdef FROM pg_indexes WHERE tablename = 'r__history'")
    assert any(each.endswith("(_device, id, _generation)") for (each,) in indexes)


def test_a_reader_gets_the_rows_that_row_security_allows_and_by_the_indexes(db, reader):
    db.execute(f"{HISTORY}; {ONLY_A}; CREATE INDEX ON r (at)")
    upgrade(db)
    assert reader.execute(RECORD).fetchall() == [("a", 1, None), ("a", 2, "delete")]
    db.execute("DROP POLICY p ON r; CREATE POLICY p ON r USING (id > 0)")
    db.execute("SELECT tidegate.follow_row_security('r', 'r__history')")
    reader.execute("SET enable_seqscan = off")
    day = "at >= '2026-02-01' AND at < '2026-02-02'"
    plan = str(reader.execute(f"EXPLAIN SELECT * FROM r__all WHERE {day}").fetchall())
    assert plan.count("Index Cond: ((at >=") >= 2 and "Seq Scan on r" not in plan, plan


def test_a_reader_of_the_mirror_can_read_a_new_history_table(db, reader):
    db.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA s REVOKE ALL ON TABLES FROM {reader.info.user}")
    upgrade(db)
    assert readable(reader) == ["r", "r__history", "r__all"]


def test_a_role_that_is_denied_the_mirror_does_not_get_its_deleted_rows(db, reader):
    db.execute(f"REVOKE ALL ON r FROM {reader.info.user}")
    upgrade(db)
    assert readable(reader) == []


def test_a_role_that_is_denied_the_history_table_stays_so(db, reader):
    db.execute(f"{HISTORY}; REVOKE ALL ON r__history FROM {reader.info.user}")
    upgrade(db)
    assert readable(reader) == ["r"]
    db.execute("DROP VIEW r__all")
    follow_all_records(db)
    assert readable(reader) == ["r"]


def test_migrate_names_a_mirror_that_can_keep_no_record(db, run_migrate):
    db.execute("ALTER TABLE s.r ADD _tg_life text")
    assert "s.r keeps no record of deleted rows" in run_migrate()


def test_a_reader_of_the_devices_may_read_the_views_that_join_them(db):
    db.execute("GRANT SELECT ON s._devices TO pg_monitor")
    upgrade(db)
    for view in ("_source", "_corrections", "_publications"):
        allowed = db.execute(
            "SELECT has_table_privilege('pg_monitor', %s, 'SELECT')", [f"s.{view}"]
        )
        assert allowed.fetchall() == [(True,)], view
