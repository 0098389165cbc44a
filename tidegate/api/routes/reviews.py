"""Routes for schema reviews."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from tidegate.api.auth import Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Name, Text
from tidegate.api.paging import Page, Paging
from tidegate.api.review_views import ReviewDetail, ReviewView, detail_review, view_review
from tidegate.mapping.model import Choices, ColumnChoice, ColumnType
from tidegate.operations.reviews import approve, reject
from tidegate.store import observations, reviews
from tidegate.store.observations import SchemaObservation
from tidegate.store.reviews import Review, Status

router = APIRouter(tags=["schema reviews"])

Version = Annotated[
    Id | None, Field(description="As last seen. 409 if somebody else has decided since")
]


class ColumnDecision(Body):
    ignore: bool | None = Field(default=None, description="False mirrors a column that was ignored")
    name: Text | None = None
    type: Annotated[ColumnType, Field(strict=False)] | None = None


class Approval(Body):
    """Changes to the proposed mapping. What is left out stays as proposed."""

    action_version: Version = None
    table: Text | None = Field(default=None, description="Another mirror table")
    columns: dict[str, ColumnDecision] = Field(
        default={}, description="By the device's column names"
    )

    def choices(self) -> Choices:
        columns = {name: ColumnChoice(**dict(each)) for name, each in self.columns.items()}
        return Choices(self.table, columns)


class Rejection(Body):
    action_version: Version = None
    reason: Text | None = None


def _readable(id: Id, caller: Reader, connection: Db) -> Review:
    review = reviews.get_review(connection, id)
    caller.require(review.source)
    return review


ReadableReview = Annotated[Review, Depends(_readable)]


@router.get("/schema-reviews")
def list_reviews(
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    source_table: Text | None = None,
    status: Status | None = None,
) -> Page[ReviewView]:
    found = reviews.list_reviews(
        connection,
        source=caller.narrow(source),
        source_table=source_table,
        status=status,
        after=paging.after,
        limit=paging.fetch,
    )
    return paging.page([view_review(connection, each) for each in found], lambda view: view.id)


@router.get("/schema-reviews/{id}")
def get_review(review: ReadableReview, connection: Db) -> ReviewDetail:
    return detail_review(connection, review, None)


@router.post("/schema-reviews/{id}/preview")
def preview_approval(
    review: ReadableReview, connection: Db, body: Approval | None = None
) -> ReviewDetail:
    """Show the mapping and the DDL that these choices would give. It changes nothing."""
    return detail_review(connection, review, body.choices() if body else None)


@router.post("/schema-reviews/{id}/approve")
def approve_review(
    caller: Manager, review: ReadableReview, connection: Db, body: Approval | None = None
) -> ReviewView:
    """Make or extend the mirror table, and replay what is staged.

    Approving again amends the mapping.
    """
    body = body or Approval()
    decided = approve(connection, review, body.choices(), body.action_version, caller.name)
    return view_review(connection, decided)


@router.post("/schema-reviews/{id}/reject")
def reject_review(
    caller: Manager, review: ReadableReview, connection: Db, body: Rejection | None = None
) -> ReviewView:
    """Reject a schema. Its rows stay staged, and it can still be approved."""
    body = body or Rejection()
    decided = reject(connection, review, body.reason, body.action_version, caller.name)
    return view_review(connection, decided)


@router.get("/schema-observations")
def list_schema_observations(
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    device: Name | None = None,
) -> Page[SchemaObservation]:
    """List devices' notices that a schema changed. A notice opens no review."""
    found = observations.page(connection, caller.narrow(source), device, paging.after, paging.fetch)
    return paging.page(found, lambda observation: observation.id)
