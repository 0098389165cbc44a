"""The rows that every contender is given, and the check that a table holds exactly those."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from tidegate.db.connections import Connection
from tidegate.device.link.columns import pack_batches, to_columns
from tidegate.device.link.messages import Batch
from tidegate.mirror.tables import quoted
from tidegate.testing.script import TableScript, uuid7

COLUMNS = {
    "id": "INTEGER",
    "site": "TEXT",
    "sensor": "TEXT",
    "value": "REAL",
    "level": "INTEGER",
    "ok": "INTEGER",
    "note": "TEXT",
    "taken_at": "NUMERIC",
}
TABLE_COLUMNS = """
    _device text COLLATE "C", id bigint, site text, sensor text, value double precision,
    level bigint, ok bigint, note text, taken_at timestamp, _seq bigint
"""
"""For the baselines."""

_START = datetime(2026, 1, 1)
_AS_MADE = """
    (site, sensor, value, level, ok::bigint, note, taken_at) IS NOT DISTINCT FROM
    ('site-' || id % 40, 'sensor-' || id % 977, (id * 7919 % 100000)::float8 / 100,
     id * 31 % 1000 + {revision}, id % 2,
     CASE WHEN id % 10 = 0 THEN 'checked after service ' || id ELSE '' END,
     timestamp '2026-01-01' + id * interval '1 s')
"""


class Message(NamedTuple):
    device: str
    tables: tuple[str, ...]
    last_seq: int
    payload: bytes
    handles: tuple[int, ...] = ()
    """By which receipts name the tables, if the payload is in the compact format."""


@dataclass(frozen=True)
class Workload:
    """In each pass, device after device sends one batch for each of its tables."""

    devices: int
    tables: int
    passes: int
    batch_rows: int
    device_prefix: str = "d"
    revision: int = 0
    """Each revision after 0 updates every row of the one before."""
    compact: bool = False
    earlier_passes: int = 0
    """Those that the devices have sent before. This workload adds rows to theirs."""
    epoch: str = field(default_factory=uuid7)

    def scaled(self, scale: float) -> "Workload":
        """Scale the number of devices or of passes, whichever is larger."""
        if self.devices > self.passes:
            return replace(self, devices=max(1, round(self.devices * scale)))
        return replace(self, passes=max(1, round(self.passes * scale)))

    def continued(self, passes: int) -> "Workload":
        """What the same devices send next."""
        return replace(self, earlier_passes=self.earlier_passes + self.passes, passes=passes)

    @property
    def ids(self) -> range:
        """Of the rows that it sends for each table of a device."""
        first = self.earlier_passes * self.batch_rows + 1
        return range(first, first + self.passes * self.batch_rows)

    @property
    def lineages(self) -> int:
        return self.devices * self.tables

    @property
    def rows(self) -> int:
        return self.lineages * self.passes * self.batch_rows

    @property
    def count(self) -> int:
        """Of its batches. As JSON, each is a message."""
        return self.lineages * self.passes

    @property
    def device_names(self) -> list[str]:
        return [f"{self.device_prefix}{n}" for n in range(self.devices)]

    @property
    def table_names(self) -> list[str]:
        return [f"t{n}" for n in range(self.tables)]

    def messages(self) -> Iterator[Message]:
        scripts = [TableScript(name, chained=True) for name in self.table_names]
        sent = self.revision * len(self.ids) + self.ids[0] - 1
        for script in scripts:
            script.columns, script.epoch, script.seq = COLUMNS, self.epoch, sent
        for first in self.ids[:: self.batch_rows]:
            rows = [row(n, self.revision) for n in range(first, first + self.batch_rows)]
            batches = {}
            for script in scripts:
                batch = script.batch(rows, declared_types={"taken_at": "DATETIME"})
                if self.revision:
                    batch["rows"] = [change | {"op": "update"} for change in batch["rows"]]
                batches[script.name] = msgspec.json.encode(batch)
            encoded = self._encode(batches, scripts[0].seq, is_first=first == 1)
            for device in self.device_names:
                yield from (Message(device, *each[1:]) for each in encoded)

    def _encode(self, batches: dict[str, bytes], seq: int, *, is_first: bool) -> list[Message]:
        """Like the agent, put compact batches in one message, and send their headings once."""
        if not self.compact:
            return [Message("", (table,), seq, json) for table, json in batches.items()]
        columns = [each for json in batches.values() if (each := to_columns(_queued(json)))]
        handles = tuple(each.handle for each in columns)
        payload = pack_batches(columns, known=() if is_first else handles)
        return [Message("", tuple(batches), seq, payload, handles)]

    def check(self, connection: Connection, schema: str) -> None:
        """Raises unless every device has every row once, with every value right."""
        each, as_made = self.ids[-1], _AS_MADE.format(revision=self.revision)
        for table in self.table_names:
            query = f"""
                SELECT count(*), count(DISTINCT (_device, id)) FILTER (
                           WHERE id BETWEEN 1 AND {each} AND {as_made})
                FROM {quoted(schema, table)} WHERE starts_with(_device, '{self.device_prefix}')
            """
            found = connection.execute(query.encode()).fetchall()[0]
            if found != (self.devices * each,) * 2:
                raise AssertionError(
                    f"{table}: of {self.devices * each} rows, (present, right) = {found}"
                )


def row(n: int, revision: int = 0) -> dict[str, Any]:
    """It has no NULL, since Quix's sink would drop a column that is NULL in its first row."""
    return {
        "id": n,
        "site": f"site-{n % 40}",
        "sensor": f"sensor-{n % 977}",
        "value": n * 7919 % 100_000 / 100,
        "level": n * 31 % 1000 + revision,
        "ok": n % 2,
        "note": f"checked after service {n}" if n % 10 == 0 else "",
        "taken_at": (_START + timedelta(seconds=n)).isoformat(" "),
    }


def _queued(json: bytes) -> Batch:
    fields = msgspec.json.decode(json)
    rows = list(map(msgspec.json.encode, fields.pop("rows")))
    return Batch(fields, "{}", rows)
