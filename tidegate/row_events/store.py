"""The topics of row events, and every version of their schemas."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries, storable
from tidegate.row_events.models import RowTopicState
from tidegate.row_events.rules.fields import Field
from tidegate.schemas.registry import RegisteredSchema
from tidegate.topics.kafka import row_topic_names

_SQL = load_queries(__name__)

FIRST_SCHEMA_ID = 2**20
"""The ids below it are those of the files in `schemas/avro/`."""


class RowTopic(NamedTuple):
    """A table's topic, with its newest schema."""

    name: str
    fields: tuple[Field, ...]
    schema_id: int


def find(connection: Connection, source: str, table: str, *, lock: bool = False) -> RowTopic | None:
    query = _SQL["find"] + (b" FOR NO KEY UPDATE" if lock else b"")
    found = connection.execute(query, [source, table]).fetchone()
    return RowTopic(found[0], _decode_fields(found[1]), found[2]) if found else None


def lock_or_create(connection: Connection, source: str, table: str) -> RowTopic:
    """Lock the table's topic. If it has none, give it the first name that no other has."""
    names = row_topic_names(source, table)
    while (topic := find(connection, source, table, lock=True)) is None:
        connection.execute(_SQL["create"], [next(names), source, table])
    return topic


def add_schema(connection: Connection, topic: str, fields: Sequence[Field], text: str) -> RowTopic:
    """Store the next version of a locked topic's schema.

    Its id comes from its text, so a restored Postgres does not give an id to a second schema.
    """
    digest, values = text.encode(), {"topic": topic, "fields": as_json(fields), "text": text}
    while True:
        digest = hashlib.sha256(digest).digest()
        number = FIRST_SCHEMA_ID + int.from_bytes(digest) % (2**31 - FIRST_SCHEMA_ID)
        if connection.execute(_SQL["add_schema"], values | {"id": number}).rowcount:
            return RowTopic(topic, tuple(fields), number)


def schema_by_id(
    connection: Connection, schema_id: int, source: str | None = None
) -> RegisteredSchema | None:
    """Find a schema. With `source`, only among that source's."""
    found = fetch_as(connection, RegisteredSchema, _SQL["schema_by_id"], [schema_id, source])
    return found[0] if found else None


def fields_of(connection: Connection, schema: RegisteredSchema) -> tuple[Field, ...]:
    """Return the fields of a version's rows. They are the first of the newest version's."""
    ((text,),) = connection.execute(_SQL["fields"], [schema.topic]).fetchall()
    return _decode_fields(text)[: _field_count(schema.text)]


def schemas_of(
    connection: Connection, topic: str, source: str | None = None
) -> list[RegisteredSchema]:
    """List a topic's schemas, oldest first. With `source`, only if the topic is that source's."""
    return fetch_as(connection, RegisteredSchema, _SQL["schemas_of"], [storable(topic), source])


def approved_tables(connection: Connection, source_id: int) -> list[str]:
    """List the source's tables that have an approved schema."""
    return [name for (name,) in connection.execute(_SQL["approved_tables"], [source_id])]


def states(connection: Connection, source: str) -> list[RowTopicState]:
    return fetch_as(connection, RowTopicState, _SQL["states"], [source])


def count_oversized(connection: Connection, topic: str, events: int) -> None:
    """Count the events that were too large to publish whole."""
    connection.execute(_SQL["count_oversized"], [events, topic])


@lru_cache(maxsize=256)
def _decode_fields(text: str) -> tuple[Field, ...]:
    return msgspec.json.decode(text, type=tuple[Field, ...])


@lru_cache(maxsize=256)
def _field_count(schema: str) -> int:
    return len(msgspec.json.decode(schema)["fields"][0]["type"][1]["fields"])
