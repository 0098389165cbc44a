"""Takes erased rows out of segments, as they arrive or where they are staged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.db.faults import blame_database
from tidegate.erasure.rows import store
from tidegate.erasure.rows.rules import (
    Change,
    ErasedValue,
    Mark,
    Sieve,
    digest_of,
    is_to_row,
    spellings,
    with_blanks,
)
from tidegate.erasure.rules import device_names
from tidegate.ingest.targets import Targets
from tidegate.ingest.unit_of_work import UnitOfWork
from tidegate.lineages.rules.changes import Segment
from tidegate.lineages.rules.generations import era_of
from tidegate.mirror.write.renamed_keys import other_key_names
from tidegate.reviews.store import Review
from tidegate.schemas.uplink import Row


def sieve_for(erased: Iterable[ErasedValue], approved: Iterable[Review]) -> Sieve:
    """Return a table's sieve, which follows its columns through renames on the devices."""
    links = {(c.source, c.name) for each in approved if each.mapping for c in each.mapping.columns}
    erased = list(erased)
    known = {name for each in erased for name in each.names}
    now = {name: device_names(name, known, links) for name in known}
    return Sieve(
        replace(each, names=tuple({n for name in each.names for n in now[name]})) for each in erased
    )


def key_renames(approved: Sequence[Review]) -> list[dict[str, str]]:
    """Return how the names of a table's key in one schema translate to those in another."""
    found = {names for review in approved for names in other_key_names(review, approved)}
    return [dict(names) for names in found]


class Screen:
    """Follows segments of one table, in the order of their arrival. Their lineages are locked."""

    def __init__(
        self,
        connection: Connection,
        erased: Iterable[ErasedValue],
        approved: Sequence[Review],
        segments: Sequence[Segment],
        *,
        in_job: bool,
    ) -> None:
        sieve, renames = sieve_for(erased, approved), key_renames(approved)
        self._connection, self._sieve, self._in_job = connection, sieve, in_job
        lineage_ids = {each.lineage.device: each.lineage.id for each in segments}
        keys = {(each.lineage.device, key) for each in segments for key in each.keys}
        by_digest: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for device, key in keys:
            for digest in chain.from_iterable(map(sieve.key_digests, spellings(key, renames))):
                by_digest[device, digest].append(key)
        self._marks: defaultdict[tuple[int, str], list[Mark]] = defaultdict(list)
        self._changed: list[Mark] = []
        self._passed_on: list[Mark] = []
        # Two marks of a row can become one when they are passed on, and the later is saved.
        for mark in sorted(store.marks_of(connection, by_digest), key=lambda e: e.is_present):
            if mark.value_id not in sieve.salt_of:
                continue
            if mark.lineage_id != (lineage_id := lineage_ids[mark.device]):
                self._passed_on.append(mark)
                self._changed.append(mark := mark.passed_to(lineage_id))
            if in_job or mark.in_force:
                for key in by_digest[mark.device, mark.key_digest]:
                    self._marks[lineage_id, key].append(mark)

    def clean(self, segment: Segment) -> Segment:
        """Return a segment without its erased rows, or the same one if it has none."""
        batch, fresh = segment.batch, segment.admission.fresh
        places = {
            n: own for own, n in enumerate(range(len(batch.rows)) if fresh is None else fresh)
        }
        erased = []
        for n, row in enumerate(batch.rows):
            found = self._sieve.find_in_row(segment.lineage.device, row)
            is_followed = n in places and batch.kind == "rows"
            if (is_followed and self._follow(segment, places[n], row, found)) or found:
                erased.append(n)
        return without_rows(segment, erased)

    def clean_again(self, segment: Segment) -> Segment:
        """Return a staged segment without the erased rows that only a rename shows to be so.

        Later changes have moved the marks on, so it changes none, and asks them only of inserts.
        """
        kept, lineage = [], segment.lineage
        for place, row in enumerate(segment.rows):
            marks = self._marks.get((lineage.id, segment.keys[place]), ())
            earlier = (each for each in marks if each.epoch_rank < segment.epoch_rank)
            is_marked = row.op == "insert" and any(
                is_to_row(each, _change(segment, place, row)) for each in earlier
            )
            if not (is_marked or self._sieve.find_in_row(lineage.device, row)):
                kept.append(place)
        return replace(segment, rows=segment.rows.take(kept))

    def save(self) -> None:
        store.remove_marks(self._connection, self._passed_on)
        store.save_marks(self._connection, self._changed)

    def _follow(self, segment: Segment, place: int, row: Row, found: ErasedValue | None) -> bool:
        """Bring the marks under a change's key up to date. Return whether it is to such a row."""
        lineage, key = segment.lineage, segment.keys[place]
        if not (found or (lineage.id, key) in self._marks):
            return False
        marks, change = self._marks[lineage.id, key], _change(segment, place, row)
        version = change.version
        if segment.admission.late and row.op != "delete" and self._is_overtaken(marks, version):
            return True
        same = [each for each in marks if is_to_row(each, change)]
        for mark in (each for each in marks if each.holds_key_at(version)):
            if row.op == "delete" or mark not in same or mark.epoch_rank < segment.epoch_rank:
                mark.is_present = False
                self._changed.append(mark)
        if row.op == "delete":
            # It is written if a late change may need its tombstone, or the mirror has the row.
            return (
                bool(same) and segment.batch.chained and not any(each.stale_key for each in marks)
            )
        wanted = {each.value_id: each.birth for each in same}
        birth = change.stamp if row.op == "insert" and change.stamp else None
        if found and found.id:
            wanted.setdefault(found.id, birth)
        # The mirror may have this row from before it had the value. A key never changes.
        is_stale = change.may_have_past and not (same or self._sieve.find(lineage.device, row.pk))
        for value_id in wanted.keys() - {e.value_id for e in marks if e.holds_key_at(version)}:
            digest = digest_of(key, self._sieve.salt_of[value_id])
            evidence = (wanted[value_id], change.database)
            mark = Mark(lineage.device, lineage.id, digest, value_id, *version, *evidence)
            mark.stale_key, mark.in_force = key if is_stale else None, not self._in_job
            if is_stale and row.op == "insert" and not birth:
                mark.stale_from = change.protected_below
            marks.append(mark)
            self._changed.append(mark)
        return bool(same)

    def _is_overtaken(self, marks: Iterable[Mark], version: tuple[int, int]) -> bool:
        """Return whether a newer version than a late change has been erased under its key."""
        earlier = (each for each in marks if not (self._in_job and each.in_force))
        return any((each.epoch_rank, each.commit_seq) > version for each in earlier)


def _change(segment: Segment, place: int, row: Row) -> Change:
    era = era_of(segment)
    return Change(
        op=row.op,
        version=(segment.epoch_rank, row.commit_seq),
        stamp=segment.batch.stamps.get(row.commit_seq, 0),
        in_snapshot=segment.may_be_of_snapshot(place),
        database=era.origin.database,
        protected_below=era.protected_below,
        keeps_history=segment.batch.keep_history,
    )


def without_renamed(
    work: UnitOfWork, targets: Targets, run: Sequence[Segment]
) -> Sequence[Segment]:
    """Screen one lineage's staged segments again, since a review may have approved a rename."""
    table = run[0].lineage.source_table
    if not run[0].arrived_at:
        return run
    if not (erased := [each for each in work.erased_values if each.source_table == table]):
        return run
    approved = targets.approved(table)
    links = {(c.source, c.name) for e in approved if e.mapping for c in e.mapping.columns}
    if len(links) == len({mirrored for _, mirrored in links}):  # Each column has had one name.
        return run
    with blame_database():
        screen = Screen(work.connection, erased, approved, run, in_job=False)
    return [screen.clean_again(each) for each in run]


def without_rows(segment: Segment, positions: Sequence[int]) -> Segment:
    """Return a segment that neither writes nor holds the rows at these places of its batch."""
    if not positions:
        return segment
    rows, fresh, erased = segment.batch.rows, segment.admission.fresh, set(positions)
    kept = [n for n in (range(len(rows)) if fresh is None else fresh) if n not in erased]
    admission = replace(segment.admission, fresh=kept)
    payload = with_blanks(segment.payload, erased)
    return replace(segment, admission=admission, rows=rows.take(kept), json=payload)
