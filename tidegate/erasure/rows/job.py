"""The job that deletes the rows with an erased value from every place that Postgres has them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import msgspec
from msgspec.structs import asdict, replace

from tidegate.db import clock
from tidegate.db.connections import Connection
from tidegate.erasure import store as erasure
from tidegate.erasure.job import Clearing
from tidegate.erasure.models import RowErasure
from tidegate.erasure.places import Places
from tidegate.erasure.rows import store
from tidegate.erasure.rows.identity import Change, Mark, Stored, Trace, change_of, device_key
from tidegate.erasure.rows.rules import (
    ErasedValue,
    Found,
    Sieve,
    digest_of,
)
from tidegate.erasure.rows.screening import Screen, clean_letter, key_renames, without_rows
from tidegate.erasure.rows.tables import Tables
from tidegate.erasure.rules import may_quote
from tidegate.holds.rules import holds
from tidegate.ingest.store import staging
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.jobs.steps import Step
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View
from tidegate.mirror.pages import Page
from tidegate.reviews import store as reviews
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value
from tidegate.sources.store import get_source

_LINEAGES_AT_ONCE, _BATCHES_AT_ONCE = 50, 8
_decode_pk = msgspec.json.Decoder(dict[str, Value]).decode


class EraseRows(Clearing, tag="row_erasure", kw_only=True):
    report: RowErasure
    values: list[ErasedValue]
    """All are of one column."""
    has_read_events: bool = False
    begun_lineage_id: int = 0
    """The lineage to whose staged batches `after` refers."""
    counted: set[tuple[str, str, int, int]] = msgspec.field(default_factory=set)
    """In a dry run, which deletes nothing: a version of each row that is in the report."""

    def advance(self, step: Step) -> bool:
        if not self.has_read_events:
            tables, self.has_read_events = self._tables(step), True
            found = tables.matches_in_events(Sieve(self.values), dry_run=self.report.dry_run)
            self._erase(step, tables, found)
        return super().advance(step)

    def clear_page(self, step: Step, place: int, page: Page) -> None:
        tables, own = self._tables(step), self.report.tables[place]
        found = tables.matches(own.table, own.columns, page.where, Sieve(self.values))
        self._erase(step, tables, found)

    def clear_staged(self, step: Step) -> bool:
        """Take the lineages in turn. Under its lock, each gets its marks when it is through."""
        connection, report = step.connection, self.report
        wanted = LineageFilter(report.source, report.device, report.source_table)
        page = lineages.list_lineages(connection, wanted, self.lineage_id, _LINEAGES_AT_ONCE)
        if not page:
            return False
        step.end()
        approved = reviews.of_table(
            connection, step.scope.source_id, report.source_table, "approved"
        )
        locked = page if report.dry_run else step.work.lock([each.id for each in page])
        for lineage in sorted(locked, key=lambda each: each.id):
            if lineage.id != self.begun_lineage_id:
                self.begun_lineage_id, self.after = lineage.id, 0
            if self._clear_batches(step, lineage, approved):
                return True
            if not report.dry_run:
                self._erase_pasts(step, lineage)
                store.put_in_force(connection, lineage.id, self.values)
                self._forget_keys(step, lineage)
            self.lineage_id = lineage.id
        self.lineage_id = page[-1].id
        return True

    def cleaned(self, step: Step, letter: erasure.Letter) -> erasure.Letter:
        if self.report.device not in (None, letter.device):
            return letter
        payload = letter.payload and clean_letter(
            step.connection, self.values, letter.device, letter.payload, is_new=False
        )
        if may_quote(letter.code, letter.detail, self.report.device_columns):
            return letter._replace(payload=payload, detail=erasure.ERASED)
        return letter._replace(payload=payload)

    def reads_erased(self, view: View) -> bool:
        return True

    def _tables(self, step: Step) -> Tables:
        source = get_source(step.connection, self.report.source)
        return Tables(step.connection, source, self.report.source_table)

    def _erase(self, step: Step, tables: Tables, matches: dict[str, Found]) -> None:
        """Delete and mark the rows of which these versions have a value."""
        for device, found in sorted(matches.items()):
            matched = tables.rows(device, found)
            rows = [row for row, _ in matched]
            if self.report.dry_run:
                named = {(device, row[0].key, *row[0].version): row for row in rows}
                rows = [row for name, row in named.items() if name not in self.counted]
                self.counted.update(named)
            else:
                lineage = self._lineage(step, device)
                tables.delete(lineage, rows, clock.now(), {key for key, _, _ in found})
                databases = tables.databases(lineage)
                marks = (
                    _mark(lineage, row, databases.trace_of(row), value)
                    for row, values in matched
                    for value in values
                    if lineage.kind == "rows"
                )
                store.save_marks(step.connection, (e for e in marks if lineage.id or e.birth))
            self._count(device, rows)

    def _count(self, device: str, rows: Sequence[Sequence[Stored]]) -> None:
        report, counts = self.report, Counter(each.table for row in rows for each in row)
        report.rows += len(rows)
        report.devices = sorted({*report.devices, device})
        for each in report.tables:
            each.rows += counts[each.table]

    def _clear_batches(self, step: Step, lineage: Lineage, approved: list[Review]) -> bool:
        """Clear a lineage's next staged batches, and return whether it may have more."""
        connection, report = step.connection, self.report
        batches = list(
            islice(staging.read_from(connection, lineage.id, self.after), _BATCHES_AT_ONCE)
        )
        segments = [each.segment(lineage) for each in batches]
        screen = Screen(connection, self.values, approved, segments, in_job=True)
        for batch, segment in zip(batches, segments, strict=True):
            self.after = batch.id + 1
            if (cleaned := screen.clean(segment)) is segment:
                continue
            report.staged_batches += 1
            report.devices = sorted({*report.devices, lineage.device})
            if not report.dry_run:
                _restage(step, batch.id, segment, cleaned)
        if not report.dry_run:
            screen.save()
        return len(batches) == _BATCHES_AT_ONCE

    def _erase_pasts(self, step: Step, lineage: Lineage) -> None:
        """Erase the earlier versions of the rows that took the value in a staged change."""
        connection, ids = step.connection, {each.id for each in self.values}
        marks = [e for e in store.stale_marks(connection, [lineage.id]) if e.value_id in ids]
        if not marks:
            return
        tables = self._tables(step)
        staged: dict[str, dict[tuple[int, int], Change]] = {
            tables.name_of(each.stale_key or ""): {} for each in marks
        }
        for batch in staging.read_from(connection, lineage.id, 0):
            segment = batch.segment(lineage)
            for place, name in enumerate(map(tables.name_of, segment.keys)):
                if name in staged:
                    position = place if batch.fresh is None else batch.fresh[place]
                    staged[name][batch.id, position] = change_of(segment, place)
        pasts, positions = tables.pasts(lineage, marks, staged), defaultdict(list)
        changes = {place: change for own in staged.values() for place, change in own.items()}
        for batch_id, position in (own for each in pasts for own in each.staged):
            # A late change may need the tombstone of a delete.
            if lineage.chained or changes[batch_id, position].op != "delete":
                positions[batch_id].append(position)
        for batch_id, own in positions.items():
            segment = next(staging.read_from(connection, lineage.id, batch_id)).segment(lineage)
            self.report.staged_batches += len(segment.rows) == len(segment.batch.rows)
            _restage(step, batch_id, segment, without_rows(segment, own))
        if rows := [each.stored for each in pasts if each.stored]:
            tables.delete(lineage, rows, clock.now())
            self._count(lineage.device, rows)
        store.save_marks(connection, marks)

    def _forget_keys(self, step: Step, lineage: Lineage) -> None:
        """Delete the lineage's tombstones and notes of late rows whose key has the value."""
        found, sieve = [], Sieve(self.values)
        for key in store.noted_keys(step.connection, lineage.id):
            with suppress(ValueError):  # A long key is a digest already.
                if sieve.find(lineage.device, _decode_pk(device_key(key))):
                    found.append(key)
        if found:
            store.forget_keys(step.connection, lineage.id, found)

    def _lineage(self, step: Step, device: str) -> Lineage:
        """Return a device's lineage, or a blank one if the mirror has outlived that."""
        source, table = self.report.source, self.report.source_table
        found = lineages.all_lineages(step.connection, LineageFilter(source, device, table))
        return next(found, None) or Lineage(
            id=0,
            source_id=step.scope.source_id,
            device_id=0,
            source=source,
            device=device,
            source_table=table,
        )


def task_for(
    connection: Connection, places: Places, values: list[ErasedValue], *, dry_run: bool = False
) -> EraseRows:
    """Return the work for some values of one column, once sample files' rows are dealt with."""
    first, sieve = values[0], Sieve(values)
    report = RowErasure(places.scope.source, first.source_table, dry_run, list(first.names))
    report.device = (first.device or None) if len(values) == 1 else None
    for review in places.reviews:
        samples = reviews.kept_samples(connection, review)
        kept = [row for row in samples if not sieve.find(None, row)]
        report.sample_rows += len(samples) - len(kept)
        if kept != samples and not dry_run:
            reviews.keep_samples(connection, review, kept)
    report.tables, walks = places.locate(report.device_columns)
    task = EraseRows(report=report, walks=walks, values=values)
    report.views = [str(each) for each in task.views(connection) if each.materialized]
    return task


def tasks_after_approval(work: UnitOfWork, before: Review) -> list[EraseRows]:
    """Follow an approval that gives an erased column, or the key, another name.

    What arrived under that name was not recognized, so the rows have to be erased again.
    """
    connection, table = work.connection, before.source_table
    if not (erased := store.values_of(connection, work.source.name, table)):
        return []
    approved = reviews.of_table(connection, before.source_id, table, "approved")
    earlier = [before if each.id == before.id else each for each in approved]
    known = key_renames(earlier)
    has_renamed_key = any(each not in known for each in key_renames(approved))
    places, by_column = Places(connection, work.source, table), defaultdict(list)
    now = {name: places.names_of(name) for name in {n for each in erased for n in each.names}}
    for value in erased:
        names = tuple(sorted({*value.names, *(n for name in value.names for n in now[name])}))
        if names != value.names:
            store.add_value(connection, work.source.name, replace(value, names=names))
        if names != value.names or has_renamed_key:
            by_column[names].append(replace(value, names=names))
    tasks = [task_for(connection, places, values) for values in by_column.values()]
    for task in tasks:
        store.suspend(connection, task.values)
        if not before.mapping:  # All the rows of a new schema are still staged.
            task.walks, task.report.tables, task.has_read_events = [], [], True
    return tasks


def _mark(lineage: Lineage, row: Sequence[Stored], trace: Trace, value: ErasedValue) -> Mark:
    key = device_key(max(row, key=lambda each: each.version).key)
    return Mark(
        **asdict(trace),
        device=lineage.device,
        lineage_id=lineage.id,
        key_digest=digest_of(key, value.salt),
        value_id=value.id,
        in_force=False,
    )


def _restage(step: Step, batch_id: int, segment: Segment, cleaned: Segment) -> None:
    lineage, fresh = segment.lineage, cleaned.admission.fresh or []
    store.replace_staged(step.connection, lineage.id, batch_id, cleaned.payload, fresh)
    holds.unstage(lineage, 0, len(segment.rows) - len(fresh), 0, step.work.out)
