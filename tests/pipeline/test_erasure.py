"""Erasing a column from everything that Postgres holds."""

import json

from psycopg import sql

from tests.pipeline.helpers import act, as_sent, drained
from tests.pipeline.test_schema_changes import send_as
from tidegate.erasure.service import erase_column
from tidegate.ingest.transaction import ingest
from tidegate.local.waiting import wait_until
from tidegate.outbox import store as outbox
from tidegate.testing.script import TableScript

SECRET = "5550199"
COLUMNS = {"id": "INTEGER", "phone": "TEXT", "v": "REAL"}


def erase(source, column, **body):
    path = f"/sources/{source.name}/erase-column"
    return source.api.post(path, json={"source_table": "t", "column": column, **body})


def holders(source, db):
    """The tables and materialized views, and the planner's statistics, that have the secret."""
    relations = db.execute(
        "SELECT relnamespace::regnamespace::text, relname FROM pg_class"
        " WHERE relkind IN ('r', 'm') AND relnamespace::regnamespace::text IN (%s, 'tidegate')",
        [source.name],
    ).fetchall()
    found, pattern = set(), f"tel{SECRET}|{f'tel{SECRET}'.encode().hex()}"
    for schema, name in relations:
        query = sql.SQL("SELECT FROM {} AS x WHERE x::text ~ %s LIMIT 1")
        if db.execute(query.format(sql.Identifier(schema, name)), [pattern]).rowcount:
            found.add(name)
    query = "SELECT FROM pg_stats AS x WHERE schemaname = %s AND x::text ~ %s"
    return found | ({"pg_stats"} if db.execute(query, [source.name, pattern]).rowcount else set())


def test_an_erased_column_is_nowhere_and_all_else_stays(source, chained, db):
    source.set_policy(materialization_failure_limit=1)
    row = {"phone": f"tel{SECRET}", "v": 0.1}
    chained.table("t").columns = COLUMNS
    chained.send("t", [{"id": 1, **row}, {"id": 2, **row}])
    review = source.approve("t", columns={"phone": {"name": "contact"}})
    drained(source, chained)
    path = f"/schema-reviews/{review['id']}"
    source.call("POST", f"{path}/approve", {"columns": {"phone": {"type": "bigint"}}})
    source.review("t")  # Its misfits open it again, at a time of the worker's choosing.
    source.call("POST", f"{path}/reject", {})
    source.call("POST", f"{path}/approve", {"table": "t2"})
    chained.table("t").columns = {"id": "INTEGER", "mobile": "TEXT", "v": "REAL"}
    row["mobile"] = row.pop("phone")
    db.execute("""
        CREATE MATERIALIZED VIEW copied AS SELECT contact_was_text FROM t; ANALYZE t;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
            AS $$BEGIN RAISE 'no number: %', NEW._exact ->> 'mobile'; END$$;
        CREATE TRIGGER refuse BEFORE INSERT ON t2 FOR EACH ROW
            WHEN (NEW._exact ? 'mobile') EXECUTE FUNCTION refuse()""")
    chained.send("t", [{"id": 3, **row}])
    source.approve("t", columns={"mobile": {"name": "contact", "type": "bigint"}})
    lineage = source.lineage("t", holds=["materialization"])
    other = source.device("other")
    batch = other.table("t").batch([{"id": 1, **row}])
    other.publish(batch | {"last_commit_seq": 99})
    other.publish(json.dumps(batch).encode()[:-2])
    other.status()
    schema = {"columns": [{"name": "mobile"}]}
    sample = {"source_table": "t", "schema_hash": "h", "schema_columns": schema, "rows": [row]}
    source.call("POST", "/schema-reviews", {"source": source.name, **sample})
    everywhere = {"t", "t2", "copied", "pg_stats", "staged_batches", "dead_letters", "events"}
    everywhere |= {"edge_table_lineages", "edge_pending_controls", "review_samples"}
    wait_until(lambda: holders(source, db) == everywhere, lambda: str(holders(source, db)))

    planned = erase(source, "phone", dry_run=True).json()
    assert holders(source, db) == everywhere
    erased = erase(source, "phone").json()
    assert holders(source, db) == set()
    assert erased == planned | {"dry_run": False}
    assert erased["device_columns"] == ["mobile", "phone"]
    assert (erased["staged_batches"], erased["dead_letters"]) == (1, 2)
    assert [entry["subject"] for entry in source.items("/audit", action="column.erase")] == [
        "t.phone"
    ]

    act(source, lineage, "reset-materialization")
    chained.send("t", [{"id": 4, **row}])
    lineage = drained(source, chained)
    assert lineage["staged_bytes"] == 0
    assert as_sent(source, lineage) == [{"id": n, "v": 0.1} for n in range(1, 5)]
    assert holders(source, db) == set()


def test_the_statistics_of_tidegates_own_tables_lose_the_values_too(rig):
    script = TableScript("people")
    for number in range(3):
        ingest(rig.db, [rig.record(script.batch([{"id": number, "phone": f"tel{SECRET}"}]))])
    rig.db.execute("ANALYZE tidegate.staged_batches")  # As autovacuum does at any time.
    quoting = (
        f"SELECT attname FROM pg_stats AS x WHERE x::text ~ '{f'tel{SECRET}'.encode().hex()}'"
        " AND schemaname = 'tidegate'"
    )
    assert rig.column(quoting) == ["payload"]
    erase_column(rig.db, rig.name, "people", "phone", "test", dry_run=False)
    assert rig.column(quoting) == []


def test_a_key_or_an_unknown_column_is_refused(source, device):
    device.send("t", [{"id": 1, "phone": "kept"}])
    source.approve("t")
    drained(source, device)
    refusals = [erase(source, name).status_code for name in ("id", "phoen", "_device")]
    assert refusals == [409, 404, 404]
    assert source.mirror("t")[0]["phone"] == "kept"


def test_a_likely_rename_that_no_mapping_follows_is_named(source, device):
    send_as(device, {"phone": "TEXT"}, (1, "555"))
    source.approve("t")
    send_as(device, {"tel": "TEXT"}, (1, "555"))
    source.review("t")
    assert erase(source, "phone").json()["likely_renames"] == ["tel"]


def test_values_that_arrive_after_an_erasure_are_stored_nowhere(source, chained, db):
    row = {"id": 1, "phone": f"tel{SECRET}", "v": 0.5}
    chained.table("t").columns = COLUMNS
    chained.send("t", [row])
    source.review("t")
    assert erase(source, "phone").is_success

    chained.send("t", [row | {"id": 2}])
    other = source.device("other")
    batch = other.table("t").batch([row])
    other.publish(batch | {"last_commit_seq": 99})
    other.publish(json.dumps(batch).encode()[:-2])
    schema = {
        "source_table": "t",
        "schema_hash": "h",
        "schema_columns": {"columns": [{"name": "phone"}]},
    }
    source.call(
        "POST",
        "/schema-reviews",
        {"source": source.name, **schema, "rows": [{"phone": row["phone"]}]},
    )
    source.lineage("t", staged_rows=2)
    wait_until(lambda: len(source.items("/dead-letters")) == 2, "a dead letter is missing")
    assert holders(source, db) == set()

    source.approve("t")
    assert as_sent(source, drained(source, chained)) == [{"id": n, "v": 0.5} for n in (1, 2)]
    assert holders(source, db) == set()


def test_an_erased_column_is_mirrored_again_only_once_it_is_readmitted(source, device):
    device.send("t", [{"id": 1, "phone": "555"}])
    amend = f"/schema-reviews/{source.approve('t')['id']}/approve"
    drained(source, device)
    exported = source.call("GET", "/config", source=source.name)
    erase(source, "phone")

    refusals = [
        source.api.post("/config/plan", json=exported),
        source.api.post("/config/apply", json=exported, params={"destroy": True}),
        source.api.post(amend, json={"columns": {"phone": {"ignore": False}}}),
        source.api.post(amend, json={"columns": {"phone": {"name": "tel"}}}),
    ]
    assert [each.status_code for each in refusals] == [422, 422, 409, 409]
    assert all("'phone' was erased by up#" in each.text for each in refusals)

    path, body = f"/sources/{source.name}/readmit-column", {"source_table": "t", "column": "phone"}
    assert [source.api.post(path, json=body).status_code for _ in range(2)] == [204, 404]
    source.call("POST", "/config/apply", exported)
    device.send("t", [{"id": 2, "phone": "556"}])
    wait_until(lambda: len(source.mirror("t")) == 2, "the row is not mirrored")
    assert [row["phone"] for row in source.mirror("t")] == [None, "556"]


def test_row_events_that_wait_for_kafka_lose_the_column(source, device, db):
    source.set_policy(row_events=True)
    send_as(device, {"a": "REAL", "phone": "TEXT", "z": "INTEGER"}, (1, 0.5, "first", 7))
    source.approve("t")
    source.row_events("t", 1)
    outbox.record_failure(db, topic := source.row_topic("t"), "it rests", 3600)
    # A number in a text column is also kept in `_exact`.
    send_as(device, {"a": "REAL", "phone": "TEXT", "z": "INTEGER"}, (1, 1.5, int(SECRET), "odd"))
    wait_until(lambda: source.mirror("t")[0]["a"] == 1.5, "the row is not mirrored")

    erase(source, "phone")
    outbox.record_recovery(db, topic)

    event = source.row_events("t", 2)[1]
    row = {"_device": "device-1", "_key": '{"id":1}', "id": 1}
    assert event["before"] == row | {"a": 0.5, "phone": None, "z": 7, "_exact": None}
    assert json.loads(event["after"].pop("_exact")) == {"z": "odd"}
    assert event["after"] == row | {"a": 1.5, "phone": None, "z": None}


def test_a_pattern_leaves_out_what_was_erased_from_any_of_its_tables(source, device):
    source.set_policy(auto_approve_tables=["t*"])

    def mirror(table):
        device.send(table, [{"id": 1, "phone": "555"}])
        drained(source, device, table)
        return source.mirror(table)[0]

    assert mirror("t")["phone"] == mirror("t2")["phone"] == "555"
    erase(source, "phone")
    assert "555" not in str(mirror("t3").values())
