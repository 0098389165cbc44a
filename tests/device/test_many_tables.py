"""A database with many tables, of which few are written."""

from tests.device.application import fill
from tidegate.device.capture.capture import Capture

NAMES = [f"t{n}" for n in range(30)]


def test_only_a_written_table_is_read(rig, monkeypatch):
    for name in NAMES:
        rig.app.run(f"CREATE TABLE {name}(id INTEGER PRIMARY KEY, v); {fill(name, 2)}")
    rig.start()
    rig.settle()
    read, original = set(), Capture.find_changed
    monkeypatch.setattr(
        Capture, "find_changed", lambda c, *rest: read.add(c.lineage.name) or original(c, *rest)
    )

    rig.app.run("INSERT INTO t7 VALUES (3, 'new'); DELETE FROM t9")
    rig.settle()

    assert read == {"t7"}  # The journal has all that a delete needs.
    assert [len(rig.cloud.mirror[name]) for name in ("t7", "t8", "t9")] == [3, 2, 0]


def test_a_step_passes_over_idle_tables_and_still_proves_them_complete(rig, monkeypatch):
    for name in NAMES:
        rig.app.run(f"CREATE TABLE {name}(id INTEGER PRIMARY KEY, v); {fill(name, 2)}")
    rig.start()
    rig.settle()
    rig.wait(15)
    lineages = rig.agent._tables.lineages
    visited, original, before = set(), Capture.read_changes, lineages["t8"].shares.through
    monkeypatch.setattr(
        Capture, "read_changes", lambda c: visited.add(c.lineage.name) or original(c)
    )

    rig.app.run("INSERT INTO t7 VALUES (3, 'new')")
    rig.sync()

    assert visited == {"t7"}
    assert lineages["t8"].shares.through == lineages["t7"].shares.through > before
