"""A real agent whose application runs random SQL all through the faults, with row events on.

The events of its `every_change` table must be exactly the changes that a twin with no agent lists.
"""

import json
import random
import secrets
import sqlite3
import threading
from contextlib import ExitStack, closing
from decimal import Decimal

from tests.chaos import row_events
from tests.chaos.devices import Agent
from tests.device.changing import Twin, by_key
from tests.device.test_random_histories import random_write
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource
from tidegate.wire.values import from_wire

LOGGED, PLAIN = "logged", "plain"
_OPS = {"c": "insert", "u": "update", "d": "delete"}
_SHAPE = "(k INTEGER PRIMARY KEY, a INTEGER, b TEXT)"


class Changes:
    """It has a source of its own, and kills its own agent now and then."""

    def __init__(self, rig, seed):
        self.patience, self.twin, self.kills = 180, Twin(), 0
        self._rig, self._random, self._stop = rig, random.Random(seed), threading.Event()
        self._file = rig.devices_dir / f"changes-{secrets.token_hex(3)}" / "app.db"
        self._file.parent.mkdir(parents=True)
        self._writer, self._cleanup = threading.Thread(target=self._write), ExitStack()

    def __enter__(self):
        caps = {"max_pending_rows_per_lineage": 200}
        with self._cleanup:
            source = ScratchSource(self._rig.endpoints, row_events=True, **caps)
            self.source = self._cleanup.enter_context(source)
            self._db = sqlite3.connect(self._file, 60, 0, None, check_same_thread=False)
            self._cleanup.enter_context(closing(self._db))
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF")
            for table in (LOGGED, PLAIN):
                self._sql(f"CREATE TABLE {table}{_SHAPE}")
            self._account = source.account("device")
            self._start_agent()
            self._cleanup.callback(lambda: self._agent.kill())
            for table in (LOGGED, PLAIN):
                source.approve(table)
                source.lineage(table, "device", status="active", staged_batches=0)
            self._writer.start()
            self._cleanup.callback(self._stop_writing)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def check(self):
        """Stop writing, and return what stays wrong."""
        self._stop_writing()
        try:
            wait_until(lambda: not self.findings(), "not equal", self.patience, 1)
        except StackError:
            return self.findings()
        return []

    def findings(self):
        rig, source = self._rig, self.source.name
        made = by_key(self.twin.changes(LOGGED))
        events = row_events.read(rig, source, LOGGED)
        # A fraction widens the column `a`, which restates the rows.
        published = by_key(_as_change(e) for e in events if e["source"]["reason"] != "amendment")
        found = [
            f"the row {key} had the changes {made.get(key)}, and the events {published.get(key)}"
            for key in sorted(made.keys() | published.keys())
            if made.get(key) != published.get(key)
        ][:3]
        mirrored = rig.query(f"SELECT k FROM {source}.{PLAIN} ORDER BY k")
        if mirrored != self._db.execute(f"SELECT k FROM {PLAIN} ORDER BY k").fetchall():
            found.append(f"the mirror of {PLAIN} has other keys than the table")
        return found + row_events.differences(rig, source, PLAIN)

    def _sql(self, statement):
        try:
            error = self._db.execute(statement).close()
        except sqlite3.Error as failure:
            error = str(failure)
        assert error == self.twin.attempt(statement), statement

    def _write(self):
        while not self._stop.wait(0.2):
            for table in (LOGGED, PLAIN):
                self._sql(random_write(self._random, table))
            if self._random.random() < 0.02:
                self._agent.kill()
                self.kills += 1
                self._start_agent()

    def _stop_writing(self):
        self._stop.set()
        self._writer.join()

    def _start_agent(self):
        flags = f"--every-change={LOGGED}", "--flush-interval=0.3"
        self._agent = Agent(self._rig, self._file, self._account, *flags)


def _as_change(event):
    """An event in the form of `Twin.changes`, with the values that the application wrote."""
    row = event["after"]
    if row is not None:
        if isinstance(number := row["a"], Decimal):
            row = row | {"a": float(number) if number % 1 else int(number)}
        row = row | json.loads(row["_exact"] or "{}", object_hook=_untag)
        del row["_exact"], row["_device"], row["_key"]
    return _OPS.get(event["op"], event["op"]), event["source"]["key"], row


def _untag(value):
    return from_wire(value) if any(name.startswith("$") for name in value) else value
