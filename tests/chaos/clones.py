"""Two real agents under one name, which write and prune kept history all through the faults.

The model is the time at which each row was inserted. Invariant 10 holds if every row is in the
mirror, or `why` reports a gap that was recorded after the row was inserted.
"""

import secrets
import sqlite3
import threading
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from itertools import count

from tests.chaos.devices import Agent
from tests.chaos.records import read_events
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

_KEPT_ON_DEVICE = 20
_PATIENCE = 180


class Unit:
    def __init__(self, rig, folder):
        folder.mkdir(parents=True)
        self._rig, self.file = rig, folder / "app.db"
        self.agent, self.names, self.inserted = None, [], {}

    def sql(self, script):
        with closing(sqlite3.connect(self.file, timeout=60)) as db:
            db.executescript(script)

    def ids(self, table):
        with closing(sqlite3.connect(self.file, timeout=60)) as db:
            return {number for (number,) in db.execute(f"SELECT id FROM {table}")}

    def write(self, number, keep=_KEPT_ON_DEVICE):
        self.inserted[number] = datetime.now(UTC)
        for table in ("kept", "plain"):
            newest = f"SELECT id FROM {table} ORDER BY id DESC LIMIT {keep}"
            prune = f"DELETE FROM {table} WHERE id NOT IN ({newest})"
            self.sql(f"INSERT INTO {table} VALUES ({number}); {prune}")

    def start(self, account):
        self.stop()
        self.names.append(account["name"])
        self.agent = Agent(self._rig, self.file, account, "--keep-history=kept")

    def stop(self):
        if self.agent:
            self.agent.kill()
        self.agent = None


class Clones:
    """They have a source of their own, since the fleet's checker allows no second snapshot."""

    def __init__(self, rig):
        self._rig, self._ids, self._stop = rig, count(1), threading.Event()
        folder = rig.devices_dir / f"clones-{secrets.token_hex(3)}"
        self.units = [Unit(rig, folder / name) for name in "ab"]
        self._writer, self._cleanup = threading.Thread(target=self._write), ExitStack()

    def __enter__(self):
        first, twin = self.units
        with self._cleanup:
            self.source = self._cleanup.enter_context(ScratchSource(self._rig.endpoints))
            for unit in self.units:
                self._cleanup.callback(unit.stop)
            first.sql("PRAGMA journal_mode = WAL; CREATE TABLE kept(id INTEGER PRIMARY KEY)")
            first.sql("CREATE TABLE plain(id INTEGER PRIMARY KEY)")
            first.write(next(self._ids))
            self._account = self.source.account("original")
            first.start(self._account)
            for table in ("kept", "plain"):
                self.source.approve(table)
                self.source.lineage(table, "original", status="active", staged_rows=0)
            for suffix in (".db", ".state"):
                with (
                    closing(sqlite3.connect(first.file.with_suffix(suffix))) as original,
                    closing(sqlite3.connect(twin.file.with_suffix(suffix))) as copy,
                ):
                    original.backup(copy)
            twin.start(self._account)
            self._writer.start()
            self._cleanup.callback(self._stop_writing)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def check(self):
        """Rename the twin, lose a row on purpose, and return what is wrong. Call it at rest."""
        first, twin = self.units
        try:
            self._wait(lambda: "duplicate_identity" in self._causes("original"), "no identity hold")
            self._stop_writing()
            twin.start(self.source.account("copy"))
            self.source.set_policy(identity_alone_seconds=1)
            self._wait(self._are_equal, "the units' mirrors do not become equal")
            self._wait(lambda: not self._lost_in_silence(), self._lost_in_silence)

            for lineage in self.source.items("/lineages", open_gaps=True):
                self.source.call("POST", f"/lineages/{lineage['id']}/acknowledge-gaps")
            first.inserted, twin.inserted = {}, {}
            first.stop()
            first.write(next(self._ids), keep=0)
            first.start(self._account)
            self._wait(lambda: not self._lost_in_silence(), self._lost_in_silence)
            self._wait(self._has_gap_event, "no event tells of the gap")
        except StackError as error:
            return [f"clones: {error}"]
        return []

    def _write(self):
        while not self._stop.wait(0.25):
            for unit in self.units:
                unit.write(next(self._ids))

    def _stop_writing(self):
        self._stop.set()
        self._writer.join()

    def _wait(self, condition, complaint):
        wait_until(condition, complaint, _PATIENCE, 0.3)

    def _path(self, device, route):
        return f"/sources/{self.source.name}/devices/{device}/{route}"

    def _causes(self, device):
        why = self.source.call("GET", self._path(device, "why"))
        return {each["cause"] for part in (why, *why["tables"]) for each in part["findings"]}

    def _mirrored(self, table, *names):
        select = f"SELECT id FROM {self.source.name}.{table} WHERE _device = ANY (%s)"
        return {number for (number,) in self._rig.query(select, list(names))}

    def _are_equal(self):
        return all(
            "duplicate_identity" not in self._causes(unit.names[-1])
            and self._mirrored("plain", unit.names[-1]) == unit.ids("plain")
            and self._mirrored("kept", unit.names[-1]) >= unit.ids("kept")
            for unit in self.units
        )

    def _lost_in_silence(self):
        """Describe the first row that the mirror lacks with no gap to cover it, if there is one."""
        for unit in self.units:
            recorded = [
                datetime.fromisoformat(gap["last_recorded_at"])
                for name in set(unit.names)
                if "data_gap" in self._causes(name)
                for gap in self.source.lineage("kept", name)["gaps"]
            ]
            for number in sorted(unit.inserted.keys() - self._mirrored("kept", *unit.names)):
                if not any(at >= unit.inserted[number] for at in recorded):
                    return f"row {number} of {unit.names[-1]} is lost, and no gap says so"
        return None

    def _has_gap_event(self):
        events = read_events(self._rig, "edge_table_lineage.gap_recorded", [self.source.name])
        return ("original", "deleted_unsent") in {(e["device"], e["cause"]) for e in events}
