"""Finds the rows that have an erased value in mirror and history tables, and deletes them whole."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache, partial

import msgspec

from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.erasure.rows import store
from tidegate.erasure.rows.rules import (
    Mark,
    Sieve,
    Stored,
    by_row,
    device_key,
    is_same_birth,
    spellings,
)
from tidegate.erasure.rows.screening import key_renames
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Changes, Origin, Reason
from tidegate.mirror.history.table import history_column, history_tables
from tidegate.mirror.layout import layouts
from tidegate.mirror.rules.exact import from_column
from tidegate.mirror.tables import column_types, existing, quoted, run
from tidegate.outbox import store as outbox
from tidegate.reviews import store as reviews
from tidegate.row_events import store as row_topics
from tidegate.row_events.publisher import publisher_for
from tidegate.schemas.row_events import RowEventBatch
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value
from tidegate.sources.store import Source

_SQL = load_queries(__name__)
_decode_values = msgspec.json.Decoder(dict[str, Value]).decode


class Tables:
    """The mirror and history tables of one of a source's tables."""

    def __init__(self, connection: Connection, source: Source, table: str) -> None:
        self._connection, self._source, self._table = connection, source, table
        mirrors = existing(connection, source.name, list(layouts(connection, source.id, [table])))
        self._histories = history_tables(connection, source.name, mirrors)
        self._names = sorted(mirrors | self._histories)
        self._approved = reviews.of_table(connection, source.id, table, "approved")
        self._renames = key_renames(self._approved)

    def matches(
        self, table: str, columns: Collection[str], page: str, sieve: Sieve
    ) -> dict[str, set[tuple[str, int, int]]]:
        """Return, by device, the key and version of a page's rows that have an erased value.

        `columns` are those that have held the device's column.
        """
        present, names = column_types(self._connection, self._source.name, table), [*sieve.names]
        columns = [name for name in columns if name in present]
        texts = ", ".join(f"{quoted(name)}::text" for name in columns)
        query = _SQL["cells"].decode().format(table=self._quoted(table), texts=texts, page=page)
        own_name = history_column if table in self._histories else str
        written = {
            (review.id, own_name(column.name)): column
            for review in self._approved
            for column in (review.mapping.columns if review.mapping else ())
            if column.source in names
        }
        found = defaultdict(set)
        for device, key, *version, review, exact, cells in run(self._connection, query, [names]):
            # The column has only the nearest thing to a value that is in `_exact`.
            sent = list(_decode_values(exact).values()) if exact else []
            for name, text in zip(columns, cells, strict=True) if not sent else ():
                column = written.get((review, name))
                is_typed = column and present[name] == column.type.value
                sent.append(from_column(text, column) if column and is_typed else text)
            if any(sieve.find(device, {names[0]: value}) for value in sent):
                found[device].add((key, *version))
        return found

    def rows(self, device: str, found: Collection[tuple[str, int, int]]) -> list[list[Stored]]:
        """Return all the versions of each row that `matches` has found one of."""
        stored = self._stored(device, [key for key, _, _ in found])
        rows = (row for versions in stored.values() for row in by_row(versions))
        return [row for row in rows if any((each.key, *each.version) in found for each in row)]

    def delete(self, lineage: Lineage, rows: Sequence[list[Stored]], now: datetime) -> Counter[str]:
        """Delete rows with all their versions, and tell consumers. Returns the counts by table."""
        versions = [each for row in rows for each in row]
        for table in sorted({each.table for each in versions}):
            own = [each for each in versions if each.table == table]
            query = _SQL["delete_entries" if table in self._histories else "delete_rows"].decode()
            listed = [each.history_id or each.key for each in own]
            run(self._connection, query.format(table=self._quoted(table)), [lineage.device, listed])
        if keys := {each.key for each in versions}:
            left = self._stored(lineage.device, keys).values()
            # A delete under a key that another row has taken would remove that one from consumers.
            taken = {each.key for stored in left for each in stored if not each.history_id}
            self._publish(lineage, sorted(keys - taken), now)
        return Counter(each.table for each in versions)

    def erase_past(self, lineage: Lineage, mark: Mark, now: datetime) -> None:
        """Delete the versions that a marked row had before it took an erased value."""
        rows = self.past_of(mark)
        self.delete(lineage, rows, now)
        births = (each.birth for row in rows for each in row if each.birth)
        mark.stale_key, mark.birth = None, mark.birth or next(births, None)

    def past_of(self, mark: Mark) -> list[list[Stored]]:
        """Return what is stored of a marked row from before it took an erased value."""
        assert mark.stale_key
        since, key = (mark.epoch_rank, mark.commit_seq), mark.stale_key
        stored = [e for own in self._stored(mark.device, [key]).values() for e in own]
        last = max((each.version for each in stored if each.version < since), default=None)

        def is_wanted(row: list[Stored]) -> bool:
            if mark.birth:
                return any(is_same_birth(each.birth, mark.birth) for each in row)
            # One that had ended before this write only had the same key.
            was_there = any(each.is_on_device or each.is_new for each in row)
            if mark.stale_from is not None:
                # Without a journal, a row that this write has ended may be one that was deleted.
                was_there &= bool(mark.database) or any(each.is_on_device for each in row)
                was_there &= last is not None and last[0] >= mark.stale_from
            return was_there and any(each.version == last for each in row)

        return list(filter(is_wanted, by_row(stored)))

    def _stored(self, device: str, keys: Collection[str]) -> defaultdict[str, list[Stored]]:
        """Return what is stored under these keys, with all the spellings of a key together."""
        alike = (spellings(device_key(key), self._renames) for key in keys)
        first = {each: min(spelt) for spelt in alike for each in spelt}
        found, wanted = defaultdict(list), sorted(first)
        for table in self._names:
            present = column_types(self._connection, self._source.name, table)
            entry = "_history_id, _op, _reason" if table in self._histories else "NULL, NULL, NULL"
            record = "_tg_row, _tg_birth, _tg_ended_by"
            parts = {
                "entry": entry,
                "record": record if "_tg_row" in present else "NULL, NULL, NULL",
            }
            query = _SQL["stored"].decode().format(table=self._quoted(table), **parts)
            for key, *fields in run(self._connection, query, [device, wanted]):
                found[first[device_key(key)]].append(Stored(table, key, *fields))
        return found

    def _publish(self, lineage: Lineage, keys: Sequence[str], now: datetime) -> None:
        """Publish deletes that have no values, in place of the events that wait for Kafka."""
        connection, source = self._connection, self._source
        if keys and (topic := row_topics.find(connection, source.name, self._table)):
            erased = {f"{lineage.device}/{key}".encode() for key in keys}

            def without_erased(batch: RowEventBatch) -> None:
                kept = [n for n, key in enumerate(batch.keys) if key not in erased]
                for part in (batch.keys, batch.before, batch.after, batch.rest):
                    part[:] = [part[n] for n in kept]

            outbox.rewrite_rows(connection, topic.name, without_erased)
        if keys and self._approved and source.policy.recording(self._table).row_events:
            changes = Changes(Origin(lineage, Reason.OPERATOR, now.isoformat(), 0, 0, 0))
            for key in keys:
                changes.add("d", key, None, Row(0, "delete", {}))
            publisher_for(connection, self._approved, now).publish([changes])

    def _quoted(self, table: str) -> str:
        return quoted(self._source.name, table)


def erase_pasts(work: UnitOfWork, written: Sequence[Segment]) -> None:
    """Delete the earlier versions of rows that have taken an erased value.

    Call it with each lineage's last written segment. No version before that is still on its way.
    """
    if not work.erased_values:
        return
    last = {each.lineage.id: each for each in written}
    with blame_database():
        marks = store.stale_marks(work.connection, last)
    tables_of = cache(partial(Tables, work.connection, work.source))
    for mark in marks:
        segment = last[mark.lineage_id]
        reached = (segment.epoch_rank, segment.batch.last_commit_seq)
        if (mark.epoch_rank, mark.commit_seq) <= reached:
            tables = tables_of(segment.lineage.source_table)
            tables.erase_past(segment.lineage, mark, work.out.now)
    with blame_database():
        store.save_marks(work.connection, marks)
