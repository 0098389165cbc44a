"""An operator who keeps revoking and erasing through the API, and a watch on what that promised.

Invariant 13 holds if all that the API acknowledged stays so, from the first request that it serves
after a restore or a failover. The watch asks the API, the broker and Postgres as any client would.
"""

import base64
import hashlib
import random
import secrets
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count, cycle
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
import psycopg
from paho.mqtt.client import CallbackAPIVersion, Client
from psycopg import sql

from tests.chaos.checker import NOT_THERE
from tidegate.local.waiting import wait_until
from tidegate.testing.source import ScratchSource

KINDS = (
    "revoked API token",
    "revoked enrolment token",
    "revoked device",
    "deleted device",
    "rotated password",
    "erased row",
    "erased column",
)
# So many of each kind wait for their turn, so that some are older than a dump and some are newer.
_STOCK = 4
_RECENT = 4 * len(KINDS)
_NO_ANSWER = (httpx.HTTPError, psycopg.OperationalError, OSError, RuntimeError, *NOT_THERE)
_TABLES = """
    SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND nspname IN ('tidegate', %s)"""


class Promise(NamedTuple):
    kind: str
    subject: dict
    """The API's answer when it made the token or the device, or else an erased value."""
    made_at: float = 0


class Revocations:
    """It has a source of its own. It acts and watches once entered."""

    def __init__(self, rig, seed):
        self.promises, self.warnings, self.stock = [], 0, {kind: [] for kind in KINDS}
        self._rig, self._random, self._numbers = rig, random.Random(seed), count()
        self._table, self._person, self._found = "notes0", next(self._numbers), set()
        self._stop, self._cleanup = threading.Event(), ExitStack()

    def __enter__(self):
        with self._cleanup as cleanup:
            self.source = cleanup.enter_context(ScratchSource(self._rig.endpoints))
            self._writer = self.source.device("writer")
            self.wait_stocked()
            pool = cleanup.enter_context(ThreadPoolExecutor(2))
            cleanup.callback(self._stop.set)
            self._loops = [pool.submit(self._operate), pool.submit(self._watch)]
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception):
        with suppress(httpx.HTTPError):
            self._cleanup.close()

    def wait_stocked(self):
        wait_until(self._fill_stock, "the operator's table is not mirrored", step=0.3)

    def wait_for_each_kind(self):
        """Wait until the operator has made a promise of each kind after this call."""
        known = len(self.promises)

        def missing():
            for loop in self._loops:
                if loop.done():
                    loop.result()
            return set(KINDS) - {each.kind for each in self.promises[known:]}

        wait_until(lambda: not missing(), lambda: f"there is no new {missing()}", step=0.2)

    def made_in(self, spans):
        """Count the promises of each kind that were made in these spans of time."""
        return Counter(
            each.kind for each in self.promises if any(a < each.made_at < b for a, b in spans)
        )

    def check(self):
        """Stop, and return the promises that are broken or ever were. Call it at rest."""
        self.wait_for_each_kind()
        self._stop.set()
        for loop in self._loops:
            loop.result()
        with self._rig.postgres() as db:
            self._found.update(self.broken(db, self.promises))
        return sorted(self._found)

    def broken(self, db, promises):
        """Yield how these promises are broken. It raises if a server does not answer.

        `db` must be open already. If it lasts, it is to the Postgres on which the API has answered.
        """
        for promise in sorted(promises, key=lambda each: KINDS.index(each.kind)):
            if self._api_accepts(promise):
                yield f"the API has forgotten the {promise.kind} {promise.subject['name']}"
        self._call("GET", "/tokens/current")
        if values := [each.subject["value"] for each in promises if "value" in each.subject]:
            yield from self._find_values(db, values)
        accounts = [each for each in promises if "password" in each.subject]
        for kind, account, _ in accounts:
            if kind == "rotated password" and _is_stored(db, account):
                yield f"Postgres would give the broker the {kind} {account['name']} again"
        with ThreadPoolExecutor(32) as pool:
            answers = pool.map(self._broker_accepts, [each.subject for each in accounts])
            for promise, accepted in zip(accounts, answers, strict=True):
                if accepted:
                    yield f"the broker accepts the {promise.kind} {promise.subject['name']}"

    def _operate(self):
        for kind in cycle(KINDS):
            if self._stop.wait(0.7):
                return
            with suppress(*_NO_ANSWER):
                if stock := self.stock[kind]:
                    self._act(kind, stock.pop(self._random.randrange(len(stock))))
                self._fill_stock()

    def _act(self, kind, subject):
        """Only a plain success is a promise. A restore may have forgotten the subject."""
        source = f"/sources/{self.source.name}"
        device, purge = f"{source}/devices/{subject['name']}", self._random.random() < 0.5
        column = {"source_table": subject.get("table"), "column": subject["name"]}
        row = {"source_table": "people", "column": "mail", "value": subject.get("value")}
        method, path, body = {
            "revoked API token": ("DELETE", f"/tokens/{subject.get('id')}", None),
            "revoked enrolment token": ("DELETE", f"/enrolment-tokens/{subject.get('id')}", None),
            "revoked device": ("POST", f"{device}/revoke", None),
            "deleted device": ("DELETE", f"{device}?purge={purge}", None),
            "rotated password": ("POST", f"{device}/rotate", None),
            "erased row": ("POST", f"{source}/erase-rows", row),
            "erased column": ("POST", f"{source}/erase-column", column),
        }[kind]
        # While Kafka is down, the API says that a restore would undo the change. So do it again.
        if "Tidegate-Warning" in self._call(method, path, json=body).headers:
            self.warnings += 1
            self.stock[kind].append(subject)
            return
        self.promises.append(Promise(kind, subject, time.time()))
        if kind == "erased column":  # The device knows nothing of it, and goes on sending.
            self._send_row(subject["table"])
        if kind == "erased row":
            self._send_person(subject["value"])

    def _fill_stock(self):
        """Make what the operator will revoke later. Return whether each erasure has a subject."""
        source = self.source.name
        routes = {
            "revoked API token": ("/tokens", {"source": source}),
            "revoked enrolment token": ("/enrolment-tokens", {"source": source, "max_uses": 1000}),
        }
        for kind in KINDS[:-2]:
            path, body = routes.get(kind, (f"/sources/{source}/devices", {}))
            while len(self.stock[kind]) < _STOCK:
                name = f"subject-{next(self._numbers)}"
                self.stock[kind].append(self._call("POST", path, json=body | {"name": name}).json())
        queued = self._call("GET", "/schema-reviews", params={"source": source, "status": "queued"})
        for review in queued.json()["items"]:
            self._call("POST", f"/schema-reviews/{review['id']}/approve")
        columns = self.stock["erased column"]
        if len(columns) < _STOCK:
            row = self._send_row(self._table)
            with suppress(*NOT_THERE):
                if self._rig.query(f"SELECT {', '.join(row)} FROM {source}.{self._table}"):
                    columns += [{"table": self._table, "name": n, "value": row[n]} for n in row]
                    self._table = f"notes{next(self._numbers)}"
        people = self.stock["erased row"]
        if len(people) < _STOCK:
            self._send_person(mail := f"erasable-{self._person}-mail")
            with suppress(*NOT_THERE):
                if self._rig.query(f"SELECT 1 FROM {source}.people WHERE mail = '{mail}'"):
                    people.append({"name": f"person-{self._person}", "value": mail})
                    self._person = next(self._numbers)
        return bool(columns and people)

    def _send_person(self, mail):
        self._writer.send("people", [{"id": next(self._numbers), "mail": mail}])

    def _send_row(self, table):
        # Like names would pass for a renamed table's, and its erased columns would be left out.
        names = [f"c{random.Random(f'{table} {n}').randbytes(6).hex()}" for n in range(2 * _STOCK)]
        values = {name: f"erasable-{name}" for name in names}
        self._writer.send(table, [{"id": next(self._numbers), **values}])
        return values

    def _watch(self):
        while not self._stop.wait(0.1):
            with suppress(psycopg.OperationalError), self._rig.postgres() as db:
                self._watch_while_connected(db)

    def _watch_while_connected(self, db):
        """Check all recent promises as soon as the servers answer, and from then on a sample."""
        sample, due_at = None, 0
        while not self._stop.wait(0.02 if sample is None else 0.2):
            db.execute("SELECT")
            if time.monotonic() > due_at:
                recent = self.promises[-_RECENT:]
                with suppress(*_NO_ANSWER):
                    self._found.update(self.broken(db, recent if sample is None else sample))
                    quick = [each for each in recent if "value" not in each.subject]
                    sample, due_at = random.sample(quick, min(3, len(quick))), time.monotonic() + 2

    def _api_accepts(self, promise):
        kind, subject, _ = promise
        bearer = {"Authorization": f"Bearer {subject.get('token')}"}
        device = f"/sources/{self.source.name}/devices/{subject['name']}"
        match kind:
            case "revoked API token":
                return self._call("GET", "/tokens/current", 401, headers=bearer).is_success
            case "revoked enrolment token":
                unit = {"name": f"unit-{secrets.token_hex(4)}", "key": secrets.token_hex(32)}
                url = f"{self._rig.endpoints.api_url}/enrol"
                return self._call("POST", url, 401, 403, 429, headers=bearer, json=unit).is_success
            case "revoked device" | "deleted device":
                answer = self._call("GET", device, 404)
                return answer.is_success and not answer.json()[f"{kind.split()[0]}_at"]
        return False

    def _broker_accepts(self, account):
        url, codes = urlsplit(self._rig.endpoints.mqtt_url), []
        client = Client(CallbackAPIVersion.VERSION2, client_id=account["username"])
        client.username_pw_set(account["username"], account["password"])
        client.on_connect = lambda _client, _data, _flags, code, _more: codes.append(code)
        client.connect(url.hostname, url.port, keepalive=30)
        while not codes and not client.loop():
            pass
        client.disconnect()
        if not codes:
            raise ConnectionError("the broker does not answer")
        return not codes[0].is_failure

    def _find_values(self, db, values):
        pattern = "|".join(form for value in values for form in (value, value.encode().hex()))
        search = sql.SQL("SELECT substring(t::text FROM %s) FROM {} t WHERE t::text ~ %s LIMIT 1")
        for table in db.execute(_TABLES, [self.source.name]).fetchall():
            for (value,) in db.execute(search.format(sql.Identifier(*table)), [pattern] * 2):
                yield f"{'.'.join(table)} has the erased value {value}"

    def _call(self, method, path, *refusals, **options):
        answer = self.source.api.request(method, path, **options)
        return answer if answer.status_code in refusals else answer.raise_for_status()


def _is_stored(db, account):
    """Whether Postgres has RabbitMQ's hash of this password: a salt of 4 bytes, then the digest."""
    select = "SELECT password_hash FROM tidegate.devices WHERE username = %s AND password_hash > ''"
    hashes = [base64.b64decode(text) for (text,) in db.execute(select, [account["username"]])]
    password = account["password"].encode()
    return any(hashlib.sha256(each[:4] + password).digest() == each[4:] for each in hashes)
