"""Servers that hold what a release left behind, and today's commands run against them."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx

from tests.release import kafka, postgres, recording
from tidegate.local.process import Command
from tidegate.local.waiting import wait_until

_TIDEGATE = (sys.executable, "-P", "-m", "tidegate")
_DOWNTIME_MS = 10 * 60 * 1000


class Upgrade(ExitStack):
    """`servers` is a stack with no roles. The roles that this starts end when it is closed."""

    def __init__(self, servers):
        super().__init__()
        self.endpoints, self._logs = servers.endpoints, servers.data_dir / "logs"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TIDEGATE_")}
        self._environment = inherited | self.endpoints.server_environment()
        self.roles = {}

    def restore(self, release):
        """Load a recording as if it were ten minutes old, so that no retention has run out.

        The broker starts empty. The roles make its accounts and queues again from Postgres.
        """
        recorded_at = recording.read_manifest(release)["recorded_at_ms"]
        shift_ms = time.time_ns() // 10**6 - _DOWNTIME_MS - recorded_at
        postgres.load(self.endpoints.postgres_dsn, release / recording.POSTGRES, shift_ms)
        kafka.load(self.endpoints.kafka_bootstrap, release / recording.KAFKA, shift_ms)

    def migrate(self):
        subprocess.run([*_TIDEGATE, "migrate"], env=self._environment, check=True)

    def start_api(self):
        """Return the API's URL, once it answers."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.start_role("api", TIDEGATE_API_PORT=str(port))
        url = f"http://127.0.0.1:{port}"

        def answers():
            assert self.roles["api"].poll() is None, "the API has exited"
            try:
                return httpx.get(url, trust_env=False)
            except httpx.TransportError:
                return None

        wait_until(answers, "the API does not answer", step=0.3)
        return url

    def start_role(self, role, **settings):
        command = Command([*_TIDEGATE, "run", role], self._environment | settings)
        with (self._logs / f"{role}.log").open("ab") as log:
            self.roles[role] = process = command.spawn(log)
        self.callback(process.wait)
        self.callback(process.kill)
