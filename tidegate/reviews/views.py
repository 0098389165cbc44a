"""Answers, request bodies and the access check for reviews, which routes and pages share."""

from typing import Annotated

import msgspec
from fastapi import Depends
from pydantic import Field

from tidegate.answers import Page
from tidegate.api.auth import Caller, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Body, Id, Text
from tidegate.api.paging import PageRequest
from tidegate.db.connections import Connection
from tidegate.errors import Invalid
from tidegate.lineages.store import follows_deletes
from tidegate.mirror.history.announcing import history_ddl
from tidegate.mirror.rules.mapping import (
    Choices,
    ColumnChoice,
    ColumnType,
    Interval,
    PartitionChoice,
)
from tidegate.mirror.schema.ddl import plan_approval
from tidegate.reviews import store as reviews
from tidegate.reviews.approval import sample_rows
from tidegate.reviews.models import ReviewDetail, ReviewView, Status
from tidegate.reviews.rules.schema import diff
from tidegate.reviews.store import Review
from tidegate.schemas.readings import Reading
from tidegate.sources.policy_text import format_value
from tidegate.sources.store import get_source
from tidegate.terminal import command_line

_SAMPLES_SHOWN = 5

Version = Annotated[
    Id | None, Field(description="As last seen. 409 if somebody else has decided since")
]


def view_review(connection: Connection, review: Review) -> ReviewView:
    """Return a review with the devices and rows that wait for it."""
    waiting, fields = reviews.waiting(connection, review), msgspec.to_builtins(review)
    figures = {
        "devices_waiting": waiting.devices,
        "device_count": waiting.device_count,
        "staged_rows": waiting.rows,
        "own_rows": waiting.own_rows,
        "other_reviews": waiting.other_reviews,
        "status": "queued" if review.open_questions else review.status,
        "questions": msgspec.to_builtins(review.open_questions),
    }
    return ReviewView.of(fields | fields["schema"] | figures)


def detail_review(connection: Connection, review: Review, choices: Choices | None) -> ReviewDetail:
    """Return a review with its diff, sample rows, and the mapping and DDL for `choices`.

    Raises `Invalid` for choices that cannot be followed.
    """
    samples, base = sample_rows(connection, review), reviews.compared_with(connection, review)
    try:
        plan = plan_approval(connection, review, choices or Choices(), samples)
        left_out = set(plan.mapping.ignored)
        ddl = [*plan.ddl, *(view.refresh for view in plan.refreshed)]
        if review.schema.kind == "rows":
            followed = (plan.mapping, plan.layout, plan.added, plan.renamed)
            ddl += history_ddl(connection, review.source, *followed)
        notes = (
            plan.notes if base or review.mapping else _offer_rename(connection, review) + plan.notes
        )
        notes = [*notes, *_offer_group(connection, review)]
        planned = {"proposal": plan.mapping, "ddl": ddl, "notes": notes}
        planned |= {"likely_renames": plan.renames, **vars(plan.impact)}
        planned |= {"misfits": plan.misfits, "offers": plan.offers}
        planned |= {"offered_indexes": plan.offered_indexes, "partition": plan.layout.partitioning}
    except Invalid as error:
        if choices:
            raise
        left_out = review.schema.names
        planned = {"proposal": None, "ddl": [], "notes": [str(error)]}
    older = base and reviews.compared_with(connection, review, older=True)
    changes = diff(older.schema if older else None, review.schema)
    changed = [{"before": before, "after": after} for before, after in changes.changed]
    shown = {
        "no_partition": _why_not_partition(connection, review, None if older else base, choices),
        "compared_with": older.id if older else None,
        "diff": {"added": changes.added, "removed": changes.removed, "changed": changed},
        "sample_rows": [
            {name: value for name, value in row.items() if name not in left_out}
            for row in samples[:_SAMPLES_SHOWN]
        ],
    }
    summary = vars(view_review(connection, review))
    return ReviewDetail.of(summary | msgspec.to_builtins(shown | planned))


def audited(connection: Connection, caller: Caller, detail: ReviewDetail) -> ReviewDetail:
    """Audit that the caller sees a review's samples and examples, if it has any."""
    if detail.sample_rows or detail.misfits or detail.offers:
        caller.reads(connection, detail.source, detail.source_table, "review")
    return detail


def _offer_rename(connection: Connection, review: Review) -> list[str]:
    if (old := reviews.likely_old_name(connection, review)) is None:
        return []
    return [
        f"this may be {old!r}, renamed. To go on in that mirror, set renamed_from to {old!r} for"
        f" the table {review.source_table!r} in the config of these devices' agents"
    ]


def _offer_group(connection: Connection, review: Review) -> list[str]:
    """Offer `together` for a table and those that its foreign keys refer to."""
    table, parents = review.source_table, review.schema.references
    policy = get_source(connection, review.source).policy if parents else None
    if not policy or not (new := sorted(set(parents) - policy.group_of(table) - {table})):
        return []
    groups = format_value("together", [*policy.together, [table, *new]])
    command = command_line(["tidegate", "policy", "set", review.source, f"together={groups}"])
    return [
        f"its foreign keys refer to {', '.join(map(repr, new))}. To keep their transactions whole"
        f" even while one of them is held: {command}"
    ]


def _why_not_partition(
    connection: Connection, review: Review, newer: Review | None, choices: Choices | None
) -> str | None:
    if follows_deletes(connection, review.source_id, review.source_table):
        return "Only telemetry and tables with keep_history can be partitioned."
    table = choices.table if choices else None
    mapping = review.mapping or (newer.mapping if newer else None)
    if mapping and table in (None, mapping.table):
        return "A table that exists cannot be partitioned. Choose another mirror table first."
    return None


class ColumnDecision(Body):
    ignore: bool | None = Field(default=None, description="False mirrors a column that was ignored")
    name: Text | None = None
    type: Annotated[ColumnType, Field(strict=False)] | None = None
    reading: Annotated[Reading, Field(strict=False)] | None = Field(
        default=None, description="What its numbers count. It then becomes a column of times"
    )


class PartitionDecision(Body):
    column: Text = Field(description="A time column, or `_ts` in telemetry")
    interval: Annotated[Interval, Field(strict=False)] = Interval.MONTH
    reading: Annotated[Reading, Field(strict=False)] | None = Field(
        default=None, description="What a column of numbers counts, if the samples leave it open"
    )


class Approval(Body):
    """Changes to the proposed mapping. What is left out stays as proposed."""

    action_version: Version = None
    table: Text | None = Field(default=None, description="Another mirror table")
    columns: dict[str, ColumnDecision] = Field(
        default={}, description="By the device's column names"
    )
    allow_stale_views: bool = Field(
        default=False, description="Approve even if a view reads what is no longer written"
    )
    partition: PartitionDecision | None = Field(
        default=None, description="Partition the new table of telemetry or of kept history"
    )
    indexes: list[Text] = Field(
        default=[], max_length=100, description="The `offered_indexes` to make, by name"
    )

    def choices(self) -> Choices:
        columns = {name: ColumnChoice(**dict(each)) for name, each in self.columns.items()}
        partition = PartitionChoice(**dict(self.partition)) if self.partition else None
        return Choices(self.table, columns, self.allow_stale_views, partition, tuple(self.indexes))


class Rejection(Body):
    action_version: Version = None
    reason: Text | None = None


def _readable(id: Id, caller: Reader, connection: Db) -> Review:
    review = reviews.get_review(connection, id)
    caller.require(review.source)
    return review


ReadableReview = Annotated[Review, Depends(_readable)]


def review_page(
    connection: Connection,
    paging: PageRequest,
    source: str | None,
    source_table: str | None,
    status: Status | None,
) -> Page[ReviewView]:
    found = reviews.list_reviews(
        connection,
        source=source,
        source_table=source_table,
        status=status,
        after=paging.after,
        limit=paging.fetch,
    )
    return paging.page([view_review(connection, each) for each in found], lambda view: view.id)
