"""Builds the batches of one table, numbered as a device would number them."""

import hashlib
import json
import secrets
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

__all__ = ["Json", "TableScript", "uuid7"]

Json: TypeAlias = dict[str, Any]

_AFFINITIES = {int: "INTEGER", bool: "INTEGER", float: "REAL", str: "TEXT"}


def uuid7() -> str:
    """Make a UUID of version 7, which starts with the current time."""
    bits = (time.time_ns() // 10**6) << 80 | 7 << 76 | secrets.randbits(12) << 64
    return str(uuid.UUID(int=bits | 2 << 62 | secrets.randbits(62)))


class TableScript:
    """Builds and numbers the batches of one table.

    `columns` maps names to affinities. Left unset, it is taken from the first row.
    """

    def __init__(self, name: str, *, chained: bool = False) -> None:
        self.name, self.chained = name, chained
        self.key: Sequence[str] = ("id",)
        self.columns: dict[str, str] = {}
        self.epoch = uuid7()
        self.seq = 0

    def new_epoch(self) -> None:
        """Start a new epoch, in which sequence numbers begin again at 1."""
        self.epoch, self.seq = uuid7(), 0

    def batch(
        self, rows: Iterable[Json] = (), *, deletes: Iterable[Json] = (), **fields: Any
    ) -> Json:
        """Build the next batch, which upserts `rows` and then deletes the keys in `deletes`.

        `fields` replace those of the envelope.
        """
        changes = [("insert", {name: row[name] for name in self.key}, row) for row in rows]
        if changes and not self.columns:
            first = changes[0][2].items()
            self.columns = {name: _AFFINITIES.get(type(value), "BLOB") for name, value in first}
        prev = self.seq
        numbered = [
            {"commit_seq": seq, "op": op, "pk": pk, "row": row}
            for seq, (op, pk, row) in enumerate(
                [*changes, *(("delete", pk, None) for pk in deletes)], prev + 1
            )
        ]
        self.seq += len(numbered) or 1
        return {
            "format_version": 1,
            "capture_strategy": "sqlite_row_batch_v1",
            "batch_id": uuid7(),
            "journal_epoch": self.epoch,
            "source_table": self.name,
            "schema_hash": _digest(self._schema(sorted(self.columns))),
            "schema_columns": self._schema(self.columns),
            "first_commit_seq": prev + 1,
            "last_commit_seq": self.seq,
            **({"prev_commit_seq": prev} if self.chained else {}),
            "rows": numbered,
            **fields,
        }

    def telemetry(self, samples: Mapping[datetime, Json], **fields: Any) -> Json:
        """Build the next telemetry batch. `samples` maps each sample's time to its fields."""
        self.seq += 1
        return {
            "format_version": 1,
            "capture_strategy": "sqlite_telemetry_batch_v1",
            "batch_id": uuid7(),
            "batch_seq": self.seq,
            "source_table": self.name,
            "schema_hash": _digest(self.name),
            "cursor_start_ts": min(samples).isoformat(),
            "cursor_end_ts": max(samples).isoformat(),
            "row_count": len(samples),
            "rows": [{"ts": ts.isoformat(), "fields": values} for ts, values in samples.items()],
            **fields,
        }

    def _schema(self, names: Iterable[str]) -> Json:
        columns = [
            {
                "name": name,
                "decl_type_affinity": self.columns[name],
                "pk_ordinal": self.key.index(name) + 1 if name in self.key else 0,
                "not_null": name in self.key,
            }
            for name in names
        ]
        return {"table_name": self.name, "columns": columns}


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()
