import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tidegate.device.queue import state
from tidegate.device.queue.lineage import LocalLineage
from tidegate.device.queue.state import FORMAT_VERSION, State, StateError

RELEASED = Path(__file__).parents[1] / "release/55d2db8/gateway/state.db"


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copy(RELEASED, tmp_path / "state.db"))


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def test_a_released_file_is_upgraded_in_place_to_what_a_new_one_has(released, tmp_path):
    kept = "SELECT lineage, seq, body FROM queue"
    queued = query(released, kept)
    for path in (released, tmp_path / "new.db"):
        with closing(State(path)) as opened:
            opened.open()
        assert query(path, "PRAGMA user_version") == [(FORMAT_VERSION,)]
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    assert query(released, schema) == query(tmp_path / "new.db", schema)
    assert queued and query(released, kept) == queued


def test_reading_an_older_file_leaves_its_format(released):
    with closing(State(released, read_only=True)) as opened:
        assert len(LocalLineage.load_all(opened)) == len(query(released, "SELECT * FROM lineages"))
    assert query(released, "PRAGMA user_version") == [(1,)]


def test_a_step_that_fails_changes_nothing(released, monkeypatch):
    broken = "CREATE TABLE half(a); SELECT * FROM missing;"
    monkeypatch.setitem(state._QUERIES, f"upgrade_{FORMAT_VERSION}", broken)
    with pytest.raises(StateError, match="missing"):
        State(released).open()
    assert query(released, "PRAGMA user_version") == [(1,)]
    assert not query(released, "SELECT * FROM sqlite_master WHERE name = 'half'")
