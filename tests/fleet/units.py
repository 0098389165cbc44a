"""Units that enrol: the real agent, and one that a test speaks for."""

import json
import secrets
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import httpx
import psycopg

from tests.device.broker import AGENT
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice
from tidegate.topics.mqtt import Up
from tidegate.wire.requests import password_hash


def new_token(source, **options):
    body = {"name": "image", "source": source.name, "max_uses": 10} | options
    return source.call("POST", "/enrolment-tokens", body)


def ask(source, token, name, key=None):
    return httpx.post(
        f"{source.endpoints.api_url}/enrol",
        json={"name": name, "key": key or secrets.token_hex(32)},
        headers={"Authorization": f"Bearer {token['token']}"},
        trust_env=False,
        timeout=60,
    )


def is_let_in(endpoints, account):
    """Whether the broker has the account with this password, which takes no MQTT client."""
    url = httpx.URL(endpoints.broker_admin_url).copy_with(userinfo=b"", path="/api/whoami")
    login = account["username"], account["password"]
    return (
        "not management user"
        in httpx.get(url, auth=login, trust_env=False, timeout=60).text.lower()
    )


def wait_rotated(source, name):
    path = f"/sources/{source.name}/devices/{name}"
    wait_until(lambda: not source.call("GET", path)["rotation_requested_at"], f"{name} is pending")


class Unit:
    """A copy of one image: an application's database, and the agent with a token."""

    def __init__(self, source, folder, token, rows=1, name="aa:bb"):
        folder.mkdir()
        self.folder, broker = folder, urlsplit(source.endpoints.mqtt_url)
        (folder / "token").write_text(f"{token['token']}\r\n")
        (folder / "serial").write_text(f"{name}\0")
        (folder / "agent.toml").write_text(
            'db = "app.db"\nstate = "state"\nenrol_token_file = "token"\nname_file = "serial"\n'
            f'enrol_url = "{source.endpoints.api_url}"\nmqtt_url = "mqtt://127.0.0.1:{broker.port}"\n'
        )
        with closing(sqlite3.connect(folder / "app.db")) as app, app:
            app.execute("CREATE TABLE t (id INTEGER PRIMARY KEY)")
            app.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(rows)])

    @property
    def credentials(self):
        return json.loads((self.folder / "state.credentials").read_text())

    def write(self, script):
        with closing(sqlite3.connect(self.folder / "app.db", timeout=60)) as app:
            app.executescript(script)

    def sync(self, *flags, timeout=60):
        command = [*AGENT, "run", "--config=agent.toml", "--once", f"--timeout={timeout}", *flags]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.stderr.splitlines()[-1]

    @contextmanager
    def running(self, *flags):
        """Run the agent, with its log in `stderr`. The block ends as in a power cut."""
        command = [*AGENT, "run", "--config=agent.toml", *flags]
        with (
            (self.folder / "stderr").open("a") as log,
            subprocess.Popen(command, cwd=self.folder, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                process.kill()


class ScriptedUnit:
    """It enrols and says that it can rotate. It answers only what the test tells it to."""

    def __init__(self, source, token, name):
        self.source, self.name, self.key = source, name, secrets.token_hex(32)
        self.account = ask(source, token, name, self.key).json() | {"name": name}
        self.next_account = self.account | {"password": secrets.token_hex(24)}
        self.say(Up.REQUEST, request_kind="status", answers=["log", "rotate"])
        path = f"/sources/{source.name}/devices/{name}"
        wait_until(lambda: source.call("GET", path)["can_rotate"], f"{name} is not heard")

    def say(self, channel, **fields):
        device = ScriptedDevice(self.source.endpoints.mqtt_url, self.account)
        device.connect()
        device.publish({"format_version": 1, **fields}, channel)
        device.disconnect()

    def request_rotation(self):
        """Have an operator ask for a rotation, and return its `request_id`."""
        self.source.call("POST", f"/sources/{self.source.name}/rotations", {"device": self.name})
        query = """
            SELECT r.id FROM tidegate.rotations r JOIN tidegate.devices d ON d.id = r.device_id
            JOIN tidegate.sources s ON s.id = d.source_id WHERE s.name = %s AND d.name = %s"""
        with psycopg.connect(self.source.endpoints.postgres_dsn) as db:
            return db.execute(query, [self.source.name, self.name]).fetchone()[0].hex

    def offer(self, request_id):
        hashed = password_hash(self.next_account["password"], b"salt")
        self.say(Up.VERIFY, request_id=request_id, password_hash=hashed)
