"""Events as Kafka records: Avro in Confluent framing, with CloudEvents headers."""

import io
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple, TypeVar

import avro.schema
import fastavro
import msgspec
from avro.io import BinaryDecoder, DatumReader
from fastavro.types import Schema

from tidegate.schemas.events import Event
from tidegate.schemas.registry import latest_schemas, registered_schemas

__all__ = ["EventEncoder", "EventRecord", "decode_event"]

E = TypeVar("E", bound=Event)

_FRAME_BYTES = 5
_DATASCHEMA = b"urn:tidegate:schema:%d"


class EventRecord(NamedTuple):
    """An event as a Kafka record, ready to produce."""

    topic: str
    key: bytes
    value: bytes
    headers: list[tuple[str, str | bytes | None]]


class EventEncoder:
    """Encodes events with the newest schema of their topic.

    `schema_ids` gives, by topic, the ids that an outside registry has for the schemas.
    """

    def __init__(self, schema_ids: Mapping[str, int] | None = None) -> None:
        self._schemas = latest_schemas()
        ids = schema_ids or {topic: schema.id for topic, schema in self._schemas.items()}
        self._frames = {topic: b"\0" + number.to_bytes(4) for topic, number in ids.items()}

    def encode(self, event: Event) -> EventRecord:
        own_id, value = self._schemas[event.TYPE].id, io.BytesIO()
        value.write(self._frames[event.TYPE])
        fastavro.schemaless_writer(value, _for_writing(own_id), msgspec.structs.asdict(event))
        key = event.key.encode()
        headers: list[tuple[str, str | bytes | None]] = [
            ("ce_specversion", "1.0"),
            ("ce_id", event.event_id),
            ("ce_type", event.TYPE),
            ("ce_source", f"/tidegate/{event.source}"),
            ("ce_subject", key),
            ("ce_time", event.occurred_at.isoformat()),
            ("ce_dataschema", _DATASCHEMA % own_id),
            ("content-type", "application/avro"),
        ]
        return EventRecord(event.TYPE, key, value.getvalue(), headers)


def decode_event(kind: type[E], value: bytes, headers: Iterable[tuple[str, bytes]]) -> E:
    """Decode a record as an event of this kind, or raise `ValueError`.

    The schema is found by the header `ce_dataschema`, which holds Tidegate's own id whichever
    registry is in use.
    """
    named = dict(headers).get("ce_dataschema")
    for schema in registered_schemas():
        if named == _DATASCHEMA % schema.id and schema.topic == kind.TYPE:
            decoder = BinaryDecoder(io.BytesIO(value[_FRAME_BYTES:]))
            return msgspec.convert(DatumReader(_parsed(schema.id)).read(decoder), kind)
    raise ValueError(f"the record's schema {named!r} is none of {kind.TYPE}")


@cache
def _parsed(schema_id: int) -> avro.schema.Schema:
    return avro.schema.parse(next(s.text for s in registered_schemas() if s.id == schema_id))


@cache
def _for_writing(schema_id: int) -> Schema:
    """fastavro writes the same bytes as `avro`, several times faster."""
    return fastavro.parse_schema(_parsed(schema_id).to_json())  # type: ignore[arg-type]
