"""The agent's status reports whatever it knows to be wrong."""

import json

from tidegate.device.protocol.messages import STATUS
from tidegate.device.selection import Rules, TableRule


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
