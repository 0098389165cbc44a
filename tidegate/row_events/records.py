"""Turns the events that wait in the outbox into Kafka records that Debezium's consumers can read.

Flink takes `r` for an insert, and fails on an update or a delete that lacks a row. Debezium's
transform drops such an event. So each record has the rows that its `op` calls for.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import NamedTuple

from tidegate.row_events.rules.encoded import within
from tidegate.row_events.rules.encoding import key_only
from tidegate.row_events.rules.fields import Field
from tidegate.schemas.row_events import NULL, RowEventBatch

_ID_BYTES, _FRAMING_BYTES, _HEADROOM_BYTES = 32, 20, 4096
_CONTINUED = bytes(range(128, 256))
"""Every byte of an Avro number but its last is one of these."""
_OMITTED = {
    (False, False): NULL,
    (True, False): b"\x02\x0cbefore\0",
    (False, True): b"\x02\x0aafter\0",
}


class Records(NamedTuple):
    pairs: list[tuple[bytes, bytes | None]]
    """Each record's key and value. A tombstone has no value."""
    oversized: int
    """How many of them lack values, because their row is too large."""


def records_of(
    batch: RowEventBatch, fields: Sequence[Field], schema_id: int, limit: int, *, tombstones: bool
) -> Records:
    """Return a batch's records in Confluent's framing, with values of at most `limit` bytes.

    `fields` are those of the batch's schema, and `schema_id` is the registry's id for that.
    """
    frame = b"\0" + schema_id.to_bytes(4)
    pairs: list[tuple[bytes, bytes | None]] = []
    # All of a row's events leave it the same room, so it is cut alike in `after` and in `before`.
    oversized, headroom = 0, min(_HEADROOM_BYTES, limit // 4)
    for key, before, after, rest in zip(
        batch.keys, batch.before, batch.after, batch.rest, strict=True
    ):
        if before == NULL:
            if after == NULL:  # An erased row's values are not published again.
                before = key_only(fields, *key.decode().split("/", 1))
        elif after != NULL:  # A snapshot's row that replaces another is an update.
            rest = _with_op(rest, b"u")
        room = max(limit - max(headroom, len(rest) + _FRAMING_BYTES), 2)
        if len(before) + len(after) <= room:
            pairs.append((key, b"".join((frame, before, after, rest, NULL))))
        else:
            for body, is_cut in _apart(before, after, rest, fields, room):
                pairs.append((key, frame + body))
                oversized += is_cut
        if tombstones and after == NULL:
            pairs.append((key, None))
    return Records(pairs, oversized)


def _apart(
    before: bytes, after: bytes, rest: bytes, fields: Sequence[Field], room: int
) -> Iterator[tuple[bytes, bool]]:
    """Yield an event with one row at a time, and whether that had to be cut to `room` bytes.

    So an update becomes a delete and an insert.
    """
    events = [(before, after, rest)]
    if before != NULL and after != NULL:
        other_id = blake2b(rest[-_ID_BYTES:], digest_size=_ID_BYTES // 2).hexdigest().encode()
        delete = _with_op(rest[:-_ID_BYTES] + other_id, b"d")
        events = [(before, NULL, delete), (NULL, after, _with_op(rest, b"c"))]
    for old, new, own in events:
        cut = len(old) > room, len(new) > room
        old = within(old, fields, room) if cut[0] else old
        new = within(new, fields, room) if cut[1] else new
        yield old + new + own + _OMITTED[cut], any(cut)


def _with_op(rest: bytes, op: bytes) -> bytes:
    """Replace the `op` in an entry of `RowEventBatch.rest`. `ts_ms` and `event_id` follow it."""
    end = len(rest[: -_ID_BYTES - 2].rstrip(_CONTINUED))
    return rest[: end - 1] + op + rest[end:]
