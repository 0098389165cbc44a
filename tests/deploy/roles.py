"""Commands run as a deployment would run them: with their settings and nothing else."""

import os
import sysconfig

from tidegate.local.folder import part_log
from tidegate.local.process import Command
from tidegate.local.waiting import wait_until

PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def program(arguments, settings, cwd=None):
    return Command(arguments, {"PATH": PATH} | settings, cwd)


class Process:
    """Its output goes beside the servers' logs, and into the message of a wait that fails."""

    def __init__(self, data_dir, name, command):
        self.name, self._command = name, command
        self.log = part_log(data_dir, name)
        self.log.path.parent.mkdir(exist_ok=True)
        with self.log.path.open("wb") as output:
            self.popen = command.spawn(output)

    def wait_to(self, what, condition):
        def done():
            status, met = self.popen.poll(), condition()
            assert met or status is None, f"{self.name} ended with {status}. {self.log.ending()}"
            return met

        return wait_until(
            done, lambda: f"{self.name} did not {what}. {self.log.ending()}", step=0.2
        )

    def wait_to_say(self, *words):
        """Wait for a line with all these words in it."""
        return self.wait_to(
            f"say {words}",
            lambda: [line for line in self.lines() if all(word in line for word in words)],
        )

    def lines(self):
        return self.log.text().splitlines()

    def status(self):
        return self.popen.wait()

    def output(self):
        assert self.status() == 0, self.log.ending()
        return self.log.text()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.popen.send_signal(self._command.orphan_signal)
        self.popen.wait()
