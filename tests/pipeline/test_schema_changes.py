"""Schema changes under the views, grants and indexes that analysts have made."""

from decimal import Decimal

import psycopg
import pytest

from tests.pipeline.helpers import as_sent, drained
from tidegate.local.waiting import wait_until


def send_as(device, columns, *rows):
    device.table("t").columns = {"id": "INTEGER", **columns}
    device.send("t", [dict(zip(["id", *columns], row, strict=True)) for row in rows])


def start(source, device, columns, *rows):
    send_as(device, columns, *rows)
    review = source.approve("t")
    drained(source, device)
    return review


def post(source, review, verb, **body):
    return source.api.post(f"/schema-reviews/{review['id']}/{verb}", json=body or None)


def values(db, query):
    return [row[0] for row in db.execute(query)]


def sent(source, device, column):
    return [repr(row[column]) for row in as_sent(source, drained(source, device))]


def effects(touched):
    return {each["name"].split(".")[1]: each["effect"] for each in touched}


@pytest.fixture
def reports(source, db):
    """The name of a second schema."""
    db.execute(f"CREATE SCHEMA {source.name}_bi")
    yield f"{source.name}_bi"
    db.execute(f"DROP SCHEMA {source.name}_bi CASCADE")


def test_an_integer_widened_to_real_stays_one_column_under_views(source, device, db, reports):
    old, large = source.device("old"), 2**53 + 1
    send_as(device, {"total": "INTEGER"}, (1, 100), (2, 2.5))
    source.approve("t", columns={"total": {"type": "bigint"}})
    drained(source, device)
    wait_until(lambda: source.review("t")["questions"], "2.5 is not reported")
    post(source, source.review("t"), "reject")
    send_as(old, {"total": "INTEGER"}, (1, large))
    drained(source, old)
    db.execute(f"""
        CREATE INDEX by_total ON t (total);
        CREATE VIEW revenue WITH (security_barrier) AS SELECT _device, sum(total) FROM t GROUP BY 1;
        CREATE VIEW {reports}.overall AS SELECT sum(sum) AS "100%" FROM revenue;
        CREATE MATERIALIZED VIEW {reports}.kept AS SELECT * FROM revenue;
        CREATE UNIQUE INDEX kept_device ON {reports}.kept (_device);
        CREATE VIEW untouched AS SELECT id FROM t;
        COMMENT ON VIEW revenue IS 'It''s ours'; COMMENT ON COLUMN revenue.sum IS 'Cents';
        GRANT SELECT ON revenue TO pg_monitor WITH GRANT OPTION;
        GRANT SELECT (_device) ON {reports}.kept TO PUBLIC;
        ALTER DEFAULT PRIVILEGES IN SCHEMA {reports} GRANT SELECT ON TABLES TO PUBLIC""")
    described = f"""
        SELECT relname, reloptions, obj_description(oid), col_description(oid, 2),
               ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
               ARRAY(SELECT attacl::text FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum)
        FROM pg_class c WHERE relnamespace::regnamespace::text IN ('{source.name}', '{reports}')
        ORDER BY 1"""
    wait_until(lambda: values(db, "SELECT to_regclass('t__history_total_idx')")[0], "no copy")
    before = db.execute(described).fetchall()

    send_as(device, {"total": "REAL"}, (3, 0.1), (4, 7.0))
    review = source.review("t")
    assert effects(review["views"]) == dict.fromkeys(["revenue", "overall", "kept"], "rebuilt")
    assert effects(review["indexes"]) == {"by_total": "rebuilt", "t__history_total_idx": "rebuilt"}
    source.approve("t")
    assert values(db, f"SELECT sum FROM {reports}.kept ORDER BY 1") == [Decimal("102.5"), large]
    send_as(old, {"total": "INTEGER"}, (2, 1))
    send_as(device, {"total": "INTEGER"}, (5, 3))

    assert sent(source, device, "total") == ["100", "2.5", "0.1", "7.0", "3"]
    assert sent(source, old, "total") == [str(large), "1"]
    assert values(db, f"SELECT * FROM {reports}.overall") == [large + Decimal("113.6")]
    assert values(db, "SELECT DISTINCT _exact FROM t") == [None]
    assert db.execute(described).fetchall() == before


@pytest.mark.parametrize(
    ("before", "first", "after", "second", "kind"),
    [
        ("INTEGER", [7, "seven"], "TEXT", ["007", "7"], "text"),
        ("REAL", [7.0, 1e300], "TEXT", ["7.0", "x"], "text"),
        ("TEXT", ["7", "x"], "REAL", [7.0, 0.1], "text"),
        ("REAL", [7.0, 0.1 + 0.2], "INTEGER", [2**62 + 1, 7], "numeric"),
    ],
)
def test_other_changes_of_affinity_keep_one_exact_column(
    source, device, db, before, first, after, second, kind
):
    start(source, device, {"v": before}, *enumerate(first))
    db.execute("CREATE VIEW filled AS SELECT count(v) FROM t")
    send_as(device, {"v": after}, *enumerate(second, 2))
    source.approve("t")
    send_as(device, {"v": before}, *enumerate(first, 4))
    assert sent(source, device, "v") == list(map(repr, first + second + first))
    assert values(db, "SELECT DISTINCT pg_typeof(v)::text FROM t") == [kind]
    assert values(db, "SELECT * FROM filled") == [6]


@pytest.mark.parametrize(
    ("first", "kind", "second"),
    [
        ([1, 7], "boolean", [2, 0.5]),
        (["2026-01-02T03:04:05Z", "2026-01-02"], "timestamptz", ["soon", "later"]),
    ],
)
def test_a_chosen_type_is_widened_back_to_the_values_as_sent(source, device, first, kind, second):
    send_as(device, {"v": "NUMERIC"}, *enumerate(first))
    source.approve("t", columns={"v": {"type": kind}})
    drained(source, device)
    send_as(device, {"v": "BLOB"}, *enumerate(second, 2))
    source.approve("t")
    assert sent(source, device, "v") == list(map(repr, first + second))
    assert [(str(row["v"]), row["_exact"]) for row in source.mirror("t")] == [
        (str(value), None) for value in first + second
    ]


def test_a_view_that_cannot_follow_is_named_and_nothing_changes(source, device, db):
    start(source, device, {"total": "INTEGER"}, (1, 100))
    db.execute("CREATE VIEW revenue AS SELECT sum(total) FROM t")
    send_as(device, {"total": "TEXT"}, (2, "20"))
    refused = post(source, source.review("t"), "approve")
    assert refused.status_code == 409
    assert f"view {source.name}.revenue cannot follow" in refused.json()["detail"]
    source.approve("t", columns={"total": {"type": "bigint"}})
    assert sent(source, device, "total") == ["100", "'20'"]
    assert values(db, "SELECT * FROM revenue") == [120]


def test_a_view_of_another_owner_keeps_its_owner_or_is_named(source, device, db):
    start(source, device, {"total": "INTEGER"}, (1, 100))
    send_as(device, {"total": "REAL"}, (2, 0.5))
    review = source.review("t")
    with psycopg.connect(source.endpoints.postgres_dsn, autocommit=True) as session:
        session.execute(f"CREATE TEMP VIEW mine AS SELECT total FROM {source.name}.t")
        assert ".mine has to be made again" in source.review("t")["obstacles"][0]
        assert post(source, review, "approve").status_code == 409
        session.execute("DROP VIEW mine")
    db.execute(f"""
        GRANT ALL ON SCHEMA {source.name} TO pg_database_owner;
        GRANT SELECT ON t TO pg_database_owner;
        CREATE MATERIALIZED VIEW theirs AS SELECT sum(total), current_user::text AS ran_as FROM t;
        ALTER MATERIALIZED VIEW theirs OWNER TO pg_database_owner""")
    source.approve("t")
    assert db.execute("SELECT * FROM theirs").fetchall() == [(100, "pg_database_owner")]


def test_views_follow_an_amended_type_and_name(source, device, db):
    review = start(source, device, {"total": "INTEGER"}, (1, 180))
    db.execute("CREATE VIEW revenue AS SELECT sum(total) FROM t")
    change = {"total": {"type": "double precision", "name": "amount"}}
    assert post(source, review, "approve", columns=change).status_code == 200
    send_as(device, {"total": "INTEGER"}, (2, 1074))
    assert sent(source, device, "total") == ["180", "1074"]
    assert values(db, "SELECT * FROM revenue") == [1254]
    assert values(db, "SELECT total_was_bigint FROM t ORDER BY id") == [180, None]


@pytest.mark.parametrize("body", [{"table": "t2"}, {"columns": {"total": {"ignore": True}}}])
def test_a_choice_that_would_leave_a_view_stale_is_refused(source, device, db, body):
    approved = start(source, device, {"total": "INTEGER"}, (1, 180))
    db.execute("CREATE VIEW whole AS SELECT id, to_json(t) FROM t; CREATE VIEW top AS TABLE whole")
    send_as(device, {"total": "INTEGER", "more": "TEXT"}, (2, 1, ""))
    for review in (approved, source.review("t")):
        preview = post(source, review, "preview", **body).json()
        assert effects(preview["views"]) == {"whole": "stale", "top": "stale"}
        refused = post(source, review, "approve", **body)
        assert (refused.status_code, refused.json()["detail"]) == (409, preview["obstacles"][0])
    allowed = post(source, approved, "approve", allow_stale_views=True, **body).json()
    assert f"{source.name}.whole, {source.name}.top" in allowed["warnings"][0]


def test_a_column_that_was_split_keeps_working_and_can_be_merged(source, device, db):
    start(source, device, {"total": "INTEGER"}, (1, 100))
    send_as(device, {"total": "REAL"}, (2, 0.5))
    split = source.approve("t", columns={"total": {"name": "total_11239872"}})
    drained(source, device)
    db.execute("CREATE VIEW revenue AS SELECT sum(coalesce(total, total_11239872)) FROM t")
    source.set_policy(allow_additive_continue=True)
    send_as(device, {"total": "REAL", "note": "TEXT"}, (3, 0.25, ""))
    send_as(device, {"total": "INTEGER"}, (4, 1))
    drained(source, device)
    assert values(db, "SELECT * FROM revenue") == [101.75]

    db.execute("DROP VIEW revenue")
    for review in source.items("/schema-reviews")[1:]:
        assert post(source, review, "approve", columns={"total": {"name": "total"}}).is_success
    assert split["mapping"]["columns"][1]["type"] == "double precision"
    assert sent(source, device, "total") == ["100", "0.5", "0.25", "1"]
    assert values(db, "SELECT sum(total) FROM t") == [Decimal("101.75")]


def test_renames_are_offered_and_declining_one_warns(source, device, db):
    start(source, device, {"temp_c": "REAL", "hum": "INTEGER", "site": "TEXT"}, (1, 9.5, 40, "a"))
    db.execute("CREATE VIEW alerts AS SELECT id FROM t WHERE temp_c > 8")
    db.execute("CREATE VIEW sites AS SELECT site FROM t")
    renamed = {"celsius": "REAL", "humidity": "REAL", "place": "TEXT"}
    send_as(device, renamed, (1, 9.5, 40.5, "a"))
    review = source.review("t")
    offered = {each["column"]: each["mirror_column"] for each in review["likely_renames"]}
    assert offered == {"celsius": "temp_c", "humidity": "hum", "place": "site"}
    assert effects(review["views"]) == {"alerts": "reads_null", "sites": "reads_null"}
    why = source.call("GET", f"/sources/{source.name}/devices/{device.name}/why")
    assert why["tables"][0]["findings"][0]["command"][-3:] == [
        f"--rename={column}={name}" for column, name in offered.items()
    ]

    taken = {"celsius": {"name": "temp_c"}, "humidity": {"name": "hum"}, "place": {"ignore": False}}
    (warning,) = source.approve("t", columns=taken)["warnings"]
    assert warning.startswith("'site' goes NULL")
    assert f"read by {source.name}.sites" in warning
    drained(source, device)
    assert values(db, "SELECT * FROM alerts") == [1]
    assert values(db, "SELECT hum FROM t") == [Decimal("40.5")]


@pytest.mark.parametrize("columns", [{"other": "BLOB"}, {"total": "REAL"}])
def test_the_policy_leaves_to_a_person_what_only_looks_additive(source, device, db, columns):
    start(source, device, {}, (1,))
    source.set_policy(allow_additive_continue=True)
    send_as(device, {"total": "INTEGER"}, (1, 100))
    drained(source, device)
    db.execute("CREATE VIEW revenue AS SELECT sum(total) FROM t")
    send_as(device, columns, (1, None))
    source.lineage("t", holds=["schema_review"])
    assert source.review("t")["classification"] == "ambiguous"
    assert values(db, "SELECT * FROM revenue") == [100]


def test_the_history_table_and_its_views_follow_a_widening_and_an_erasure(source, chained, db):
    start(source, chained, {"total": "INTEGER"}, (1, 100), (2, 2.5))
    chained.table("t").new_epoch()
    chained.send("t", [{"id": 3, "total": 1}], snapshot_complete=True)
    drained(source, chained)
    db.execute("CREATE VIEW ever AS SELECT total FROM t UNION ALL SELECT total FROM t__history")
    send_as(chained, {"total": "REAL"}, (4, 0.25))
    source.approve("t")
    drained(source, chained)
    assert values(db, "SELECT sum(total) FROM ever") == [Decimal("103.75")]
    body = {"source_table": "t", "column": "total"}
    source.call("POST", f"/sources/{source.name}/erase-column", body)
    assert values(db, "SELECT * FROM ever") == [None] * 4
