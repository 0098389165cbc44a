"""Runs the commands in this process, as a person or a script would type them."""

import json
import shlex

from typer.testing import CliRunner

from tidegate.local.waiting import wait_until
from tidegate.ui.cli.main import app


class Terminal:
    def __init__(self, url, token):
        self.environment = {"TIDEGATE_API_URL": url, "TIDEGATE_API_TOKEN": token, "NO_COLOR": "1"}

    def run(self, command, *words, status=0, typed=None):
        """`command` is split as a shell would, and `words` are passed as they are."""
        result = CliRunner().invoke(
            app,
            [*shlex.split(command), *map(str, words)],
            input=typed,
            env=self.environment,
            catch_exceptions=False,
            color=True,  # Or else escape codes would be stripped before a test could see them.
            prog_name="tidegate",
        )
        assert status is None or result.exit_code == status, result.output
        return result

    def out(self, command, *words, **options):
        """Standard output, with the padding of tables squeezed out."""
        lines = self.run(command, *words, **options).stdout.splitlines()
        return "\n".join(" ".join(line.split()) for line in lines)

    def json(self, command, *words, **options):
        return json.loads(self.run(command, *words, "--json", **options).stdout)

    def error(self, command, *words, status):
        """The one line that a failed command prints."""
        result = self.run(command, *words, status=status)
        (line,) = result.output.splitlines()
        assert result.stdout == ""
        return line.removeprefix("error: ")

    def why(self, device, *causes, table=None):
        """Wait until the diagnosis has these causes among its findings, and return those."""
        found = {}

        def has_them():
            told = self.json("why", device, *filter(None, [table]), status=None)
            found.clear()
            for part in (told, *told["tables"]):
                found.update({finding["cause"]: finding for finding in part["findings"]})
            return found.keys() >= set(causes)

        wait_until(has_them, lambda: f"expected {causes}, and saw {found}", 90, 0.1)
        return found

    def follow(self, finding):
        """Run the command that a finding gives."""
        assert finding["command"][0] == "tidegate"
        return self.run("", *finding["command"][1:])
