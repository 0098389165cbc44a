import logging

import psycopg
import pytest

from tests.device.application import fill
from tests.device.gateway import Gateway
from tests.device.rig import Rig
from tidegate.testing.source import ScratchSource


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


@pytest.fixture
def gateway(stack, tmp_path):
    with (
        ScratchSource(stack.endpoints) as source,
        psycopg.connect(stack.endpoints.postgres_dsn, autocommit=True) as db,
    ):
        db.execute(f"SET search_path = {source.name}")
        gateway = Gateway(source, tmp_path, db)
        yield gateway
        for agent in gateway.agents:
            agent.kill()
        gateway.app.stop()
