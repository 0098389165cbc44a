"""Routes for schema reviews."""

from typing import Any

import msgspec
from fastapi import APIRouter
from msgspec import Struct
from pydantic import Field

from tidegate.answers import Page
from tidegate.api.auth import Manager, Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Body, Name, Text
from tidegate.api.paging import Paging
from tidegate.errors import Invalid
from tidegate.jobs.views import ACCEPTED, Waiting
from tidegate.reviews.models import (
    ApprovedReview,
    ReviewDetail,
    ReviewView,
    SchemaObservation,
    Status,
)
from tidegate.reviews.rules.schema import TableSchema
from tidegate.reviews.service import approve_with_warnings, open_ahead, reject
from tidegate.reviews.store import list_observations
from tidegate.reviews.views import (
    Approval,
    ReadableReview,
    Rejection,
    audited,
    detail_review,
    review_page,
    view_review,
)
from tidegate.schemas import uplink
from tidegate.schemas.uplink import MAX_INDEXES, MAX_ROWS
from tidegate.schemas.values import Value

router = APIRouter(tags=["schema reviews"])


class SampleSchema(Body):
    """A table as a device will describe it. All but `source` and `rows` are as in a batch."""

    source: Name
    source_table: str
    schema_hash: str
    schema_columns: dict[str, Any]
    declared_types: dict[str, str] = Field(default={})
    indexes: list[dict[str, Any]] = Field(default=[], max_length=MAX_INDEXES)
    references: list[str] = Field(default=[], max_length=MAX_INDEXES)
    rows: list[dict[str, Any]] = Field(
        default=[], max_length=MAX_ROWS, description="Values by column, to propose types from"
    )


class _WireSample(Struct):
    source_table: uplink.TableName
    schema_hash: uplink.Token
    schema_columns: uplink.SchemaColumns
    declared_types: dict[uplink.Text, uplink.Text]
    indexes: tuple[uplink.TableIndex, ...]
    references: uplink.References
    rows: list[dict[str, Value]]


@router.get("/schema-reviews")
def list_reviews(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    source_table: Text | None = None,
    status: Status | None = None,
) -> Page[ReviewView]:
    return review_page(connection, paging, caller.narrow(source), source_table, status)


@router.post("/schema-reviews")
def open_review(caller: Manager, connection: Db, body: SampleSchema) -> ReviewDetail:
    """Open a schema's review before any device has sent it, or return the review that it has."""
    caller.require(body.source)
    try:
        sent = msgspec.json.decode(msgspec.json.encode(dict(body)), type=_WireSample)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise Invalid(str(error)) from None
    columns, declared = tuple(sent.schema_columns.columns), sent.declared_types
    schema = TableSchema(
        kind="rows",
        schema_hash=sent.schema_hash,
        columns=columns,
        declared_types={c.name: declared[c.name][:200] for c in columns if c.name in declared},
        indexes=sent.indexes,
        references=sent.references,
    )
    if len(schema.names) < len(columns):
        raise Invalid("`schema_columns` names a column twice")
    review = open_ahead(connection, body.source, sent.source_table, schema, sent.rows, caller.name)
    return audited(connection, caller, detail_review(connection, review, None))


@router.get("/schema-reviews/{id}")
def get_review(review: ReadableReview, caller: Reader, connection: Db) -> ReviewDetail:
    return audited(connection, caller, detail_review(connection, review, None))


@router.post("/schema-reviews/{id}/preview")
def preview_approval(
    review: ReadableReview, caller: Reader, connection: Db, body: Approval | None = None
) -> ReviewDetail:
    """Show the mapping and the DDL that these choices would give. It changes nothing."""
    detail = detail_review(connection, review, body.choices() if body else None)
    return audited(connection, caller, detail)


@router.post("/schema-reviews/{id}/approve", responses=ACCEPTED)
def approve_review(
    caller: Manager,
    review: ReadableReview,
    connection: Db,
    wait: Waiting,
    body: Approval | None = None,
) -> ApprovedReview:
    """Make or extend the mirror table, and replay what is staged.

    Approving again amends the mapping.
    """
    body = body or Approval()
    decided, warnings = approve_with_warnings(
        connection, review, body.choices(), body.action_version, caller.name, wait
    )
    return ApprovedReview(**vars(view_review(connection, decided)), warnings=warnings)


@router.post("/schema-reviews/{id}/reject")
def reject_review(
    caller: Manager, review: ReadableReview, connection: Db, body: Rejection | None = None
) -> ReviewView:
    """Reject a schema. Its rows stay staged, and it can still be approved.

    For an approved schema that has `questions`, this keeps the mapping as it is.
    """
    body = body or Rejection()
    decided = reject(connection, review, body.reason, body.action_version, caller.name)
    return view_review(connection, decided)


@router.get("/schema-observations")
def list_schema_observations(
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    device: Name | None = None,
) -> Page[SchemaObservation]:
    """List devices' notices that a schema changed. A notice opens no review."""
    found = list_observations(connection, caller.narrow(source), device, paging.after, paging.fetch)
    return paging.page(found, lambda observation: observation.id)
