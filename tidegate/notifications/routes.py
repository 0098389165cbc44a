"""Routes for a source's webhook and its notifications."""

from fastapi import APIRouter

from tidegate.answers import Page
from tidegate.api.auth import Operator
from tidegate.api.context import Db
from tidegate.api.paging import Paging
from tidegate.notifications import service, store
from tidegate.notifications.models import Notification, WebhookView
from tidegate.notifications.views import AddressNamer, NewWebhook
from tidegate.sources.views import WatchedSource

router = APIRouter(prefix="/sources/{source}/webhook", tags=["notifications"])


@router.put("")
def set_webhook(
    caller: AddressNamer, found: WatchedSource, body: NewWebhook, connection: Db
) -> WebhookView:
    """Name the address that is told when a cause begins and ends. Only this gives the secret."""
    return service.set_webhook(connection, found, caller.name, body.url, body.format)


@router.get("")
def get_webhook(found: WatchedSource, connection: Db) -> WebhookView:
    return store.get(connection, found)


@router.delete("", status_code=204)
def delete_webhook(caller: AddressNamer, found: WatchedSource, connection: Db) -> None:
    service.delete_webhook(connection, found, caller.name)


@router.post("/test", status_code=202)
def test_webhook(_: Operator, found: WatchedSource, connection: Db) -> Notification:
    """Queue a test. The list of notifications shows what comes of it."""
    return service.queue_test(connection, found)


@router.get("/notifications")
def list_notifications(found: WatchedSource, connection: Db, paging: Paging) -> Page[Notification]:
    """List the latest notifications, newest first."""
    listed = store.notifications(connection, found.id, paging.after, paging.fetch)
    return paging.page(listed, lambda each: each.id)
