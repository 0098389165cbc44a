"""Publications, from Postgres to real agents, with a clock that the tests move."""

import json
import math
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.device.application import query, table_names
from tests.pipeline.publishing import BY_SITE, PRICES, Shop, downloaded, rows
from tidegate.db.connections import connect
from tidegate.db.notifications import Signal
from tidegate.device.capture.schema_discovery import uninstall
from tidegate.device.commands.status import status
from tidegate.device.link.messages import STATUS
from tidegate.device.receive import pace
from tidegate.device.sqlite.database import Database
from tidegate.diagnosis.service import diagnose_device, diagnose_source
from tidegate.erasure import erased_columns
from tidegate.erasure.rows.service import Where, erase_rows
from tidegate.erasure.service import erase_again, erase_column
from tidegate.errors import Conflict, Invalid
from tidegate.lineages.removal import remove_device_rows
from tidegate.publications import chunks, exchange
from tidegate.publications.publisher import EVERYTHING
from tidegate.publications.service import Publishing
from tidegate.wire.compact import Marker
from tidegate.wire.releases import Answer, inflate_chunk

OWN_TABLE = "CREATE TABLE prices (sku INTEGER PRIMARY KEY, site TEXT, name TEXT, cents INT {})"
INCOMPRESSIBLE = "md5(n::text) || md5((-n)::text)"


@pytest.fixture
def shop(dsn, tmp_path):
    with connect(dsn, "test") as db, closing(Shop(db, tmp_path)) as shop:
        yield shop


def problems(shop, device="till"):
    findings = diagnose_device(shop.db, shop.source, device, None).findings
    return [
        each.cause for each in findings if each.problem and each.cause.startswith(("rel", "pub"))
    ]


def test_each_kind_of_change_arrives_and_nothing_is_sent_back(shop):
    shop.fill(5)
    shop.publish()
    till = shop.till(schema="CREATE TABLE sales (id INTEGER PRIMARY KEY)")
    for number, change in enumerate(
        [
            "SELECT 1",
            "INSERT INTO shop.price_list VALUES (9, NULL, 'new', 1)",
            "UPDATE shop.price_list SET cents = 0, sku = sku + 10 WHERE sku < 3",
            "DELETE FROM shop.price_list WHERE sku = 4",
            "TRUNCATE shop.price_list",
        ],
        1,
    ):
        shop.run(change)
        shop.settle()
        assert rows(till) == shop.wanted()
        assert shop.states() == {"till": ("applied", number, number)}
    assert rows(till, "SELECT name, release FROM _tidegate_received") == [("prices", 5)]
    assert not till.batches("prices")
    told = diagnose_device(shop.db, shop.source, "till", None)
    assert [table.source_table for table in told.tables] == ["sales"]
    assert shop.is_complete()
    assert not problems(shop)
    applied = [each.applied_release for each in shop.events if getattr(each, "state", None)]
    assert applied == [1, 2, 3, 4, 5]


def test_values_are_exact(shop):
    forms = {
        "int8": ("-9223372036854775808", -(2**63)),
        "bool": ("t", 1),
        "float8": ("0.30000000000000004", 0.30000000000000004),
        "double precision": ("-Infinity", -math.inf),
        "float4": ("NaN", "NaN"),
        "real": ("2", 2.0),
        "numeric": ("123456789012345678901234567890.10", "123456789012345678901234567890.10"),
        "text": ('é"\\\n%s', 'é"\\\n%s'),
        "bytea": ("\\x" + "00ff" * 60, b"\0\xff" * 60),
        "timestamptz": ("2030-01-02 03:04:05.000006+01", "2030-01-02T02:04:05.000006+00:00"),
        "date": ("2030-01-02", "2030-01-02"),
        "jsonb": ('{"a":1.10}', '{"a": 1.10}'),
        "int[]": ("{1,NULL}", "[1,null]"),
        "uuid": ("A" * 32, "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    }
    columns = ", ".join(f'"%""{kind}" {kind}' for kind in forms)
    values = ", ".join(f"'{text}'" for text, _ in forms.values())
    shop.run(f"""
        CREATE TABLE shop."a ""b" (k bytea, n int, {columns});
        INSERT INTO shop."a ""b" VALUES ('\\x01', 1, {values});
        INSERT INTO shop."a ""b" VALUES ('', 2)
    """)
    shop.publish({"from": 'shop.a "b', "to": "it's", "key": ["k", "n"]})
    till = shop.till(receive=["IT'S"])
    shop.settle()
    expected = [(b"\1", 1, *(value for _, value in forms.values())), (b"", 2, *[None] * len(forms))]
    assert repr(rows(till, 'SELECT * FROM "it\'s" ORDER BY n')) == repr(expected)
    shop.run('DELETE FROM shop."a ""b" WHERE n = 1')
    shop.settle()
    assert rows(till, 'SELECT * FROM "it\'s"') == expected[1:]


def test_the_applications_own_table_keeps_its_columns_and_follows_new_ones(shop):
    shop.run("""
        ALTER TABLE shop.price_list ADD price numeric;
        INSERT INTO shop.price_list VALUES (1, 'a', 'x', 1, 1.10), (2, 'a', 'y', 2, 2)
    """)
    shop.publish()
    schema = "CREATE TABLE prices (sku INTEGER PRIMARY KEY, name UNIQUE, price REAL, mine)"
    till = shop.till(
        schema=f"{schema}; INSERT INTO prices VALUES (1, 'y', 0, 'kept'), (7, 'x', 0, 0)"
    )
    shop.settle()
    shop.run("UPDATE shop.price_list SET name = translate(name, 'xy', 'yx')")
    shop.settle()
    shop.run("ALTER TABLE shop.price_list ADD vat int DEFAULT 19")
    shop.settle()
    found = rows(till, "SELECT sku, name, price, mine, vat FROM prices")
    assert found == [(1, "y", 1.1, "kept", 19), (2, "x", 2.0, None, 19)]

    shop.run("UPDATE shop.price_list SET price = 0.12345678901234567890123")
    shop.settle()
    assert "prices.price is declared REAL, which would change a value" in shop.error()
    assert rows(till, "SELECT sku, name, price, mine, vat FROM prices") == found


def test_a_failed_constraint_leaves_every_table_at_the_old_release(shop):
    shop.fill(3)
    shop.run("CREATE TABLE shop.cards (n int); INSERT INTO shop.cards VALUES (1)")
    shop.publish({"from": "shop.cards", "to": "cards", "key": ["n"]}, PRICES)
    till = shop.till(schema=OWN_TABLE.format("CHECK (cents > 0)"), receive=["prices", "cards"])
    shop.settle()
    old = shop.wanted()
    shop.run("UPDATE shop.cards SET n = 2; UPDATE shop.price_list SET cents = 2 - sku")
    shop.settle()
    assert (rows(till), rows(till, "SELECT * FROM cards")) == (old, [(1,)])
    assert shop.states() == {"till": ("failed", 2, 1)}
    assert "CHECK constraint failed" in shop.error()
    assert problems(shop) == ["release_failed"]
    assert "release_failed" in [
        p.cause for p in diagnose_source(shop.db, shop.source, "unknown", {}).problems
    ]
    assert not shop.is_complete()

    shop.run("UPDATE shop.price_list SET cents = 7 WHERE cents < 1")
    shop.settle()
    assert (rows(till), rows(till, "SELECT * FROM cards")) == (shop.wanted(), [(2,)])
    assert [e.state for e in shop.events if hasattr(e, "state")] == ["applied", "failed", "applied"]


def test_a_full_disk_leaves_the_old_release_and_is_reported(shop, monkeypatch):
    shop.fill(3)
    shop.publish()
    till = shop.till()
    shop.settle()
    old, connect_to = shop.wanted(), Database._connect

    def on_a_full_disk(database):
        (connection := connect_to(database)).execute("PRAGMA max_page_count = 1")
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(Database, "_connect", on_a_full_disk)
        shop.run("UPDATE shop.price_list SET name = repeat('x', 9000)")
        shop.settle()
        assert (rows(till), shop.error()) == (old, "database or disk is full")
    shop.settle(20)
    assert (rows(till), shop.states()) == (shop.wanted(), {"till": ("applied", 2, 2)})


@pytest.mark.parametrize(
    ("action", "may_cascade", "error", "left"),
    [
        ("ON DELETE CASCADE", False, "set receive_cascade", [(1,)]),
        ("ON DELETE SET NULL", False, "set receive_cascade", [(1,)]),
        ("", True, "FOREIGN KEY constraint failed", [(1,)]),
        ("ON DELETE CASCADE", True, None, []),
    ],
)
def test_the_applications_rows_go_only_if_that_was_asked_for(
    shop, action, may_cascade, error, left
):
    shop.fill(3)
    shop.publish()
    schema = f"{OWN_TABLE.format('')}; CREATE TABLE lines (sku REFERENCES prices {action})"
    till = shop.till(schema=schema, receive_cascade=may_cascade)
    shop.settle()
    till.app.run("INSERT INTO lines VALUES (1)")
    shop.run("UPDATE shop.price_list SET cents = 0")
    shop.settle()
    assert shop.states() == {"till": ("applied", 2, 2)}
    shop.run("DELETE FROM shop.price_list WHERE sku = 1")
    shop.settle()
    assert error in shop.error() if error else rows(till) == shop.wanted()
    assert rows(till, "SELECT sku FROM lines") == left


def test_applied_is_said_only_once_the_application_lets_the_release_commit(shop):
    shop.fill(3)
    shop.publish()
    till = shop.till()
    shop.settle()
    till.app.run("BEGIN; SELECT * FROM prices")
    shop.run("UPDATE shop.price_list SET cents = 0")
    shop.settle(20)
    assert shop.states() == {"till": ("downloading", 2, 1)}
    assert "keeps a transaction open" in shop.error()
    till.app.run("CREATE TABLE sales (n); COMMIT")
    shop.settle()
    assert (rows(till), shop.states()) == (shop.wanted(), {"till": ("applied", 2, 2)})


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE prices SET name = upper(name) WHERE sku = 2",
        "DELETE FROM prices WHERE sku = 2; INSERT INTO prices (sku) VALUES (999)",
        "DROP TABLE prices",
    ],
)
def test_a_local_edit_is_reported_and_repaired_with_no_download(shop, edit):
    shop.fill(300)
    shop.publish()
    till = shop.till()
    shop.settle()
    sizes = downloaded(till)
    till.app.run(f"{edit}; BEGIN; SELECT * FROM sqlite_master")
    shop.settle()
    assert (shop.states(), problems(shop)) == ({"till": ("drifted", 1, 1)}, ["release_drifted"])
    till.app.run("COMMIT")
    shop.settle()
    assert (rows(till), shop.states()) == (shop.wanted(), {"till": ("applied", 1, 1)})
    assert [e.state for e in shop.events if hasattr(e, "state")] == [
        "applied",
        "drifted",
        "applied",
    ]
    assert max(sizes) < 500


def test_a_device_gets_only_its_own_rows_whatever_it_asks_for(shop):
    shop.run("""
        INSERT INTO shop.price_list VALUES (1, 'a', 'x', 1), (1, 'b', 'secret', 2);
        INSERT INTO shop.price_list VALUES (2, NULL, 'for nobody', 3);
        CREATE VIEW shop.notes AS SELECT 'one' AS till, 'mine' AS note UNION SELECT 'two', 'secret'
    """)
    own = {"column": "till", "device": True}
    shop.publish(BY_SITE, {"from": "shop.notes", "to": "notes", "key": ["note"], "filter": own})
    one = shop.till("one", site="a", receive=["prices", "notes"])
    two = shop.till("two", site="b", receive=["prices", "notes"])
    shop.settle()
    assert (rows(one), rows(one, "SELECT note FROM notes")) == (
        shop.wanted("site = 'a'"),
        [("mine",)],
    )

    ((theirs,),) = rows(two, "SELECT DISTINCT edition FROM _tidegate_received")
    for held in ({"copy": theirs}, {"fetching": theirs, "after": [0, 0, 0]}):
        report = {
            "format_version": 1,
            "request_kind": "receive",
            "request_id": "x",
            "max_bytes": 9000,
        }
        report |= {"tables": ["prices", "notes"], "publications": [{"name": "prices", **held}]}
        one.cloud.receive(STATUS, json.dumps(report).encode())
        parts = inflate_chunk(Answer.decode(one.inbox.pop().payload).chunk)["parts"]
        assert parts == [[0, "put", [[1, "a", "x", 1]]], [1, "put", [["one", "mine"]]]]

    one.set_online(True)
    for site in ("b", None):
        shop.label("one", site)
        assert not shop.is_complete()
        shop.settle()
        assert rows(one) == shop.wanted(f"site = '{site}'")


def test_a_device_that_was_away_gets_one_net_difference(shop):
    shop.fill(2000, INCOMPRESSIBLE)
    shop.publish()
    till = shop.till()
    shop.settle()
    till.set_online(False)
    for _ in range(40):
        shop.run("UPDATE shop.price_list SET cents = cents + 1 WHERE sku = 1")
    kept = "SELECT (SELECT count(*) FROM tidegate.releases), count(*) FROM tidegate.published_rows"
    assert shop.db.execute(kept).fetchone() == (22, 2021)
    sizes = downloaded(till)
    till.set_online(True)
    shop.settle()
    assert (rows(till), shop.states()) == (shop.wanted(), {"till": ("applied", 41, 41)})
    assert sum(sizes) < 1000


def test_a_download_resumes_and_obeys_the_rate_and_the_budget(shop):
    shop.fill(2000, INCOMPRESSIBLE)
    shop.publish()
    till = shop.till(max_bytes_per_second=4000, monthly_bytes=32 * 40_000)
    sizes, began = downloaded(till), till.now
    till.until(lambda: till.agent.is_budget_spent)
    assert till.now - began > 7
    till.wait(100)
    assert sum(sizes) < 45_000
    assert "prices" not in table_names(till.app.path)
    assert shop.states() == {"till": ("downloading", 1, None)}
    till.start(max_bytes_per_second=None, monthly_bytes=None)
    shop.settle()
    whole = downloaded(shop.till("other"))
    shop.settle()
    assert rows(till) == shop.wanted()
    assert sum(sizes) < 1.2 * sum(whole)


@pytest.mark.parametrize("fault", ["none", "lost", "last is lost", "twice", "damaged", "restart"])
def test_a_report_gets_several_chunks_and_none_is_skipped(shop, monkeypatch, fault):
    for module in (chunks, exchange, pace):
        monkeypatch.setattr(module, "MAX_CHUNK_BYTES", 4000)
    shop.fill(2000, INCOMPRESSIBLE)
    shop.publish()
    till, answers = shop.till(), []

    def deliver(message):
        if not (Marker.RELEASE.begins(message.payload) and Answer.decode(message.payload).chunk):
            return [message]
        answers.append(answer := Answer.decode(message.payload))
        if len(answers) != (10 if fault == "last is lost" else 8):
            return [message]
        assert answer.follows == (fault != "last is lost")
        damaged = message._replace(payload=message.payload[:-9])
        faults = {"lost": [], "last is lost": [], "twice": [message] * 2, "damaged": [damaged]}
        return faults.get(fault, [message])

    till.downlink = deliver
    till.until(lambda: len(answers) > 10)
    if fault == "restart":  # It has asked for more, and not yet stored the chunks before.
        assert till.agent._receiver._unstored
        till.start()
    till.until(lambda: "prices" in table_names(till.app.path))
    assert rows(till) == shop.wanted()
    assert len({answer.request_id for answer in answers}) < len(answers) / 3


def test_an_idle_device_sends_no_more_than_one_that_does_not_receive(shop):
    shop.fill(3)
    shop.publish()
    tills = shop.till("with"), shop.till("without", receive=())
    shop.settle(70)
    traffic = []
    for till in tills:
        sizes, till.wire = downloaded(till), []
        till.wait(300)
        traffic.append(len(sizes) + len(till.wire))
        assert max(*sizes, *(len(each.payload) for each in till.wire)) < 40
    assert traffic[0] == traffic[1]


def test_devices_that_cannot_receive_are_shown_so_and_sent_nothing(shop):
    shop.fill(3)
    shop.publish()
    other, plain = shop.till("other", receive=["cards"]), shop.till("plain", receive=())
    shop.settle()
    assert shop.states() == {"other": ("failed", 1, None), "plain": ("failed", 1, None)}
    assert shop.error("other") == "unable to receive: its receive_tables lacks prices"
    assert shop.error("plain").startswith("unable to receive")
    assert table_names(other.app.path) == table_names(plain.app.path) == []
    assert not shop.is_complete()


def test_a_canary_is_promoted_and_rolled_back(shop):
    shop.fill(3)
    shop.publish(release="manual")
    a, b = shop.till("a", site="a"), shop.till("b", site="b")
    shop.settle()
    assert shop.states() == dict.fromkeys("ab", ("pending", None, None))
    shop.publishing.release("prices", {}, None)
    old = shop.wanted()
    shop.run("UPDATE shop.price_list SET sku = 9, cents = 0 WHERE sku = 1")
    shop.publishing.release("prices", {"site": "a"}, None)
    shop.settle()
    assert (rows(a), rows(b)) == (shop.wanted(), old)
    shop.publishing.promote("prices", force=False)
    shop.settle()
    assert rows(b) == shop.wanted()
    shop.publishing.roll_back("prices", None)
    shop.settle()
    assert (rows(a), rows(b)) == (old, old)
    assert shop.states() == dict.fromkeys("ab", ("applied", 3, 3))


def test_a_release_that_fails_is_halted_before_it_reaches_the_others(shop):
    shop.fill(3)
    shop.publish()
    strict = [shop.till(name, OWN_TABLE.format("CHECK (cents > 0)")) for name in "ab"]
    late = shop.till("c")
    shop.settle()
    old = shop.wanted()
    late.set_online(False)
    shop.run("UPDATE shop.price_list SET cents = 0")
    shop.settle()
    late.set_online(True)
    shop.settle()
    assert rows(late) == old
    assert shop.states() == {"a": ("failed", 2, 1), "b": ("failed", 2, 1), "c": ("applied", 1, 1)}
    assert problems(shop, "c") == ["release_halted"]
    assert not shop.is_complete()
    with pytest.raises(Conflict, match="halted"):
        shop.publishing.promote("prices", force=False)
    for till in strict:
        till.app.run("DROP TABLE prices")
    shop.settle(20)
    assert shop.states() == dict.fromkeys("abc", ("applied", 2, 2))


def test_removing_most_rows_waits_for_a_person(shop):
    shop.fill(30)
    shop.publish()
    till = shop.till()
    shop.run("TRUNCATE shop.price_list")
    shop.settle()
    assert (len(rows(till)), problems(shop), shop.is_complete()) == (30, ["release_held"], False)
    shop.fill(20)
    shop.settle()
    assert (len(rows(till)), problems(shop)) == (20, [])
    shop.run("UPDATE shop.price_list SET sku = -sku")
    shop.settle()
    assert shop.states() == {"till": ("applied", 2, 2)}
    shop.publishing.release("prices", {}, None)
    shop.settle()
    assert rows(till) == shop.wanted()


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ("INSERT INTO shop.price_list (sku) VALUES (1)", "has 2 rows with the key [1]"),
        ("UPDATE shop.price_list SET sku = NULL WHERE sku = 1", "NULL in its key"),
        ("UPDATE shop.price_list SET name = repeat('x', 100000)", "the most is 100000"),
        ("DROP TABLE shop.price_list", "does not exist"),
    ],
)
def test_tables_that_cannot_be_published_leave_the_last_release(shop, change, error):
    shop.fill(3)
    shop.publish()
    old, till = shop.wanted(), shop.till()
    shop.run(change)
    shop.settle()
    assert error in shop.publication().error
    assert (rows(till), problems(shop)) == (old, ["publication_failing"])


def test_a_publication_reads_only_the_schemas_that_it_may(shop):
    shop.run("""
        DROP SCHEMA IF EXISTS erp CASCADE; CREATE SCHEMA erp; CREATE TABLE erp.t (sku int);
        CREATE VIEW shop.theirs AS SELECT * FROM erp.t;
        CREATE VIEW shop.catalog AS SELECT (SELECT count(*) FROM pg_class) AS sku;
        CREATE VIEW shop.own AS SELECT sku FROM shop.price_list
    """)
    for relation in ("erp.t", "shop.theirs"):
        with pytest.raises(Invalid, match="Only a token for all sources"):
            shop.publish(PRICES | {"from": relation})
    shop.publish(PRICES | {"from": "shop.own", "to": "own"}, name="own")
    shop.run("CREATE OR REPLACE VIEW shop.own AS SELECT sku FROM shop.theirs")
    assert "reads the schema erp" in shop.publication("own").error

    shop.publishing = Publishing(shop.db, shop.source, "test", is_for_all_sources=True)
    for relation in ("tidegate.devices", "pg_catalog.pg_class", "shop.catalog", "shop._devices"):
        with pytest.raises(Invalid, match="never published"):
            shop.publish(PRICES | {"from": relation})
    shop.publish(PRICES | {"from": "shop.theirs"})
    assert shop.publication().schemas == ["erp", "shop"]


def test_a_view_cannot_read_more_through_a_function(shop):
    shop.run("""
        CREATE FUNCTION shop.peek() RETURNS bigint RETURN (SELECT count(*) FROM tidegate.devices);
        CREATE VIEW shop.own AS SELECT shop.peek() AS sku;
        CREATE VIEW shop.xml AS SELECT query_to_xml('TABLE tidegate.devices', true, true, '') sku;
        CREATE VIEW shop.plain AS SELECT upper(name) || now()::date AS sku FROM shop.price_list
    """)
    with pytest.raises(Invalid, match=r"calls shop.peek\(\).*Only a token for all sources"):
        shop.publish(PRICES | {"from": "shop.own"})
    shop.publish(PRICES | {"from": "shop.plain", "to": "plain"}, name="plain")

    shop.publishing = Publishing(shop.db, shop.source, "test", is_for_all_sources=True)
    with pytest.raises(Invalid, match=r"query_to_xml.*never published"):
        shop.publish(PRICES | {"from": "shop.xml"})
    shop.publish(PRICES | {"from": "shop.own"})
    assert (shop.publication().schemas, shop.publication().error) == (["shop", "shop.peek()"], None)


def test_a_trigger_wakes_the_publisher_and_a_reload_is_never_seen_half_done(shop, dsn):
    shop.fill(3)
    shop.run("CREATE VIEW shop.shown AS SELECT * FROM shop.price_list")
    shop.publish(PRICES | {"from": "shop.shown"})
    with connect(dsn, "test") as other:
        other.execute(f"LISTEN {Signal.PUBLICATIONS}")
        with other.transaction():
            other.execute("TRUNCATE shop.price_list")
            shop.turn(EVERYTHING)
            other.execute("INSERT INTO shop.price_list VALUES (7)")
        heard = next(n for n in other.notifies(timeout=60) if n.payload.startswith("relation"))
        assert (shop.publication().version, shop.publication().error) == (1, None)
    shop.db.execute("UPDATE tidegate.publications SET due_at = now() + interval '1 day'")
    shop.turn(heard.payload)
    assert (shop.publication().version, shop.publication().row_counts) == (2, {"prices": 1})


def test_a_restored_postgres_does_not_take_another_release_2_for_its_own(shop):
    shop.fill(3)
    shop.publish()
    till = shop.till()
    shop.settle()
    with shop.db.transaction(force_rollback=True):
        shop.run("UPDATE shop.price_list SET name = 'lost' WHERE sku = 1")
        shop.settle()
        assert rows(till) == shop.wanted()
    shop.run("UPDATE shop.price_list SET name = 'kept' WHERE sku = 2")
    assert shop.states() == {"till": ("pending", 2, 1)}
    shop.settle(70)
    assert (rows(till), shop.states()) == (shop.wanted(), {"till": ("applied", 2, 2)})


def test_receive_db_leaves_the_applications_file_alone(shop, tmp_path):
    shop.fill(3)
    shop.publish()
    till = shop.till(receive_db=tmp_path / "received.db")
    till.app.run("BEGIN; SELECT * FROM sqlite_master")
    shop.settle()
    assert (rows(till), table_names(till.app.path)) == (shop.wanted(), [])


def test_a_deleted_publication_leaves_the_tables_and_uninstall_leaves_no_trigger(shop):
    shop.fill(3)
    shop.publish()
    till = shop.till()
    shop.settle()
    shop.publishing.delete("prices")
    triggers = "SELECT FROM pg_trigger WHERE tgrelid = 'shop.price_list'::regclass"
    assert not shop.db.execute(triggers).fetchall()
    shop.settle()
    assert rows(till) == shop.wanted()
    till.app.run("DELETE FROM prices WHERE sku = 2")
    shop.settle()
    assert rows(till) == shop.wanted("sku <> 2")
    with closing(Database(till.app.path)) as database:
        uninstall(database)
    assert not query(till.app.path, "SELECT * FROM sqlite_master WHERE name GLOB '_tidegate*'")


@pytest.mark.parametrize("seed", range(3))
def test_under_random_faults_a_device_always_has_a_whole_release(shop, seed):
    chance, backup = random.Random(seed), shop.folder / "backup.db"
    shop.fill(150, INCOMPRESSIBLE)
    shop.run("UPDATE shop.price_list SET site = (ARRAY['a', 'b'])[sku % 2 + 1]")
    shop.publish(BY_SITE)
    till, site = shop.till(site="a", max_bytes_per_second=1000), "a"
    shop.settle(10)
    delayed, whole = [], []

    def unreliable(message):
        delayed.extend([message] * (chance.random() < 0.2))
        late = [delayed.pop(0)] if delayed and chance.random() < 0.2 else []
        return [message] * (chance.random() > 0.15) + late

    def copy_file(source, target):
        with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
            one.backup(other)

    copy_file(till.app.path, backup)
    till.downlink = unreliable
    till.uplink = lambda message: [message] * (chance.random() > 0.15)
    for turn in range(40):
        whole += [shop.wanted(f"site = '{each}'") for each in "ab"]
        some = f"sku % {(every := chance.choice([3, 7, 50]))} = {chance.randrange(every)}"
        match chance.randrange(11):
            case 0 | 1 | 2:
                shop.run(
                    f"UPDATE shop.price_list SET name = md5(name) || md5(sku || name) WHERE {some}"
                )
            case 3:
                shop.run(
                    f"UPDATE shop.price_list SET site = translate(site, 'ab', 'ba') WHERE {some}"
                )
            case 4:
                shop.run(f"UPDATE shop.price_list SET sku = sku + 1000 WHERE sku < 1000 AND {some}")
            case 5:
                shop.label("till", site := chance.choice("ab"))
            case 6:
                till.start()
            case 7:
                copy_file(backup, till.app.path)
            case 8:
                till.kill()
                shutil.copy(backup, f"{till.config.state}.received")
            case 9 if turn > 20:
                shop.publishing.roll_back("prices", None)
        whole += [shop.wanted(f"site = '{each}'") for each in "ab"]
        for _ in range(chance.randrange(6)):
            till.wait(1)
            assert rows(till) in whole
    shop.publishing.release("prices", {}, None)
    till.downlink = till.uplink = lambda message: [message]
    till.until(lambda: shop.turn() or shop.states()["till"][0] == "applied")
    shop.settle(70)
    assert rows(till) == shop.wanted(f"site = '{site}'")


def copies(shop, text):
    """Count the places in which Postgres keeps a value for publications."""
    return shop.db.execute(
        "SELECT (SELECT count(*) FROM tidegate.published_rows r WHERE r::text ~ %(text)s)"
        " + count(*) FROM pg_stats s WHERE tablename = 'published_rows' AND s::text ~ %(text)s",
        {"text": text},
    ).fetchone()[0]


@pytest.fixture
def customers(shop):
    """A till has sent its customers, and another has two releases of them and of the prices."""
    office = shop.till("office", "CREATE TABLE people (id INTEGER PRIMARY KEY, name, phone)", ())
    office.app.run("INSERT INTO people VALUES (1, 'Ann', 'tel-secret'), (2, 'Bob', 'tel-2')")
    office.settle()
    shop.fill(3)
    shop.run("CREATE VIEW shop.known AS SELECT id, name, phone FROM shop.people")
    shop.publish(PRICES, {"from": "shop.known", "to": "people", "key": ["id"]}, release="manual")
    shop.publishing.release("prices", {}, None)
    shop.run("UPDATE shop.price_list SET cents = 20")
    shop.publishing.release("prices", {}, None)
    shop.run("UPDATE shop.price_list SET cents = 30; ANALYZE tidegate.published_rows")
    till = shop.till(receive=["prices", "people"])
    shop.settle()
    assert copies(shop, "secret") > 1
    yield till
    erased_columns.forget_source(shop.db, "shop")


@pytest.mark.parametrize("how", ["row", "column", "after a restore", "device"])
def test_what_is_erased_leaves_every_release_and_nothing_else_is_released(shop, customers, how):
    if how == "row":
        erase_rows(shop.db, "shop", Where("people", "name", "Ann"), "test", dry_run=False)
    elif how == "column":
        erase_column(shop.db, "shop", "people", "phone", "test", dry_run=False)
    elif how == "after a restore":
        with shop.db.transaction():
            erase_again(shop.db, "shop", "people", ["phone"], "test")
        how = "column"
    else:
        with shop.db.transaction():
            assert remove_device_rows(shop.db, shop.source, "office", "test") is None
    left = {"row": [(2, "Bob", "tel-2")], "column": [(1, "Ann", None), (2, "Bob", None)]}
    assert copies(shop, "secret") == 0
    for cents in ([20, 20, 20], [1, 2, 3]):
        shop.settle()
        assert rows(customers, "SELECT * FROM people") == left.get(how, [])
        assert ([row[3] for row in rows(customers)], shop.states()["till"][0]) == (cents, "applied")
        shop.publishing.roll_back("prices", 1)


def test_an_erasure_deletes_the_releases_of_a_publication_that_cannot_be_read(shop, customers):
    shop.run("DROP VIEW shop.known")
    erase_rows(shop.db, "shop", Where("people", "name", "Ann"), "test", dry_run=False)
    shop.settle()
    assert (copies(shop, "secret"), problems(shop)) == (0, ["publication_failing"])
    assert len(rows(customers)) == 3
    shop.run("CREATE VIEW shop.known AS SELECT id, name, phone FROM shop.people")
    shop.publishing.release("prices", {}, None)
    shop.settle()
    assert rows(customers, "SELECT name FROM people") == [("Bob",)]


def test_a_deleted_row_can_be_forgotten(shop):
    shop.fill(3, "'secret ' || n")
    shop.publish()
    till = shop.till()
    shop.settle()
    shop.run("DELETE FROM shop.price_list WHERE sku = 2")
    with pytest.raises(Invalid, match="never written a table 'price_list'"):
        shop.publishing.forget("prices", ["price_list"])
    shop.publishing.forget("prices", [])
    shop.publishing.roll_back("prices", 1)
    shop.settle()
    assert (copies(shop, "secret 2"), rows(till)) == (0, shop.wanted())
    assert shop.publication().waiting is None


def test_the_devices_own_status_shows_what_it_receives(shop):
    shop.fill(3)
    shop.publish()
    till = shop.till(schema=OWN_TABLE.format("CHECK (cents > 0)"))
    shop.settle()
    assert status(till.config.state).lines()[-1] == "Receives prices: release 1 of prices, applied"
    shop.run("UPDATE shop.price_list SET cents = 0")
    shop.settle()
    till.kill()
    (held,) = status(till.config.state).publications
    assert (held.release, held.state, held.problem) == (2, "failed", shop.error())
