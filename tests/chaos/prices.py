"""A price list that changes all through the faults, and two real agents that receive it.

At every sample a till's two tables must be one site's share of one committed state of Postgres. At
rest they must be the latest, for the till's own site, as soon as the cloud says `applied`.
"""

import random
import secrets
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import httpx
import psycopg

from tests.chaos.devices import Agent
from tidegate.publications.waiting import describe_wait, wait_for_release
from tidegate.testing.source import ScratchSource

TILLS, SITES = ("till-1", "till-2"), ("north", "south")
_SKUS = 800  # A site's share needs several chunks.
_NO_ANSWER = (httpx.HTTPError, psycopg.Error, AssertionError)
_CREATE = """
    CREATE TABLE price_list (sku int PRIMARY KEY, site text, name text);
    CREATE TABLE stamp (id int PRIMARY KEY, token text);
    INSERT INTO stamp VALUES (1, '')"""
_PUT = """
    INSERT INTO price_list
    SELECT sku, (%s::text[])[1 + (random() < 0.5)::int], md5(random()::text)
    FROM unnest(%s::int[]) sku
    ON CONFLICT (sku) DO UPDATE SET name = excluded.name"""
# Only a few at once: a release that takes most rows from their site would wait for a person.
_MOVE = "UPDATE price_list SET site = %s WHERE sku = %s"


class Prices:
    """It has a source of its own, and acts by itself once entered."""

    def __init__(self, rig, seed):
        self.samples, self.states_seen = 0, set()
        self._rig, self._random = rig, random.Random(seed)
        self._wrong, self._stop, self._cleanup = {}, threading.Event(), ExitStack()
        self._folder = rig.devices_dir / f"prices-{secrets.token_hex(3)}"
        self._folder.mkdir(parents=True)
        # By the token in `stamp`: a digest of each site's rows.
        self._states, self._accounts, self._agents = {}, {}, {}

    def __enter__(self):
        with self._cleanup as cleanup:
            self.source = cleanup.enter_context(ScratchSource(self._rig.endpoints))
            name = self.source.name
            self._path = f"/sources/{name}/publications/prices"
            cleanup.callback(self._drop_tables)
            with self._connect() as db:
                db.execute(_CREATE)
            self._change(range(_SKUS), [])
            by_site = {"column": "site", "label": "site"}
            tables = [
                {"from": f"{name}.price_list", "to": "prices", "key": ["sku"], "filter": by_site},
                {"from": f"{name}.stamp", "key": ["id"]},
            ]
            body = {"name": "prices", "tables": tables}
            self.source.call("POST", f"/sources/{name}/publications", body)
            for till, site, mode in zip(TILLS, SITES, ("wal", "delete"), strict=True):
                with self._open(till) as db:
                    db.execute(f"PRAGMA journal_mode = {mode}")
                self._accounts[till] = self.source.account(till)
                self._move(till, site)
                self._start_agent(till)
                cleanup.callback(lambda till=till: self._agents[till].kill())
            pool = cleanup.enter_context(ThreadPoolExecutor(3))
            cleanup.callback(self._stop.set)
            chores = ((self._write, 0.7), (self._operate, 5), (self._sample, 0.3))
            self._loops = [pool.submit(self._repeat, *chore) for chore in chores]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def findings(self):
        return list(self._wrong)

    def check(self):
        """Stop, let the tills catch up, and return what is wrong."""
        self._stop.set()
        for loop in self._loops:
            loop.result()
        sites = dict(zip(TILLS, SITES, strict=True))
        for till, site in sites.items():
            self._move(till, site)
        token = self._change([0], [1])
        get = partial(self.source.call, "GET", f"{self._path}/progress")
        if not (answer := wait_for_release(get, None, None, 360)).is_complete:
            return [*self.findings(), f"the prices are not applied: {describe_wait(answer)}"]
        return self.findings() + [
            f"{till} is called up to date, and lacks the latest prices of {site}"
            for till, site in sites.items()
            if self._read(till) != (token, self._states[token][site])
        ]

    def _repeat(self, chore, pause):
        while not self._stop.wait(pause):
            with suppress(*_NO_ANSWER):
                chore()

    def _write(self):
        count = _SKUS if self._random.random() < 0.05 else 6
        self._change(self._random.sample(range(_SKUS), count), self._random.sample(range(_SKUS), 2))

    def _change(self, put, deleted):
        """Commit a change. Its state is noted first, since a failed commit may have succeeded."""
        token = secrets.token_hex(8)
        with self._connect() as db:
            db.execute("UPDATE stamp SET token = %s", [token])
            db.execute(_PUT, [list(SITES), list(put)])
            db.execute(_MOVE, [self._random.choice(SITES), put[0]])
            db.execute("DELETE FROM price_list WHERE sku = ANY (%s::int[])", [deleted])
            rows = db.execute("SELECT sku, site, name FROM price_list").fetchall()
            self._states[token] = {s: hash(frozenset(r for r in rows if r[1] == s)) for s in SITES}
        return token

    def _operate(self):
        till, draw = self._random.choice(TILLS), self._random.random()
        if draw < 0.3:
            self._move(till, self._random.choice(SITES))
        elif draw < 0.5:
            self.source.call("POST", f"{self._path}/rollback")
        elif draw < 0.65:
            self._agents[till].kill()
            self._start_agent(till)

    def _sample(self):
        for till in TILLS:
            if found := self._read(till):
                token, digest = found
                self.samples += 1
                self.states_seen.add(token)
                if digest not in self._states[token].values():
                    self._wrong[f"{till} has prices that are no whole release"] = None

    def _read(self, till):
        """Return the till's token and the digest of its prices, unless it has no table yet."""
        with self._open(till) as db:
            db.execute("BEGIN")
            if db.execute(
                "SELECT 1 FROM sqlite_master WHERE name IN ('stamp', 'prices')"
            ).fetchall():
                ((token,),) = db.execute("SELECT token FROM stamp")
                return token, hash(frozenset(db.execute("SELECT sku, site, name FROM prices")))
        return None

    def _move(self, till, site):
        path = f"/sources/{self.source.name}/devices/{till}"
        self.source.call("PATCH", path, {"labels": {"site": site}})

    def _start_agent(self, till):
        flags = ("--receive-table=prices", "--receive-table=stamp", "--status-interval=3")
        wire_format = f"--wire-format={self._random.choice(['json', 'compact'])}"
        file = self._folder / f"{till}.db"
        self._agents[till] = Agent(self._rig, file, self._accounts[till], *flags, wire_format)

    def _open(self, till):
        return closing(sqlite3.connect(self._folder / f"{till}.db", 60, isolation_level=None))

    def _connect(self):
        options = f"-c search_path={self.source.name}"
        return psycopg.connect(self._rig.endpoints.postgres_dsn, options=options, connect_timeout=5)

    def _drop_tables(self):
        with suppress(psycopg.Error), self._connect() as db:
            db.execute("DROP TABLE price_list, stamp")
