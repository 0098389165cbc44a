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
