"""What the agent lets the cloud write. tests/pipeline/test_publications.py has the real cloud."""

import json
import zlib

import pytest

from tests.device.application import query, table_names
from tidegate.device.errors import DeviceError
from tidegate.device.link.messages import RECEIPT, STATUS
from tidegate.device.settings.config import AgentSettings
from tidegate.wire.releases import Answer

TABLE = {
    "name": "prices",
    "columns": [["sku", "integer"], ["name", "text"]],
    "key": [0],
    "whole": True,
}
CHUNK = {"publication": "p", "edition": "e", "release": 1, "tables": [TABLE]}
CHUNK |= {"parts": [[0, "put", [[1, "tea"]]]]}


def send(rig, chunk, request_id=None):
    """Answer the agent's last report with a chunk."""
    sent = [json.loads(payload) for channel, payload in rig.sent if channel == STATUS]
    last = [each for each in sent if each["request_kind"] == "receive"][-1]
    packed = zlib.compress(json.dumps(chunk).encode())
    rig.tell((RECEIPT, Answer(request_id or last["request_id"], chunk=packed).encode()))
    rig.wait(2)


@pytest.fixture
def receiving(rig):
    rig.app.run("CREATE TABLE sales (sku INTEGER PRIMARY KEY)")
    rig.start(receive_tables=["prices"])
    rig.wait(1)
    return rig


@pytest.mark.parametrize(
    "change",
    [
        {"tables": [TABLE | {"name": "sales"}]},
        {"tables": [TABLE | {"columns": [["sku", "integer); DROP TABLE sales; --"]]}]},
        {"tables": [TABLE | {"key": ["0)"]}]},
        {"tables": [TABLE | {"whole": False}]},
        {"parts": [[1, "put", []]]},
        {"parts": [[0, "put", [[1], [2, "tea", 3]]]]},
        {"base": "another"},
    ],
)
def test_a_chunk_that_is_not_allowed_or_does_not_fit_writes_nothing(receiving, change):
    send(receiving, CHUNK | change)
    send(receiving, CHUNK, request_id="an earlier one")
    assert table_names(receiving.app.path) == ["sales"]
    assert query(receiving.app.path, "SELECT * FROM sales") == []
    send(receiving, CHUNK)
    assert query(receiving.app.path, "SELECT * FROM prices") == [{"sku": 1, "name": "tea"}]


@pytest.mark.parametrize("journal_mode", ["wal", "delete"])
def test_a_table_without_the_key_is_left_alone(receiving):
    receiving.app.run("CREATE TABLE prices (sku, name); INSERT INTO prices VALUES (7, 'mine')")
    send(receiving, CHUNK)
    assert "has no PRIMARY KEY or UNIQUE" in receiving.agent.receive_problems[0]
    assert query(receiving.app.path, "SELECT * FROM prices") == [{"sku": 7, "name": "mine"}]


@pytest.mark.parametrize("name", ["*", "sqlite_master", "_tidegate_received"])
def test_receive_tables_takes_only_names_of_the_applications_tables(name):
    with pytest.raises(DeviceError, match="receive_tables must be"):
        AgentSettings(None, {"receive_tables": [name]})


def test_a_table_in_another_file_does_not_stop_its_namesake_from_being_sent():
    flags = {"db": "app.db", "state": "state", "receive_tables": ["Prices"]}
    for other, is_received in (
        ({}, True),
        ({"receive_db": "./app.db"}, True),
        ({"receive_db": "b"}, False),
    ):
        assert AgentSettings(None, flags | other).config().rules.receives("prices") == is_received
