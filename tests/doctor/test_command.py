"""`tidegate doctor` with no server to talk to."""

import json
import socket
import subprocess

import pytest

from tests.deploy.roles import PATH

SECRET = "hunter2"


@pytest.fixture
def nowhere():
    """Settings that name a port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        yield {
            "POSTGRES_DSN": f"postgresql://tidegate:{SECRET}@{address}/tidegate",
            "KAFKA_BOOTSTRAP": address,
            "KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT",
            "KAFKA_SASL_USERNAME": "tidegate",
            "KAFKA_SASL_PASSWORD": SECRET,
            "MQTT_URL": f"mqtt://tidegate:{SECRET}@{address}",
            "BROKER_ADMIN_URL": f"http://tidegate:{SECRET}@{address}",
        }


def doctor(settings, *arguments):
    variables = {"PATH": PATH} | {f"TIDEGATE_{name}": value for name, value in settings.items()}
    command = ["tidegate", "doctor", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def test_each_server_that_is_down_is_reported_with_its_cause_and_no_password(nowhere):
    done = doctor(nowhere, "--json")
    assert (done.returncode, done.stderr) == (6, "")
    reports = json.loads(done.stdout)
    assert [report["server"] for report in reports] == ["postgres", "kafka", "rabbitmq"]
    for report in reports:
        (finding,) = report["findings"]
        assert not report["reachable"]
        assert "Connection refused" in finding["problem"]
        assert "TIDEGATE_" in finding["fix"]
    assert SECRET not in done.stdout


@pytest.mark.parametrize("password", [f"a@{SECRET}", f"{SECRET}/a", f"{SECRET}%zz"])
def test_a_password_that_breaks_the_url_is_not_quoted(nowhere, password):
    dsn = nowhere["POSTGRES_DSN"].replace(SECRET, password)
    done = doctor(nowhere | {"POSTGRES_DSN": dsn})
    assert done.returncode == 2
    assert "TIDEGATE_POSTGRES_DSN" in done.stderr
    assert SECRET not in done.stdout + done.stderr
