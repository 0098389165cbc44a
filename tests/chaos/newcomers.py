"""Units that enrol all through the faults, and a device that keeps falling silent."""

import secrets
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, pairwise

import httpx

from tests.chaos.records import read_events
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice
from tidegate.testing.source import ScratchSource
from tidegate.topics.mqtt import Up

_STATUS = {"format_version": 1, "request_kind": "status", "status_interval": 1}


class Newcomers:
    """Each unit asks until it has been answered twice, as if the first answer had been lost."""

    def __init__(self, rig):
        self.rig, self.keys, self.answers = rig, {}, defaultdict(list)
        self._stop, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            self.source = ScratchSource(self.rig.endpoints, offline_after_seconds=3)
            cleanup.enter_context(self.source)
            wanted = {"name": "image", "source": self.source.name, "max_uses": 10_000}
            self._token = self.source.call("POST", "/enrolment-tokens", wanted)["token"]
            self._blinker = self.source.device("blinker")
            pool = cleanup.enter_context(ThreadPoolExecutor(2))
            cleanup.callback(self._stop.set)
            self._loops = [pool.submit(self._enrol), pool.submit(self._blink)]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def check(self, setback):
        """A failover or restore takes back the newest enrolments' records, and maybe an event's."""
        self._stop.set()
        for loop in self._loops:
            loop.result()
        try:
            return self._check_enrolments(setback) + self._check_events(len(setback.spans))
        except StackError as error:
            return [str(error)]

    def _ask(self, name, key):
        return httpx.post(
            f"{self.rig.endpoints.api_url}/enrol",
            json={"name": name, "key": key},
            headers={"Authorization": f"Bearer {self._token}"},
            trust_env=False,
            timeout=10,
        )

    def _enrol(self):
        for name in (f"unit-{number}" for number in count()):
            self.keys[name] = secrets.token_hex(32)
            while len(self.answers[name]) < 2:
                if self._stop.wait(2):
                    return
                with suppress(httpx.TransportError):
                    if (answer := self._ask(name, self.keys[name])).status_code < 500:
                        self.answers[name].append(answer.json())

    def _blink(self):
        for second in count():
            if self._stop.wait(1):
                return
            if second % 60 < 35:
                self._speak()

    def _speak(self):
        with suppress(RuntimeError, OSError):
            self._blinker.publish(_STATUS, Up.REQUEST)

    def _check_enrolments(self, setback):
        findings, known = [], {each["name"] for each in self.source.items("/devices")}
        answered = {name for name, answers in self.answers.items() if answers}
        known |= {name for source, name in setback.devices if source == self.source.name}
        if answered - known or not answered:
            findings.append(f"of {len(answered)} units, {answered - known} are not recorded")
        for name, key in self.keys.items():
            last = self._ask(name, key).json()
            if "password" not in last or any(each != last for each in self.answers[name]):
                findings.append(f"{name} was answered {self.answers[name]}, and then {last}")
            elif name in list(self.keys)[-10:]:
                unit = ScriptedDevice(self.rig.endpoints.mqtt_url, last | {"name": name})
                unit.connect()
                unit.disconnect()
                if self._ask(name, secrets.token_hex(32)).status_code != 409:
                    findings.append(f"another unit was not refused the name {name}")
        (token,) = self.source.items("/enrolment-tokens")
        if token["uses"] != len(self.keys):
            findings.append(f"{len(self.keys)} units took {token['uses']} uses of the token")
        return findings

    def _check_events(self, setbacks):
        def announced():
            events = {
                (event["occurred_at"], kind)
                for kind in ("went_offline", "came_online")
                for event in read_events(self.rig, f"edge_device.{kind}", [self.source.name])
            }
            return [kind for _, kind in sorted(events)]

        self._speak()
        wait_until(lambda: announced()[-1:] == ["went_offline"], "silence is not told", step=1)
        wait_until(
            lambda: self._speak() or announced()[-1] == "came_online", "no return is told", step=1
        )
        repeats = sum(first == second for first, second in pairwise(["came_online", *announced()]))
        return [f"a device's events do not alternate: {announced()}"] * (repeats > setbacks)
