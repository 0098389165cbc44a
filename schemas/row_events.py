"""A row event's envelope: its Avro schema, and the form in which it waits in the outbox."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct

Json: TypeAlias = dict[str, Any]

NULL = b"\0"
"""The first branch of an Avro union, and also an empty array."""


class RowEventBatch(Struct):
    """Encoded events of one topic and schema, as lists of equal length. Stored as MessagePack.

    The rows are apart from the rest, so that they can be erased, or cut down to a topic's limit.
    """

    format_version: Literal[1]
    schema_id: int
    keys: list[bytes] = []
    before: list[bytes] = []
    after: list[bytes] = []
    rest: list[bytes] = []
    """The fields from `source` to `event_id`."""


def envelope_schema(namespace: str, topic: str, row_fields: Sequence[Json]) -> Json:
    """Return the schema of a topic's events. The order of its fields is that of the encoder."""
    row = {"type": "record", "name": "Row", "fields": list(row_fields)}
    source = [
        _field("source", "string", "The data source"),
        _field("device", "string", "The device's name"),
        _field("source_table", "string", "The table's name on the device"),
        _field(
            "reason", "string", "device, sweep, rekeyed, operator, amendment, expiry or backfill"
        ),
        _field("journal_epoch", ["null", "string"], "The device's name for the epoch, if known"),
        _field("epoch", "int", "Counts the lineage's epochs from 1, or 0 in Tidegate's own delete"),
        _field("generation", "int", "The life of the device's database, from 1"),
        _field("commit_seq", "long", "The change's number in its epoch, or 0 if it has none"),
        _field("key", "string", "The row's key, as in the mirror's _key"),
    ]
    return {
        "type": "record",
        "name": "Envelope",
        "namespace": namespace,
        "doc": f"A change to a row, on {topic}",
        "fields": [
            _field("before", ["null", row], "The mirror's previous row") | {"default": None},
            _field("after", ["null", "Row"], "The row now. Null in a delete") | {"default": None},
            _field("source", {"type": "record", "name": "Source", "fields": source}, "Its origin"),
            _field("op", "string", "c: create, u: update, d: delete, r: a snapshot's row"),
            _field("ts_ms", "long", "When the mirror was written, in milliseconds since 1970"),
            _field("event_id", "string", "The same in each delivery of this event"),
            _field(
                "omitted",
                {"type": "array", "items": "string"},
                "Which of before and after lack values because the row was too large",
            )
            | {"default": []},
        ],
    }


def _field(name: str, kind: object, doc: str) -> Json:
    return {"name": name, "type": kind, "doc": doc}
