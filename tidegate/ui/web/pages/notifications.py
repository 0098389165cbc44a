"""A source's webhook, and what it was told."""

from fastapi import APIRouter, Response

from tidegate.api.auth import Operator
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.db.connections import Connection
from tidegate.notifications import service, store
from tidegate.notifications.views import AddressNamer, NewWebhook
from tidegate.sources.store import Source, lock_source
from tidegate.sources.views import WatchedSource
from tidegate.ui.web.forms import Form, blame
from tidegate.ui.web.visit import SignedIn

router = APIRouter(prefix="/sources/{source}/notifications")


@router.get("")
def show_notifications(
    visit: SignedIn, found: WatchedSource, connection: Db, paging: Paging
) -> Response:
    listed = store.notifications(connection, found.id, paging.after, paging.fetch)
    page = paging.page(listed, lambda each: each.id)
    webhook = store.find(connection, found)
    return visit.render("notifications", source=found, webhook=webhook, page=page)


@router.post("")
def set_webhook(
    visit: SignedIn, caller: AddressNamer, found: WatchedSource, connection: Db, form: Form
) -> Response:
    body = form.body(NewWebhook)
    with connection.transaction():
        _expect_unchanged(connection, found, form)
        with blame("url"):
            webhook = service.set_webhook(connection, found, caller.name, body.url, body.format)
    return visit.result("webhook_set", webhook=webhook)


@router.post("/test")
def test_webhook(visit: SignedIn, _: Operator, found: WatchedSource, connection: Db) -> Response:
    service.queue_test(connection, found)
    return visit.done("Queued a test.")


@router.post("/delete")
def delete_webhook(
    visit: SignedIn, caller: AddressNamer, found: WatchedSource, connection: Db, form: Form
) -> Response:
    with connection.transaction():
        _expect_unchanged(connection, found, form)
        form.confirm(
            ["Nobody is told of this source's problems then."], "Delete it", about=found.name
        )
        service.delete_webhook(connection, found, caller.name)
    return visit.done("Deleted the webhook.")


def _expect_unchanged(connection: Connection, source: Source, form: Form) -> None:
    lock_source(connection, source.name)
    webhook = store.find(connection, source)
    form.expect(str(webhook.created_at) if webhook else "")
