import logging

import pytest

from tests.device.application import fill
from tests.device.rig import Rig


@pytest.fixture
def journal_mode():
    """A test overrides it by parametrizing this name."""
    return "wal"


@pytest.fixture
def rig(tmp_path, journal_mode, caplog):
    caplog.set_level(logging.INFO, "tidegate.device")
    rig = Rig(tmp_path, journal_mode)
    yield rig
    rig.close()


@pytest.fixture
def synced(rig):
    """A rig whose tables `t` and `other` are mirrored, with three rows each."""
    for table in ("t", "other"):
        rig.app.run(f"CREATE TABLE {table}(id INTEGER PRIMARY KEY, v); {fill(table, 3)}")
    rig.sync()
    rig.sent.clear()
    return rig
