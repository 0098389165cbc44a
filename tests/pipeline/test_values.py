"""A typed column holds the device's value or NULL, and such a NULL is reported."""

import json
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pytest

from tests.cli.conftest import cli
from tests.pipeline.helpers import as_sent, drained, start_syncing
from tidegate.db.migrate import migrate
from tidegate.ingest.transaction import ingest
from tidegate.jobs import store as jobs
from tidegate.jobs.runner import cancel, run_next
from tidegate.local.waiting import wait_until
from tidegate.mirror.read.reads import rows_of_schema
from tidegate.mirror.schema import shadows
from tidegate.mirror.tables import column_types
from tidegate.reviews import store as reviews
from tidegate.reviews.upkeep import keep_values
from tidegate.testing.script import TableScript
from tidegate.testing.source import ScratchSource

__all__ = ["cli"]

AT = datetime(2026, 5, 1, 10, 0, 0, 120000, UTC)
REF = "6F1C0C0E-3B5E-4C57-9D53-0D6F4B0B8A10"
DECLARED = {"at": "DATETIME", "on": "BOOLEAN", "doc": "JSON", "opens": "TIME"}
DECLARED |= {"ref": "UNIQUEIDENTIFIER"}
OTHERS = {"on": "t", "doc": '{"a":1}', "opens": "07:30", "ref": REF}
SENT = [
    {"id": 1, "at": "2026-05-01 10:00:00.120 +00:00", **OTHERS},
    {"id": 2, "at": "2026-05-01 10:00:00.12 +0000 UTC", **OTHERS},
    {"id": 3, "at": 1777629600120, **OTHERS},
]


def approve_empty(source, device, declared, **choices):
    """Approve a table whose only row has come and gone without a value."""
    device.table("t").columns = {"id": "INTEGER"} | dict.fromkeys(declared, "NUMERIC")
    device.send("t", deletes=[{"id": 0}], declared_types=declared)
    review = source.approve("t", **choices)
    drained(source, device)
    return f"/schema-reviews/{review['id']}"


def send(source, device, *rows):
    device.send("t", rows)
    lineage = drained(source, device)
    wait_until(lambda: not source.items("/jobs", state="running"), "a job goes on")
    return lineage


def values(source, name):
    return [row[name] for row in source.mirror("t")]


def causes(cli, source):
    told = cli.json("why", f"{source.name}/device-1", status=None)
    return {each["cause"]: each["problem"] for each in told["tables"][0]["findings"]}


def health(source):
    return source.call("GET", f"/sources/{source.name}/devices/device-1")["causes"]


def test_an_integer_column_widens_for_fractions_and_its_view_follows(source, device, db):
    start_syncing(source, device, first=[{"id": 1, "n": 5}])
    db.execute("CREATE VIEW total AS SELECT sum(n) FROM t")
    send(source, device, {"id": 2, "n": 2.5}, {"id": 3, "n": 0.4})
    assert values(source, "n") == [5, Decimal("2.5"), Decimal("0.4")]
    assert values(source, "_exact") == [None] * 3
    assert db.execute("TABLE total").fetchall() == [(Decimal("7.9"),)]


@pytest.mark.parametrize("reads", ["n / 2", "n & 1"])
def test_a_widening_that_would_change_a_view_is_left_to_a_review(source, device, db, reads):
    start_syncing(source, device, first=[{"id": 1, "n": 5}])
    db.execute(f"CREATE VIEW mine AS SELECT {reads} FROM t")
    send(source, device, {"id": 2, "n": 2.5})
    assert values(source, "n") == [5, None]
    assert source.review("t")["proposal"]["columns"][1]["type"] == "numeric"
    db.execute("DROP VIEW mine")
    source.call("POST", f"/schema-reviews/{source.review('t')['id']}/approve")
    assert values(source, "n") == [5, Decimal("2.5")]


@pytest.mark.parametrize("when", ["at the review", "afterwards", "one by one", "named"])
def test_what_frameworks_write_is_usable_and_comes_back_exactly(source, device, when):
    if when == "at the review":
        device.table("t").columns = {"id": "INTEGER"} | dict.fromkeys(DECLARED, "NUMERIC")
        device.send("t", SENT, declared_types=DECLARED)
        source.approve("t")
    else:
        named = {"at": {"type": "timestamptz"}, "on": {"type": "boolean"}}
        approve_empty(source, device, DECLARED, columns=named if when == "named" else {})
        for rows in [[each] for each in SENT] if when == "one by one" else [SENT]:
            send(source, device, *rows)
    assert as_sent(source, drained(source, device)) == SENT
    found = [[row[name] for name in DECLARED] for row in source.mirror("t")]
    assert found == [[AT, True, {"a": 1}, time(7, 30), UUID(REF)]] * 3
    assert {name for each in values(source, "_exact") for name in each or ()} == {"at"}


def test_a_number_that_could_be_two_times_stays_a_number_and_asks(source, device, cli):
    path = approve_empty(source, device, {"at": "TIMESTAMP"})
    lineage = send(source, device, {"id": 1, "at": 799322400.12})
    assert values(source, "at") == [Decimal("799322400.12")]
    assert (causes(cli, source), health(source)) == ({"times_unread": True}, ["times_unread"])
    number = source.review("t")["id"]
    shown = cli.out("reviews show", number)
    assert "at as unix_seconds: 1995-05-01" in shown
    assert "at as seconds_since_2001: 2026-05-01" in shown
    for reading, year in (("unix_seconds", 1995), ("seconds_since_2001", 2026)):
        cli.run("reviews approve", number, f"--reading=at={reading}")
        assert values(source, "at") == [AT.replace(year=year)]
    assert as_sent(source, lineage) == [{"id": 1, "at": 799322400.12}]
    assert (source.call("GET", path)["status"], health(source)) == ("approved", [])


def test_misfits_are_previewed_counted_and_fixed_by_their_review(source, device, cli):
    device.table("t").columns = {"id": "INTEGER", "n": "NUMERIC"}
    sent = [{"id": 1, "n": "A1"}, {"id": 2, "n": 2.75}, {"id": 3, "n": 3}]
    device.send("t", sent)
    number = source.review("t")["id"]
    assert "n: 2 of 3 samples, such as 'A1', 2.75" in cli.out(
        "reviews show", number, "--type=n=bigint"
    )
    (warning,) = source.approve("t", columns={"n": {"type": "bigint"}})["warnings"]
    assert "2 of 3 sample values of 'n' do not fit bigint" in warning
    lineage = drained(source, device)
    assert values(source, "n") == [None, None, 3]
    assert causes(cli, source) == {"values_do_not_fit": True}
    assert health(source) == ["values_do_not_fit"]
    review = source.review("t")
    assert (review["id"], review["misfits"][0]["rows"]) == (number, 2)
    assert (
        "needs a decision of its own"
        in cli.run("reviews approve --all --source", source.name).output
    )
    assert values(source, "n") == [None, None, 3]
    cli.run("reviews approve", number)
    assert values(source, "n") == ["A1", "2.75", "3"]
    assert as_sent(source, lineage) == sent
    assert (causes(cli, source), health(source)) == ({"up_to_date": False}, [])


def test_the_count_follows_the_rows_and_a_rejection_keeps_the_type(source, device, cli):
    def counted(number):
        def is_right():
            told = cli.json("why", f"{source.name}/device-1", status=None)["tables"][0]
            return sum(each["figures"].get("values", 0) for each in told["findings"]) == number

        wait_until(is_right, f"the count is not {number}")

    start_syncing(source, device, first=[{"id": 1, "n": 5}])
    for text in ("a", "b"):
        send(source, device, {"id": 2, "n": text})
    counted(1)
    source.review("t")
    send(source, device, {"id": 2, "n": 6})
    wait_until(lambda: not source.items("/schema-reviews", status="queued"), "it stays open")
    device.send("t", [{"id": 3, "n": "gone"}], deletes=[{"id": 3}])  # The record still has it.
    cli.run("reviews reject", source.review("t")["id"])
    counted(1)
    assert causes(cli, source) == {"up_to_date": False, "values_do_not_fit": False}
    assert (values(source, "n"), health(source)) == ([5, 6], [])


def test_a_deleted_sources_open_question_stops_no_upkeep(stack, source, device):
    with ScratchSource(stack.endpoints) as other:
        start_syncing(other, own := other.device(), first=[{"id": 1, "n": 5}])
        send(other, own, {"id": 2, "n": "a"})
        other.review("t")
        other.call("DELETE", f"/sources/{other.name}")
        start_syncing(source, device, first=[{"id": 1, "n": 5}])
        send(source, device, {"id": 2, "n": "a"})
        assert source.review("t")["questions"][0]["reason"] == "misfits"


def test_a_likely_rename_needs_a_choice(source, device, cli):
    start_syncing(source, device, first=[{"id": 1, "total_cents": 5}])
    device.table("t").columns = {}
    device.send("t", [{"id": 1, "amount_cents": 5}])
    number = source.review("t")["id"]
    refused = cli.run("reviews approve --all --source", source.name, status=None)
    assert refused.exit_code and "'amount_cents' looks like 'total_cents'" in refused.output
    assert values(source, "total_cents") == [5]
    cli.run("reviews approve", number, "--mirror=amount_cents")
    drained(source, device)
    assert values(source, "amount_cents") == [5]


def test_columns_that_a_pattern_has_no_room_for_are_reported(source, device, cli):
    source.set_policy(auto_approve_tables=["t*"])
    for table in ("t", "t2"):
        device.send(table, [{"id": 1} | {f"c{n}": n for n in range(1000)}])
        drained(source, device, table)
        review = source.review(table)
        assert [each["column"] for each in review["questions"]] == review["mapping"]["ignored"]
        assert len(review["questions"]) == 1001 - len(review["mapping"]["columns"]) > 0
    device.table("t").columns |= {"later": "BLOB"}  # The next schema ignores them too.
    send(source, device, {"id": 1})
    assert (causes(cli, source), health(source)) == ({"no_room": True}, ["no_room"])


def test_a_file_from_before_a_widening_does_not_undo_it(source, device, cli, tmp_path):
    start_syncing(source, device, first=[{"id": 1, "n": 5}])
    file = tmp_path / "tidegate.toml"
    file.write_text(cli.run("config export --source", source.name).stdout)
    send(source, device, {"id": 2, "n": 2.5})
    cli.run("config apply --yes", file)
    assert values(source, "n") == [5, Decimal("2.5")]


def test_a_retention_and_partitions_use_the_columns_own_reading(source, device):
    now = datetime.now(UTC).replace(microsecond=0)
    times = [now - timedelta(days=days) for days in (400, 1)]
    device.table("t").columns = {"id": "INTEGER", "at": "INTEGER"}
    rows = [{"id": n, "at": int(t.timestamp()) - 978_307_200} for n, t in enumerate(times)]
    device.send("t", rows, keep_history=True)
    columns = {"at": {"reading": "seconds_since_2001"}}
    source.approve("t", columns=columns, partition={"column": "at"})
    drained(source, device)
    assert values(source, "at") == times
    retention = {"column": "at", "days": 100}
    other = {"tables": {"t": {"retention": retention | {"reading": "unix_seconds"}}}}
    refused = source.api.patch(f"/sources/{source.name}/policy", json=other)
    assert "as seconds_since_2001" in refused.json()["detail"]
    source.set_policy(tables={"t": {"retention": retention}})
    wait_until(lambda: values(source, "at") == times[1:], "the old row stays")


class Direct:
    """The table `v` of a rig, where the test takes each step of a job itself."""

    def __init__(self, rig, declared, rows):
        self.rig, self.db, self.script = rig, rig.db, TableScript("v")
        self.script.columns = {"id": "INTEGER", "n": "INTEGER"} | dict.fromkeys(declared, "NUMERIC")
        self.send(rows, declared_types=declared)
        rig.approve("v")
        self.settle()

    def send(self, rows, **more):
        ingest(self.db, [self.rig.record(self.script.batch(rows, **more))])

    def settle(self):
        for _ in range(3):
            keep_values(self.db)
            while run_next(self.db):
                pass
            self.db.execute("UPDATE tidegate.edge_table_lineages SET replay_at = now()")
            self.rig.replay()

    def column(self, name, table="v"):
        return self.rig.column(f"SELECT {name} FROM {self.rig.name}.{table} ORDER BY id")

    @property
    def review(self):
        return reviews.of_table(self.db, self.rig.source.id, "v", "approved")[0]


def test_a_table_that_a_logical_replica_may_have_keeps_its_type(rig, servers):
    table = Direct(rig, {}, [{"id": 1, "n": 1}])
    database = {"dbname": rig.db.info.dbname, "autocommit": True}
    with psycopg.connect(servers.postgres_admin_dsn, **database) as admin:
        if admin.execute("SHOW wal_level").fetchone() != ("logical",):
            pytest.skip("it needs wal_level = logical")
        admin.execute(f"CREATE PUBLICATION {rig.name} FOR TABLE {rig.name}.v")
        admin.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput', true)", [rig.name])
        table.send([{"id": 2, "n": 2.5}])
        table.settle()
        admin.execute(f"DROP PUBLICATION {rig.name}")
    assert table.column("n") == [1, None]
    assert [each.column for each in table.review.open_questions] == ["n"]


def test_a_row_that_came_and_went_in_one_batch_shapes_its_columns_too(rig):
    table = Direct(rig, {"at": "DATETIME"}, [{"id": 1, "n": 1, "at": None}])
    table.send([{"id": 2, "n": 2.5, "at": 1777629600120}], deletes=[{"id": 2}])
    table.settle()
    assert (table.column("n", "v__all")[1], table.column("at", "v__all")[1]) == (2.5, AT)


def test_each_schema_that_was_approved_empty_learns_how_its_values_are_written(rig):
    declared = {"paid": "BOOLEAN"}
    table = Direct(rig, declared, [{"id": 1, "n": 1, "paid": None}])
    older, table.script = table.script, TableScript("v")
    table.script.columns = older.columns | {"memo": "TEXT"}

    def send_newer(number, paid):
        rows = [{"id": number, "n": 1, "paid": paid, "memo": None}]
        batch = table.script.batch(rows, declared_types=declared)
        ingest(rig.db, [rig.record(batch, device="newer")])
        table.settle()

    send_newer(2, None)
    rig.approve("v")
    ingest(rig.db, [rig.record(older.batch([{"id": 3, "n": 1, "paid": "t"}]))])
    table.settle()
    send_newer(4, "f")
    assert table.column("paid") == [None, None, True, False]
    assert table.column("_exact") == [None] * 4


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_large_table_widens_in_a_job_which_can_be_cancelled(rig, monkeypatch, is_cancelled):
    monkeypatch.setattr(shadows, "IN_PLACE_ROWS", 2)
    table = Direct(rig, {}, [{"id": n, "n": n} for n in range(5)])
    table.send([{"id": 5, "n": 2.5}])
    (job,) = jobs.running(rig.db, rig.source.id)
    while not jobs.get_job(rig.db, job.id).rows_done:
        assert run_next(rig.db)
    assert table.column("n") == [0, 1, 2, 3, 4]
    assert jobs.get_job(rig.db, job.id).rows_total == 10
    if is_cancelled:
        cancel(rig.db, job.id, "test")
    table.settle()
    assert table.column("n") == [0, 1, 2, 3, 4, None if is_cancelled else Decimal("2.5")]
    assert [each.column for each in table.review.open_questions] == ["n"] * is_cancelled


def test_what_an_earlier_release_rounded_or_left_null_is_corrected(rig):
    declared = {"at": "DATETIME", "apple": "TIMESTAMP", "paid": "BOOLEAN", "flag": "BOOLEAN"}
    empty = dict.fromkeys(["n", *declared])
    table = Direct(rig, declared, [{"id": 1} | empty | {"flag": 1}, {"id": 2} | empty])
    table.send([{"id": 3} | empty], deletes=[{"id": 3}])
    exact = '{"n": 2.5, "at": 1777629600120, "apple": 799322400, "paid": "t", "flag": 2}'
    for name in ("v", "v__history"):  # As release 3b29d6c wrote these values.
        rig.db.execute(
            f"UPDATE {rig.name}.{name} SET n = 2, apple = '1995-05-01 10:00', flag = true,"
            f" _exact = '{exact}' WHERE id > 1"
        )
    rig.db.execute("UPDATE tidegate.schema_reviews SET needs_reread = true")
    table.settle()
    right = {"n": Decimal("2.5"), "at": AT, "apple": 799322400, "paid": True, "flag": None}
    for name, value in right.items():
        assert table.column(name, "v__all")[1:] == [value] * 2, name
    assert table.column("_exact", "v__all")[1:] == [{"flag": 2}] * 2
    review = table.review
    assert [row.values for row in rows_of_schema(rig.db, review, review.mapping)][1]["paid"] == "t"
    asked = {each.column: each.reason for each in review.open_questions}
    assert asked == {"apple": "reading", "flag": "misfits"}
    assert rig.column("SELECT count(*) FROM tidegate.schema_reviews WHERE needs_reread") == [0]
    assert not [name for name in column_types(rig.db, rig.name, "v") if "_was_" in name]


def test_the_migration_asks_for_that_and_finds_the_columns_that_had_no_room(released):
    names = [f"c{n}" for n in range(302)]
    released.execute("INSERT INTO tidegate.sources (name, client_id) VALUES ('shop', 'c')")
    for table, mapped in (("wide", names[:300]), ("narrow", names[:2])):
        schema = {"columns": [{"name": name} for name in (*mapped, *names[300:])]}
        mapping = {"columns": [{"source": name} for name in mapped], "ignored": names[300:]}
        released.execute(
            "INSERT INTO tidegate.schema_reviews (source_id, source_table, fingerprint, schema,"
            " mapping, classification, status, decided_by)"
            " VALUES (1, %s, %s, %s, %s, 'ambiguous', 'approved', 'auto_approve_tables')",
            [table, table, json.dumps(schema), json.dumps(mapping)],
        )
    migrate(released)
    asked = [{"column": name, "reason": "no_room", "is_accepted": False} for name in names[300:]]
    query = "SELECT needs_reread, questions FROM tidegate.schema_reviews ORDER BY id"
    assert released.execute(query).fetchall() == [(True, asked), (True, [])]
