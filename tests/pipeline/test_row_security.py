"""What Tidegate makes beside a mirror shows a reader no more than the mirror would."""

import secrets
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.pipeline.helpers import rows, start_syncing
from tests.pipeline.kept import Kept, maintain, readings
from tests.pipeline.test_generations import drained, snapshot
from tidegate.access.row_security import follow_all_mirrors
from tidegate.db.migrate import migrate
from tidegate.local.waiting import wait_until
from tidegate.mirror.rules.mapping import ColumnChoice, ColumnType, PartitionChoice
from tidegate.sources import store as sources
from tidegate.testing.script import TableScript

ENABLE = "ALTER TABLE r ENABLE ROW LEVEL SECURITY"
ONLY_A = f"{ENABLE}; CREATE POLICY p ON r USING (_device = 'a')"
RULES = {
    "none": (ENABLE, ""),
    "by device": (ONLY_A, "a"),
    "for another role": (f"{ENABLE}; CREATE POLICY p ON r TO CURRENT_USER USING (true)", ""),
    "for another command": (f"{ENABLE}; CREATE POLICY p ON r FOR DELETE USING (true)", ""),
    "restrictive": (
        f"{ENABLE}; CREATE POLICY p ON r USING (true);"
        " CREATE POLICY q ON r AS RESTRICTIVE FOR SELECT USING (_device <> 'a')",
        "b",
    ),
    "by a value": (f"{ENABLE}; CREATE POLICY p ON r USING (id LIKE 'b%')", "b"),
    "by another table": (
        f"{ENABLE}; CREATE TABLE owners AS SELECT 'b' AS _device;"
        " CREATE POLICY p ON r USING (EXISTS (SELECT FROM owners o WHERE o._device = r._device))",
        "b",
    ),
    "by a function of the view of devices": (
        f"{ENABLE}; CREATE FUNCTION mine() RETURNS SETOF text SECURITY DEFINER STABLE"
        " BEGIN ATOMIC SELECT _device FROM _devices WHERE _device > 'a'; END;"
        " CREATE POLICY p ON r USING (_device IN (SELECT mine()))",
        "b",
    ),
    "by the whole row": (f"{ENABLE}; CREATE POLICY p ON r USING (to_json(r) ->> 'id' < 'b')", "a"),
    "not enabled": ("CREATE POLICY p ON r USING (false)", "ab"),
}


@contextmanager
def tenant(admin_dsn, owner, schema):
    """Connect as a role with the documented grants."""
    name = f"tenant_{secrets.token_hex(4)}"
    with psycopg.connect(admin_dsn, dbname=owner.info.dbname, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{name}'")
        owner.execute(f"""
            SET search_path = {schema};
            GRANT USAGE ON SCHEMA {schema} TO {name};
            GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {name};
            ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT SELECT ON TABLES TO {name}""")
        login = make_conninfo(admin_dsn, dbname=owner.info.dbname, user=name, password=name)
        with psycopg.connect(login, autocommit=True, options=f"-csearch_path={schema}") as reader:
            yield reader
        admin.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")


@pytest.fixture
def reader(servers, rig):
    sources.create_views(rig.db, rig.source)
    with tenant(servers.postgres_admin_dsn, rig.db, rig.name) as connection:
        yield connection


def fill(rig, before_history="", **choices):
    """Give the devices a and b rows in the mirror `r`, and in its history."""
    devices = [Kept(rig, name, keep_history="partition" in choices) for name in "ab"]
    for each in devices:
        each.send(readings(**{f"{each.device}1": 0}))
    devices[0].approve(**choices)
    rig.db.execute(before_history)
    for each in devices:
        each.snapshot(readings(**{f"{each.device}2": 0, f"{each.device}3": 100}), "replaced")
    return devices


def seen(connection, table):
    query = f"SELECT coalesce(string_agg(DISTINCT _device, ''), '') FROM {table}"
    return connection.execute(query).fetchone()[0]


def beside(reader):
    own_tables = "_tables WHERE source_table = 'r'"
    return {seen(reader, each) for each in ("r", "r__history", own_tables, "_devices")}


@pytest.mark.parametrize(("rule", "visible"), RULES.values(), ids=RULES)
@pytest.mark.parametrize("is_first", [True, False], ids=["before the history", "after it"])
def test_history_and_views_show_what_the_mirror_shows(rig, reader, rule, visible, is_first):
    rig.db.execute("DELETE FROM tidegate.devices WHERE name = 'd'")
    fill(rig, rule if is_first else "")
    rig.db.execute("" if is_first else rule)
    assert beside(reader) == {visible}
    follow_all_mirrors(rig.db)
    assert beside(reader) == {visible}
    assert seen(rig.db, "r__history") == "ab"


def test_the_views_keep_a_device_whose_rows_the_reader_has_in_an_open_mirror(rig, reader):
    rig.db.execute("DELETE FROM tidegate.devices WHERE name = 'd'")
    _, b = fill(rig, ONLY_A)
    b.script = TableScript("open", chained=True)
    b.send(readings(b1=0))
    b.approve()
    tables = "SELECT _device, source_table FROM _tables ORDER BY 1, 2"

    assert seen(reader, "open JOIN _devices USING (_device)") == "b"
    assert reader.execute(tables).fetchall() == [("a", "r"), ("b", "open")]
    rig.db.execute(f"REVOKE SELECT ON open FROM {reader.info.user}")
    assert (seen(reader, "_devices"), seen(reader, "_tables")) == ("a", "a")


def test_a_change_of_policy_leaks_nothing_even_before_it_is_copied(rig, reader):
    fill(rig, ONLY_A)
    for change, visible in [
        ("ALTER POLICY p ON r USING (_device = 'b')", "b"),
        ("CREATE POLICY q ON r USING (_device = 'a')", "ab"),
        ("ALTER POLICY p ON r TO CURRENT_USER", "a"),
        ("DROP POLICY q ON r", ""),
        ("ALTER TABLE r DISABLE ROW LEVEL SECURITY", "ab"),
    ]:
        rig.db.execute(change)
        assert set(seen(reader, "r__history")) <= set(visible), change
        follow_all_mirrors(rig.db)
        assert seen(reader, "r__history") == visible, change


def test_a_query_on_stale_copies_does_not_run_on_for_ever(rig, reader):
    fill(rig)
    rig.db.execute(f"{ENABLE}; CREATE POLICY p ON r USING (pg_sleep(5) IS NULL)")
    with pytest.raises(psycopg.errors.SerializationFailure, match="try again"):
        seen(reader, "r__history")


def test_a_view_that_a_policy_reads_keeps_the_rows_that_the_policy_needs(rig, reader):
    rig.db.execute("DELETE FROM tidegate.devices WHERE name = 'd'")
    others = "SELECT _device FROM _devices WHERE _device <> 'a'"
    fill(rig, f"{ENABLE}; CREATE POLICY p ON r USING (_device NOT IN ({others}))")
    assert {seen(reader, each) for each in ("r", "r__history", "_tables")} == {"a"}


def test_the_upgrade_secures_what_a_release_left(servers, released):
    released.execute("""
        INSERT INTO tidegate.sources (name, client_id) VALUES ('s', 'c');
        INSERT INTO tidegate.devices (source_id, name) VALUES (1, 'a'), (1, 'b');
        INSERT INTO tidegate.mirror_tables (source_id, name, source_table, kind, history_table)
        VALUES (1, 'r', 'r', 'rows', 'r__history');
        SELECT tidegate.create_views('s');
        CREATE TABLE s.r (_device text) PARTITION BY LIST (_device);
        CREATE TABLE s.r__default PARTITION OF s.r DEFAULT;
        CREATE TABLE s.r__closed PARTITION OF s.r FOR VALUES IN ('a');
        ALTER TABLE s.r__closed ENABLE ROW LEVEL SECURITY;
        INSERT INTO s.r VALUES ('a'), ('b');
        CREATE TABLE s.r__history AS TABLE s.r""")
    with tenant(servers.postgres_admin_dsn, released, "s") as reader:
        released.execute(ONLY_A)
        migrate(released)
        tables = ("r__history", "_devices", "r__default", "r__closed")
        assert [seen(reader, each) for each in tables] == ["a", "a", "", ""]


def test_partitions_follow_the_mirror(rig, reader):
    fill(rig, partition=PartitionChoice("at"))

    def in_partitions():
        names = rig.column(
            "SELECT inhrelid::regclass FROM pg_inherits WHERE inhparent = 'r'::regclass"
        )
        return {device for name in names for device in seen(reader, name)}

    assert in_partitions() == {"a", "b"}
    rig.db.execute(ONLY_A)
    assert in_partitions() == {"a"}
    maintain(rig)
    assert seen(rig.db, "r__default") == "" and in_partitions() == {"a"}


def test_a_mirror_that_takes_over_from_another_has_its_row_security(rig, reader):
    a, b = fill(rig, ONLY_A)
    a.approve(table="moved")
    assert (seen(rig.db, "moved"), seen(reader, "moved")) == ("ab", "a")

    for each in (a, b):
        each.snapshot(readings(new=0), "replaced")
    rig.db.execute("DROP TABLE moved; DROP TABLE r")
    assert seen(reader, "moved__history") == "a"
    a.approve()
    for each in (a, b):
        each.snapshot(readings(newer=0))
    assert (seen(rig.db, "moved"), seen(reader, "moved")) == ("ab", "a")


def test_a_copy_of_a_dropped_policy_holds_up_no_amendment(rig, reader):
    a, _ = fill(rig, f"{ENABLE}; CREATE POLICY p ON r USING (v = 1)")
    rig.db.execute("DROP POLICY p ON r")
    a.approve(columns={"v": ColumnChoice(type=ColumnType.TEXT)})
    assert rig.column("SELECT DISTINCT v FROM r__history") == ["1"]


def test_policies_of_the_users_own_on_a_history_table_still_hold(rig, reader):
    fill(rig)
    rig.db.execute("ALTER TABLE r__history ENABLE ROW LEVEL SECURITY")
    rig.db.execute("CREATE POLICY p ON r__history USING (_device = 'b')")
    follow_all_mirrors(rig.db)
    assert seen(reader, "r__history") == "b"
    rig.db.execute(ONLY_A)
    follow_all_mirrors(rig.db)
    assert seen(reader, "r__history") == ""


def test_forced_security_that_admits_tidegate_is_copied_and_stops_nothing(rig, reader):
    a, _ = fill(rig, f"{ONLY_A}; CREATE POLICY own ON r TO CURRENT_USER USING (true)")
    rig.db.execute("ALTER TABLE r FORCE ROW LEVEL SECURITY")
    follow_all_mirrors(rig.db)
    forced = "SELECT relforcerowsecurity FROM pg_class WHERE oid = 'r__history'::regclass"
    assert rig.column(forced) == [True]
    a.snapshot(readings(a4=0), "replaced")
    assert rig.errors() == []
    found = reader.execute("SELECT id FROM r__history ORDER BY id").fetchall()
    assert found == [("a1",), ("a2",), ("a3",)]
    rig.db.execute(f"DROP SCHEMA {rig.name} CASCADE")


def test_forced_security_that_hides_rows_from_tidegate_loses_no_delete(rig, reader):
    _, b = fill(rig, ONLY_A)
    rig.db.execute("ALTER TABLE r FORCE ROW LEVEL SECURITY")
    b.send(deletes=[{"id": "b2"}])
    errors = rig.errors()
    rig.db.execute(f"DROP SCHEMA {rig.name} CASCADE")
    assert len(errors) == 1 and "row-level security" in errors[0]


def test_a_running_worker_copies_the_policies(source, chained, db):
    start_syncing(source, chained, first=rows(1, 2))
    snapshot(chained, rows(3, 3))
    drained(source, chained)
    db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id = 2)")
    copied = """SELECT FROM pg_policies
        WHERE schemaname = current_schema AND tablename = 't__history' AND qual = '(id = 2)'"""
    wait_until(lambda: db.execute(copied).rowcount, "the history table has no such policy")
