"""A real device agent, as a process of its own."""

import os
import subprocess
import sys
from urllib.parse import urlsplit

from tidegate.device.settings.config import PASSWORD_VARIABLE
from tidegate.fleet.models import IssuedDevice
from tidegate.local.demo.application import Application
from tidegate.local.errors import StackError
from tidegate.local.logs import Log
from tidegate.local.process import Command

FLUSH_SECONDS = 0.2


class Device:
    def __init__(
        self, application: Application, account: IssuedDevice, mqtt_url: str, *flags: str
    ) -> None:
        self.name, self.application = application.path.stem, application
        self.log = Log(application.path.with_suffix(".log"))
        broker = urlsplit(mqtt_url)
        self._arguments = [
            *(sys.executable, "-P", "-m", "tidegate.device", "run"),
            f"--db={application.path}",
            f"--state={application.path.with_suffix('.state')}",
            f"--mqtt-url={broker.scheme}://{broker.netloc.rpartition('@')[2]}",
            f"--root={account.root_topic}",
            f"--username={account.username}",
            f"--flush-interval={FLUSH_SECONDS}",
            *flags,
        ]
        self._environment = {**os.environ, PASSWORD_VARIABLE: account.password}
        self._process = self._spawn()

    def has_finished(self) -> bool:
        """Whether the agent has exited with all its rows receipted. Raises if it failed."""
        if status := self._process.poll():
            self._copier.join(5)
            raise StackError(
                f"{self.name}'s agent exited with status {status}. {self.log.ending()}"
            )
        return status == 0

    def finish(self) -> None:
        """Start the agent again with `--once`, the one way to know that nothing is left."""
        self.stop()
        self._process = self._spawn("--once")

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(15)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _spawn(self, *more: str) -> subprocess.Popen[bytes]:
        process = Command([*self._arguments, *more], self._environment).spawn()
        self._copier = self.log.follow(process)
        return process
