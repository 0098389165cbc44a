"""Two real agents whose settings change all through the faults, while their application writes.

A review keeps leaving a column out and bringing it back. At rest each agent must have the settings
that the policy gives it, the mirror every row with that column, and the cloud no sign of the column
that the devices exclude themselves.
"""

import random
import secrets
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import psycopg

from tests.chaos.devices import Agent
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.wire.settings import DEFAULTS

TILLS = ("till-1", "till-2")
_NO_ANSWER = (httpx.HTTPError, psycopg.Error, AssertionError)
_OWN = {"status_interval": 3, "flush_interval": 0.5}
_LAST = {
    "flush_interval": 0.4,
    "labels": {"site=north": {"flush_interval": 0.6, "rescan_interval": 900}},
    "devices": {"till-2": {"tables": {"sales": {"priority": "urgent"}}}},
}
_AT_REST = {
    "till-1": {"flush_interval": 0.6, "rescan_interval": 900},
    "till-2": {"flush_interval": 0.4, "tables": {"sales": {"priority": "urgent"}}},
}


class Settings:
    """It has a source of its own, and acts by itself once entered."""

    def __init__(self, rig, seed):
        self.changes = 0
        self._rig, self._random = rig, random.Random(seed)
        self._stop, self._cleanup = threading.Event(), ExitStack()
        self._folder = rig.devices_dir / f"settings-{secrets.token_hex(3)}"
        self._folder.mkdir(parents=True)
        self._accounts, self._agents = {}, {}

    def __enter__(self):
        with self._cleanup as cleanup:
            self.source = cleanup.enter_context(ScratchSource(self._rig.endpoints))
            self._path = f"/sources/{self.source.name}"
            for till in TILLS:
                with self._open(till) as db:
                    db.execute("PRAGMA journal_mode = WAL")
                    db.execute("CREATE TABLE sales (id INTEGER PRIMARY KEY, note TEXT, pin TEXT)")
                self._write(till)
                self._accounts[till] = self.source.account(till)
                self._start_agent(till)
                cleanup.callback(lambda till=till: self._agents[till].kill())
            self._review = self.source.approve("sales")["id"]
            pool = cleanup.enter_context(ThreadPoolExecutor(2))
            cleanup.callback(self._stop.set)
            chores = ((self._write, 0.4), (self.operate, 3))
            self._loops = [pool.submit(self._repeat, *chore) for chore in chores]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def check(self):
        """Stop, let the tills catch up, and return what is wrong."""
        self._stop.set()
        for loop in self._loops:
            loop.result()
        self._set(None)
        self._set(_LAST)
        self._move("till-1", "north")
        self._move("till-2", "south")
        with suppress(StackError):
            wait_until(self._bring_note_back, "", 360, 1)
            wait_until(lambda: not self.findings(), "", 360, 1)
        return self.findings()

    def findings(self):
        """Return what keeps the tills from being at rest under the last settings."""
        found = [
            f"{each['device']} is {each['state']}, with the settings {each['in_force']}"
            for each in self.source.items(f"{self._path}/settings")
            if (each["state"], each["in_force"])
            != ("applied", DEFAULTS | _OWN | _AT_REST[each["device"]])
        ]
        with psycopg.connect(self._rig.endpoints.postgres_dsn) as cloud:
            for till in TILLS:
                query = f"SELECT id, note FROM {self.source.name}.sales WHERE _device = %s"
                with self._open(till) as db:
                    own = set(db.execute("SELECT id, note FROM sales"))
                if wrong := own ^ set(cloud.execute(query, [till])):
                    first = min(number for number, _ in wrong)
                    found.append(f"{till}'s sale {first} differs under changing settings")
            schemas = cloud.execute(
                "SELECT jsonb_path_query_array(schema, '$.columns[*].name') FROM tidegate.sources s"
                " JOIN tidegate.schema_reviews ON source_id = s.id WHERE s.name = %s",
                [self.source.name],
            ).fetchall()
        if schemas != [(["id", "note"],)]:
            found.append(f"changing settings have sent the schemas {schemas}")
        return found

    def operate(self):
        draw, pick = self._random.random(), self._random.choice
        if draw < 0.55:
            of_table = {"priority": pick(["urgent", "low", None])}
            of_table |= {"every_change": pick([True, False, None])}
            of_table |= {"exclude_columns": pick([["pin"], None])}
            own = {"flush_interval": pick([0.2, 1, None]), "status_interval": pick([2, 5, None])}
            own |= {"max_bytes_per_second": pick([1, 50_000, None]), "tables": {"sales": of_table}}
            self._set(pick([own, {"labels": {"site=north": own}}, {"devices": {pick(TILLS): own}}]))
        elif draw < 0.8:
            self._amend(ignore=pick([True, False]))
        elif draw < 0.9:
            self._move(pick(TILLS), pick(["north", "south"]))
        else:
            self._agents[till := pick(TILLS)].kill()
            self._start_agent(till)
        self.changes += 1

    def _repeat(self, chore, pause):
        while not self._stop.wait(pause):
            with suppress(*_NO_ANSWER):
                chore()

    def _write(self, till=None):
        with self._open(till or self._random.choice(TILLS)) as db:
            db.execute("UPDATE sales SET note = hex(randomblob(4)) WHERE id = abs(random()) % 200")
            db.execute("INSERT INTO sales (note, pin) VALUES ('n' || hex(randomblob(4)), '1234')")

    def _set(self, patch):
        self.source.call("PATCH", f"{self._path}/policy", {"agent": patch})

    def _amend(self, *, ignore):
        body = {"columns": {"note": {"ignore": True} if ignore else {"name": "note"}}}
        return self.source.call("POST", f"/schema-reviews/{self._review}/approve", body)

    def _bring_note_back(self):
        with suppress(AssertionError):  # The job of an earlier amendment may be running.
            return self._amend(ignore=False)

    def _move(self, till, site):
        self.source.call("PATCH", f"{self._path}/devices/{till}", {"labels": {"site": site}})

    def _start_agent(self, till):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in _OWN.items()]
        flags += [f"--wire-format={self._random.choice(['json', 'compact'])}"]
        file, account = self._folder / f"{till}.db", self._accounts[till]
        self._agents[till] = Agent(self._rig, file, account, *flags, "--exclude-column=sales.pin")

    def _open(self, till):
        return closing(sqlite3.connect(self._folder / f"{till}.db", 60, isolation_level=None))
