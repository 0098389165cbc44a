"""An operator who keeps beginning jobs, each of which is killed half done.

At rest, each job's table must be wholly as before or wholly as after. A restore may have taken the
request back, but never one to erase or delete that the API had acknowledged.
"""

import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import NamedTuple

import httpx
import psycopg

from tests.chaos.checker import NOT_THERE
from tidegate.local import StackError
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

KINDS = ("retype", "move", "erasure", "sweep", "removal")
ROWS = 10_500
_MOST_TABLES = 15
_NO_ANSWER = (
    *(httpx.HTTPError, psycopg.OperationalError, OSError, RuntimeError),
    *(AssertionError, StackError, *NOT_THERE),
)
# The trigger makes each page a transaction of its own, so that there is a middle to strike in.
_FILL = """
    INSERT INTO {table} (_device, id, {column}, _key, _epoch, _seq, _schema)
    SELECT _device, n, n::text, '{{"id":' || n || '}}', _epoch, 1, _schema
    FROM {table}, generate_series(1, {rows}) AS n;
    CREATE OR REPLACE FUNCTION {source}.dawdle() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.15); RETURN NULL; END';
    CREATE TRIGGER dawdle AFTER UPDATE OR DELETE ON {table} EXECUTE FUNCTION {source}.dawdle()"""
_RUNNING = """
    SELECT j.id, rows_done BETWEEN 1 AND rows_total - 1 FROM tidegate.jobs j
    JOIN tidegate.sources s ON s.id = source_id WHERE s.name = %s AND state = 'running'"""
_END_STEP = """
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND objid = %s AND mode = 'ExclusiveLock' AND granted
      AND application_name = 'tidegate-jobs'"""


class Subject(NamedTuple):
    kind: str
    table: str
    column: str
    review_id: int
    lineage_id: int


class Jobs:
    """It has a source of its own. Once entered with a `pause`, it acts by itself."""

    def __init__(self, rig, seed, pause=20):
        self.subjects, self.promised, self.killed = [], set(), Counter()
        self._rig, self._random, self._pause = rig, random.Random(seed), pause
        self._stop, self._cleanup, self._loop = threading.Event(), ExitStack(), None

    def __enter__(self):
        with self._cleanup as cleanup:
            self.source = cleanup.enter_context(ScratchSource(self._rig.endpoints))
            self._device = self.source.device()
            cleanup.callback(self._drop_function)
            if self._pause:
                pool = cleanup.enter_context(ThreadPoolExecutor(1))
                cleanup.callback(self._stop.set)
                self._loop = pool.submit(self._operate)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def prepare(self, kind):
        """Fill a new table for a job of this kind."""
        table, column = (f"{start}{self._random.randbytes(6).hex()}" for start in "tc")
        source = self.source
        self._device.send(table, [{"id": 0, column: "0"}])
        review, lineage = source.approve(table), source.lineage(table, staged_batches=0)
        self.subjects.append(subject := Subject(kind, table, column, review["id"], lineage["id"]))
        names = {"source": source.name, "table": f"{source.name}.{table}", "column": column}
        self._rig.query(_FILL.format(rows=ROWS, **names))
        return subject

    def begin(self, subject):
        kind, table, column, review_id, lineage_id = subject
        source, approve = self.source, f"/schema-reviews/{review_id}/approve"
        if kind == "sweep":
            self._device.table(table).new_epoch()
            self._device.send(table, [{"id": 0, column: "0"}], snapshot_complete=True)
            return
        erasure = {"source_table": table, "column": column}
        method, path, body = {
            "retype": ("POST", approve, {"columns": {column: {"type": "bigint"}}}),
            "move": ("POST", approve, {"table": f"{table}_moved"}),
            "erasure": ("POST", f"/sources/{source.name}/erase-column", erasure),
            "removal": ("DELETE", f"/lineages/{lineage_id}", None),
        }[kind]
        answer = source.api.request(method, path, json=body, params={"wait": False})
        if "Tidegate-Warning" not in answer.raise_for_status().headers:
            self.promised.add(subject)

    def half_done(self):
        """Return the ids of the jobs that have handled some of their rows, and not all."""
        found = self._rig.query(_RUNNING, self.source.name)
        return [number for number, is_half_done in found if is_half_done]

    def check(self):
        """Stop, wait for the jobs to end, and return what is wrong."""
        self._stop.set()
        if self._loop:
            self._loop.result()
        with suppress(StackError):
            wait_until(lambda: not self.findings(), "", 120, 0.5)
        return self.findings()

    def findings(self):
        found = [f"job {n} does not end" for n, _ in self._rig.query(_RUNNING, self.source.name)]
        for subject in () if found else self.subjects:
            with suppress(psycopg.errors.UndefinedTable):  # A restore took its approval back.
                found += [
                    f"the {subject.kind} of {subject.table} {e}" for e in self._faults(subject)
                ]
        return found

    def _faults(self, subject):
        kind, table, column, *_ = subject

        def count(where="true", suffix=""):
            """Count the rows that were filled in. A restore may have taken back all of them."""
            name = f"{self.source.name}.{table}{suffix}"
            if suffix and self._rig.query("SELECT to_regclass(%s)", name) == [(None,)]:
                return None
            return self._rig.query(f"SELECT count(*) FROM {name} WHERE id > 0 AND {where}")[0][0]

        rows, right = count(), count(f"{column}::text = id::text AND _exact IS NULL")
        if rows not in (0, ROWS):
            yield f"has left {rows} of {ROWS} rows"
        if right != rows and not (kind == "erasure" and count(f"{column} IS NULL") == rows):
            yield f"has left {right} of {rows} rows with their values"
        if subject in self.promised and kind in ("erasure", "removal") and right:
            yield "was acknowledged, and has not happened"
        if kind == "sweep" and (kept := count(suffix="__history")) not in (None, ROWS - rows):
            yield f"has kept {kept} rows in the history"
        if kind == "move" and (moved := count(f"{column} = id::text", "_moved")) not in (
            None,
            rows,
        ):
            yield f"has moved {moved} of {rows} rows"

    def _operate(self):
        for kind in islice(cycle(KINDS), _MOST_TABLES):
            with suppress(*_NO_ANSWER):
                self.begin(self.prepare(kind))
                wait_until(self._end_a_step, "no job is half done", 15, 0.05)
                self.killed[kind] += 1
            if self._stop.wait(self._pause):
                return

    def _end_a_step(self):
        return any(self._rig.query(_END_STEP, number) for number in self.half_done())

    def _drop_function(self):
        with suppress(psycopg.Error):  # It would keep the source from being purged.
            self._rig.query(f"DROP FUNCTION IF EXISTS {self.source.name}.dawdle CASCADE")
