"""A real agent whose application moves money between tables, and a reader that never stops.

The reader must find each pair of tables in balance, unless a split is shown. It must also find
every transfer that the application had committed before each `complete_through` that it reads.
"""

import random
import secrets
import sqlite3
import threading
import time
from bisect import bisect_left
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import psycopg

from tests.chaos.checker import NOT_THERE
from tests.chaos.devices import Agent
from tidegate.testing.source import ScratchSource

FREE, TOGETHER = PAIRS = (("debits", "credits"), ("sent", "received"))
TABLES = (*FREE, *TOGETHER)
# A batch has at most 4,096 rows, so the first needs several, and the second is beyond the cap.
_CAP, _LARGE_TRANSFERS = 5000, (4200, 8400)
_NAME = "bank"
_NO_ANSWER = (httpx.HTTPError, psycopg.OperationalError, AssertionError, *NOT_THERE)
# Row 0 has the number of the last transfer, and the others' amounts add up to nothing in a pair.
_TABLE = """
    SELECT '{table}', (SELECT sum(amount) FROM {source}.{table}),
           (SELECT abs(amount) FROM {source}.{table} WHERE id = 0), split_by,
           extract(epoch FROM greatest(
               complete_through, (SELECT complete_through FROM {source}._source)))
    FROM {source}._tables WHERE source_table = '{table}'"""


class Bank:
    """It has a source of its own, and acts by itself once entered."""

    def __init__(self, rig, seed):
        self.samples, self.proofs, self.splits = 0, set(), Counter()
        self._rig, self._random, self._committed_at = rig, random.Random(seed), []
        self._wrong, self._stop, self._cleanup = [], threading.Event(), ExitStack()
        self._file = rig.devices_dir / f"bank-{secrets.token_hex(3)}" / "app.db"
        self._file.parent.mkdir(parents=True)

    def __enter__(self):
        policy = {"together": [TOGETHER], "max_pending_rows_per_lineage": _CAP}
        with self._cleanup as cleanup:
            self.source = cleanup.enter_context(
                ScratchSource(self._rig.endpoints, auto_approve_tables=["*"], **policy)
            )
            self._db = cleanup.enter_context(
                closing(sqlite3.connect(self._file, timeout=60, check_same_thread=False))
            )
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
            for table in TABLES:
                self._db.execute(f"CREATE TABLE {table}(id INTEGER PRIMARY KEY, amount INT)")
            self._transfer(1)
            self._account = self.source.account(_NAME)
            self._start_agent()
            cleanup.callback(lambda: self._agent.kill())
            self.source.wait()
            pool = cleanup.enter_context(ThreadPoolExecutor(3))
            cleanup.callback(self._stop.set)
            chores = ((self._write, 0.2), (self._operate, 4), (self._sample, 0.2))
            self._loops = [pool.submit(self._repeat, *chore) for chore in chores]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def findings(self):
        """What the reader has found so far. It may see anything while a dump is being loaded."""
        restores = [each for each in self._rig.outages if each.kind == "restore"]
        found = (s for at, s in self._wrong if not any(r.began <= at <= r.ended for r in restores))
        return list(dict.fromkeys(found))

    def check(self):
        """Stop, let the tables catch up, and return what is wrong."""
        self._stop.set()
        for loop in self._loops:
            loop.result()
        for _ in range(12):
            self._release_all()
            with suppress(AssertionError):
                self.source.wait(timeout=10)
                self._sample()
                return self.findings()
        return [*self.findings(), "the bank does not become complete"]

    def _repeat(self, chore, pause):
        while not self._stop.wait(pause):
            with suppress(*_NO_ANSWER):
                chore()

    def _start_agent(self):
        wire_format = self._random.choice(["json", "compact"])
        flags = (f"--wire-format={wire_format}", "--flush-interval=0.5", "--status-interval=3")
        self._agent = Agent(self._rig, self._file, self._account, *flags)

    def _write(self):
        is_large = self._random.random() < 0.002
        self._transfer(self._random.choice(_LARGE_TRANSFERS) if is_large else 1)

    def _transfer(self, rows):
        number, first = len(self._committed_at) + 1, self._random.randrange(1, 50)
        with self._db:
            for table, sign in zip(TABLES, (-1, 1, -1, 1), strict=True):
                values = [(n, sign * number) for n in (0, *range(first, first + rows))]
                self._db.executemany(f"REPLACE INTO {table} VALUES (?, ?)", values)
        self._committed_at.append(time.time())

    def _operate(self):
        """Mostly end the last pause. Sometimes begin one, or kill the agent."""
        self._release_all()
        if (draw := self._random.random()) < 0.2:
            lineage = self._random.choice(self.source.items("/lineages"))
            self.source.call("POST", f"/lineages/{lineage['id']}/pause")
        elif draw < 0.25:
            self._agent.kill()
            self._start_agent()

    def _release_all(self):
        for lineage in self.source.items("/lineages"):
            if "operator" in lineage["holds"]:
                self.source.call("POST", f"/lineages/{lineage['id']}/resume")

    def _sample(self):
        query = " UNION ALL ".join(_TABLE.format(source=self.source.name, table=t) for t in TABLES)
        seen, now = {table: rest for table, *rest in self._rig.query(query)}, time.time()
        if len(seen) < len(TABLES):
            return
        self.samples += 1
        for pair in PAIRS:
            shown = {seen[table][2] for table in pair} - {None}
            excuses = shown - {"hold", "fault", "job"} if pair == TOGETHER else shown
            if sum(seen[table][0] or 0 for table in pair):
                self.splits.update(excuses)
                if not excuses:
                    self._wrong.append(
                        (now, f"{pair} are out of balance, and show {shown or None}")
                    )
        for table, (_, last, _, through) in seen.items():
            self.proofs.add((table, through))
            if (last or 0) < bisect_left(self._committed_at, float(through or 0)):
                self._wrong.append((now, f"{table} lacks a transfer, and is called complete"))
