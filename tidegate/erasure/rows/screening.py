"""Takes erased rows out of segments, as they arrive or where they are staged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec.structs import replace

from tidegate.db.connections import Connection
from tidegate.erasure.rows import store
from tidegate.erasure.rows.identity import Mark, change_of, is_to_row, spellings
from tidegate.erasure.rows.rules import (
    ErasedValue,
    Sieve,
    digest_of,
    with_blanks,
    without_any_match,
    without_keys,
)
from tidegate.lineages.rules.changes import Segment
from tidegate.mirror.write.renamed_keys import other_key_names
from tidegate.reviews.store import Review
from tidegate.schemas.uplink import Row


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
        sieve, renames = Sieve(erased), key_renames(approved)
        self._connection, self._sieve, self._in_job = connection, sieve, in_job
        lineage_ids = {each.lineage.device: each.lineage.id for each in segments}
        keys = {
            (each.lineage.device, key): each.rows[n].pk if renames and key[0] == "#" else None
            for each in segments
            for n, key in enumerate(each.keys)
        }
        by_digest: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for (device, key), pk in keys.items():
            for digest in chain.from_iterable(map(sieve.key_digests, spellings(key, renames, pk))):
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

    def save(self) -> None:
        store.remove_marks(self._connection, self._passed_on)
        store.save_marks(self._connection, self._changed)

    def _follow(self, segment: Segment, place: int, row: Row, found: ErasedValue | None) -> bool:
        """Bring the marks under a change's key up to date. Return whether it is to such a row."""
        lineage, key = segment.lineage, segment.keys[place]
        if not (found or (lineage.id, key) in self._marks):
            return False
        marks, change = self._marks[lineage.id, key], change_of(segment, place)
        version = change.version
        if segment.admission.late and row.op != "delete" and self._is_overtaken(marks, version):
            return True
        same = [each for each in marks if is_to_row(each, change)]
        for mark in marks:
            before = (mark.is_present, mark.held_until)
            mark.note(change, is_own=mark in same)
            if before != (mark.is_present, mark.held_until):
                self._changed.append(mark)
        if row.op == "delete":
            # It is written if a late change may need its tombstone, or the mirror has the row.
            return (
                bool(same) and segment.batch.chained and not any(each.stale_key for each in marks)
            )
        wanted = {each.value_id: each.birth for each in same}
        birth = change.stamp if row.op == "insert" and change.stamp else None
        if found and found.id:
            wanted.setdefault(found.id, same[0].birth if same else birth)
        # The mirror may have this row from before it had the value. A key never changes.
        is_stale = change.may_have_past and not (same or self._sieve.find(lineage.device, row.pk))
        for value_id in wanted.keys() - {e.value_id for e in marks if e.holds_key_at(version)}:
            mark = Mark(
                device=lineage.device,
                lineage_id=lineage.id,
                key_digest=digest_of(key, self._sieve.salt_of[value_id]),
                value_id=value_id,
                epoch_rank=segment.epoch_rank,
                commit_seq=row.commit_seq,
                birth=wanted[value_id],
                database=change.database,
                in_force=not self._in_job,
            )
            if is_stale:
                mark.stale_key, mark.stale_change = key, change
            marks.append(mark)
            self._changed.append(mark)
        return bool(same)

    def _is_overtaken(self, marks: Iterable[Mark], version: tuple[int, int]) -> bool:
        """Return whether a newer version than a late change has been erased under its key."""
        earlier = (each for each in marks if not (self._in_job and each.in_force))
        return any(each.version > version for each in earlier)


def clean_letter(
    connection: Connection,
    erased: Sequence[ErasedValue],
    device: str,
    payload: bytes,
    *,
    is_new: bool,
) -> bytes | None:
    """Blank the erased rows of a refused message. None means that it must be dropped.

    One that `is_new` cannot be about a row that the device has deleted.
    """

    def erased_among(table: str, keys: set[str]) -> set[str]:
        sieve = Sieve(each for each in erased if each.source_table == table)
        found = store.marked(connection, sieve, device, keys)
        return {key for key, mark in found if mark.is_present or not is_new}

    cleaned = without_any_match(payload, Sieve(erased), device)
    return cleaned and without_keys(cleaned, erased_among)


def without_rows(segment: Segment, positions: Sequence[int]) -> Segment:
    """Return a segment that neither writes nor holds the rows at these places of its batch."""
    if not positions:
        return segment
    rows, fresh, erased = segment.batch.rows, segment.admission.fresh, set(positions)
    kept = [n for n in (range(len(rows)) if fresh is None else fresh) if n not in erased]
    admission = replace(segment.admission, fresh=kept)
    payload = with_blanks(segment.payload, erased)
    return replace(segment, admission=admission, rows=rows.take(kept), json=payload)
