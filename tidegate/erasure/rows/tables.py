"""Finds the rows that have an erased value in mirror and history tables, and deletes them whole."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property, partial

import msgspec

from tidegate.corrections.corrector import Corrector
from tidegate.db.connections import Connection, load_queries
from tidegate.db.faults import blame_database
from tidegate.erasure.rows import events, store
from tidegate.erasure.rows.identity import (
    Change,
    Databases,
    Mark,
    Past,
    Stored,
    by_row,
    device_key,
    past_of,
    spellings,
)
from tidegate.erasure.rows.rules import ErasedValue, Found, Sieve
from tidegate.erasure.rows.screening import key_renames
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages import timelines
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.rules.versions import Changes, Origin, Reason, readings
from tidegate.mirror.history.table import history_column, history_tables
from tidegate.mirror.layout import layouts
from tidegate.mirror.read.images import Images, Wanted
from tidegate.mirror.rules.cells import residues_in
from tidegate.mirror.rules.residues import restored
from tidegate.mirror.tables import column_types, existing, quoted, residue_sql, run
from tidegate.outbox import store as outbox
from tidegate.reviews import store as reviews
from tidegate.row_events import store as row_topics
from tidegate.row_events.publisher import publisher_for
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
        self._mappings = {each.id: each.mapping for each in self._approved if each.mapping}
        self._renames = key_renames(self._approved)
        self._topic = row_topics.find(connection, source.name, table)

    @cached_property
    def _corrector(self) -> Corrector:
        return Corrector(self._connection, self._source, self._table, Reason.OPERATOR)

    def matches(
        self, table: str, columns: Collection[str], page: str, sieve: Sieve
    ) -> dict[str, Found]:
        """Return, by device, the key and version of a page's rows that have an erased value.

        `columns` are those that have held the device's column.
        """
        present, names = column_types(self._connection, self._source.name, table), [*sieve.names]
        columns = [name for name in columns if name in present]
        texts = ", ".join(f"{quoted(name)}::text" for name in columns)
        parts = {"table": self._quoted(table), "residue": residue_sql(present), "texts": texts}
        query = _SQL["cells"].decode().format(page=page, **parts)
        own_name = history_column if table in self._histories else str
        written = {
            (review_id, own_name(column.name)): column
            for review_id, mapping in self._mappings.items()
            for column in mapping.columns
            if column.source in names
        }
        found = defaultdict[str, Found](dict)
        rows = run(self._connection, query, [names])
        for device, key, rank, seq, review, exact, residue, cells in rows:
            # The column does not give back a value that is in `_exact`.
            sent = list(_decode_values(exact).values()) if exact else []
            for name, text in zip(columns, cells, strict=True) if not sent else ():
                column = written.get((review, name))
                if column and present[name] == column.type.value:
                    sent.append(restored(text, residues_in(residue).get(column.source), column))
                else:
                    sent.append(text)
            for value in filter(None, (sieve.find(device, {names[0]: each}) for each in sent)):
                found[device][key, rank, seq] = value
        return found

    def matches_in_events(self, sieve: Sieve, *, dry_run: bool) -> dict[str, Found]:
        """Like `matches`, for the row events that wait for Kafka. It takes those out."""
        if not self._topic:
            return {}
        columns = (column for each in self._mappings.values() for column in each.columns)
        search = events.ValueSearch(sieve, self._topic.fields, columns, dry_run=dry_run)
        outbox.rewrite_rows(self._connection, self._topic.name, search)
        by_device, found = defaultdict(list), defaultdict[str, Found](dict)
        for each in search.sightings:
            by_device[each.event.device].append(each)
        for device, own in by_device.items():
            stored = self._stored(device, [each.event.key for each in own])
            for each in own:
                place = each.among(stored[self.name_of(each.event.key)]) or each.event
                found[device][place.key, *place.version] = each.value
        return found

    def rows(self, device: str, found: Found) -> list[tuple[list[Stored], set[ErasedValue]]]:
        """Return all the versions of each row that has a match, and the values that it has had."""
        stored = self._stored(device, [key for key, _, _ in found])
        by_key = {(device_key(key), rank, seq): each for (key, rank, seq), each in found.items()}
        matched = []
        for row in (row for versions in stored.values() for row in by_row(versions)):
            names = ((device_key(each.key), *each.version) for each in row)
            if values := {by_key[name] for name in names if name in by_key}:
                matched.append((row, values))
        return matched

    def databases(self, lineage: Lineage) -> Databases:
        with blame_database():
            found = timelines.of_device(self._connection, lineage.device_id)
        epochs = [(each.epoch_rank, each.database) for each in lineage.origins]
        return Databases(epochs, {each.number: each.database for each in found})

    def name_of(self, key: str) -> str:
        """Return the one name that all the spellings of a key have."""
        return min(spellings(device_key(key), self._renames))

    def delete(
        self,
        lineage: Lineage,
        rows: Sequence[Sequence[Stored]],
        now: datetime,
        other_keys: Collection[str] = (),
    ) -> None:
        """Delete rows with all their versions, and tell consumers.

        Consumers are told of `other_keys` too, whose erased rows may be stored no more.
        """
        versions = [each for row in rows for each in row]
        for table in sorted({each.table for each in versions}):
            self._corrector.note(table, lineage.device)
            own = [each for each in versions if each.table == table]
            query = _SQL["delete_entries" if table in self._histories else "delete_rows"].decode()
            listed = [each.history_id or each.key for each in own]
            run(self._connection, query.format(table=self._quoted(table)), [lineage.device, listed])
        if versions:
            self._drop_events(lineage.device, versions)
        if keys := {*other_keys, *(each.key for each in versions)}:
            self._publish(lineage, sorted(keys), now)

    def pasts(
        self,
        lineage: Lineage,
        marks: Sequence[Mark],
        staged: Mapping[str, Mapping[tuple[int, int], Change]],
    ) -> list[Past]:
        """Return what the cloud has of marked rows from before they took an erased value.

        `staged` has the lineage's staged changes by `name_of` their keys. The marks are then no
        longer stale, so the caller must delete all that is returned.
        """
        stored = self._stored(lineage.device, [each.stale_key or "" for each in marks])
        databases, found = self.databases(lineage), []
        for mark in marks:
            assert mark.stale_key and mark.stale_change
            name = self.name_of(mark.stale_key)
            past = past_of(mark.stale_change, by_row(stored[name]), staged.get(name, {}), databases)
            mark.stale_key = mark.stale_change = None
            if past:
                mark.birth = past.trace.birth
                stored[name] = [each for each in stored[name] if each not in past.stored]
                found.append(past)
        return found

    def _stored(self, device: str, keys: Collection[str]) -> defaultdict[str, list[Stored]]:
        """Return what is stored under these keys, with all the spellings of a key together."""
        alike = (spellings(device_key(key), self._renames) for key in keys)
        first = {each: min(spelt) for spelt in alike for each in spelt}
        found, wanted = defaultdict(list), sorted(first)
        for table in self._names:
            present = column_types(self._connection, self._source.name, table)
            entry = "_history_id, _op, _reason" if table in self._histories else "NULL, NULL, NULL"
            record = "_tg_row, _tg_birth, _tg_ended_by, upper(_tg_life)"
            parts = {
                "entry": entry,
                "record": record if "_tg_row" in present else "NULL, NULL, NULL, NULL",
            }
            query = _SQL["stored"].decode().format(table=self._quoted(table), **parts)
            for key, *fields in run(self._connection, query, [device, wanted]):
                found[first[device_key(key)]].append(Stored(table, key, *fields))
        return found

    def _drop_events(self, device: str, erased: Sequence[Stored]) -> None:
        """Take rows that have just been deleted out of the events that wait for Kafka."""
        if not self._topic:
            return
        keys = {device_key(each.key) for each in erased}
        left = self._stored(device, keys)
        by_name = {name: [(e.version, False) for e in own] for name, own in left.items()}
        for each in erased:
            by_name.setdefault(self.name_of(each.key), []).append((each.version, True))
        for versions in by_name.values():
            versions.sort()
        stored = {
            spelt: by_name[self.name_of(key)]
            for key in keys
            for spelt in spellings(key, self._renames)
        }
        numbers = {each.number for each in erased}
        for change in (partial(events.note_moves, erased=numbers), events.without_rows):
            each_batch = partial(change, device=device, stored=stored)
            outbox.rewrite_rows(self._connection, self._topic.name, each_batch)

    def _publish(self, lineage: Lineage, keys: Sequence[str], now: datetime) -> None:
        """Publish a delete with no values under each key, and then any row that has it now."""
        if not (self._approved and self._source.policy.recording(self._table).row_events):
            return
        origin = Origin(lineage, Reason.OPERATOR, now.isoformat(), 0, 0, 0)
        deletes = Changes(origin)
        for key in keys:
            deletes.add("d", key, None, Row(0, "delete", {}))
        tables = [name for name in lineage.mirror_tables if name in self._names]
        images = Images(self._connection, self._source.name, self._mappings)
        others = images.with_keys([Wanted(lineage.device, tables, keys)])[lineage.device]
        changes = [deletes, *readings(origin, others.items())]
        publisher_for(self._connection, self._approved, now).publish(changes)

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
    due = defaultdict(list)
    for mark in marks:
        segment = last[mark.lineage_id]
        if mark.version <= (segment.epoch_rank, segment.batch.last_commit_seq):
            due[mark.lineage_id].append(mark)
    for lineage_id, own in due.items():
        tables = tables_of((lineage := last[lineage_id].lineage).source_table)
        pasts = tables.pasts(lineage, own, {})
        tables.delete(lineage, [each.stored for each in pasts], work.out.now)
        with blame_database():
            store.save_marks(work.connection, own)
