"""Encodes a table's changes as row events, and puts them in the outbox.

That happens in the transaction that makes the changes.
"""

from binascii import hexlify
from collections import defaultdict
from collections.abc import Iterable, Sequence
from collections.abc import Mapping as Lookup
from datetime import datetime
from functools import partial
from hashlib import blake2b
from itertools import compress
from operator import add, ne
from typing import NamedTuple

from tidegate.db.connections import Connection
from tidegate.db.faults import blame_database
from tidegate.lineages.rules.versions import Changes, Image, Origin, Reason
from tidegate.mirror.read.images import UNMAPPED
from tidegate.mirror.rules.mapping import MappedColumn, Mapping
from tidegate.outbox import store as outbox
from tidegate.reviews.store import Review
from tidegate.row_events import store as row_topics
from tidegate.row_events.rules.encoded import read_long
from tidegate.row_events.rules.encoding import (
    SECOND_BRANCH,
    all_sized,
    encode_rows,
    long,
    longs,
    sized,
)
from tidegate.row_events.rules.fields import Field, Published, evolve, schema_text
from tidegate.row_events.store import RowTopic
from tidegate.schemas.row_events import NULL, RowEventBatch
from tidegate.schemas.rows import ColumnarRows
from tidegate.schemas.uplink import Row

_OF_AN_EPOCH = (Reason.DEVICE, Reason.SWEEP, Reason.REKEYED)

_BATCH_BYTES = 1_000_000


class RowEncoder:
    """Encodes one table's events, all with the same time. `mappings` is by review.

    With `was`, each `before` is what an earlier event had, and one that equals `after` is left out.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        mappings: Lookup[int, Mapping],
        now: datetime,
        was: Published | None = None,
    ) -> None:
        self._fields, self._was = fields, was
        self._now = Published(dict(mappings), len(fields))
        self._unlike: dict[tuple[int, int], list[tuple[MappedColumn | None, ...]]] = {}
        """By pair of reviews, the columns of each field that they fill differently."""
        ts_ms = long(int(now.timestamp() * 1000))
        # Each ends with the length of the id that follows it.
        self._op_and_time = {op: sized(op.encode()) + ts_ms + long(32) for op in "cudr"}

    def add_to(self, batch: RowEventBatch, changes: Changes) -> int:
        """Append the changes' events to a batch, and return about how many bytes that adds."""
        keys, device = [key.encode() for key in changes.keys], changes.origin.lineage.device
        prefix = f"{device}/".encode()
        rows = ColumnarRows.of(changes.rows)
        before, after = self._before(changes), self._after(changes, rows)
        rest = self._rest(changes, rows.seqs, keys)
        if self._was:
            differ = list(map(ne, before, after))
            for part in (keys, before, after, rest):
                part[:] = compress(part, differ)
        batch.keys += [prefix + key for key in keys]
        batch.before += before
        batch.after += after
        batch.rest += rest
        return sum(sum(map(len, part)) for part in (keys, before, after, rest))

    def fills_alike(self, one: Image, other: Image) -> bool:
        """Return whether two rows that are the same in the mirror also fill the same fields."""
        pair = one.review_id, other.review_id
        if pair not in self._unlike:
            fillings = (
                self._now.filling(self._fields, self._now.mappings.get(each, UNMAPPED))
                for each in pair
            )
            columns = zip(*fillings, strict=True)
            self._unlike[pair] = [(a, b) for a, b in columns if (a and a.name) != (b and b.name)]
        return all(
            column is None or (image.row.row or {}).get(column.source) is None
            for columns in self._unlike[pair]
            for column, image in zip(columns, (one, other), strict=True)
        )

    def _before(self, changes: Changes) -> list[bytes]:
        by_review: defaultdict[int, dict[int, Row]] = defaultdict(dict)
        for n, image in enumerate(changes.before):
            if image is not None:
                by_review[image.review_id][n] = image.row
        encoded = [NULL] * len(changes.keys)
        for review_id, rows in by_review.items():
            keys, form = [changes.keys[n] for n in rows], self._was or self._now
            own = self._rows(form, review_id, changes.origin, keys, list(rows.values()))
            for n, row in zip(rows, own, strict=True):
                encoded[n] = row
        return encoded

    def _after(self, changes: Changes, rows: ColumnarRows) -> list[bytes]:
        encode = partial(self._rows, self._now, changes.origin.review_id, changes.origin)
        if "d" not in changes.ops:
            return encode(changes.keys, rows)
        present = [n for n, op in enumerate(changes.ops) if op != "d"]
        own = encode([changes.keys[n] for n in present], rows.take(present))
        encoded = dict(zip(present, own, strict=True))
        return [encoded.get(n, NULL) for n in range(len(rows))]

    def _rows(
        self, form: Published, review_id: int, origin: Origin, keys: list[str], rows: Sequence[Row]
    ) -> list[bytes]:
        if not rows:
            return []
        mapping, fields = form.mappings.get(review_id, UNMAPPED), self._fields
        filling = form.filling(fields, mapping)
        return encode_rows(rows, origin.lineage.device, keys, mapping, fields, filling)

    def _rest(self, changes: Changes, seqs: Sequence[int], keys: Sequence[bytes]) -> list[bytes]:
        """Encode `source`, `op`, `ts_ms` and `event_id`."""
        origin, ops, op_and_time = changes.origin, changes.ops, self._op_and_time
        places = list(map(add, longs(seqs), all_sized(keys)))
        # The id leaves out the time, so a change keeps it when it is sent to a restored Postgres.
        source = _source(origin)
        seed = f"{origin.lineage.id}/{origin.occasion}/".encode() + source
        seeds = {op: blake2b(seed + op.encode(), digest_size=16).digest() for op in set(ops)}
        hashed = [seeds[op] + place for op, place in zip(ops, places, strict=True)]
        for n, repeat in changes.repeats.items():
            hashed[n] += repeat.encode()
        ids, blank = [], blake2b(digest_size=16)
        for each in hashed:  # A copy takes half the time of a new one.
            (digest := blank.copy()).update(each)
            ids.append(hexlify(digest.digest()))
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
    texts = b"".join(all_sized([name.encode() for name in names]))
    return texts + epoch + long(origin.epoch_rank) + long(origin.generation)


class Heading(NamedTuple):
    """What an encoded event says of its change."""

    device: str
    key: str
    op: str
    reason: str
    generation: int
    version: tuple[int, int]


def heading_of(rest: bytes) -> Heading:
    """Read an entry of `RowEventBatch.rest`."""
    at = 0

    def number() -> int:
        nonlocal at
        found, at = read_long(rest, at)
        return found

    def text() -> str:
        nonlocal at
        size = number()
        at += size
        return rest[at - size : at].decode()

    _, device, _, reason = text(), text(), text(), text()
    if number():  # It has a `journal_epoch`.
        text()
    epoch_rank, generation, seq = number(), number(), number()
    return Heading(device, text(), text(), reason, generation, (epoch_rank, seq))


class RowPublisher:
    """Publishes one table's row events. `publisher_for` makes the usual one."""

    def __init__(self, connection: Connection, topic: RowTopic, encoder: RowEncoder) -> None:
        self._connection, self._topic, self.encoder = connection, topic, encoder

    @property
    def topic(self) -> str:
        return self._topic.name

    def is_behind(self, limit: int) -> bool:
        """Return whether the table's events that wait for Kafka have reached `limit` bytes."""
        with blame_database():
            return outbox.is_full(self._connection, self._topic.name, limit)

    def publish(self, changes: Iterable[Changes]) -> None:
        batch, size = RowEventBatch(1, self._topic.schema_id), 0
        for each in changes:
            size += self.encoder.add_to(batch, each)
            if size >= _BATCH_BYTES:
                self._post(batch)
                batch, size = RowEventBatch(1, self._topic.schema_id), 0
        if batch.keys:
            self._post(batch)

    def _post(self, batch: RowEventBatch) -> None:
        with blame_database():
            outbox.post_rows(self._connection, self._topic.name, batch)


def publisher_for(
    connection: Connection, approved: Sequence[Review], now: datetime
) -> RowPublisher:
    """Return the publisher of a table, given all its approved reviews, of which there is one."""
    topic = ensure_row_topic(connection, approved)
    mappings = {review.id: review.mapping for review in approved if review.mapping}
    return RowPublisher(connection, topic, RowEncoder(topic.fields, mappings, now))


def ensure_row_topic(connection: Connection, approved: Sequence[Review]) -> RowTopic:
    """Give a table a topic, and a schema with a field for each column of these reviews."""
    source, table = approved[0].source, approved[0].source_table
    mappings = [each.mapping for each in sorted(approved, key=lambda r: r.id) if each.mapping]
    telemetry = any(review.schema.kind == "telemetry" for review in approved)
    with blame_database():
        topic = row_topics.find(connection, source, table)
        if topic and evolve(topic.fields, mappings, telemetry=telemetry) == topic.fields:
            return topic
        topic = row_topics.lock_or_create(connection, source, table)
        if (fields := evolve(topic.fields, mappings, telemetry=telemetry)) != topic.fields:
            text = schema_text(topic.name, fields)
            topic = row_topics.add_schema(connection, topic.name, fields, text)
            # An empty batch has the relay create the topic, and register the schema.
            outbox.post_rows(connection, topic.name, RowEventBatch(1, topic.schema_id))
        return topic
