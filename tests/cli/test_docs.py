"""The manual keeps up with the commands, the routes, the causes and the alerts."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from tests.api.test_openapi import DOCUMENT
from tests.cli.test_every_route import names_of
from tidegate.diagnosis.models import Cause
from tidegate.ui.cli.main import app

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_every_command_is_in_the_manual():
    names = [name for name in names_of(get_command(app)) if not name.startswith("run ")]
    assert [name for name in names if not re.search(f"`{name}[` ]", page("reference/cli.md"))] == []


def test_every_route_is_in_the_manual():
    paths = [path.removeprefix("/api/v1") for path in DOCUMENT["paths"] if "/api/" in path]
    listed = set(re.findall(r"[A-Z] (/\S+?)`", page("reference/api.md")))
    assert {path.replace("{lineage_id}", "{id}") for path in paths} == listed


def test_every_cause_and_alert_is_in_the_runbook():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "compose" / "alerts.yml").read_text())
    assert alerts
    assert [
        name for name in (*Cause, *alerts) if f"`{name}`" not in page("how-to/runbook.md")
    ] == []


@pytest.mark.parametrize("name", ["reference/cli.md", "how-to/runbook.md"])
def test_the_commands_that_the_manual_shows_exist_with_their_options(name):
    lines = re.findall(r"(?:^|`|\$ )tidegate ([^`#|\n]+)", page(name), re.MULTILINE)
    assert lines
    for line in lines:
        command, words = get_command(app), line.split()
        while hasattr(command, "commands") and words and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, line
