"""The list of schema reviews, and one review with its mapping editor.

The editor's fields are in the page's address. One that is empty stays as proposed.
"""

from fastapi import APIRouter, Response
from pydantic import ValidationError

from tidegate.api.auth import Manager, Reader
from tidegate.api.context import Db
from tidegate.api.fields import Name, Text
from tidegate.api.paging import Paging
from tidegate.db.connections import Connection
from tidegate.errors import Conflict, Invalid
from tidegate.mirror.rules.mapping import ColumnType, Interval
from tidegate.mirror.tables import short_lock_timeout
from tidegate.reviews import service
from tidegate.reviews.models import Status
from tidegate.reviews.store import Review, get_review
from tidegate.reviews.views import Approval, ReadableReview, Rejection, detail_review, review_page
from tidegate.schemas.readings import NUMBER_READINGS
from tidegate.ui.web.visit import Form, SignedIn, Visit

router = APIRouter(prefix="/reviews")


@router.get("")
def list_reviews(
    visit: SignedIn,
    caller: Reader,
    connection: Db,
    paging: Paging,
    source: Name | None = None,
    source_table: Text | None = None,
    status: Status = "queued",
) -> Response:
    page = review_page(connection, paging, caller.narrow(source), source_table, status)
    return visit.render("reviews", page=page, shown=status)


@router.get("/{id}")
def show_review(visit: SignedIn, review: ReadableReview, connection: Db, form: Form) -> Response:
    return _render(visit, connection, review, form)


@router.post("/{id}/approve")
def approve(
    visit: SignedIn, caller: Manager, review: ReadableReview, connection: Db, form: Form
) -> Response:
    try:
        approval = _approval(review, form)
        done, warnings = service.approve_with_warnings(
            connection, review, approval.choices(), approval.action_version, caller.name
        )
    except (Conflict, Invalid) as error:
        return _render(visit, connection, get_review(connection, review.id), form, str(error))
    is_theirs = done.decided_by != caller.name
    said = f"{done.decided_by} had approved the same mapping." if is_theirs else "Approved."
    return visit.redirect(f"/reviews/{review.id}", " ".join([said, *warnings]))


@router.post("/{id}/reject")
def reject(
    visit: SignedIn, caller: Manager, review: ReadableReview, connection: Db, form: Form
) -> Response:
    body = Rejection(action_version=_seen_version(form), reason=form.get("reason"))
    try:
        done = service.reject(connection, review, body.reason, body.action_version, caller.name)
    except Conflict as error:
        return _render(visit, connection, get_review(connection, review.id), form, str(error))
    if done.mapping:
        return visit.redirect(f"/reviews/{review.id}", "The mirror's columns stay as they are.")
    said = "Rejected." if done.decided_by == caller.name else f"{done.decided_by} had rejected it."
    return visit.redirect(f"/reviews/{review.id}", f"{said} Its rows stay staged.")


def _render(
    visit: Visit, connection: Connection, review: Review, form: Form, refusal: str | None = None
) -> Response:
    form, mistake = {"version": str(review.action_version)} | form, None
    form.pop("csrf", None)  # The page puts the form into addresses.
    # Samples may come from the mirror. Updates that waited for its lock would use up the pool.
    with connection.transaction(), short_lock_timeout(connection):
        proposed = preview = detail_review(connection, review, None)
        try:
            if (approval := _approval(review, form)).choices() != Approval().choices():
                preview = detail_review(connection, review, approval.choices())
        except Invalid as error:
            mistake = str(error)
    return visit.render(
        "review",
        status=409 if refusal else 200,
        review=preview,
        proposal=proposed.proposal,
        offers=proposed.offers,
        offered_indexes=proposed.offered_indexes,
        form=form,
        is_overtaken=form["version"] != str(review.action_version),
        mistake=mistake,
        refusal=None if refusal == mistake else refusal,
        types=ColumnType,
        intervals=Interval,
        readings=NUMBER_READINGS,
    )


def _seen_version(form: Form) -> int:
    if not (version := form.get("version", "")).isdecimal() or len(version) > 9:
        raise Invalid("the form does not say which version of the review it shows")
    return int(version)


def _approval(review: Review, form: Form) -> Approval:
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
