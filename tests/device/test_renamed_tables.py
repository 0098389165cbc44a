"""A table that the application renames goes on in the same mirror and the same record."""

import json

import pytest

from tests.device import replacing
from tidegate.device.settings.config import AgentSettings
from tidegate.device.settings.selection import Rules, TableRule

SHAPE = "(id INTEGER PRIMARY KEY, cents, card)"
RENAME = "ALTER TABLE payments RENAME TO tenders"
REBUILD = (
    f"CREATE TABLE tenders{SHAPE}; INSERT INTO tenders SELECT * FROM scratch; DROP TABLE scratch"
)


@pytest.fixture
def till(rig):
    rig.app.run(f"CREATE TABLE payments{SHAPE}; INSERT INTO payments(cents) VALUES (5), (5)")
    rig.sync()
    return rig


def record(rig):
    return sorted((e.values["id"], e.life.ended_by or "") for e in rig.cloud.record("payments"))


def row_numbers(rig):
    return {each.life.row for each in rig.cloud.record("payments")}


@pytest.mark.parametrize("agent", ["running", "paused", "offline", "stopped", "state lost"])
def test_each_row_stays_the_row_that_it_was(till, agent):
    before = row_numbers(till)
    if agent == "paused":
        till.pause("payments")
        till.wait(1)
    till.set_online(agent != "offline")
    if agent in ("stopped", "state lost"):
        till.kill()
    if agent == "state lost":
        till.config.state.unlink()
    till.app.run(
        f"{RENAME}; DELETE FROM tenders WHERE id = 2; INSERT INTO tenders(cents) VALUES (5)"
    )
    till.wait(3)
    till.set_online(True)
    till.resume("payments")
    till.sync()

    assert record(till) == [(1, ""), (2, ""), (2, "delete")]
    assert before < row_numbers(till)
    assert list(till.cloud.lineages) == ["payments"]
    assert till.cloud.lineages["payments"].gaps == [] and not till.agent.problems
    assert till.epochs("payments") == 1 + (agent == "state lost")


def test_the_status_has_the_name_that_it_has_now(till):
    for old, new, told in [("payments", "a", "a"), ("a", "b", "b"), ("b", "payments", None)]:
        till.app.run(f"ALTER TABLE {old} RENAME TO {new}")
        till.sync()
        last = [json.loads(each.payload) for each in till.sent if b"request_kind" in each.payload]
        (table,) = last[-1]["tables"]
        assert (table["source_table"], table.get("renamed_to")) == ("payments", told)


def test_it_goes_on_through_a_rebuild_under_its_new_name(till):
    before = row_numbers(till)
    for step in (RENAME, "ALTER TABLE tenders RENAME TO scratch", REBUILD):
        till.app.run(step)
        till.sync()
    assert (list(till.cloud.lineages), row_numbers(till)) == (["payments"], before)


def test_a_restore_to_before_the_rename_doubles_nothing(till):
    before, backup = row_numbers(till), till.app.path.with_suffix(".backup")
    replacing.back_up(till.app.path, backup)
    till.app.run(f"{RENAME}; DELETE FROM tenders WHERE id = 1")
    till.sync()
    replacing.RESTORES[0](till.app, backup)
    till.sync()
    assert (record(till), row_numbers(till)) == ([(1, ""), (2, "")], before)


def test_a_table_that_only_looks_the_same_is_another_table(till):
    till.app.run(f"DROP TABLE payments; CREATE TABLE tenders{SHAPE}")
    till.app.run("INSERT INTO tenders(cents) VALUES (7)")
    till.sync()
    assert record(till) == [(1, ""), (2, "")]
    assert till.cloud.rows("tenders") == [{"id": 1, "cents": 7, "card": None}]


def test_a_database_that_never_had_the_old_name_is_told_it(till, tmp_path):
    (tmp_path / "agent.toml").write_text('[tables.tenders]\nrenamed_from = "payments"\n')
    till.kill()
    till.config.state.unlink()
    replacing.start_afresh(till.app)
    till.app.run(f"CREATE TABLE tenders{SHAPE}; INSERT INTO tenders(cents) VALUES (5)")
    till.start(rules=AgentSettings(tmp_path / "agent.toml", {}).rules)
    till.sync()
    assert record(till) == [(1, ""), (1, "replacement"), (2, "replacement")]
    assert list(till.cloud.lineages) == ["payments"]


def test_a_new_table_with_the_old_name_takes_the_mirror(till):
    till.app.run(RENAME)
    till.sync()
    till.app.run(f"CREATE TABLE payments{SHAPE}")
    till.sync()
    assert record(till) == [(1, "delete"), (2, "delete")]
    assert len(till.cloud.rows("tenders")) == 2


@pytest.mark.parametrize("name", ["payments", "tenders"])
def test_a_list_of_tables_may_have_either_name(till, name):
    till.set_online(False)
    till.app.run("INSERT INTO payments(cents) VALUES (9)")
    till.wait(2)
    till.app.run(f"DELETE FROM payments WHERE id = 3; {RENAME}; INSERT INTO tenders(id) VALUES (4)")
    till.start(rules=Rules(include_tables=[name]))
    till.set_online(True)
    till.sync()
    assert record(till) == [(1, ""), (2, ""), (3, "delete"), (4, "")]


@pytest.mark.parametrize("name", ["payments", "tenders"])
@pytest.mark.parametrize("what", ["table", "column"])
def test_an_exclusion_under_either_name_holds_also_for_what_is_queued(till, name, what):
    till.app.run(RENAME)
    till.sync()
    till.set_online(False)
    till.app.run("UPDATE tenders SET card = 'secret'")
    till.wait(2)
    column = Rules(tables=[TableRule(name, exclude_columns=["card"])])
    for _ in range(2):
        till.start(rules=column if what == "column" else Rules(exclude_tables=[name]))
        till.set_online(True)
        till.settle()
    assert not any(b"secret" in message.payload for message in till.sent)
