"""`devices logs`, with the real agent and with answers that no agent should give."""

import json

import pytest

from tests.fleet.units import ScriptedUnit, Unit, new_token
from tidegate.errors import Conflict
from tidegate.fleet.logs import read_log
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice

HOSTILE = "t\x1b[2J\nforged"


def test_the_log_has_earlier_runs_and_nothing_that_stays_on_the_device(cli, source, tmp_path):
    token, name = new_token(source), f"{source.name}/aa-bb"
    unit = Unit(source, tmp_path / "unit", token)
    unit.write(f"""
        CREATE TABLE "{HOSTILE}" (id INTEGER PRIMARY KEY, card_number TEXT);
        INSERT INTO "{HOSTILE}" VALUES (1, '4111-1111');
        CREATE TABLE salaries (id INTEGER PRIMARY KEY);""")
    flags = ["--exclude-column=*.card_number", "--exclude-table=salaries"]
    assert unit.sync(*flags).endswith("everything is receipted")

    with unit.running(*flags, "--exclude-table=x_vault*"):
        stderr = unit.folder / "stderr"
        wait_until(lambda: "connected to" in stderr.read_text(), "it does not connect")
        wait_until(lambda: "x_vault" in stderr.read_text(), "it does not warn of the rule")
        printed = cli.run("devices logs", name).stdout
        last = cli.json("devices logs -n 2", name)

    assert printed.count("INFO started, as version") == 2
    assert "everything is receipted" in printed and "a column is not synced" in printed
    assert "t\\x1b[2J\\nforged" in printed and "\x1b" not in printed
    assert "card_number" in stderr.read_text() and "salaries" in stderr.read_text()
    kept = ["card_number", "4111", "salaries", "x_vault", token["token"]]
    kept += [unit.credentials["username"], unit.credentials["password"]]
    assert [each for each in kept if each in printed] == []
    assert (len(last["lines"]), last["has_older"]) == (2, True)
    assert len(source.items("/audit", action="device.read_log")) == 2
    path = f"/sources/{source.name}/devices/aa-bb"
    wait_until(lambda: not source.call("GET", path)["connected"], "it stays connected")
    assert "is not connected, and was last heard at" in cli.error("devices logs", name, status=4)


def test_a_device_that_cannot_send_its_log_gets_a_clear_answer(cli, source):
    source.account("unseen")
    source.device("released").status()
    silent = ScriptedUnit(source, new_token(source), "silent")
    device = ScriptedDevice(source.endpoints.mqtt_url, silent.account)
    device.connect()
    device.publish(
        {"format_version": 1, "request_kind": "status", "answers": ["log"]}, "sync/ingest/request"
    )
    path = f"/sources/{source.name}/devices/silent"
    wait_until(lambda: source.call("GET", path)["connected"], "it is not connected")

    def error(name, status):
        return cli.error("devices logs --timeout=0.2", f"{source.name}/{name}", status=status)

    assert "never been heard from" in error("unseen", 4)
    assert "upgrade the agent" in error("released", 4)
    assert "did not answer for 0.2 s" in error("silent", 6)
    device.disconnect()


def answer(**fields):
    return json.dumps({"format_version": 1, "request_id": "r", **fields}).encode()


def test_the_cloud_holds_an_answer_to_the_bounds():
    lines = [{"at_ms": n, "level": "INFO", "text": str(n) * 5000} for n in range(5)]
    log = read_log("s", "d", answer(lines=lines), 2)
    assert ([each.text for each in log.lines], log.has_older) == (["3" * 1000, "4" * 1000], True)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"lines": [{"at_ms": 2**62, "level": "", "text": ""}]}, "cannot be read"),
        ({"lines": "none"}, "cannot be read"),
        ({"padding": "x" * 64_000}, "more than 64,000 bytes"),
        ({"error": "no"}, "gives no log: no"),
    ],
)
def test_an_answer_that_is_no_log_is_refused(fields, said):
    with pytest.raises(Conflict, match=said):
        read_log("s", "d", answer(**fields), 100)
