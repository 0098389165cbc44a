"""What is excluded never leaves the device."""

import pytest

from tests.device.application import query
from tidegate.device.settings.selection import Rules, TableRule

SECRET = "hunter2"
USERS = (
    "CREATE TABLE users(id INTEGER PRIMARY KEY, name, pin, city);"
    f"INSERT INTO users VALUES (1, 'ann', '{SECRET}', 'Oslo')"
)
NO_PIN = Rules(tables=[TableRule("users", exclude_columns=["PIN"])])
NO_USERS = Rules(exclude_tables=["user?"])

MIGRATIONS = {
    "none": "UPDATE users SET pin = pin || '!'",
    "column renamed": "ALTER TABLE users RENAME pin TO code",
    "table renamed": "ALTER TABLE users RENAME TO people",
    "table takes another's name": "DROP TABLE spare; ALTER TABLE users RENAME TO spare",
    "columns swap names": "ALTER TABLE users RENAME pin TO x; ALTER TABLE users RENAME city TO pin;"
    "ALTER TABLE users RENAME x TO city",
    "table copied": "CREATE TABLE users_new AS SELECT * FROM users",
    "column derived": "ALTER TABLE users ADD COLUMN shown AS (lower(pin))",
}


def has_left(rig):
    state = b"".join(file.read_bytes() for file in rig.config.state.parent.glob("agent.state*"))
    return SECRET.encode() in state + b"".join(message.payload for message in rig.sent)


@pytest.mark.parametrize("agent", ["running", "stopped"])
@pytest.mark.parametrize("rules", [NO_PIN, NO_USERS], ids=["column", "table"])
@pytest.mark.parametrize("migration", MIGRATIONS)
def test_an_exclusion_follows_its_data_through_a_migration(rig, rules, migration, agent):
    rig.app.run(f"{USERS}; CREATE TABLE spare(x)")
    rig.start(rules=rules)
    rig.settle()
    if agent == "stopped":
        rig.kill()
    rig.app.run(MIGRATIONS[migration])
    rig.settle()
    assert not has_left(rig)
    assert any(b"ann" in message.payload for message in rig.sent) is (rules is NO_PIN)


def test_a_table_that_only_looks_excluded_syncs_once_it_is_named(rig):
    rig.app.run(USERS)
    rig.start(rules=NO_USERS)
    rig.settle()
    rig.app.run("CREATE TABLE guests(id INTEGER PRIMARY KEY, name, pin, city)")
    rig.settle()
    assert not rig.cloud.lineages
    rig.start(rules=Rules(["*", "guests"], NO_USERS.exclude_tables))
    rig.settle()
    assert set(rig.cloud.lineages) == {"guests"}


def test_a_column_that_only_looks_excluded_is_logged_and_syncs_once_it_is_listed(rig, caplog):
    rig.app.run(USERS)
    rig.start(rules=NO_PIN)
    rig.settle()
    rig.app.run("CREATE TABLE shops(id, name, city, size); INSERT INTO shops VALUES (1, 2, 3, 4)")
    rig.settle()
    assert "'shops': the column 'size' is not synced: it may be the excluded" in caplog.text
    rig.start(rules=Rules(tables=[*NO_PIN.tables, TableRule("shops", include_columns=["*"])]))
    rig.settle()
    assert rig.cloud.rows("shops") == [{"id": 1, "name": 2, "city": 3, "size": 4}]


def test_without_a_rule_it_does_leave(rig):
    rig.app.run(USERS)
    rig.sync()
    assert has_left(rig)


def test_only_included_tables_and_columns_are_sent_or_get_triggers(rig):
    rig.app.run(f"{USERS}; CREATE TABLE logs(line); INSERT INTO logs VALUES ('x')")
    rig.start(rules=Rules(["users"], tables=[TableRule("*", include_columns=["id", "name"])]))
    rig.settle()
    assert set(rig.cloud.lineages) == {"users"}
    assert rig.cloud.rows("users") == [{"id": 1, "name": "ann"}]
    assert not any(b"city" in message.payload for message in rig.sent)
    assert not query(
        rig.app.path, "SELECT 1 FROM sqlite_master WHERE tbl_name = 'logs' AND type = 'trigger'"
    )


@pytest.mark.parametrize("rules", [NO_PIN, NO_USERS], ids=["column", "table"])
def test_a_new_exclusion_binds_what_is_already_queued(rig, rules):
    rig.app.run(f"{USERS}; DELETE FROM users")
    rig.sync()
    rig.set_online(False)
    rig.app.run(f"INSERT INTO users VALUES (2, 'bo', '{SECRET}', 'Rome')")
    rig.wait(2)
    assert rig.status("users").buffered_rows == 1
    rig.online = True
    rig.start(rules=rules)
    rig.settle()
    assert not any(SECRET.encode() in message.payload for message in rig.sent)


@pytest.mark.parametrize(
    ("column", "problem"), [("pim", "is that misspelt?"), ("id", "primary key is excluded")]
)
def test_an_exclusion_that_cannot_be_met_holds_the_table_back(rig, column, problem):
    rig.app.run(USERS)
    rig.start(rules=Rules(tables=[TableRule("users", exclude_columns=[column])]))
    rig.settle()
    assert rig.batches() == []
    assert problem in rig.status("users").problem
