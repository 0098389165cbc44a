"""Real agents whose passwords keep being rotated, while they lose power and go offline.

At rest each must be connected with a password newer than the last acknowledged request.
No earlier password may work, and no password may be in Postgres, in Kafka or in a log.
"""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import httpx
from psycopg import sql

from tests.chaos.records import INGRESS, in_kafka, read_topic
from tests.chaos.rig import ROLES
from tests.fleet.units import Unit, is_let_in, new_token
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.topics import kafka

UNITS = ("till-0", "till-1")
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'tidegate'"


class Rotations:
    """It has a source of its own. It acts once entered."""

    def __init__(self, rig, seed, timeout=180):
        self.power_cuts, self.passwords = 0, {name: [] for name in UNITS}
        self._rig, self._seed, self._timeout = rig, seed, timeout
        self._must_end, self._found = {name: set() for name in UNITS}, []
        self._stop, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            source = ScratchSource(self._rig.endpoints, auto_approve_tables=["*"])
            self.source = cleanup.enter_context(source)
            (folder := self._rig.devices_dir / source.name).mkdir(parents=True)
            token = new_token(source)
            self.units = {name: Unit(source, folder / name, token, name=name) for name in UNITS}
            for name, unit in self.units.items():
                assert unit.sync().endswith("everything is receipted")
                self._note_password(name)
                self._request(name)
            pool = cleanup.enter_context(ThreadPoolExecutor(len(UNITS)))
            cleanup.callback(self._stop.set)
            self._loops = [pool.submit(self._live, name) for name in UNITS]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    @property
    def count(self):
        return sum(len(each) - 1 for each in self.passwords.values())

    def check(self):
        """Stop, and return what is wrong. Call it at rest."""
        self._stop.set()
        for loop in self._loops:
            loop.result()
        for name, unit in self.units.items():
            with unit.running("--status-interval=1"):
                try:
                    settled = f"{name} is locked out, or its rotation was forgotten"
                    wait_until(lambda n=name: self._is_settled(n), settled, self._timeout, 0.3)
                except StackError as error:
                    self._found.append(str(error))
        return self._found + self.find_old_passwords()

    def find_old_passwords(self):
        """Say where an earlier password still works, and where any password is stored."""
        earlier = [
            (name, unit.credentials | {"password": password})
            for name, unit in self.units.items()
            for password in self.passwords[name][:-1]
        ]
        with ThreadPoolExecutor(8) as pool:
            works = pool.map(partial(is_let_in, self._rig.endpoints), [each for _, each in earlier])
            leaks = list(self._leaks())
            accepted = [name for (name, _), does in zip(earlier, works, strict=True) if does]
        return [f"the broker accepts an earlier password of {name}" for name in accepted] + leaks

    def _live(self, name):
        """Run the agent until its power is cut, half of the time just as it has a new password."""
        unit, chance = self.units[name], random.Random(f"{self._seed} {name}")
        while not self._stop.wait(chance.uniform(0, 6)):
            with unit.running("--status-interval=2") as process:
                is_aimed = chance.random() < 0.5 and "next_password" not in unit.credentials
                for step in range(chance.randrange(50, 400)):
                    if self._stop.wait(0.05) or (is_aimed and "next_password" in unit.credentials):
                        break
                    self._note_password(name)
                    if step % 100 == 20:
                        self._request(name)
                if process.poll() is not None:
                    self._found.append(f"the agent of {name} exited with {process.returncode}")
            self.power_cuts += 1

    def _note_password(self, name):
        if (password := self.units[name].credentials["password"]) not in self.passwords[name]:
            self.passwords[name].append(password)

    def _request(self, name):
        """Only a plain success is a promise: while Kafka is down, a restore could undo it."""
        password = self.units[name].credentials["password"]
        with suppress(httpx.TransportError):
            path = f"/sources/{self.source.name}/rotations"
            answer = self.source.api.post(path, json={"device": name})
            is_promise = answer.is_success and "Tidegate-Warning" not in answer.headers
            if is_promise and answer.json()["devices"][0]["outcome"] == "requested":
                self._must_end[name].add(password)

    def _is_settled(self, name):
        shown = self.source.call("GET", f"/sources/{self.source.name}/devices/{name}")
        self._note_password(name)
        account = self.units[name].credentials
        is_new = account["password"] not in self._must_end[name]
        is_done = is_new and shown["connected"] and not shown["rotation_requested_at"]
        return is_done and is_let_in(self._rig.endpoints, account)

    def _leaks(self):
        passwords = [each for known in self.passwords.values() for each in known]
        pattern = "|".join(form for each in passwords for form in (each, each.encode().hex()))
        with self._rig.postgres() as db:
            for (table,) in db.execute(_TABLES).fetchall():
                search = sql.SQL("SELECT FROM tidegate.{} t WHERE t::text ~ %s LIMIT 1")
                if db.execute(search.format(sql.Identifier(table)), [pattern]).fetchall():
                    yield f"tidegate.{table} has a password"
        texts = {
            f"the log of {n}": (u.folder / "stderr").read_text() for n, u in self.units.items()
        }
        texts |= {f"the log of {role}": self._rig.log(role) for role in ROLES}
        for topic in (INGRESS, kafka.DOWNLINK.name):
            values = (each.value() for each in read_topic(self._rig, topic))
            texts[topic] = b"".join(values).decode("latin-1")
        texts[kafka.REVOCATIONS.name] = str(in_kafka(self._rig))
        for place, text in texts.items():
            if any(each in text for each in passwords):
                yield f"{place} has a password"
