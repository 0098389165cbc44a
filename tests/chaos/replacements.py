"""A real agent whose database is replaced and restored all through the faults.

Every row has a label of its own, and a new or restored database uses the same keys again. The model
is what the application wrote, and what was ever seen in the mirror. Invariant 9 holds if each row
that was seen is still in the cloud, unless the application changed it. Invariant 10 holds if each
kept row is in the cloud, or `why` reports a gap that was recorded after the row was written.
The record has each such row once. A `Till` in the same source checks its joins.
"""

import random
import secrets
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from itertools import count

import psycopg

from tests.chaos.checker import damage_to
from tests.chaos.devices import Agent
from tests.chaos.till import NAME, Till
from tests.device.replacing import back_up
from tests.device.shop import SCHEMAS
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

TABLES = ("kept", "plain")
_NAME = "gateway"
_KEPT_ON_DEVICE = 20


class Gateway:
    """The application and its agent. Its methods are for one thread at a time."""

    def __init__(self, rig, account, rng):
        folder = rig.devices_dir / f"replacements-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        self._rig, self._file, self._account, self._rng = rig, folder / "app.db", account, rng
        self._state, self._backup = self._file.with_suffix(".state"), folder / "backup.db"
        self._labels, self._agent, self._saved_state = count(1), None, b""
        # By label: when each kept row was written, and the plain rows that the application removed.
        self.written, self.released = {}, set()
        self.swaps = Counter()
        self.damage = []
        """What was wrong with the databases that have been replaced or restored since."""
        self._create()

    def rows(self, table):
        with self._database() as db:
            return set(db.execute(f"SELECT id, label FROM {table}"))

    def write(self):
        """Add a row to each table, change one, prune both, and return the new label."""
        label, before = next(self._labels), self.rows("plain")
        self.written[label] = datetime.now(UTC)
        with self._database() as db, db:
            change = "UPDATE plain SET label = ? WHERE id = (SELECT max(id) FROM plain) - ?"
            db.execute(change, (-label, self._rng.randrange(2 * _KEPT_ON_DEVICE)))
            for table in TABLES:
                newest = db.execute(f"INSERT INTO {table}(label) VALUES (?)", [label]).lastrowid
                db.execute(f"DELETE FROM {table} WHERE id <= ?", [newest - _KEPT_ON_DEVICE])
        self.released |= {gone for _, gone in before - self.rows("plain")}
        return label

    def start(self):
        if not self._agent:
            self._agent = Agent(self._rig, self._file, self._account, "--keep-history=kept")

    def stop(self):
        if self._agent:
            self._agent.kill()
        self._agent = None

    def back_up(self):
        back_up(self._file, self._backup)
        self._saved_state = back_up(self._state, self._backup.with_suffix(".state")).read_bytes()

    def replace(self):
        self.stop()
        self.damage += damage_to(self._file)
        for file in self._file.parent.glob("app.db*"):
            file.unlink()
        self._create()
        self._restart("replace", self._rng.choice([None, b"", self._half_a_state()]))

    def restore(self):
        """Go back to the last backup. The agent may run meanwhile, if it keeps its state file."""
        state = self._rng.choice([None, b"", self._half_a_state(), self._saved_state])
        if state is not None:
            self.stop()
        self.damage += damage_to(self._file)
        back_up(self._backup, self._file)
        self._restart("restore", state)

    def _half_a_state(self):
        return self._saved_state[: len(self._saved_state) // 2]

    def _restart(self, swap, state):
        if state is not None:
            for file in self._file.parent.glob("app.state*"):
                file.unlink()
            self._state.write_bytes(state)
        self.swaps[swap] += 1
        self.write()
        self.start()

    def _create(self):
        with self._database() as db:
            db.execute("PRAGMA journal_mode = WAL")
            for table in TABLES:
                db.execute(f"CREATE TABLE {table}(id INTEGER PRIMARY KEY, label INTEGER)")

    def _database(self):
        return closing(sqlite3.connect(self._file, timeout=60))


class Replacements:
    """It has a source of its own, since the fleet's checker allows no second snapshot."""

    def __init__(self, rig, seed):
        self._rig, self._rng, self.patience = rig, random.Random(seed), 180
        self._seen = {table: set() for table in TABLES}
        self._stop, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self):
        with self._cleanup:
            self.source = self._cleanup.enter_context(ScratchSource(self._rig.endpoints))
            account = self.source.account(_NAME)
            self.gateway = Gateway(self._rig, account, self._rng)
            self._cleanup.callback(self.gateway.stop)
            self.gateway.write()
            self.gateway.start()
            for table in TABLES:
                self.source.approve(table)
                self.source.lineage(table, _NAME, status="active", staged_rows=0)
            self.till = Till(self._rig, self.source, random.Random(self._rng.random()))
            self._cleanup.callback(self.till.stop)
            self.till.start()
            for table in SCHEMAS:
                self.source.approve(table)
                self.source.lineage(table, NAME, status="active", staged_rows=0)
            pool = self._cleanup.enter_context(ThreadPoolExecutor(3))
            self._tasks = [pool.submit(each) for each in (self._live, self._watch, self._trade)]
            self._cleanup.callback(self._stop.set)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def check(self):
        """Restore and replace once more, losing a row each time, and return what is wrong.

        Call it at rest. An open gap would cover those rows too, so the gaps are acknowledged first.
        """
        self._stop.set()
        for task in self._tasks:
            task.result()
        gateway = self.gateway
        for swap in (gateway.restore, gateway.replace):
            if findings := self.findings():
                return findings
            for lineage in self.source.items("/lineages", open_gaps=True):
                self.source.call("POST", f"/lineages/{lineage['id']}/acknowledge-gaps")
            gateway.written.clear()
            gateway.back_up()
            gateway.write()
            if findings := self.findings():
                return findings
            before = self._generations()
            gateway.stop()
            gateway.write()
            swap()
            if findings := self.findings():
                return findings
            if (after := self._generations()) != [each + 1 for each in before]:
                return [f"replacements: a {swap.__name__} led from generations {before} to {after}"]
        return gateway.damage

    def findings(self):
        """Wait until the cloud is as the model says, or return what stays wrong."""
        try:
            wait_until(lambda: not self._first_fault(), self._first_fault, self.patience, 0.3)
        except StackError as error:
            return [f"replacements: {error}"]
        return []

    def _live(self):
        gateway = self.gateway
        while not self._stop.is_set():
            gateway.back_up()
            label = self._write_some()
            if self._rng.random() < 0.4:
                gateway.replace()
                self._write_some()
            elif self._write_until_seen(label):  # Or else a restore could leave no trace at all.
                gateway.restore()
            self._write_until_seen(gateway.write())

    def _write_some(self):
        for _ in range(self._rng.randint(1, 12)):
            self._stop.wait(0.25)
            label = self.gateway.write()
        return label

    def _write_until_seen(self, label):
        while not self._stop.wait(0.25):
            self.gateway.write()
            if all(max(self._seen[table], default=0) >= label for table in TABLES):
                return True
        return False

    def _watch(self):
        while not self._stop.wait(0.25):
            with suppress(psycopg.OperationalError):  # Postgres is among the faults' targets.
                self._read_cloud()

    def _trade(self):
        while not self._stop.wait(0.5):
            with suppress(psycopg.OperationalError):
                self.till.act()

    def _read_cloud(self):
        """Return the rows of each mirror and history table, as of one moment."""
        cloud, schema = {}, self.source.name
        with psycopg.connect(self._rig.endpoints.postgres_dsn) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            for name in (
                table + suffix for table in TABLES for suffix in ("", "__history", "__all")
            ):
                cloud[name] = []
                if connection.execute("SELECT to_regclass(%s)", [f"{schema}.{name}"]).fetchone()[0]:
                    cloud[name] += connection.execute(f"SELECT id, label FROM {schema}.{name}")
        self._seen = {t: seen | {label for _, label in cloud[t]} for t, seen in self._seen.items()}
        return cloud

    def _first_fault(self):
        cloud, gateway = self._read_cloud(), self.gateway
        if sorted(cloud["plain"]) != sorted(gateway.rows("plain")):
            return "the mirror of plain does not equal the device"
        if not gateway.rows("kept") <= set(cloud["kept"]):
            return "the mirror of kept lacks rows that the device has"
        if doubled := [row for row, times in Counter(cloud["kept"]).items() if times > 1]:
            return f"the mirror of kept has {len(doubled)} rows twice"
        held = {t: {label for _, label in cloud[t] + cloud[f"{t}__history"]} for t in TABLES}
        for table, released in (("kept", set()), ("plain", gateway.released)):
            if destroyed := self._seen[table] - held[table] - released:
                return f"{len(destroyed)} rows that reached the mirror of {table} were destroyed"
        if Counter(cloud["kept__all"]) != Counter(cloud["kept"]):
            return "the record of kept is not its mirror"
        if twice := [row for row, times in Counter(cloud["plain__all"]).items() if times > 1]:
            return f"the record of plain has {len(twice)} rows twice"
        if difference := self.till.difference():
            return difference
        if lost := gateway.written.keys() - held["kept"]:
            return self._silence_about(max(lost))
        return None

    def _silence_about(self, label):
        lineage = self.source.lineage("kept", _NAME)
        recorded = [datetime.fromisoformat(gap["last_recorded_at"]) for gap in lineage["gaps"]]
        if not any(at >= self.gateway.written[label] for at in recorded):
            return f"row {label} of kept is lost, and no gap says so"
        why = self.source.call("GET", f"/sources/{self.source.name}/devices/{_NAME}/why")
        if not any(f["cause"] == "data_gap" for table in why["tables"] for f in table["findings"]):
            return f"row {label} of kept is lost, and `why` does not say so"
        if self.source.api.post(f"/lineages/{lineage['id']}/verify").json().get("equal", True):
            return f"row {label} of kept is lost, and `verify` does not say so"
        return None

    def _generations(self):
        return [self.source.lineage(table, _NAME)["generation"] for table in TABLES]
