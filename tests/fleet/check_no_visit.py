"""A fleet is run from the cloud alone, by the commands of the docs. `make check-fleet` runs this.

Each of the fifty units is a process of the agent's bundle. Nothing is done to one but switching it
off and on.
"""

import json
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from tests.fleet.test_one_image import UNITS, https_api, make_image, start, write
from tests.fleet.units import is_let_in
from tests.webhooks import receiving
from tidegate.local.waiting import wait_until

__all__ = ["https_api"]

AWAY, STOPPED = UNITS[::5], "gw-07"
SILENCE_SECONDS = 45


class Fleet:
    def __init__(self, folder, cleanup):
        self._folder, self._cleanup, self._agents = folder, cleanup, {}
        for name in UNITS:
            unit = shutil.copytree(folder / "image", folder / name)
            (unit / "device-name").write_text(name)

    def switch_on(self, names):
        command = [sys.executable, "-I", "tidegate-device", "run", "--config=agent.toml"]
        for name in names:
            unit = self._folder / name
            self._agents[name] = start(self._cleanup, command, cwd=unit, stderr=subprocess.DEVNULL)

    def switch_off(self, names):
        for name in names:
            self._agents[name].kill()
            self._agents[name].wait()

    def account(self, name):
        return json.loads((self._folder / name / "state.credentials").read_text())


def timed(what, condition):
    began = time.monotonic()
    wait_until(condition, f"this has not happened: {what}", 300, 1)
    print(f"{what}: {time.monotonic() - began:.0f} s", flush=True)


@pytest.mark.timeout(1800)
def test_fifty_agents_get_a_setting_and_new_passwords_and_one_that_stops_is_told_once(
    cli, source, tmp_path, https_api
):
    (tmp_path / "fleet.csv").write_text("\n".join(["name,kind", *(f"{n},till" for n in UNITS)]))
    cli.run("devices import --for-enrolment --source", source.name, tmp_path / "fleet.csv")
    make_image(cli, source, tmp_path / "image", https_api)

    def pending():
        listed = cli.json("devices list --cause=rotation_pending", source.name)
        return sorted(each["name"] for each in listed)

    def without_setting():
        shown = cli.json("settings show", source.name, status=None)
        return [e["device"] for e in shown if (e["in_force"] or {}).get("flush_interval") != 2]

    def is_well():
        return cli.json("why", source.name, status=None)["healthy"]

    with ExitStack() as cleanup:
        receiver, fleet = cleanup.enter_context(receiving()), Fleet(tmp_path, cleanup)
        cli.run("webhook set", source.name, receiver.url)
        fleet.switch_on(UNITS)
        timed("a review waits", lambda: source.items("/schema-reviews"))
        source.approve("readings")
        timed("50 units sync", lambda: len(source.mirror("readings")) == 50 and is_well())
        old = {name: fleet.account(name) for name in UNITS}
        fleet.switch_off(AWAY)

        cli.run("settings set", source.name, "flush_interval=2")
        cli.run("devices rotate --label=kind=till", source.name)

        timed("40 have both", lambda: pending() == AWAY == sorted(without_setting()))
        assert [name for name in UNITS if is_let_in(source.endpoints, old[name])] == AWAY
        fleet.switch_on(AWAY)
        timed("the other 10 have both", lambda: not (pending() or without_setting()))
        for name in UNITS:
            write(tmp_path / name, "INSERT INTO readings VALUES (2, 21)")
        timed("all sync again", lambda: len(source.mirror("readings")) == 100 and is_well())
        assert not [name for name in UNITS if is_let_in(source.endpoints, old[name])]
        assert all(is_let_in(source.endpoints, fleet.account(name)) for name in UNITS)
        assert "the new password works" in cli.out("devices logs", f"{source.name}/{AWAY[0]}")

        def told():
            return [
                (e["cause"], *([d["device"] for d in e[part]] for part in ("began", "ended")))
                for e in (request.json for request in receiver.requests)
            ]

        limits = (
            f"offline_after_seconds={SILENCE_SECONDS}",
            f"notify_after.offline={SILENCE_SECONDS}s",
        )
        cli.run("policy set", source.name, *limits)
        fleet.switch_off([STOPPED])
        timed("the stop is told", told)
        time.sleep(1.5 * SILENCE_SECONDS)  # For a second notification, if there were to be one.
        assert told() == [("offline", [STOPPED], [])]
        fleet.switch_on([STOPPED])
        timed("the return is told", lambda: told()[1:])
        time.sleep(1.5 * SILENCE_SECONDS)
        assert told() == [("offline", [STOPPED], []), ("offline", [], [STOPPED])]
