"""A table that the application empties, in a database that stays the same file."""

import pytest

from tests.device.application import fill
from tests.device.test_generations import CREATE, KEPT, REBUILD, outcome, pairs

AGENTS = ["sees each step", "sees the end", "stopped"]
OLD = [(n, f"row {n}") for n in range(1, 6)]
NEW = [(1, "new"), (2, "new")]
REFILL = "INSERT INTO t(v) VALUES ('new'), ('new')"


def start(rig, create=CREATE, **config):
    rig.app.run(f"{create}; {fill('t', 5)}")
    rig.start(**config)
    rig.sync()


def run(rig, steps, agent):
    if agent == "stopped":
        rig.kill()
    for step in steps:
        rig.app.run(step)
        if agent == "sees each step":
            rig.wait(6)
    if agent == "stopped":
        rig.start()
    rig.wait(12)
    rig.settle()


DROP = f"DROP TABLE t; {CREATE}"


def record(rig):
    return pairs(each.values for each in rig.cloud.record("t"))


@pytest.mark.parametrize(
    ("empty", "agent"),
    [*(("DELETE FROM t", each) for each in AGENTS), (DROP, "sees each step")],
)
@pytest.mark.parametrize("before", ["SELECT 1", "DELETE FROM t WHERE id < 3"])
def test_keys_that_begin_again_are_other_rows(rig, before, empty, agent):
    start(rig, rules=KEPT)
    run(rig, [before], "sees each step")
    run(rig, [empty, REFILL], agent)
    assert pairs(rig.cloud.rows("t")) == sorted(OLD + NEW)
    assert (outcome(rig), rig.cloud.lineages["t"].gaps) == ((1, []), [])


def test_a_vacuum_that_renumbers_rows_is_a_gap_and_destroys_nothing(rig):
    start(rig, "CREATE TABLE t(id, v)", rules=KEPT)
    run(rig, ["DELETE FROM t WHERE id < 3", "VACUUM"], "sees each step")
    assert set(record(rig) + outcome(rig)[1]) == set(OLD)
    assert [gap.cause for gap in rig.cloud.lineages["t"].gaps] == ["journal_broken"]


@pytest.mark.parametrize(
    "steps",
    [
        ["UPDATE t SET v = 'changed' WHERE id = 1", "DELETE FROM t WHERE id = 5"],
        ["DELETE FROM t", "INSERT INTO t VALUES (6, 'next')"],
        ["DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 'row 1')"],
        ["ALTER TABLE t ADD w DEFAULT 1; DELETE FROM t WHERE id = 5"],
    ],
)
def test_routine_in_kept_history_is_no_generation(rig, steps):
    start(rig, rules=KEPT)
    run(rig, steps, "sees each step")
    assert outcome(rig) == (1, [])
    assert rig.cloud.lineages["t"].open_gaps == []


@pytest.mark.parametrize("agent", ["sees the end", "stopped"])
@pytest.mark.parametrize("then", ["SELECT 1", "ALTER TABLE t ADD w"])
def test_a_table_that_is_made_again_without_its_rows_leaves_them_in_the_record(rig, then, agent):
    start(rig)
    run(rig, [DROP, then], agent)
    assert (record(rig), rig.cloud.rows("t")) == (OLD, [])


def test_one_that_is_also_filled_unseen_leaves_them_in_history_with_a_gap(rig):
    start(rig)
    run(rig, [DROP, REFILL], "stopped")
    assert outcome(rig) == (1, OLD)
    assert [gap.cause for gap in rig.cloud.lineages["t"].gaps] == ["journal_broken"]


@pytest.mark.parametrize("step", ["DELETE FROM t", f"DELETE FROM t WHERE id < 5; {REBUILD}"])
def test_what_the_application_deletes_is_not_displaced(rig, step):
    start(rig)
    run(rig, [step], "stopped")
    assert outcome(rig) == (1, [])


def test_a_rebuild_that_retypes_every_value_goes_to_no_history(rig):
    start(rig)
    run(rig, [REBUILD.replace(", v)", ", v REAL)").replace("SELECT *", "SELECT id, id")], "stopped")
    assert outcome(rig) == (1, [])


def test_turning_keep_history_off_leaves_the_pruned_rows_in_history(rig):
    rules = rig.config.rules
    start(rig, rules=KEPT)
    run(rig, ["DELETE FROM t WHERE id < 3"], "sees each step")
    rig.start(rules=rules)
    rig.sync()
    assert outcome(rig) == (1, OLD[:2])
