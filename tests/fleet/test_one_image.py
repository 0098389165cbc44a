"""Fifty real agents from one image, by the steps of docs/how-to/fleet.md."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import trustme

from tidegate.local.ports import free_port, is_free
from tidegate.local.waiting import wait_until

UNITS = [f"gw-{number:02}" for number in range(50)]
PAGE = (Path(__file__).parents[2] / "docs/how-to/fleet.md").read_text()


def start(cleanup, command, **options):
    process = cleanup.enter_context(subprocess.Popen(command, **options))
    cleanup.callback(process.kill)
    return process


@pytest.fixture
def https_api(stack, tmp_path):
    """The port of a second API process, whose certificate `ca.pem` vouches for."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    pair = tmp_path / "api.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pair)
    settings = {"API_PORT": port, "API_CERT_FILE": pair, "API_KEY_FILE": pair}
    environment = os.environ | stack.endpoints.server_environment()
    environment |= {f"TIDEGATE_{name}": str(value) for name, value in settings.items()}
    with ExitStack() as cleanup:
        start(cleanup, [sys.executable, "-m", "tidegate", "run", "api"], env=environment)
        wait_until(lambda: not is_free(port), "the API does not listen")
        yield port


def make_image(cli, source, folder, api_port):
    folder.mkdir()
    token = cli.out("enrolment-tokens create image --uses=50 --imported-only --source", source.name)
    (folder / "enrol-token").write_text(f"{token}\n")
    cli.run("devices bundle", folder / "tidegate-device")
    config = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]
    config = re.sub(r'"/\S*/', '"', config)
    config = re.sub('https://[^"]*', f"https://127.0.0.1:{api_port}", config)
    broker = f"mqtt://127.0.0.1:{urlsplit(source.endpoints.mqtt_url).port}"
    config = re.sub('mqtts://[^"]*', broker, config)
    (folder / "agent.toml").write_text(f'{config}ca_file = "../ca.pem"\nstatus_interval = 5\n')
    write(folder, "CREATE TABLE readings (id INTEGER PRIMARY KEY, celsius REAL)")
    write(folder, "INSERT INTO readings VALUES (1, 20.5)")


def write(folder, statement):
    with closing(sqlite3.connect(folder / "app.db", timeout=60)) as app, app:
        app.execute(statement)


def test_fifty_units_enrol_and_why_names_the_three_that_are_broken(
    cli, source, db, tmp_path, https_api
):
    lines = [f"{name};{'Oslo' if name < 'gw-02' else 'Bergen'}" for name in UNITS]
    (tmp_path / "fleet.csv").write_text("\r\n".join(["Name;Site", *lines]), "utf-8-sig")
    cli.run("devices import --for-enrolment --source", source.name, tmp_path / "fleet.csv")
    make_image(cli, source, tmp_path / "image", https_api)

    def problems():
        told = cli.json("why", source.name, status=None)
        return {each["cause"]: each["names"] for each in told["problems"]}

    assert list(problems()) == ["not_enrolled"]
    with ExitStack() as cleanup:
        agents = {}
        for name in UNITS:
            unit = shutil.copytree(tmp_path / "image", tmp_path / name)
            (unit / "device-name").write_text(f"{name}\0")
            command = [sys.executable, "-I", "tidegate-device", "run", "--config=agent.toml"]
            agents[name] = start(cleanup, command, cwd=unit, stderr=subprocess.DEVNULL)
        source.approve("readings")
        wait_until(lambda: len(source.mirror("readings")) == 50, problems, 200, 0.5)
        wait_until(lambda: not problems(), problems, step=0.5)
        verified = cli.json("verify --label=site=Oslo", source.name)
        assert [(each["device"], each["equal"]) for each in verified] == [
            *(("gw-00", True), ("gw-01", True))
        ]

        source.set_policy(offline_after_seconds=15, materialization_failure_limit=1)
        agents["gw-07"].kill()
        db.execute("ALTER TABLE readings ADD CHECK (celsius < 100)")
        write(tmp_path / "gw-21", "INSERT INTO readings VALUES (2, 999)")
        write(tmp_path / "gw-42", "ALTER TABLE readings ADD humidity REAL")
        write(tmp_path / "gw-42", "INSERT INTO readings VALUES (2, 21, 40)")

        expected = {"breaker_tripped": ["gw-21"], "offline": ["gw-07"], "in_review": ["gw-42"]}
        wait_until(lambda: list(problems().items()) == list(expected.items()), problems, step=0.5)
        assert "$ tidegate reviews approve" in cli.out("why", source.name, status=1)
