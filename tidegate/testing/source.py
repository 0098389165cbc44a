"""A data source for one test, with the operator's actions on it."""

import secrets
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import Any, Self

import httpx
import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from tidegate.completeness.waiting import describe_laggards, wait_for
from tidegate.local.endpoints import Endpoints
from tidegate.local.waiting import wait_until
from tidegate.testing.device import ScriptedDevice
from tidegate.testing.row_events import read_row_events
from tidegate.testing.script import Json

__all__ = ["ScratchSource"]

_TIMEOUT = 60


class ScratchSource:
    """A new source with a random name, which `close` purges.

    `api` is an HTTP client for the routes under `/api/v1`.
    """

    def __init__(self, endpoints: Endpoints, **policy: Any) -> None:
        self.name = f"test_{secrets.token_hex(5)}"
        self.endpoints = endpoints
        self.api: httpx.Client = endpoints.api_client()
        self._devices: list[ScriptedDevice] = []
        self.call("POST", "/sources", {"name": self.name, "policy": policy})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect the devices, and delete the source with its data."""
        for device in self._devices:
            device.disconnect()
        with closing(self.api):
            self.api.delete(f"/sources/{self.name}", params={"purge": True}, timeout=None)

    def call(self, method: str, path: str, body: Json | None = None, **query: Any) -> Any:
        """Call a route, and return the answer's JSON. An error status fails the test."""
        answer = self.api.request(method, path, json=body, params=query)
        if answer.is_error:
            raise AssertionError(f"{method} {path} answered {answer.status_code}: {answer.text}")
        return answer.json() if answer.content else None

    def items(self, path: str, **query: Any) -> list[Json]:
        """Fetch all of this source's items in a list, such as `/controls` or `/events`."""
        items: list[Json] = []
        query = {"source": self.name, "limit": 1000, **query}
        while True:
            page = self.call("GET", path, **query)
            items += page["items"]
            if page["next"] is None:
                return items
            query["cursor"] = page["next"]

    def set_policy(self, **fields: Any) -> None:
        """Change these fields of the source's policy."""
        self.call("PATCH", f"/sources/{self.name}/policy", fields)

    def account(self, name: str) -> Json:
        """Add a device for a client of your own: `username`, `password` and `root_topic`."""
        account: Json = self.call("POST", f"/sources/{self.name}/devices", {"name": name})
        return account

    def device(self, name: str = "device-1", *, chained: bool = False) -> ScriptedDevice:
        """Add a device, and connect it."""
        device = ScriptedDevice(self.endpoints.mqtt_url, self.account(name), chained=chained)
        self._devices.append(device)
        device.connect()
        return device

    def lineage(self, table: str, device: str = "device-1", **expected: Any) -> Json:
        """Wait until the lineage exists and has these values, and return it."""
        seen: list[Json] = []

        def matches() -> Json | None:
            seen[:] = self.items("/lineages", device=device, source_table=table)
            return seen[0] if seen and expected.items() <= seen[0].items() else None

        return wait_until(matches, lambda: f"expected {expected}, and saw {seen}", _TIMEOUT, 0.03)

    def review(self, table: str, *, reopened: bool = True) -> Json:
        """Wait for a queued review of the table, and return the oldest in full.

        One that its values have opened again comes last, and counts only with `reopened`.
        """

        def queued() -> list[Json]:
            found = self.items("/schema-reviews", source_table=table, status="queued")
            return [each for each in found if reopened or not each["mapping"]]

        found = wait_until(queued, f"no review of {table} was queued", _TIMEOUT, 0.03)
        first = min(found, key=lambda each: bool(each["mapping"]))
        detail: Json = self.call("GET", f"/schema-reviews/{first['id']}")
        return detail

    def approve(self, source_table: str, /, **choices: Any) -> Json:
        """Wait for a new schema of the table, and approve it with these choices."""
        path = f"/schema-reviews/{self.review(source_table, reopened=False)['id']}/approve"
        approved: Json = self.call("POST", path, choices or None)
        return approved

    def wait(
        self, device: str | None = None, through: datetime | None = None, timeout: float = _TIMEOUT
    ) -> None:
        """Wait until the mirrors have all that the devices' applications committed before a time.

        That is now by default. Only a real device agent can prove it.
        """
        named = {"device": device} if device else {}
        get = partial(self.call, "GET", f"/sources/{self.name}/completeness", None, **named)
        answer = wait_for(get, through.astimezone().isoformat() if through else None, timeout)
        if not answer.is_complete:
            behind = "; ".join(describe_laggards(answer))
            raise AssertionError(f"not complete through {answer.through}: {behind}")

    def row_topic(self, table: str) -> str:
        """Wait until Kafka has the table's topic and all its events so far, and return its name."""
        seen: list[Json] = []

        def is_published() -> bool:
            listed = self.call("GET", f"/sources/{self.name}/row-topics")["items"]
            seen[:] = [each for each in listed if each["source_table"] == table]
            return any(not (e["oldest_pending_at"] or e["backfilling_lineages"]) for e in seen)

        hint = "no topic: it needs an approved schema, and row_events in the policy"
        wait_until(is_published, lambda: f"{table} has {seen or hint}", _TIMEOUT, 0.03)
        return str(seen[0]["topic"])

    def row_events(self, table: str, count: int = 0) -> list[Json]:
        """Wait for the row events of all that is mirrored, and for at least `count`. Return them.

        Each is there once, and those of one key are in order.
        """
        bootstrap, registry = self.endpoints.kafka_bootstrap, self.endpoints.registry_url
        events: list[Json] = []

        def has_enough() -> bool:
            events[:] = read_row_events(bootstrap, registry, self.row_topic(table))
            return len(events) >= count

        wait_until(
            has_enough, lambda: f"{table} has {len(events)} of {count} events", _TIMEOUT, 0.1
        )
        return events

    def mirror(self, table: str) -> list[Json]:
        """Read a mirror table's rows, by device and in the order of change."""
        query = sql.SQL("SELECT * FROM {} ORDER BY _device, _epoch, _seq, _key")
        with psycopg.connect(self.endpoints.postgres_dsn, row_factory=dict_row) as connection:
            return connection.execute(query.format(sql.Identifier(self.name, table))).fetchall()
