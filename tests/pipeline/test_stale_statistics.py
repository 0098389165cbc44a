"""A fleet arrives faster than Postgres analyses. Its plans must not read everybody's rows."""

import secrets
import uuid
from datetime import UTC, datetime

import pytest
from psycopg.conninfo import make_conninfo

from tidegate.db.connections import connect
from tidegate.db.migrate import migrate
from tidegate.fleet import store as devices
from tidegate.holds import store as controls
from tidegate.ingest.store import staging
from tidegate.lineages import store as lineages
from tidegate.schemas.events import ControlRequested

DEVICES, WANTED = 20_000, range(1, 11)
NAMES = {f"d{n}" for n in WANTED}
FLEET = f"""
    INSERT INTO tidegate.devices (id, source_id, name) OVERRIDING SYSTEM VALUE
    SELECT n, 1, 'd' || n FROM generate_series(1, {DEVICES}) AS n;
    ALTER TABLE tidegate.devices ALTER id RESTART {DEVICES + 1};
    INSERT INTO tidegate.edge_table_lineages
        (id, source_id, device_id, source_table, kind, ingress_partition) OVERRIDING SYSTEM VALUE
    SELECT id, 1, id, 't', 'rows', 0 FROM tidegate.devices;
    INSERT INTO tidegate.staged_batches
        (id, lineage_id, review_id, epoch_rank, late, row_count, byte_count, payload)
    OVERRIDING SYSTEM VALUE SELECT id, id, 1, 1, false, 1, 1, '' FROM tidegate.devices;
    INSERT INTO tidegate.edge_pending_controls
        (control_id, device_id, source_table, lineage_id, control_kind, server_watermark,
         state_version, resend_at)
    SELECT gen_random_uuid(), id, 't', id, 'pause_lineage', 0, 1, now() FROM tidegate.devices
"""
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE relnamespace = 'tidegate'::regnamespace
"""
STEPS = {
    "find devices": lambda db: devices.device_ids(db, 1, NAMES),
    "register a device": lambda db: devices.device_ids(db, 1, {"new", *NAMES}),
    "lock by table": lambda db: lineages.lock_by_table(db, [(n, "t") for n in WANTED]),
    "count tables": lambda db: lineages.count_tables(db, set(WANTED)),
    "save": lambda db: lineages.save(db, lineages.lock_by_id(db, WANTED), []),
    "resume": lambda db: controls.record(db, 1, [resume(n) for n in WANTED]),
    "read staged": lambda db: staging.oldest(db, list(WANTED), 100),
    "unstage": lambda db: staging.remove(db, [staging.Place(n, n) for n in WANTED]),
}


def resume(n):
    return ControlRequested(
        event_id=str(uuid.uuid4()),
        occurred_at=datetime.now(UTC),
        source="s",
        device=f"d{n}",
        source_table="t",
        lineage_id=n,
        state_version=2,
        control_id=str(uuid.uuid4()),
        control_kind="resume_lineage",
        server_watermark=0,
        journal_epoch=None,
        reason=None,
    )


@pytest.fixture(scope="module")
def analysed_while_empty(stack):
    name, dsn = f"stale_{secrets.token_hex(4)}", stack.endpoints.postgres_dsn
    with connect(dsn, "tests") as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with connect(make_conninfo(dsn, dbname=name), "tests") as db:
            migrate(db)
            db.execute("INSERT INTO tidegate.sources (name, client_id) VALUES ('s', 'c')")
            db.execute(FLEET)
            db.execute("DELETE FROM tidegate.devices")
            for table in (
                "devices",
                "edge_table_lineages",
                "staged_batches",
                "edge_pending_controls",
            ):
                db.execute(f"ALTER TABLE tidegate.{table} SET (autovacuum_enabled = false)")
                db.execute(f"VACUUM (ANALYZE, TRUNCATE false) tidegate.{table}")
            db.execute(FLEET)
            yield db
        admin.execute(f"DROP DATABASE {name}")


@pytest.mark.parametrize("step", STEPS)
def test_a_step_for_ten_lineages_reads_about_ten_rows(analysed_while_empty, step):
    db = analysed_while_empty
    with db.transaction(force_rollback=True):
        (before,) = db.execute(ROWS_READ).fetchone()
        STEPS[step](db)
        (after,) = db.execute(ROWS_READ).fetchone()
    assert len(WANTED) <= after - before <= 20 * len(WANTED)
