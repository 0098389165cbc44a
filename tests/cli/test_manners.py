"""What all commands have in common: errors, exit statuses, asking first, and inert output."""

import json
import os
import socket
import subprocess
import sys
import zipfile

import pytest

from tests.cli.terminal import Terminal
from tests.pipeline.helpers import drained, rows
from tidegate.local import StackError
from tidegate.topics.mqtt import Up
from tidegate.ui.cli import session
from tidegate.ui.cli.commands import up

NASTY = "\x1b]0;x\x07[red]\x9b\u202e\u2028/../?"
SPELT = r"\x1b]0;x\x07[red]\x9b\u202e\u2028/../?"


def program(entry, *words, **environment):
    code = f"from tidegate.ui.cli.main import {entry}; {entry}()"
    command = [sys.executable, "-c", code, *words]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, input=""
    )


def test_a_server_that_is_down_is_one_line():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        for command in ("lineages list --json", "events watch", "tui"):
            said = Terminal(url, "tg_secret").error(command, status=6)
            assert said.startswith(f"cannot reach the API at {url}: ") and "refused" in said


@pytest.mark.parametrize(
    ("url", "token", "status", "said"),
    [
        ("localhost:80", "t", 6, "TIDEGATE_API_URL must look like"),
        ("http://me:secret@localhost", "t", 6, "with no login in it"),
        ("http://localhost", "", 5, "set TIDEGATE_API_TOKEN too"),
        ("http://localhost", "secret\nx", 5, "does not hold a token"),
        ("", "", 6, "no `tidegate up` is running on"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(tmp_path, url, token, status, said):
    terminal = Terminal(url, token)
    terminal.environment["TIDEGATE_DATA_DIR"] = str(tmp_path)
    line = terminal.error("sources list", status=status)
    assert said in line and "secret" not in line


def test_with_no_settings_it_finds_the_local_stack_and_its_broker(stack, source, name):
    local = Terminal(None, None)
    local.environment["TIDEGATE_DATA_DIR"] = str(stack.data_dir)
    port = stack.endpoints.mqtt_url.rpartition(":")[2]
    assert f" --mqtt-url=mqtt://127.0.0.1:{port} " in local.out("devices add", name)


def test_each_kind_of_refusal_has_its_exit_status(cli, stack, source):
    url = stack.endpoints.api_url
    reader = Terminal(f"{url}/api/v1/", cli.out("tokens create r --source", source.name))
    assert reader.json("sources show", source.name)["name"] == source.name
    assert reader.error("sources disable", source.name, status=5) == "this token is read-only"
    assert Terminal(url, "tg_wrong").error("events watch", status=5) == (
        "the token is unknown, expired or revoked: check TIDEGATE_API_TOKEN"
    )
    assert cli.error("why nowhere/d", status=3) == "there is no source nowhere"
    assert cli.error("lineages show a/b/c", status=3) == "there is no lineage a/b/c"
    assert "already" in cli.error("sources create", source.name, status=4)
    assert cli.error("policy set", source.name, "cap=1", status=2) == "cap: there is no such field"
    assert "names no event" in cli.error("events watch --type=pased", status=2)
    assert "cannot be sent" in cli.error("lineages list --table", "\udcff", status=2)
    for command in (
        "why plant readings",
        "reviews approve",
        "reviews approve 1 2 --ignore=x",
        f"reviews approve 1 --source={source.name}",
        "lineages reset-materialization",
        "lineages reset-materialization 1 --source=s",
        "sources metrics s --from=yesterday",
    ):
        cli.error(command, status=2)


def test_a_misspelt_source_does_not_pass_for_one_with_nothing_wrong(cli):
    for command in (
        *(f"{noun} list" for noun in ("lineages", "reviews", "controls", "dead-letters", "tokens")),
        *("events list", "events watch", "reviews observations", "controls resync"),
        *("reviews approve --all", "lineages reset-materialization --all"),
        *("dead-letters retry --all", "dead-letters delete --all"),
    ):
        assert cli.error(command, "--source=nowhere", status=3) == "there is no source nowhere"
    assert "is not a name" in cli.error("lineages list --source=../tokens", status=2)
    assert cli.error("events watch --device=plant/pump-1", status=2) == (
        "give the two apart: --source plant --device pump-1"
    )


def test_a_name_cannot_reach_another_route(cli, source, name):
    source.account("device-1")
    for sly in (f"{source.name}/devices/device-1", f"{source.name}?purge=true", ".."):
        assert "is not a name" in cli.error("sources delete --yes", sly, status=2)
    assert cli.json("devices show", name)["deleted_at"] is None


def test_nothing_is_destroyed_without_a_yes(cli, source, device, name, monkeypatch):
    device.send("t", rows(1, 2))
    device.publish(b"junk")
    device.status()
    token = cli.json("tokens create t --source", source.name)["id"]
    harmful = [
        f"sources delete {source.name}",
        *(f"devices {verb} {name}" for verb in ("rotate", "revoke", "delete")),
        f"lineages delete {name}/t",
        f"lineages discard-staged --force {name}/t",
        f"dead-letters delete --all --source={source.name}",
        f"tokens revoke {token}",
    ]
    before = source.items("/audit")
    for command in harmful:
        assert cli.error(command, status=2).endswith("Add --yes to go ahead")
    assert "--force" in cli.error("lineages discard-staged --yes", f"{name}/t", status=4)
    monkeypatch.setattr(session, "is_interactive", lambda: True)
    for command in harmful:
        cli.run(command, typed="\n", status=1)
    assert source.items("/audit") == before

    asked = cli.run(f"lineages discard-staged --force {name}/t", typed="y\n").stderr
    assert f"This will discard 2 staged rows of {name}/t, for good. Go ahead?" in asked
    assert source.lineage("t")["staged_rows"] == 0


def test_a_device_s_text_stays_text(cli, source, device, name):
    device.send(NASTY, [{"id": 1, NASTY: NASTY}])
    status = {"format_version": 1, "request_kind": "status"}
    device.publish(NASTY.encode())
    device.publish(status | {"tables": [{"source_table": "u", "capture_error": NASTY}]}, Up.REQUEST)
    cli.why(name, "capture_broken")
    review, lineage = source.review(NASTY)["id"], f"{name}/{NASTY}"
    (letter,) = source.items("/dead-letters")

    def check(command, *words):
        shown = cli.run(command, *words, status=None).output
        assert SPELT in shown and shown.replace("\n", "").isprintable(), shown

    check("why", name)
    check("why", lineage)
    check("reviews show", review)
    check("reviews list --source", source.name)
    check("lineages list --source", source.name)
    check("lineages staged-rows", lineage)
    check("lineages delete", lineage)
    check("lineages pause", lineage, "--reason", NASTY)
    check("lineages resume", lineage)
    check("controls list --source", source.name)
    check("dead-letters show", letter["id"])
    check("reviews approve --all --source", source.name)
    drained(source, device, NASTY)
    check("lineages mirror-rows", lineage)
    check("lineages show", lineage)
    check("events watch --after=0 --count=1 --source", source.name)
    check("audit --source", source.name)
    exact = cli.run("lineages mirror-rows --json", lineage).stdout
    assert exact.isascii() and json.loads(exact)[0]["row"] == {"id": 1, NASTY: NASTY}


def test_a_log_that_up_quotes_stays_text(monkeypatch):
    def failing(folder):
        raise StackError(f"postgres.log ends:\nFailing row contains ({NASTY})")

    monkeypatch.setattr(up, "read_endpoints", failing)
    said = Terminal(None, None).run("up --print-env", status=1).stderr
    assert f"ends:\nFailing row contains ({SPELT})" in said


def test_a_shell_completes_commands_sources_and_devices(cli, source, name):
    source.account("device-1")

    def completions(line):
        asked = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        shell = Terminal(None, None)
        shell.environment = cli.environment | asked | {"_TIDEGATE_COMPLETE": "complete_bash"}
        return shell.out("").split()

    assert completions("tidegate lineages res") == ["resume", "reset-materialization"]
    assert completions(f"tidegate policy show {source.name[:-1]}") == [source.name]
    assert completions(f"tidegate events list --source {source.name[:-1]}") == [source.name]
    assert completions(f"tidegate why {source.name}/d") == [name]


def test_platform_tui_is_the_same_but_with_no_command_it_opens_the_tui(cli):
    assert json.loads(
        program("platform_tui", "tokens", "current", "--json", **cli.environment).stdout
    )
    bare = program("platform_tui", **cli.environment)
    assert (bare.returncode, bare.stderr[:31]) == (2, "error: the TUI needs a terminal")
    assert "Usage: tidegate" in cli.out("")


def test_starting_loads_no_server_s_libraries():
    code = "import sys, tidegate.ui.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"httpx", "textual", "pydantic", "psycopg", "fastapi", "faust", "confluent_kafka"}
    assert heavy.isdisjoint(loaded)


def test_a_bundle_replaces_only_a_bundle(tmp_path):
    offline, path = Terminal(None, None), tmp_path / "agent"
    for _ in range(2):
        assert offline.json("devices bundle", path)["bytes"] == path.stat().st_size
    assert "tidegate_device/cli.py" in zipfile.ZipFile(path).namelist()
    path.write_text("somebody's work")
    assert "not a bundle" in offline.error("devices bundle", path, status=2)
    assert path.read_text() == "somebody's work"
    assert "No such file" in offline.error("devices bundle", tmp_path / "no" / "x", status=1)
