"""The load: devices that never stop writing, and all that keeps their tables pausing."""

import random
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count

import httpx
import psycopg
from aiokafka.partitioner import murmur2
from psycopg.errors import ReadOnlySqlTransaction

from tests.chaos import bystanders, checker
from tests.chaos.devices import AgentDevice, BaseDevice
from tests.chaos.postgres import Setback
from tests.chaos.rig import PARTITIONS
from tidegate.local.waiting import wait_until

AGENTS = tuple(f"agent-{n}" for n in range(PARTITIONS))
BASES = tuple(f"base-{n}" for n in range(PARTITIONS))

_TIDAL = {"max_pending_rows_per_lineage": 20, "row_events": True}
_POLICY = {
    "in_flight_bytes": 200_000,
    "tables": {AgentDevice.tidal: _TIDAL, BaseDevice.tidal: _TIDAL},
}


class Fleet:
    """Two sources, with a device of each kind on every partition. It writes once entered."""

    def __init__(self, rig, seed, kinds=(AgentDevice, BaseDevice)):
        self.rig, self.devices, self._kinds = rig, {}, kinds
        self.sources = [f"{name}_{secrets.token_hex(3)}" for name in ("east", "west")]
        self.miscounts = []
        """What the recounts under load have found."""
        self.waits = {}
        """How long rows and controls were seen to wait."""
        self.setback = Setback()
        self._random = random.Random(seed)
        self._api = rig.endpoints.api_client()
        self._pool = ThreadPoolExecutor(2 * PARTITIONS + 4)
        self._stop, self._loops = threading.Event(), []
        self._cleanup = ExitStack()

    def __enter__(self):
        with self._cleanup:
            self._cleanup.enter_context(self._api)
            self._cleanup.callback(self._pool.shutdown)
            self._populate()
            self._cleanup.callback(self._stop.set)
            self.start()
            self.wait_flowing()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        self._cleanup.close()

    def start(self):
        self._stop.clear()
        chores = [(device.write, 0.25) for device in self.devices.values()]
        chores += [(self._tide, 2), (self._operate, 1), (self._recount, 1)]
        chores.append((lambda: bystanders.watch(self), 0.5))
        self._loops = [self._pool.submit(self._repeat, *chore) for chore in chores]

    def stop(self):
        self._stop.set()
        for loop in self._loops:
            loop.result()

    def purge(self):
        self.stop()
        for source in self.sources:
            self._call("DELETE", f"/sources/{source}", params={"purge": True})

    def wait_flowing(self, timeout=120):
        """The seconds until every device has had a row mirrored that it wrote after this call."""
        began, behind = time.monotonic(), {each: each.logged for each in self.devices.values()}

        def caught_up():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            with (
                suppress(psycopg.OperationalError, psycopg.errors.UndefinedTable),
                self.rig.postgres() as db,
            ):
                for device, logged in list(behind.items()):
                    newer = (
                        f"SELECT FROM {device.source}.{device.log} WHERE _device = %s AND id > %s"
                    )
                    if db.execute(newer, [device.name, logged]).rowcount:
                        del behind[device]
            return not behind

        wait_until(
            caught_up, lambda: f"nothing comes from {[d.name for d in behind]}", timeout, 0.2
        )
        return time.monotonic() - began

    @contextmanager
    def dammed(self):
        """Lock the tidal mirror tables, as an index build would, so that their batches stage."""
        tables = sorted({f"{each.source}.{each.tidal}" for each in self.devices.values()})
        with closing(self.rig.postgres()) as db:
            db.execute(f"BEGIN; LOCK {', '.join(tables)} IN SHARE MODE")
            yield

    def settle(self):
        """Stop writing, and return what stays wrong.

        Counters that are all zero prove little, so they are also checked behind a dam.
        """
        if findings := self.rest():
            return findings
        with self.standing_backlog():
            findings = self.await_clean(checker.behind_a_dam)
        return findings or self.await_clean(checker.at_rest) or self.miscounts

    def rest(self):
        self.stop()
        return self.await_clean(Fleet._release_all) or self.await_clean(checker.at_rest)

    @contextmanager
    def standing_backlog(self):
        """For a fleet at rest: every device stages one batch, which stays."""
        with self.dammed():
            for device in self.devices.values():
                device.write()
            yield

    def await_clean(self, check, timeout=150):
        """Repeat a check until it finds nothing, or return what it finds at the deadline."""
        deadline = time.monotonic() + timeout
        while (findings := check(self)) and time.monotonic() < deadline:
            time.sleep(0.3)
            self._approve()
        return findings

    def _populate(self):
        self.rig.wait_ready()
        checker.install_witness(self.rig)
        self.rig.publish_all_tables()
        for source in self.sources:
            self._call("POST", "/sources", json={"name": source, "policy": _POLICY})
        for kind in self._kinds:
            for partition, label in enumerate(AGENTS if kind is AgentDevice else BASES):
                source = self.sources[partition % 2]
                name = _name_on(partition, source, label)
                account = self._call("POST", f"/sources/{source}/devices", json={"name": name})
                url = self.rig.through(label, "broker", self.rig.endpoints.mqtt_url)
                self.devices[label] = kind(self.rig, source, account, self._random.random(), url)
                self._cleanup.callback(self.devices[label].close)

    def _repeat(self, chore, pause):
        while not self._stop.is_set():
            # Postgres may be down, a standby, or half restored.
            with suppress(psycopg.OperationalError, ReadOnlySqlTransaction, *checker.NOT_THERE):
                chore()
            self._stop.wait(pause)

    def _tide(self):
        with self.dammed():
            self._stop.wait(2)

    def _recount(self):
        self.miscounts += checker.counters(self)

    def _operate(self):
        if AgentDevice in self._kinds and self._random.random() < 0.15:
            self.devices[self._random.choice(AGENTS)].add_column()
        self._approve()
        with suppress(httpx.HTTPError):
            if lineages := self.items("/lineages", source_table="settings"):
                lineage = self._random.choice(lineages)
                action = "resume" if "operator" in lineage["holds"] else "pause"
                self._call("POST", f"/lineages/{lineage['id']}/{action}")

    def _approve(self):
        with suppress(httpx.HTTPError):
            for review in self.items("/schema-reviews", status="queued"):
                self._call("POST", f"/schema-reviews/{review['id']}/approve")

    def _release_all(self):
        """Undo the operator's pauses, and no others."""
        try:
            for lineage in self.items("/lineages", source_table="settings"):
                if "operator" in lineage["holds"]:
                    self._call("POST", f"/lineages/{lineage['id']}/resume")
        except httpx.HTTPError as error:
            return [f"the API fails: {error}"]
        return []

    def acknowledge_gaps(self, lineage):
        self._call("POST", f"/lineages/{lineage['id']}/acknowledge-gaps")

    def items(self, path, **query):
        pages = [self._call("GET", path, params={"source": s, **query}) for s in self.sources]
        return [item for page in pages for item in page["items"]]

    def _call(self, method, path, **options):
        answer = self._api.request(method, path, **options).raise_for_status()
        return answer.json() if answer.content else None


def _name_on(partition, source, label):
    def lands_there(name):
        return (murmur2(f"{source}/{name}".encode()) & 0x7FFFFFFF) % PARTITIONS == partition

    return next(filter(lands_there, (f"{label}-{n}" for n in count())))
