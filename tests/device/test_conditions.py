"""The agent's status reports whatever it knows to be wrong."""

import json

from tidegate.device.link.messages import STATUS
from tidegate.device.settings.selection import Rules, TableRule


def reported(rig):
    status = [json.loads(payload) for channel, payload in rig.sent if channel == STATUS][-1]
    conditions = status.get("conditions", [])
    return {(each["kind"], each.get("source_table"), each.get("column")) for each in conditions}


def test_what_is_withheld_as_a_precaution_is_reported_and_what_a_rule_names_is_not(rig):
    rig.app.run("CREATE TABLE users(id INTEGER PRIMARY KEY, name, pin); CREATE TABLE keys(a, b)")
    rig.start(rules=Rules(None, ["keys"], [TableRule("users", exclude_columns=["pin"])]))
    rig.settle()
    assert reported(rig) == set()
    rig.app.run("ALTER TABLE users RENAME pin TO code; ALTER TABLE keys RENAME TO secrets")
    rig.settle()
    assert reported(rig) == {
        ("column_withheld", "users", "code"),
        ("table_withheld", "secrets", None),
    }


def test_a_row_too_large_to_send_is_reported_until_it_is_gone(rig):
    rig.cloud.max_payload_bytes = 5000
    rig.app.run("CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'a')")
    rig.sync()
    rig.app.run("INSERT INTO t VALUES (2, zeroblob(9000))")
    rig.wait(3)
    assert reported(rig) == {("rows_skipped", "t", None)}
    rig.app.run("DELETE FROM t WHERE id = 2")
    rig.wait(3)
    assert reported(rig) == set()


def test_the_cloud_can_read_the_status_whatever_the_tables_are_called(rig):
    long = "n" * 600
    tables = [f"CREATE TABLE {long}{n}(x)" for n in range(210)]
    rig.app.run(f"CREATE TABLE t(x); {'; '.join(tables)}")
    rig.settle()
    kinds = [each.kind for each in rig.cloud.status.conditions]
    assert kinds == ["table_withheld"] * 200 + ["more"]


def test_the_cloud_knows_a_dropped_table(synced):
    synced.app.run("DROP TABLE t")
    synced.wait(3)
    assert [each.source_table for each in synced.cloud.status.tables if each.is_dropped] == ["t"]


def test_a_missing_database_is_reported_and_no_table_counts_as_gone(rig):
    rig.start(db=rig.config.db.with_name("absent.db"))
    rig.wait(3)
    assert (reported(rig), rig.cloud.status.partial) == (
        {("database_unreadable", None, None)},
        True,
    )
