"""A damaged state file is set aside. The mirror is repaired, and what was excluded stays so."""

import random
import sqlite3
from contextlib import closing

import pytest

from tests.device.application import fill
from tidegate.device.commands.check import check
from tidegate.device.errors import DeviceError
from tidegate.device.queue.state import FORMAT_VERSION, State, StateError
from tidegate.device.settings.selection import Rules, TableRule

SECRET = "sesame"
RULES = Rules(None, ["keys"], [TableRule("users", exclude_columns=["pin"])])


def overwrite(data, start, junk):
    return data[:start] + junk + data[start + len(junk) :]


DAMAGE = {
    "half": lambda data: data[: len(data) // 2],
    "a stub": lambda data: data[:50],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "garbage": lambda data: random.Random(0).randbytes(len(data)),
    "its owner": lambda data: overwrite(data, 68, b"oops"),
    "a page": lambda data: overwrite(data, len(data) // 8192 * 4096, bytes(4096)),
    "a queued row": lambda data: data.replace(b'"row 77"', bytes(8)),
    "a field's name": lambda data: data.replace(b"snapshot_due", b"snapshot_xxx"),
    "a table's name": lambda data: data.replace(b"queue", b"queux"),
}


def damage(rig, how):
    rig.config.state.write_bytes(data := DAMAGE[how](rig.config.state.read_bytes()))
    return data


def set_aside(rig):
    return rig.config.state.with_name("agent.state.damaged")


def keep_stepping(rig, seconds=20):
    """Step as the agent's loop does, which goes on after a failure of the state file."""
    for _ in range(seconds):
        try:
            rig.step(1)
        except StateError:
            continue


@pytest.mark.parametrize("how", DAMAGE)
def test_it_recovers_at_its_start_and_reports_a_gap(synced, how):
    synced.start(rules=Rules(tables=[TableRule("t", keep_history=True)]))
    synced.sync()
    synced.set_online(False)
    synced.app.run(f"{fill('t', 500, start=4)}; DELETE FROM other WHERE id = 1")
    synced.wait(3)
    synced.app.run("DELETE FROM t WHERE id > 496")
    synced.wait(3)
    synced.kill()
    damaged = damage(synced, how)
    assert check(synced.app.path, Rules(), synced.config.state).tables[0].syncs
    synced.start()
    synced.set_online(True)
    keep_stepping(synced)
    synced.sync()
    assert set_aside(synced).read_bytes() == damaged
    gaps = synced.cloud.lineages["t"].open_gaps
    assert [(gap.cause, gap.rows) for gap in gaps] == [("deleted_unsent", 7)]


@pytest.mark.parametrize("how", ["half", "zeroed", "garbage"])
def test_it_recovers_while_it_runs(synced, how):
    synced.app.run(fill("t", 3000, "hex(randomblob(20))", start=4))
    synced.sync()
    synced.start()
    synced.agent.state.open().execute("PRAGMA cache_size = 1")
    damage(synced, how)
    synced.app.run("UPDATE t SET v = 'later'")
    keep_stepping(synced)
    synced.sync()
    assert set_aside(synced).exists()


MIGRATIONS = [
    "ALTER TABLE users RENAME pin TO code; ALTER TABLE users RENAME TO people",
    "ALTER TABLE users RENAME pin TO old_pin; ALTER TABLE users ADD pin",
    "CREATE TABLE archive AS SELECT * FROM users",
    "CREATE TABLE vault AS SELECT * FROM keys",
    "ALTER TABLE keys RENAME TO vault",
]


@pytest.mark.parametrize("migration", MIGRATIONS)
@pytest.mark.parametrize("others", ["kept", "damaged too"])
def test_what_was_excluded_and_renamed_stays_on_the_device(synced, migration, others):
    synced.kill()
    synced.app.run(
        "CREATE TABLE users(id INTEGER PRIMARY KEY, name, pin); CREATE TABLE keys(a, b);"
        f"INSERT INTO users VALUES (1, 'Ann', '{SECRET}'); INSERT INTO keys VALUES (1, '{SECRET}')"
    )
    synced.start(rules=RULES)
    synced.settle()
    synced.app.run(migration)
    synced.settle()
    synced.kill()
    before = check(synced.app.path, RULES, synced.config.state).tables
    damage(synced, "zeroed")
    if others != "kept":
        for file in synced.config.state.parent.glob("agent.state.*"):
            file.write_bytes(b"")
    verdicts = check(synced.app.path, RULES, synced.config.state).tables
    synced.sent.clear()
    for _ in range(2):
        synced.start()
        synced.settle()
    assert not any(SECRET.encode() in message.payload for message in synced.sent)
    promised = {synced.synced_as(each.table) for each in verdicts if each.syncs}
    assert {batch["source_table"] for batch in synced.batches()} == promised
    assert others != "kept" or verdicts == before


def test_a_file_of_a_newer_agent_is_refused_and_left_alone(synced):
    synced.kill()
    with closing(sqlite3.connect(synced.config.state)) as connection:
        connection.executescript(f"DROP TABLE queue; PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(DeviceError, match="use a newer agent"):
        State(synced.config.state).open()
    assert not set_aside(synced).exists()
