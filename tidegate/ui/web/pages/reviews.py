"""The list of schema reviews, and one review with its mapping editor.

The editor's fields are in the page's address. One that is empty stays as proposed.
"""

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tidegate.api.auth import Manager, Reader, Watcher
from tidegate.api.context import Db
from tidegate.api.fields import Name, Text
from tidegate.api.paging import Paging
from tidegate.errors import Conflict, Invalid
from tidegate.mirror.rules.mapping import ColumnType, Interval, Mapping
from tidegate.mirror.tables import short_lock_timeout
from tidegate.reviews import service
from tidegate.reviews.models import MappingView, ReviewDetail, Status
from tidegate.reviews.store import Review, get_review
from tidegate.reviews.views import (
    Approval,
    ReadableReview,
    Rejection,
    audited,
    detail_review,
    review_page,
)
from tidegate.schemas.readings import NUMBER_READINGS
from tidegate.sources.store import view_sources
from tidegate.ui.web.forms import Fields, Form
from tidegate.ui.web.tables import check_table_filter
from tidegate.ui.web.templating import address
from tidegate.ui.web.visit import SignedIn
from tidegate.ui.wording import Said

router = APIRouter(prefix="/reviews")

_NOT_CHOICES = ("_", "result")
_NOT_PREVIEWED = "approving would not have done what the page showed. Check the new preview"


@router.get("")
def list_reviews(
    visit: SignedIn,
    caller: Watcher,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    source_table: Text | None = None,
    status: Status = "queued",
) -> Response:
    check_table_filter(connection, caller.narrow(source), source_table)
    page = review_page(connection, paging, caller.narrow(source), source_table, status)
    sources = view_sources(connection, caller.narrow(None))
    return visit.render("reviews", page=page, shown=status, sources=sources)


@router.get("/{id}")
def show_review(
    visit: SignedIn, caller: Reader, review: ReadableReview, connection: Db, form: Form
) -> Response:
    if visit.outcome.sent.get("_form") == "editor":
        form = Fields(visit.outcome.sent)
    chosen = {"version": str(review.action_version)} | {
        name: value for name, value in form.items() if not name.startswith(_NOT_CHOICES)
    }
    mistake = None
    # Samples may come from the mirror. Updates that waited for its lock would use up the pool.
    with connection.transaction(), short_lock_timeout(connection):
        proposed = preview = detail_review(connection, review, None)
        try:
            if (approval := _approval(review, chosen)).choices() != Approval().choices():
                preview = detail_review(connection, review, approval.choices())
        except Invalid as error:
            mistake = str(error)
    audited(connection, caller, preview)
    return visit.render(
        "review",
        review=preview,
        seen=_previewed(preview.proposal, preview),
        others=[get_review(connection, each) for each in preview.other_reviews],
        proposal=proposed.proposal,
        offers=proposed.offers,
        offered_indexes=proposed.offered_indexes,
        form=chosen,
        is_overtaken=chosen["version"] != str(review.action_version),
        mistake=mistake,
        types=ColumnType,
        intervals=Interval,
        readings=NUMBER_READINGS,
    )


@router.post("/{id}/approve")
def approve(
    visit: SignedIn, caller: Manager, review: ReadableReview, connection: Db, form: Form
) -> Response:
    approval = _approval(review, form)
    choices = approval.choices()

    def as_previewed(now: Review, mapping: Mapping) -> None:
        _refuse_overtaken(now, form)
        form.expect(_previewed(mapping, detail_review(connection, now, choices)), _NOT_PREVIEWED)

    _refuse_overtaken(review, form)
    done, warnings = service.approve_with_warnings(
        connection, review, choices, approval.action_version, caller.name, check=as_previewed
    )
    is_same = done.action_version == review.action_version
    return visit.done(
        Said("The mapping is that already.") if is_same else "Approved.",
        *(Said(each, "warn") for each in warnings),
        to=address(f"/reviews/{review.id}", back=form.get("back")),
    )


@router.post("/{id}/reject")
def reject(
    visit: SignedIn, caller: Manager, review: ReadableReview, connection: Db, form: Form
) -> Response:
    body = form.body(Rejection, action_version=_seen_version(form))
    _refuse_overtaken(review, form)
    done = service.reject(connection, review, body.reason, body.action_version, caller.name)
    said = "Rejected." if done.decided_by == caller.name else f"{done.decided_by} had rejected it."
    kept = "The mirror's columns stay as they are."
    said = kept if done.mapping else f"{said} Its rows stay staged."
    return visit.done(said, to=address(f"/reviews/{review.id}", back=form.get("back")))


def _refuse_overtaken(review: Review, form: Fields) -> None:
    if _seen_version(form) != review.action_version:
        raise Conflict(
            f"the review has changed since you opened it, and is {review.status} by"
            f" {review.decided_by}. That decision may differ from yours, which was not applied"
        )


def _previewed(mapping: Mapping | MappingView | None, preview: ReviewDetail) -> object:
    """What the operator agrees to, by approving."""
    if mapping is None:
        return None
    columns = [(each.source, each.name, each.type, each.reading) for each in mapping.columns]
    return [mapping.table, columns, sorted(mapping.ignored), preview.ddl, preview.views]


def _seen_version(form: dict[str, str]) -> int:
    if not (version := form.get("version", "")).isdecimal() or len(version) > 9:
        raise Invalid("the form does not say which version of the review it shows")
    return int(version)


def _approval(review: Review, form: dict[str, str]) -> Approval:
    """Read the editor's fields. Those of a column are numbered by its place."""
    columns: dict[str, dict[str, object]] = {}
    for place, column in enumerate(review.schema.columns):
        name, kind = form.get(f"name-{place}", "").strip(), form.get(f"type-{place}")
        if kind == "ignore":
            columns[column.name] = {"ignore": True}
        elif kind in NUMBER_READINGS:
            columns[column.name] = {"ignore": False, "name": name or None, "reading": kind}
        elif name or kind:
            chosen = None if kind == "mirror" else kind
            columns[column.name] = {"ignore": False, "name": name or None, "type": chosen}
    partition = {"column": form.get("partition"), "interval": form.get("interval", "month")}
    partition["reading"] = form.get("reading") or None
    wanted = {
        "action_version": _seen_version(form),
        "table": form.get("table", "").strip() or None,
        "columns": columns,
        "allow_stale_views": "allow_stale_views" in form,
        "partition": partition if "partition" in form else None,
        "indexes": [value for field, value in form.items() if field.startswith("index-")],
    }
    try:
        return Approval.model_validate(wanted)
    except ValidationError as error:
        raise Invalid(error.errors()[0]["msg"]) from None
