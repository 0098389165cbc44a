"""The two kinds of device in the fleet. Each writes to a SQLite file, which is the truth.

Both have a `log` that only grows and is never held, so that any lost batch stays visible and its
newest row shows whether the pipeline flows, and a `tidal` table that the fleet keeps holding up.
"""

import os
import random
import secrets
import signal
import sqlite3
import sys
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

from tests.chaos.exits import Exit, Signal, read_exits
from tests.device.broker import AgentProcess
from tidegate.local.logs import Log
from tidegate.local.process import Command, Supervised
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice

# Seconds for which an agent may have been frozen before a kill, or may take to start after it.
_MARGIN = 10


class Agent(AgentProcess):
    """A real agent that nothing restarts, and that tells the rig how it ended."""

    def __init__(self, rig, file, account, *flags):
        self._rig, self._name = rig, f"the agent of {account['root_topic']}"
        url = f"mqtt://{urlsplit(rig.endpoints.mqtt_url).netloc.rpartition('@')[2]}"
        login = f"--root={account['root_topic']}", f"--username={account['username']}"
        super().__init__(file, url, *login, *flags, password=account["password"])

    def kill(self):
        pid = self.process.pid
        if self.process.poll() is None:
            self._rig.send_signal(self._name, pid, signal.SIGKILL)
        status = self.process.wait()
        self._rig.agent_exits.append(Exit(self._name, pid, time.time(), status))
        self.finish()


class Device:
    wire_format = "json"

    def __init__(self, rig, source, account, seed):
        self._rig, self.source, self.name = rig, source, account["name"]
        self.file = rig.devices_dir / source / f"{self.name}.db"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.logged, self.logged_at = 0, []
        self._born, self._lives, self._stops = {}, [], []
        self._random = random.Random(seed)
        self._db = sqlite3.connect(self.file, timeout=60, check_same_thread=False)
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = OFF;
            CREATE TABLE {self.log} (id INTEGER PRIMARY KEY, note TEXT);
            CREATE TABLE {self.tidal} (id INTEGER PRIMARY KEY, level REAL, note TEXT);
        """)

    def close(self):
        self._db.close()

    def missable_rows(self):
        """How many tidal rows both came and went around a time when the agent was killed."""
        return sum(
            any(began - _MARGIN < born and died < ended + _MARGIN for began, ended in self._stops)
            for born, died in self._lives
        )

    def _log(self):
        row = {"id": self.logged + 1, "note": self._note()}
        with self._db:
            self._db.execute(f"INSERT INTO {self.log} VALUES (:id, :note)", row)
        self.logged_at.append(time.time())
        self.logged += 1
        return row

    def _churn(self):
        """Rewrite some of a slowly moving range of keys, and delete one. Returns both."""
        keys = self._random.sample(range(self.logged, self.logged + 200), 9)
        rows = [{"id": n, "level": self._random.random(), "note": self._note()} for n in keys[1:]]
        with self._db:
            self._db.executemany(f"REPLACE INTO {self.tidal} VALUES (:id, :level, :note)", rows)
            self._db.execute(f"DELETE FROM {self.tidal} WHERE id = ?", keys[:1])
        for key in keys[1:]:
            self._born.setdefault(key, time.time())
        if born := self._born.pop(keys[0], None):
            self._lives.append((born, time.time()))
        return rows, [{"id": keys[0]}]

    def _note(self):
        return "".join(self._random.choices("tide'\"\\é潮 ", k=self._random.randrange(40)))


class AgentDevice(Device):
    """The real agent, as a process. Its third table, `settings`, keeps gaining columns."""

    log, tidal = "log", "readings"

    def __init__(self, rig, source, account, seed, mqtt_url):
        super().__init__(rig, source, account, seed)
        self._db.execute("CREATE TABLE settings (name TEXT PRIMARY KEY NOT NULL, value BLOB)")
        # The name is `agent-<partition>-<n>`, so each source gets an agent of each format.
        self.wire_format = ("compact", "json")[int(self.name.split("-")[1]) // 2 % 2]
        self._state, self._down = self.file.with_suffix(".state"), self.file.with_suffix(".down")
        arguments = [
            *(sys.executable, "-P", "-m", "tidegate.device", "run", "--flush-interval=0.3"),
            *(f"--db={self.file}", f"--state={self._state}"),
            # Otherwise the log shares its cuts with the tidal table, and waits for the dam.
            *(f"--wire-format={self.wire_format}", f"--urgent={self.log}"),
            f"--mqtt-url=mqtt://{urlsplit(mqtt_url).netloc.rpartition('@')[2]}",
            *(f"--root={account['root_topic']}", f"--username={account['username']}"),
        ]
        command = Command(
            arguments, {**os.environ, "TIDEGATE_DEVICE_PASSWORD": account["password"]}
        )
        self._signals = []
        self._agent = Supervised(command, Log(self.file.with_suffix(".log")), keep_down=self._down)

    def write(self):
        self._log()
        self._churn()
        setting = (f"s{self._random.randrange(30)}", self._random.randbytes(12))
        with self._db:
            self._db.execute("REPLACE INTO settings (name, value) VALUES (?, ?)", setting)

    def add_column(self):
        with closing(sqlite3.connect(self.file, timeout=60)) as db:
            width = len(db.execute("PRAGMA table_info(settings)").fetchall())
            db.execute(f"ALTER TABLE settings ADD c{width} INTEGER DEFAULT 7")

    def paused_tables(self):
        with closing(sqlite3.connect(f"{self._state.as_uri()}?mode=ro", uri=True)) as state:
            found = state.execute(
                "SELECT name FROM lineages WHERE json_extract(progress, '$.paused')"
            )
            return [name for (name,) in found]

    @contextmanager
    def killed(self):
        self._down.touch()
        self._signals.append(sent := Signal(self.name, self._pid(), signal.SIGKILL))
        os.kill(sent.pid, sent.number)
        began = time.time()
        try:
            yield
        finally:
            self._down.unlink()
            self._stops.append((began, time.time()))

    @contextmanager
    def frozen(self):
        os.kill(pid := self._pid(), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def close(self):
        self._agent.stop()
        self._agent.wait(deadline=0)
        self._rig.signals += self._signals
        self._rig.agent_exits += read_exits(self.name, self._agent.log.text())
        super().close()

    def _pid(self):
        return wait_until(lambda: self._agent.pid, f"{self.name}'s agent does not run")


class BaseDevice(Device):
    """Speaks the base protocol: it forgets a batch once the broker has it, and obeys controls.

    The agent sends again whatever the cloud loses, which would hide the loss. This one cannot.
    """

    log, tidal = "ticks", "counts"

    def __init__(self, rig, source, account, seed, mqtt_url):
        super().__init__(rig, source, account, seed)
        self._mqtt = ScriptedDevice(mqtt_url, account)
        self._mqtt.connect()
        self._closing = False

    def write(self):
        self._send(self.log, [self._log()])
        if self.tidal not in self.paused_tables():
            self._send(self.tidal, *self._churn())

    def paused_tables(self):
        last = {each["source_table"]: each["control_kind"] for each in self._mqtt.controls}
        return [table for table, kind in last.items() if kind == "pause_lineage"]

    def wait_handled(self):
        """Returns once the cloud has passed everything that this device has sent."""

        status = {"format_version": 1, "request_kind": "status", "tables": []}
        status["request_id"] = request_id = secrets.token_hex(8)

        def answered():
            # Again and again, since a question or its answer can be lost.
            self._mqtt.publish(status, "sync/ingest/request")
            return any(receipt.get("request_id") == request_id for receipt in self._mqtt.receipts)

        wait_until(answered, f"{self.name} gets no answer", step=0.3)

    def close(self):
        self._closing = True
        self._mqtt.disconnect()
        super().close()

    def _send(self, table, rows, deletes=()):
        batch = self._mqtt.table(table).batch(rows, deletes=deletes)

        def taken():
            # Out of a connection paho raises, but keeps the message: so the cloud sees repeats too.
            with suppress(RuntimeError, OSError):
                self._mqtt.publish(batch)
                return True
            return self._closing

        wait_until(taken, f"the broker takes nothing from {self.name}", 600, 1)
