"""Schema reviews, and devices' notices that a schema changed.

A review covers every device of a source that has, or later gets, its schema. Each device's newest
2,000 notices are kept.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import lru_cache
from typing import TypedDict

import msgspec
from msgspec import Struct
from psycopg.abc import Params

from tidegate.db.connections import Connection, as_json, fetch_as, load_queries
from tidegate.errors import NotFound
from tidegate.lineages.rules.state import stable_id
from tidegate.mirror.rules.mapping import Mapping
from tidegate.reviews.models import SchemaObservation, Status
from tidegate.reviews.rules.questions import Question
from tidegate.reviews.rules.schema import Classification, TableSchema, nearest
from tidegate.schemas.uplink import Observation
from tidegate.schemas.values import Value
from tidegate.wire.messages import DROPPED

_SQL = load_queries(__name__)


class Review(Struct, frozen=True):
    id: int
    source_id: int
    source: str
    source_table: str
    fingerprint: str
    schema: TableSchema
    classification: Classification
    status: Status
    action_version: int
    mapping: Mapping | None
    created_at: datetime
    decided_at: datetime | None
    decided_by: str | None
    reason: str | None
    questions: tuple[Question, ...] = ()

    @property
    def open_questions(self) -> list[Question]:
        """While it has any, an approved review is shown as queued."""
        return [each for each in self.questions if not each.is_accepted]

    @property
    def no_room(self) -> set[str]:
        """The columns that it ignores only because the mirror has no room for them."""
        return {each.column for each in self.questions if each.reason == "no_room"}


class Waiting(Struct):
    """What is staged with one review's schema."""

    devices: list[str]
    device_count: int
    rows: int
    """All that those devices have staged for the table."""
    own_rows: int
    other_reviews: list[int]


class StagedUnder(Struct):
    """A lineage's staged rows of one schema."""

    review_id: int
    status: Status
    rows: int


class ReviewHeader(TypedDict):
    """The fields that all events of a review have."""

    event_id: str
    occurred_at: datetime
    source: str
    source_table: str
    review_id: int
    schema_hash: str
    classification: str
    action_version: int


def get_review(connection: Connection, review_id: int) -> Review:
    if not (found := _select(connection, "by_id", [review_id])):
        raise NotFound(f"there is no schema review {review_id}")
    return found[0]


def find(connection: Connection, source_id: int, fingerprint: str) -> Review | None:
    return next(iter(_select(connection, "by_fingerprint", [source_id, fingerprint])), None)


def with_hash(connection: Connection, source_id: int, table: str, schema_hash: str) -> list[Review]:
    return _select(connection, "by_hash", [source_id, table, schema_hash])


def of_table(connection: Connection, source_id: int, table: str, status: Status) -> list[Review]:
    """List a table's reviews that have this status, the one decided last first."""
    return of_tables(connection, source_id, [table], status)


def of_tables(
    connection: Connection, source_id: int, tables: Collection[str], status: Status
) -> list[Review]:
    return _select(connection, "of_tables", [source_id, list(tables), status])


def compared_with(connection: Connection, review: Review, *, older: bool = False) -> Review | None:
    """Return the nearest of the table's other approved schemas, or of the `older` ones."""
    approved = of_table(connection, review.source_id, review.source_table, "approved")
    others = [o for o in approved if (o.id < review.id if older else o.id != review.id)]
    found = nearest([other.schema for other in others], review.schema)
    return next((other for other in others if other.schema is found), None)


def in_use(connection: Connection, review: Review) -> list[Review]:
    """List the table's approved schemas that are some device's most recent approved one."""
    values = {"source_id": review.source_id, "table": review.source_table}
    return _select(connection, "in_use", values)


def with_ignored_columns(connection: Connection, source_id: int) -> list[Review]:
    """List a source's approved schemas that leave a column out. Of equal ones, only the newest."""
    return _select(connection, "with_ignored", [source_id])


def with_questions(connection: Connection, review_ids: Collection[int]) -> list[Review]:
    return _select(connection, "with_questions", [list(review_ids)])


def additive_and_queued(connection: Connection) -> list[Review]:
    """List the queued reviews that their source's policy may approve."""
    return _select(connection, "additive", [])


def decided_tables(connection: Connection, source_id: int) -> dict[str, int | None]:
    """Return each table that has a decided review, with the id of the one approved last, if any.

    The table that was approved last comes first.
    """
    return dict(connection.execute(_SQL["decided_tables"], [source_id]).fetchall())


def approved_among(connection: Connection, review_ids: set[int]) -> set[int]:
    found = connection.execute(_SQL["approved_among"], [list(review_ids)]) if review_ids else ()
    return {number for (number,) in found}


def list_reviews(
    connection: Connection,
    *,
    source: str | None,
    source_table: str | None,
    status: Status | None,
    after: int,
    limit: int | None,
) -> list[Review]:
    values = {"source": source, "source_table": source_table, "status": status}
    return _select(connection, "page", values | {"after": after, "limit": limit})


def waiting(connection: Connection, review: Review) -> Waiting:
    """Sum up what is staged with the review's schema, naming the first hundred devices."""
    values = {"source_id": review.source_id, "table": review.source_table, "id": review.id}
    return fetch_as(connection, Waiting, _SQL["waiting"], values)[0]


def staged_under(connection: Connection, lineage_id: int) -> list[StagedUnder]:
    """Count a lineage's staged rows by review, in the order of their arrival."""
    return fetch_as(connection, StagedUnder, _SQL["staged_under"], [lineage_id])


def likely_old_name(connection: Connection, review: Review) -> str | None:
    """Return the mirrored table that devices have renamed to the review's, or may have."""
    values = {"id": review.id, "dropped": DROPPED}
    found = connection.execute(_SQL["likely_old_name"], values).fetchall()
    return found[0][0] if found else None


def count_opened_by(connection: Connection, device_id: int) -> int:
    """Count the queued reviews that this device's batches opened."""
    return int(connection.execute(_SQL["count_opened"], [device_id]).fetchall()[0][0])


def create(
    connection: Connection,
    source_id: int,
    table: str,
    fingerprint: str,
    schema: TableSchema,
    classification: Classification,
    device_id: int | None = None,
) -> bool:
    """Open a review. Returns False if another worker opened it first."""
    values = [source_id, table, fingerprint, as_json(schema), classification.value, device_id]
    return bool(connection.execute(_SQL["create"], values).rowcount)


def decide(
    connection: Connection, review: Review, mapping: Mapping | None, actor: str, reason: str | None
) -> Review:
    """Store an approval with its mapping, or a rejection if there is no mapping."""
    decision = ["approved", as_json(mapping)] if mapping else ["rejected", None]
    connection.execute(_SQL["decide"], [*decision, actor, reason, review.id])
    if mapping:
        connection.execute(_SQL["forget_samples"], [review.id])
    return get_review(connection, review.id)


def adapt(connection: Connection, review: Review, mapping: Mapping) -> Review:
    """Store a type that Tidegate has changed by itself. The decision stays whose it was."""
    connection.execute(_SQL["adapt"], [as_json(mapping), review.id])
    return get_review(connection, review.id)


def remap(connection: Connection, review_id: int, mapping: Mapping) -> None:
    """Change an approved mapping to follow the mirror table. This is no new decision."""
    connection.execute(_SQL["remap"], [as_json(mapping), review_id])


def set_questions(
    connection: Connection, review: Review, questions: Sequence[Question], *, is_news: bool
) -> Review:
    """Store what an approved review asks. With `is_news`, whoever decides has to look again."""
    if tuple(questions) == review.questions:
        return review
    connection.execute(_SQL["set_questions"], [as_json(questions), int(is_news), review.id])
    return get_review(connection, review.id)


def mappings_by_id(connection: Connection, source_id: int, table: str) -> dict[int, Mapping]:
    approved = of_table(connection, source_id, table, "approved")
    return {each.id: each.mapping for each in approved if each.mapping}


def set_advice(connection: Connection, review_id: int, **fields: object) -> None:
    """Replace a schema's `indexes` or `references`, unless its review is being decided just now."""
    connection.execute(_SQL["set_advice"], [as_json(fields), review_id])


def keep_samples(connection: Connection, review: Review, rows: list[dict[str, Value]]) -> None:
    """Store rows of a sample file, in place of any before, until the review is approved."""
    connection.execute(_SQL["keep_samples"], [review.id, msgspec.json.encode(rows)])


def kept_samples(connection: Connection, review: Review) -> list[dict[str, Value]]:
    found = connection.execute(_SQL["samples"], [review.id], binary=True).fetchone()
    return msgspec.json.decode(found[0], type=list[dict[str, Value]]) if found else []


def reclassify(connection: Connection, review: Review, classification: Classification) -> None:
    connection.execute(_SQL["reclassify"], [classification.value, review.id])


def event_header(review: Review, now: datetime) -> ReviewHeader:
    """Return the fields that an event about the review's present state starts with."""
    when = review.decided_at or review.created_at
    return ReviewHeader(
        event_id=stable_id(review.source, review.fingerprint, review.action_version, when),
        occurred_at=now,
        source=review.source,
        source_table=review.source_table,
        review_id=review.id,
        schema_hash=review.schema.schema_hash,
        classification=review.classification.value,
        action_version=review.action_version,
    )


def _select(connection: Connection, condition: str, values: Params) -> list[Review]:
    query = _SQL["select"] + b"\n" + _SQL[condition]
    return [_decode(text) for (text,) in connection.execute(query, values)]


@lru_cache(maxsize=256)
def _decode(text: str) -> Review:
    return msgspec.json.decode(text, type=Review)


def record_observations(connection: Connection, device_id: int, seen: Observation) -> None:
    values = [device_id, seen.source_table, seen.schema_hash, seen.observed_at]
    connection.execute(_SQL["record_observation"], values)
    connection.execute(_SQL["trim_observations"], [device_id])


def list_observations(
    connection: Connection, source: str | None, device: str | None, after: int, limit: int
) -> list[SchemaObservation]:
    values = {"source": source, "device": device, "after": after, "limit": limit}
    return fetch_as(connection, SchemaObservation, _SQL["observations"], values)
