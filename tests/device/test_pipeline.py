"""The agent's process, and verify, on the real stack."""

import re
import threading
from itertools import count

from tests.device.application import fill, table_names
from tests.device.broker import wait_for
from tests.device.histories import HISTORIES
from tidegate.device.commands.status import status


def named(verification):
    return {each["key"]: each["kind"] for each in verification["differences"]}


def test_odd_values_keys_and_names_are_mirrored_and_verified(gateway):
    histories = [
        "values_that_json_cannot_hold",
        "values_of_another_type_than_their_column",
        "keys_that_look_alike",
        "null_in_several_keys",
        "names_that_need_quoting",
    ]
    steps = [[re.sub(r"\bm\b", name, sql) for sql in HISTORIES[name]] for name in histories]
    for setup, _ in steps:
        gateway.app.run(setup)
    gateway.start()
    for table in (tables := table_names(gateway.app.path)):
        gateway.source.approve(table)
        gateway.source.lineage(table, status="active")
    for _, change in steps:
        gateway.app.run(change)
    for table in tables:
        assert named(gateway.verify(table)) == {}, table
        assert gateway.is_equal(table), table


def test_a_pause_at_the_cap_outlasts_a_kill_and_resumes_with_nothing_lost(gateway):
    gateway.source.set_policy(max_pending_rows_per_lineage=100)
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT); {fill('t', 101)}")
    first = gateway.start()
    first.wait_for_log("'t' paused at watermark 101")
    first.kill()
    gateway.app.run(fill("t", 50, start=102))
    second = gateway.start()
    wait_for(lambda: status(second.state).tables[0].buffered_rows == 50)
    assert "101 rows are staged" in gateway.act("verify").json()["detail"]

    gateway.source.approve("t")
    second.wait_for_log("'t' resumed from watermark 101, 50 rows buffered")
    wait_for(gateway.is_equal)


def test_verify_catches_edits_by_hand_in_a_table_being_written_and_repairs_them(gateway):
    gateway.mirror_one_table(5000)
    gateway.db.execute("UPDATE t SET v = 'edited' WHERE id = 1; DELETE FROM t WHERE id = 2")
    gateway.db.execute("""UPDATE t SET _key = '{"id":-3}' WHERE id = 3""")
    expected = {"1": "changed", "2": "missing", "3": "missing", "-3": "extra"}
    stop = threading.Event()

    def write():
        for n in count():
            gateway.app.run(
                f"UPDATE t SET v = {n} WHERE id IN (4, {5 + n * 37 % 4000});"
                f"INSERT INTO t(v) VALUES ('new'); DELETE FROM t WHERE id = {4100 + n}"
            )
            if stop.wait(0.01):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        found, repaired = gateway.verify(), gateway.verify(repair=True)
    finally:
        stop.set()
        writer.join()
    assert named(found) == named(repaired) == {f'{{"id":{n}}}': k for n, k in expected.items()}
    assert (found["equal"], repaired["equal"], repaired["snapshot_requested"]) == (
        False,
        True,
        False,
    )
    wait_for(gateway.is_equal)


def test_verify_looks_at_the_column_of_a_value_that_is_held_exactly(gateway):
    types = ["bigint", "numeric", "double precision", "text", "bytea", "boolean", "uuid", "date"]
    columns = {f"c{n}": {"type": t} for n, t in enumerate([*types, "timestamp", "timestamptz"])}
    odd = ["'n/a'", "2.5", "'14'", "1e300", "1767323045", "'2026-01-02T03:04:05.5+02:00'", "x'01'"]
    gateway.app.run(f"CREATE TABLE t(id INTEGER PRIMARY KEY, {', '.join(columns)})")
    for value in odd:
        gateway.app.run(f"INSERT INTO t VALUES (NULL{f', {value}' * len(columns)})")
    gateway.start()
    gateway.source.approve("t", columns=columns)
    gateway.source.lineage("t", status="active", staged_rows=0, server_watermark=len(odd))
    assert named(gateway.verify()) == {}

    gateway.db.execute(
        "UPDATE t SET c0 = 7 WHERE id IN (1, 2); UPDATE t SET c8 = NULL WHERE id = 6"
    )
    result = gateway.verify(repair=True)
    assert named(result) == {f'{{"id":{n}}}': "changed" for n in (1, 2, 6)}
    assert result["equal"]
    assert gateway.db.execute("SELECT c0 FROM t WHERE id = 1").fetchall() == [(None,)]

    gateway.db.execute("UPDATE t SET _exact = '[]' WHERE id = 3")
    answer = gateway.act("verify")
    assert (answer.status_code, "_exact was edited" in answer.text) == (409, True)


def test_a_mirror_that_is_all_wrong_is_repaired_by_a_snapshot(gateway):
    gateway.mirror_one_table(1200)
    gateway.db.execute("UPDATE t SET v = ''")
    result = gateway.verify(repair=True)
    assert (result["equal"], result["more"], result["snapshot_requested"]) == (False, True, True)
    wait_for(gateway.is_equal)


def test_a_column_that_the_review_ignores_is_no_difference(gateway):
    gateway.mirror_one_table(3, columns={"v": {"ignore": True}})
    result = gateway.verify()
    assert (result["equal"], result["device_rows"], result["mirror_rows"]) == (True, 3, 3)


def test_verify_says_why_it_cannot_be_done(gateway):
    agent = gateway.mirror_one_table(3)
    gateway.act("pause")
    agent.wait_for_log("'t' paused")
    assert gateway.verify()["equal"]
    gateway.app.run("DELETE FROM t")
    wait_for(lambda: status(agent.state).tables[0].buffered_rows)
    answer = gateway.act("verify")
    assert (answer.status_code, "is paused" in answer.text) == (409, True)

    agent.kill()
    answer = gateway.act("verify", patience_seconds=0.2)
    assert (answer.status_code, "did not answer" in answer.text) == (503, True)

    gateway.source.device("plain").send("t", [{"id": 1}])
    answer = gateway.source.api.post(
        f"/lineages/{gateway.source.lineage('t', 'plain')['id']}/verify"
    )
    assert (answer.status_code, "base protocol" in answer.text) == (409, True)


def test_a_deleted_lineage_starts_again_with_a_snapshot(gateway):
    agent = gateway.mirror_one_table(3)
    gateway.source.call("DELETE", f"/lineages/{gateway.source.lineage('t')['id']}")
    agent.wait_for_log("needs a snapshot")
    wait_for(gateway.is_equal)


def test_a_wrong_password_or_root_is_named(gateway):
    gateway.app.run("CREATE TABLE t(v)")
    agent = gateway.start("--once", password="wrong")
    assert (agent.finish(), "Check the username" in agent.log) == (1, True)
    agent = gateway.start("--once", f"--root={gateway.source.name}/another")
    assert (agent.finish(), "/another'" in agent.log) == (1, True), agent.log


def test_a_large_rotation_and_then_widenings_and_a_rename_are_verified(gateway):
    count, app, source = 6000, gateway.app, gateway.source
    app.run(f"""
        CREATE TABLE t(id INTEGER PRIMARY KEY, place INTEGER UNIQUE, total INTEGER, code INTEGER);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO t SELECT i, i, 2, i FROM n""")
    gateway.start()
    source.approve("t")
    source.lineage("t", status="active", staged_rows=0, server_watermark=count)
    gateway.db.execute("CREATE UNIQUE INDEX ON t (_device, place)")
    gateway.db.execute("CREATE VIEW revenue AS SELECT sum(total), min(place) FROM t")
    app.run(
        f"BEGIN; UPDATE t SET place = -place; UPDATE t SET place = -place % {count} + 1; COMMIT"
    )
    source.lineage("t", status="active", staged_rows=0, server_watermark=2 * count)
    assert gateway.is_equal()

    app.run("""
        BEGIN; CREATE TABLE n(id INTEGER PRIMARY KEY, rank INTEGER UNIQUE, total REAL, code TEXT);
        INSERT INTO n SELECT id, id, total + 0.5, code FROM t;
        DROP TABLE t; ALTER TABLE n RENAME TO t; COMMIT""")
    (rename,) = source.review("t")["likely_renames"]
    source.approve("t", columns={rename["column"]: {"name": rename["mirror_column"]}})
    source.lineage("t", status="active", staged_rows=0, server_watermark=count)
    assert gateway.verify()["differences"] == []
    assert gateway.db.execute("TABLE revenue").fetchall() == [(2.5 * count, 1)]
