"""The job that deletes the rows with an erased value from every place that Postgres has them."""

from collections import Counter
from contextlib import suppress
from itertools import islice

import msgspec

from tidegate.db import clock
from tidegate.erasure import store as erasure
from tidegate.erasure.job import Clearing
from tidegate.erasure.models import RowErasure
from tidegate.erasure.rows import store
from tidegate.erasure.rows.rules import (
    ErasedValue,
    Mark,
    Sieve,
    Stored,
    device_key,
    digest_of,
    without_any_match,
)
from tidegate.erasure.rows.screening import Screen, sieve_for
from tidegate.erasure.rows.tables import Tables
from tidegate.erasure.rules import may_quote
from tidegate.holds.rules import holds
from tidegate.ingest.store import staging
from tidegate.jobs.steps import Step
from tidegate.lineages import store as lineages
from tidegate.lineages.rules.state import Lineage
from tidegate.lineages.store import LineageFilter
from tidegate.mirror.dependents import View
from tidegate.mirror.pages import Page
from tidegate.reviews import store as reviews
from tidegate.reviews.store import Review
from tidegate.schemas.values import Value
from tidegate.sources.store import get_source
from tidegate.terminal import counted

_LINEAGES_AT_ONCE, _BATCHES_AT_ONCE = 50, 8


class EraseRows(Clearing, tag="row_erasure", kw_only=True):
    report: RowErasure
    value: ErasedValue
    begun_lineage_id: int = 0
    """The lineage to whose staged batches `after` refers."""
    counted: set[tuple[str, str, int, int]] = msgspec.field(default_factory=set)
    """In a dry run, which deletes nothing: a version of each row that is in the report."""
    stale_rows: int = 0
    """Mirrored rows that have taken the value in a change that is still staged."""

    def clear_page(self, step: Step, place: int, page: Page) -> None:
        connection, report = step.connection, self.report
        tables = Tables(connection, get_source(connection, report.source), report.source_table)
        own, counts = report.tables[place], Counter[str]()
        matches = tables.matches(own.table, own.columns, page.where, Sieve([self.value]))
        for device, found in sorted(matches.items()):
            rows = tables.rows(device, found)
            if report.dry_run:
                named = {(device, row[0].key, *row[0].version): row for row in rows}
                rows = [row for name, row in named.items() if name not in self.counted]
                self.counted.update(named)
                counts.update(each.table for row in rows for each in row)
            else:
                lineage = self._lineage(step, device)
                counts += tables.delete(lineage, rows, clock.now())
                if lineage.kind == "rows":
                    marks = (self._mark(lineage, row) for row in rows)
                    store.save_marks(connection, (e for e in marks if lineage.id or e.birth))
            report.rows += len(rows)
            report.devices = sorted({*report.devices, device})
        for each in report.tables:
            each.rows += counts[each.table]

    def clear_staged(self, step: Step) -> bool:
        """Take the lineages in turn. Under its lock, each gets its marks when it is through."""
        connection, report = step.connection, self.report
        wanted = LineageFilter(report.source, self.value.device or None, report.source_table)
        page = lineages.list_lineages(connection, wanted, self.lineage_id, _LINEAGES_AT_ONCE)
        if not page:
            if self.stale_rows:
                rows = counted(self.stale_rows, "row")
                report.warnings.append(
                    f"the mirror may still have earlier versions of {rows} that took the value in a"
                    " staged change. They go with its replay: `tidegate why` says what delays that"
                )
            return False
        step.end()
        approved = reviews.of_table(
            connection, step.scope.source_id, report.source_table, "approved"
        )
        sieve = sieve_for([self.value], approved)
        locked = page if report.dry_run else step.work.lock([each.id for each in page])
        for lineage in sorted(locked, key=lambda each: each.id):
            if lineage.id != self.begun_lineage_id:
                self.begun_lineage_id, self.after = lineage.id, 0
            if self._clear_batches(step, lineage, approved):
                return True
            if not report.dry_run:
                store.put_in_force(connection, lineage.id)
                self._forget_keys(step, lineage, sieve)
                self._count_stale(step, lineage)
            self.lineage_id = lineage.id
        self.lineage_id = page[-1].id
        return True

    def cleaned(self, letter: erasure.Letter) -> erasure.Letter:
        if self.value.device not in ("", letter.device):
            return letter
        sieve = Sieve([self.value])
        payload = letter.payload and without_any_match(letter.payload, sieve, letter.device)
        if may_quote(letter.code, letter.detail, self.value.names):
            return letter._replace(payload=payload, detail=erasure.ERASED)
        return letter._replace(payload=payload)

    def reads_erased(self, view: View) -> bool:
        return True

    def _clear_batches(self, step: Step, lineage: Lineage, approved: list[Review]) -> bool:
        """Clear a lineage's next staged batches, and return whether it may have more."""
        connection, report = step.connection, self.report
        batches = list(
            islice(staging.read_from(connection, lineage.id, self.after), _BATCHES_AT_ONCE)
        )
        segments = [each.segment(lineage) for each in batches]
        screen = Screen(connection, [self.value], approved, segments, in_job=True)
        for batch, segment in zip(batches, segments, strict=True):
            self.after = batch.id + 1
            if (cleaned := screen.clean(segment)) is segment:
                continue
            report.staged_batches += 1
            report.devices = sorted({*report.devices, lineage.device})
            if not report.dry_run:
                fresh = cleaned.admission.fresh or []
                store.replace_staged(connection, lineage.id, batch.id, cleaned.payload, fresh)
                holds.unstage(lineage, 0, len(segment.rows) - len(fresh), 0, step.work.out)
        if not report.dry_run:
            screen.save()
        return len(batches) == _BATCHES_AT_ONCE

    def _count_stale(self, step: Step, lineage: Lineage) -> None:
        found = store.stale_marks(step.connection, [lineage.id])
        if marks := [each for each in found if each.value_id == self.value.id]:
            tables = Tables(step.connection, step.work.source, lineage.source_table)
            self.stale_rows += sum(bool(tables.past_of(each)) for each in marks)

    def _forget_keys(self, step: Step, lineage: Lineage, sieve: Sieve) -> None:
        """Delete the lineage's tombstones and notes of late rows whose key has the value."""
        found = []
        for key in store.noted_keys(step.connection, lineage.id):
            with suppress(ValueError):  # A long key is a digest already.
                if sieve.find(None, msgspec.json.decode(device_key(key), type=dict[str, Value])):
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

    def _mark(self, lineage: Lineage, row: list[Stored]) -> Mark:
        last = max(row, key=lambda each: each.version)
        origins = [each for each in lineage.origins if each.epoch_rank <= last.epoch_rank]
        return Mark(
            device=lineage.device,
            lineage_id=lineage.id,
            key_digest=digest_of(device_key(last.key), self.value.salt),
            value_id=self.value.id,
            epoch_rank=last.epoch_rank,
            commit_seq=last.commit_seq,
            birth=next((each.birth for each in row if each.birth), None),
            database=origins[-1].database if origins else None,
            is_present=any(each.is_on_device for each in row),
            in_force=False,
        )
