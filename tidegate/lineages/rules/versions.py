"""What each of a lineage's changes does to its row, where `net_change` gives only their sum.

Row events and the history table are both written from the result.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

from tidegate.lineages.rules.changes import Segment, Version, completed_rank, only_distinct_upserts
from tidegate.lineages.rules.generations import era_of
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.uplink import Row

Op: TypeAlias = Literal["c", "u", "d", "r"]
"""Create, update, delete, or read by a snapshot."""


class Reason(StrEnum):
    """Why rows changed in the mirror."""

    DEVICE = "device"
    """The device sent the change."""
    SWEEP = "sweep"
    """A complete snapshot did not have the row."""
    REKEYED = "rekeyed"
    """A kept row got another key, as when a later generation's row took its own."""
    OPERATOR = "operator"
    AMENDMENT = "amendment"
    EXPIRY = "expiry"
    BACKFILL = "backfill"


class Image(Struct, gc=False):
    """One version of a row, with the schema that it was sent in."""

    review_id: int
    epoch_rank: int
    generation: int
    row: Row

    @property
    def version(self) -> Version:
        return self.epoch_rank, self.row.commit_seq


class Origin(NamedTuple):
    """Where changes come from. `occasion` is the device's epoch, or names the cloud's own act."""

    lineage: Lineage
    reason: Reason
    occasion: str
    review_id: int
    epoch_rank: int
    generation: int


class Changes(Struct):
    """Consecutive changes of one origin, as lists of equal length. A delete's row has no values."""

    origin: Origin
    ops: list[Op] = []
    keys: list[str] = []
    before: list[Image | None] = []
    rows: Sequence[Row] = []
    repeats: dict[int, str] = {}
    """By position, what tells a change from an earlier one with the same key and `commit_seq`."""

    def add(self, op: Op, key: str, before: Image | None, row: Row) -> None:
        assert isinstance(self.rows, list)
        self.ops.append(op)
        self.keys.append(key)
        self.before.append(before)
        self.rows.append(row)

    def after(self, row: Row) -> Image:
        """Return one of `rows` as the mirror holds it."""
        return Image(self.origin.review_id, self.origin.epoch_rank, self.origin.generation, row)


class Rekeyed(NamedTuple):
    """A kept row that moved to the key `to`, or with None was removed, to be written anew."""

    lineage_id: int
    key: str
    image: Image
    to: str | None


IsSame: TypeAlias = Callable[[Image, Image], bool]


def changes_of(
    run: Sequence[Segment],
    held: Mapping[str, Image],
    tombstones: Mapping[str, Version],
    is_same: IsSame,
) -> Iterator[Changes]:
    """Yield what each row of one lineage's segments changes, in order.

    `held` has the mirror's rows with the segments' keys. Of the rows that a snapshot removes, only
    those are reported. Nothing is yielded for a change that a newer one has overtaken, or for a
    snapshot's row that the mirror already has.
    """
    sweeps_own_rows = max(map(completed_rank, run)) > run[0].epoch_rank
    if not (held or tombstones or sweeps_own_rows) and only_distinct_upserts(run):
        yield from (_new_rows(segment) for segment in run if segment.keys)
        return
    rows = _Rows(held, tombstones, is_same)
    for segment in run:
        if (changes := rows.apply(segment)).keys:
            yield changes
        if (rank := completed_rank(segment)) and (older := rows.remove_older(rank)):
            yield removals(origin_of(segment, Reason.SWEEP), older)


def origin_of(segment: Segment, reason: Reason) -> Origin:
    batch, generation = segment.batch, era_of(segment).generation
    epoch = batch.journal_epoch or ""
    return Origin(segment.lineage, reason, epoch, segment.review_id, segment.epoch_rank, generation)


def removals(origin: Origin, rows: Iterable[tuple[str, Image]]) -> Changes:
    """Return the deletes of rows that the cloud removes. They have no `commit_seq` of their own."""
    changes = Changes(origin)
    for key, image in rows:
        changes.add("d", key, image, Row(0, "delete", {}))
    return changes


def readings(origin: Origin, rows: Iterable[tuple[str, Image]], op: Op = "r") -> list[Changes]:
    """Return rows that the mirror has, each with its schema and version. A `u` replaces itself."""
    by_origin: dict[tuple[int, int, int], Changes] = {}
    for key, image in rows:
        own = (image.review_id, image.epoch_rank, image.generation)
        if own not in by_origin:
            by_origin[own] = Changes(Origin(origin.lineage, origin.reason, origin.occasion, *own))
        by_origin[own].add(op, key, image if op == "u" else None, image.row)
    return list(by_origin.values())


def rekey(origin: Origin, held: dict[str, Image], moves: Sequence[Rekeyed]) -> list[Changes]:
    """Move rows in `held`, and return that as a delete and an `r` of each. One may move twice."""
    first: dict[str, Image] = {}
    now: dict[str, Image] = {}
    for move in moves:
        held.pop(move.key, None)
        if now.pop(move.key, None) is None:
            first[move.key] = move.image
        if move.to:
            held[move.to] = now[move.to] = move.image
    return [removals(origin, first.items()), *readings(origin, now.items())]


def _new_rows(segment: Segment) -> Changes:
    """Return the changes of a segment whose keys are all new, with no work for each row."""
    count, origin = len(segment.keys), origin_of(segment, Reason.DEVICE)
    ops: list[Op] = ["r" if segment.batch.is_snapshot else "c"]
    return Changes(origin, ops * count, segment.keys, [None] * count, segment.rows)


def _is_read(row: Row, before: Image | None, segment: Segment) -> bool:
    """Return whether an upsert is a snapshot's row, and no change of the application's."""
    if before is None:
        return segment.batch.is_snapshot
    # Only a snapshot inserts a row that an earlier epoch has left.
    is_sent_again = before.epoch_rank < segment.epoch_rank and not segment.batch.every_change
    return row.op == "insert" and (segment.batch.is_snapshot or is_sent_again)


class _Rows:
    """Some of a lineage's rows, which it changes as the mirror would, one change at a time."""

    def __init__(
        self, held: Mapping[str, Image], tombstones: Mapping[str, Version], is_same: IsSame
    ) -> None:
        self._held, self._is_same = dict(held), is_same
        self._newest = {key: image.version for key, image in held.items()}
        for key, (rank, seq) in tombstones.items():
            self._newest[key] = max((rank, seq + 1), self._newest.get(key, (0, 0)))

    def apply(self, segment: Segment) -> Changes:
        changes, rank = Changes(origin_of(segment, Reason.DEVICE)), segment.epoch_rank
        for n, (key, row) in enumerate(zip(segment.keys, segment.rows, strict=True)):
            version, newest = (rank, row.commit_seq), self._newest.get(key)
            if newest and version < newest:
                continue
            self._newest[key], before = version, self._held.pop(key, None)
            op: Op = "u" if before else "c"
            if row.row is None:
                if not before:
                    continue
                op = "d"
            else:
                after = self._held[key] = changes.after(row)
                if _is_read(row, before, segment):
                    op = "r"
                if before and (op == "r" or version == newest) and self._is_same(before, after):
                    continue
            if version == newest:
                changes.repeats[len(changes.keys)] = f"{segment.batch.batch_id}/{n}"
            changes.add(op, key, before, row)
        return changes

    def remove_older(self, rank: int) -> list[tuple[str, Image]]:
        older = [key for key, image in self._held.items() if image.epoch_rank < rank]
        return [(key, self._held.pop(key)) for key in older]
