"""The console and a configuration's plan show a retention's reading and rows before it is saved."""

import re

from tests.cli.conftest import cli
from tests.pipeline.helpers import drained
from tests.pipeline.test_time_readings import written
from tests.web.pages import submit
from tests.web.test_access import sign_in

__all__ = ["cli", "sign_in"]

SHOWN = "read as unix_milliseconds, by which 1 of 2 rows would go now"


def test_a_retention_is_shown_before_it_is_saved(source, device, sign_in, cli, tmp_path):
    device.send("t", written("unix_milliseconds", today=0, old=100), keep_history=True)
    source.approve("t")
    drained(source, device)
    exported = cli.run("config export --source", source.name).stdout
    retention = f'[sources.{source.name}.policy.tables.t.retention]\ncolumn = "at"\ndays = 30\n'
    (file := tmp_path / "fleet.toml").write_text(f"{exported}\n{retention}")
    (change,) = cli.json("config plan", file)["changes"]
    assert SHOWN in change["details"][-1]

    session, address = sign_in(), f"/sources/{source.name}?table=t"
    edits = {"retention.column": "at", "retention.days": "30"}
    asked = submit(session, address, "Save the policy", edits)
    assert SHOWN in asked.text
    consent = {"_confirmed": re.search(r'name="_confirmed" value="(\w+)"', asked.text)[1]}
    sooner = submit(session, asked, "Save the policy", consent | {"retention.days": "1"})
    assert "Destroy those rows" in sooner.text
    assert cli.json("policy show", source.name)["tables"] == {}
    saved = submit(session, asked, "Save the policy", consent)
    assert "selected>unix_milliseconds</option>" in saved.text
    assert cli.json("config plan", file)["changes"] == []
