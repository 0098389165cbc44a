"""The mirror's side of a verification."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import UNSET

from tidegate.db.connections import Connection, load_queries
from tidegate.erasure.rows.store import erased_keys
from tidegate.errors import Conflict, Unavailable
from tidegate.jobs import store as jobs
from tidegate.jobs.rules import covers, stops_writes
from tidegate.jobs.watched import Progress
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import get_lineage
from tidegate.mirror.pages import by_index, count_rows
from tidegate.mirror.read.reads import MirrorRow, mappings_of, mirror_rows
from tidegate.mirror.rules.exact import to_column
from tidegate.mirror.rules.mapping import MappedColumn
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.retention.rules import Expiry, device_column, reading_of
from tidegate.schemas.values import Tagged, Value
from tidegate.sources.store import get_source
from tidegate.verify.device import MAX_HOURS, Answer
from tidegate.wire import values
from tidegate.wire.digests import row_digests

_SQL = load_queries("tidegate.verify.device")
_POLL_SECONDS = 0.05
_PAGE = 2000
# Stands for a value whose column was edited behind its `_exact`. No device has it.
_EDITED = Tagged(blob=os.urandom(16))


def check_verifiable(lineage: Lineage) -> None:
    """Raise `Conflict`, with the reason, if the lineage cannot be verified now."""
    if lineage.kind == "telemetry":
        raise Conflict("this lineage is telemetry, which the device does not keep")
    if not lineage.chained:
        raise Conflict("this device speaks only the base protocol, so it cannot be verified")
    if lineage.staged_batches and lineage.mirror_stopped:
        raise Conflict(
            f"{lineage.staged_rows} rows are staged, and held from the mirror by"
            f" {' and '.join(lineage.holds)}"
        )


def why_not_repair(lineage: Lineage) -> str | None:
    """Say why rows that the device sent again would not reach the mirror now, if that is so."""
    if lineage.holds:
        return f"it cannot be repaired while it is held: {', '.join(lineage.holds)}"
    return None


def digests_of(rows: Collection[MirrorRow], columns: list[str]) -> list[bytes]:
    """Return mirror rows' digests over these columns, as the device would compute them."""
    held: list[list[Any]] = [[row.values.get(name) for row in rows] for name in columns]
    held = [list(map(_as_in_sqlite, e)) if Tagged in set(map(type, e)) else e for e in held]
    return row_digests([row.key for row in rows], held)


class MirrorSide:
    """Reads one lineage's mirror rows. Each page is a transaction, so it blocks nothing."""

    def __init__(
        self, connection: Connection, lineage: Lineage, timeout: float, progress: Progress
    ) -> None:
        self.lineage = lineage
        self._connection, self._timeout, self._progress = connection, timeout, progress

    def catch_up(self, answer: Answer) -> None:
        """Wait until all that the device had queued is mirrored, and no job is at work."""
        wanted = answer.queued_commit_seq
        least, moved_at = None, time.monotonic()
        while time.monotonic() - moved_at < self._timeout:
            lineage = self.lineage = get_lineage(self._connection, self.lineage.id)
            check_verifiable(lineage)
            have = lineage.server_watermark if lineage.journal_epoch == answer.journal_epoch else 0
            found = jobs.running(self._connection, lineage.source_id, [lineage.device])
            busy = [job for job in found if stops_writes(job) and covers(job, lineage.source_table)]
            left = (max(wanted - have, 0), lineage.staged_batches, len(busy))
            if left == (0, 0, 0):
                return
            if any(job.error is None for job in busy):
                moved_at = time.monotonic()
            self._progress.add()
            if have < wanted and lineage.device_paused:
                raise Conflict("the lineage is paused, and the device holds changes to it")
            if least is None or left < least:
                least, moved_at = left, time.monotonic()
            time.sleep(_POLL_SECONDS)
        raise Unavailable(
            f"the mirror is behind the device, and came no nearer in {self._timeout:g} s"
        )

    def mapped(self, schema_hash: str, columns: list[str]) -> list[str]:
        """Return those of the device's columns that the review did not choose to ignore."""
        review_id = dict(self.lineage.known_schemas).get(schema_hash, 0)
        if not (mapping := mappings_of(self._connection, self.lineage).get(review_id)):
            raise Conflict("the table's schema on the device is not an approved one")
        return [name for name in columns if name not in mapping.ignored]

    def expiry(self, schema_hash: str) -> Expiry | None:
        """Return which rows retention has expired, or may before the verification ends."""
        connection, lineage = self._connection, self.lineage
        retention = get_source(connection, lineage.source).policy.retention(lineage.source_table)
        if not (retention and lineage.keep_history):
            return None
        ((end,),) = connection.execute("SELECT now() + %s * interval '1 hour'", [MAX_HOURS])
        mappings, review_id = (
            mappings_of(connection, lineage),
            dict(lineage.known_schemas)[schema_hash],
        )
        if not (column := device_column(retention.column, lineage.kind, mappings, review_id)):
            return None
        return Expiry(column, retention.cutoff(end), reading_of(retention, mappings.values()))

    def count(self) -> int:
        connection, lineage = self._connection, self.lineage
        tables = list(existing(connection, lineage.source, lineage.mirror_tables[-1:]))
        return count_rows(connection, lineage.source, tables, lineage.device)

    def pages(self) -> Iterator[list[MirrorRow]]:
        self._progress.expect(self.count())
        after = ""
        while page := list(self._read(after=after, limit=_PAGE).values()):
            self._progress.add(len(page))
            yield page
            after = page[-1].key

    def find(self, keys: list[str]) -> dict[str, MirrorRow]:
        return self._read(keys=keys)

    def erased(self, keys: list[str]) -> set[str]:
        """Return the keys under which the device has a row that an operator erased."""
        return erased_keys(self._connection, self.lineage, keys)

    def _read(self, **which: Any) -> dict[str, MirrorRow]:
        with self._connection.transaction(), by_index(self._connection):
            rows = {row.key: row for row in mirror_rows(self._connection, self.lineage, **which)}
        for column, holders in self._rows_with_exact(rows).items():
            for key in self._find_edited_keys(column, holders):
                rows[key].values[column.source] = _EDITED
        return rows

    def _rows_with_exact(self, rows: dict[str, MirrorRow]) -> dict[MappedColumn, list[MirrorRow]]:
        """Return, by column, the rows whose value came from `_exact` and not from the column."""
        holders = defaultdict(list)
        with_exact = [key for key, row in rows.items() if row.has_exact]
        if with_exact and (kept := self._run("kept_exactly", [with_exact])):
            columns = {
                (review_id, column.source): column
                for review_id, mapping in mappings_of(self._connection, self.lineage).items()
                for column in mapping.columns
            }
            for name, keys in kept:
                for row in map(rows.__getitem__, keys):
                    if column := columns.get((row.review_id, name)):
                        holders[column].append(row)
        return holders

    def _find_edited_keys(self, column: MappedColumn, rows: list[MirrorRow]) -> list[str]:
        """Return the keys whose column no longer holds what their `_exact` gives.

        Postgres compares, since only it knows what it made of the text that it was given.
        """
        table = self.lineage.source, self.lineage.mirror_tables[-1]
        is_there = column.name in column_types(self._connection, *table)
        cell = quoted("mirror", column.name) if is_there else "NULL"
        nearest = [to_column(row.values[column.source], column)[0] for row in rows]
        given = [[row.key for row in rows], [row.commit_seq for row in rows], nearest]
        return [
            key for (key,) in self._run("not_nearest", given, cell=cell, type=column.type.value)
        ]

    def _run(self, query: str, arrays: Sequence[object], **parts: str) -> list[Any]:
        table = quoted(self.lineage.source, self.lineage.mirror_tables[-1])
        statement = _SQL[query].decode().format(table=table, **parts)
        return run(self._connection, statement, [self.lineage.device, *arrays]).fetchall()


def _as_in_sqlite(value: Value) -> values.Value:
    if not isinstance(value, Tagged):
        return value
    if value.blob is not UNSET:
        return value.blob
    return float(str(value.real)) if value.text is UNSET else values.decode_text(value.text)
