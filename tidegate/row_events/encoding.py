"""Turns a lineage's changes into the Avro of row events."""

from collections import defaultdict
from collections.abc import Mapping as Lookup
from collections.abc import Sequence
from datetime import datetime
from hashlib import blake2b

from tidegate.lineages.rules.versions import Changes, Origin, Reason
from tidegate.mirror.read.images import UNMAPPED
from tidegate.mirror.rules.mapping import Mapping
from tidegate.row_events.avro_rows import SECOND_BRANCH, encode_rows, long, sized
from tidegate.row_events.rules import Field
from tidegate.schemas.row_events import NULL, RowEventBatch
from tidegate.schemas.uniform import commit_seqs
from tidegate.schemas.uplink import Row

_OF_AN_EPOCH = (Reason.DEVICE, Reason.SWEEP, Reason.REKEYED)


class RowEncoder:
    """Encodes one table's events, all with the same time. `mappings` is by review."""

    def __init__(
        self, fields: Sequence[Field], mappings: Lookup[int, Mapping], now: datetime
    ) -> None:
        self._fields, self._mappings = fields, mappings
        self._written = {column.name for each in mappings.values() for column in each.columns}
        ts_ms = long(int(now.timestamp() * 1000))
        # Each ends with the length of the id that follows it.
        self._op_and_time = {op: sized(op.encode()) + ts_ms + long(32) for op in "cudr"}

    def add_to(self, batch: RowEventBatch, changes: Changes) -> int:
        """Append the changes' events to a batch, and return about how many bytes that adds."""
        keys, device = [key.encode() for key in changes.keys], changes.origin.lineage.device
        prefix = f"{device}/".encode()
        before, after, rest = self._before(changes), self._after(changes), self._rest(changes, keys)
        batch.keys += [prefix + key for key in keys]
        batch.before += before
        batch.after += after
        batch.rest += rest
        return sum(sum(map(len, part)) for part in (keys, before, after, rest))

    def _before(self, changes: Changes) -> list[bytes]:
        by_review: defaultdict[int, dict[int, Row]] = defaultdict(dict)
        for n, image in enumerate(changes.before):
            if image is not None:
                by_review[image.review_id][n] = image.row
        return self._scattered(len(changes.keys), by_review)

    def _after(self, changes: Changes) -> list[bytes]:
        review_id = changes.origin.review_id
        if "d" not in changes.ops:
            return self._rows(review_id, changes.rows)
        present = {n: row for n, row in enumerate(changes.rows) if row.row is not None}
        return self._scattered(len(changes.keys), {review_id: present})

    def _scattered(self, count: int, by_review: Lookup[int, dict[int, Row]]) -> list[bytes]:
        """Encode rows that are given by their positions. The other positions are null."""
        encoded = [NULL] * count
        for review_id, rows in by_review.items():
            for n, row in zip(rows, self._rows(review_id, list(rows.values())), strict=True):
                encoded[n] = row
        return encoded

    def _rows(self, review_id: int, rows: Sequence[Row]) -> list[bytes]:
        mapping = self._mappings.get(review_id, UNMAPPED)
        return encode_rows(rows, mapping, self._fields, self._written) if rows else []

    def _rest(self, changes: Changes, keys: Sequence[bytes]) -> list[bytes]:
        """Encode `source`, `op`, `ts_ms` and `event_id`."""
        origin, ops, op_and_time = changes.origin, changes.ops, self._op_and_time
        places = [
            long(seq) + sized(key) for seq, key in zip(commit_seqs(changes.rows), keys, strict=True)
        ]
        # The id leaves out the time, so a change keeps it when it is sent to a restored Postgres.
        source = _source(origin)
        seed = f"{origin.lineage.id}/{origin.occasion}/".encode() + source
        seeds = {op: blake2b(seed + op.encode(), digest_size=16).digest() for op in set(ops)}
        hashed = [seeds[op] + place for op, place in zip(ops, places, strict=True)]
        for n, repeat in changes.repeats.items():
            hashed[n] += repeat.encode()
        ids = [blake2b(each, digest_size=16).hexdigest().encode() for each in hashed]
        return [
            b"".join((source, place, op_and_time[op], event_id))
            for place, op, event_id in zip(places, ops, ids, strict=True)
        ]


def _source(origin: Origin) -> bytes:
    """Encode the fields of `source` that all of an origin's events share."""
    lineage, epoch = origin.lineage, NULL
    if origin.occasion and origin.reason in _OF_AN_EPOCH:
        epoch = SECOND_BRANCH + sized(origin.occasion.encode())
    names = (lineage.source, lineage.device, lineage.source_table, origin.reason.value)
    texts = b"".join(sized(name.encode()) for name in names)
    return texts + epoch + long(origin.epoch_rank) + long(origin.generation)
