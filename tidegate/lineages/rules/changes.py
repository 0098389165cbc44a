"""Accepted batches, the keys of their rows, and their net effect on the mirror."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

import msgspec
from msgspec import Struct

from tidegate.holds.rules.breaker import Span
from tidegate.ingest.rules import Admission
from tidegate.lineages.rules.state import Lineage
from tidegate.schemas.batch import Batch
from tidegate.schemas.uniform import UniformRows, operations
from tidegate.schemas.uplink import Row
from tidegate.schemas.values import Value, canonical
from tidegate.wire.keys import MAX_KEY_LENGTH, mirror_key

_encoder = msgspec.json.Encoder(order="sorted")

Version: TypeAlias = tuple[int, int]
"""An epoch's rank and a `commit_seq`. The greater is the newer."""


def row_key(pk: dict[str, Value]) -> str:
    """Return the key as compact JSON with sorted names, or as `#` and its SHA-256 if long."""
    text = _encoder.encode({name: _key_value(value) for name, value in pk.items()}).decode()
    return mirror_key(text)


def row_keys(rows: Sequence[Row]) -> list[str]:
    """Return `row_key` of each row, without a Python call per row where the keys are plain."""
    texts = rows.pks if isinstance(rows, UniformRows) else _plain_json([row.pk for row in rows])
    if texts and "\\u0000" not in "".join(texts) and max(map(len, texts)) <= MAX_KEY_LENGTH:
        return texts
    return [row_key(row.pk) for row in rows]


def _plain_json(pks: Sequence[dict[str, Value]]) -> list[str] | None:
    if pks and set(map(type, chain.from_iterable(map(dict.values, pks)))) <= {int, str}:
        return _encoder.encode_lines(pks).decode()[:-1].split("\n")
    return None


def _key_value(value: Value) -> Value:
    # To SQLite, 1.0 and 1 are one key, and some agents write either as the other.
    if isinstance(value, float) and value.is_integer() and -(2**63) <= value < 2**63:
        return int(value)
    return canonical(value)


class Segment(Struct, eq=False):
    """The new rows of one accepted batch, with their keys."""

    lineage: Lineage
    batch: Batch
    review_id: int
    epoch_rank: int
    admission: Admission
    rows: Sequence[Row]
    keys: list[str]
    json: bytes
    """The batch as it was sent. It is empty for a compact one, until `payload` is read."""

    @property
    def payload(self) -> bytes:
        """The batch as JSON, which is what is staged and what the caps count."""
        if self.batch.compact and not self.json:
            self.json = self.batch.as_json()
        return self.json

    def may_be_of_snapshot(self, position: int) -> bool:
        """Return whether a row may be part of a snapshot, and not a live change.

        Only `every_change` tells a live insert from the rows of a snapshot that is under way.
        """
        lineage, batch = self.lineage, self.batch
        if batch.every_change:
            return batch.scanned
        end = lineage.snapshot_end_seq
        is_under_way = self.epoch_rank == lineage.epoch_rank and (
            end is None or batch.last_commit_seq <= end
        )
        return (is_under_way or batch.snapshot_complete) and self.rows[position].op == "insert"


class Upserts(Struct):
    """Rows to write, all from one segment."""

    segment: Segment
    rows: Sequence[Row]
    keys: list[str]


class NetChange(Struct):
    """What one lineage's segments do to the mirror. Deletes come first; no key is there twice."""

    deletes: dict[str, Version]
    upserts: list[Upserts]
    complete_rank: int = 0
    """Rows of epochs ranked below this are deleted, because a snapshot has replaced them."""


def cut_segment(
    lineage: Lineage,
    batch: Batch,
    keys: list[str],
    review_id: int,
    epoch_rank: int,
    admission: Admission,
    payload: bytes,
) -> Segment:
    rows = batch.rows
    if admission.fresh is not None:
        rows, keys = [rows[n] for n in admission.fresh], [keys[n] for n in admission.fresh]
    return Segment(lineage, batch, review_id, epoch_rank, admission, rows, keys, payload)


def span_of(segments: Sequence[Segment]) -> Span:
    """Sum up segments. All rows count, but the range is the last epoch's, since numbers restart."""
    last = [each for each in segments if each.epoch_rank == segments[-1].epoch_rank]
    return Span(
        last[0].batch.journal_epoch,
        sum(len(each.rows) for each in segments),
        min(each.rows[0].commit_seq if each.rows else each.batch.first_commit_seq for each in last),
        max(each.rows[-1].commit_seq if each.rows else each.batch.last_commit_seq for each in last),
    )


def net_change(segments: Sequence[Segment], tombstones: Mapping[str, Version]) -> NetChange:
    """Merge one lineage's segments, given in the order they were accepted.

    `tombstones` must hold the earlier deletes of the keys in late segments.
    """
    complete_rank = max(map(completed_rank, segments))
    if not tombstones and only_distinct_upserts(segments):
        return NetChange({}, [Upserts(s, s.rows, s.keys) for s in segments], complete_rank)
    deletes: dict[str, Version] = {}
    newest: dict[str, tuple[Version, Row | None]] = {
        key: ((rank, seq + 1), None) for key, (rank, seq) in tombstones.items()
    }
    listed = [(segment, list(segment.rows)) for segment in segments]
    for segment, rows in listed:
        for key, row in zip(segment.keys, rows, strict=True):
            version = (segment.epoch_rank, row.commit_seq)
            if row.row is None:
                deletes[key] = max(version, deletes.get(key, version))
            if key not in newest or version >= newest[key][0]:
                newest[key] = (version, row if row.row is not None else None)
    upserts = []
    for segment, rows in listed:
        kept = [n for n, key in enumerate(segment.keys) if newest[key][1] is rows[n]]
        upserts.append(Upserts(segment, [rows[n] for n in kept], [segment.keys[n] for n in kept]))
    return NetChange(deletes, upserts, complete_rank)


def completed_rank(segment: Segment) -> int:
    """Return the segment's epoch rank if it removes the rows of earlier epochs, or else 0."""
    completes = segment.batch.snapshot_complete and not segment.batch.keep_history
    return segment.epoch_rank if completes else 0


def only_distinct_upserts(segments: Iterable[Segment]) -> bool:
    keys: set[str] = set()
    count = 0
    for segment in segments:
        keys.update(segment.keys)
        count += len(segment.keys)
        if len(keys) < count or "delete" in operations(segment.rows):
            return False
    return True
